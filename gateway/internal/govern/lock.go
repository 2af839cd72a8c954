package govern

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// Kind sorts the definitions that a lock holds.
type Kind string

// The kinds.
const (
	Tool     Kind = "tool"
	Prompt   Kind = "prompt"
	Template Kind = "template"
	Server   Kind = "server"
)

var kinds = []Kind{Tool, Prompt, Template, Server}

// The names of the definitions of the kind Server.
const (
	Instructions = "instructions"
	Info         = "info"
	Extensions   = "extensions"
)

// Definition is a fixed part of what a server tells a model.
type Definition struct {
	Kind  Kind
	Name  string
	Value jsontext.Value
	// Private marks one that may name a device's files, of which a lock keeps only digests.
	Private bool
}

// Reviewed reports whether the lock lets a definition pass. It does for an MCP that is not locked, and for no Kind.
func (g *Gate) Reviewed(snapshot *live.Snapshot, mcp string, d Definition) bool {
	locked, isLocked := snapshot.Catalog.Lock[mcp]
	if !isLocked || !covers(locked, d.Kind) {
		return true
	}
	_, found := reviewedAs(locked, d, func(digest string) bool { return g.digests.matches(digest, d.lockedValue()) })
	return found
}

// CheckLock returns TOOL_CHANGED unless the lock lets a definition pass.
func (g *Gate) CheckLock(snapshot *live.Snapshot, mcp string, d Definition) error {
	if g.Reviewed(snapshot, mcp, d) {
		return nil
	}
	return fault.New(fault.ToolChanged,
		"the %s %q of %s is new or has changed since it was reviewed: an operator must see `fentaris lock --check`, run `fentaris lock` and apply.",
		d.Kind, d.Name, mcp).With(fault.Details{MCP: mcp})
}

// TemplatesHash changes when a lock changes which templates pass.
func TemplatesHash(seed maphash.Seed, locked catalog.LockedMCP) (sum uint64) {
	if locked.Complete {
		sum++
	}
	for _, entry := range locked.Templates {
		sum += maphash.String(seed, entry.Digest)
	}
	for _, earlier := range locked.Earlier {
		sum += TemplatesHash(seed, earlier)
	}
	return sum
}

func covers(locked catalog.LockedMCP, kind Kind) bool {
	return kind == Tool || locked.Complete && kind != ""
}

func entries(locked *catalog.LockedMCP, kind Kind) *map[string]catalog.LockedTool {
	switch kind {
	case Prompt:
		return &locked.Prompts
	case Template:
		return &locked.Templates
	case Server:
		return &locked.Server
	}
	return &locked.Tools
}

// entryOf returns what one version in a lock holds under a definition's name, and the key that it has there.
func entryOf(locked catalog.LockedMCP, d Definition) (entry catalog.LockedTool, key string, found bool) {
	held := *entries(&locked, d.Kind)
	key = validUTF8(d.Name)
	if entry, found = held[key]; found || d.Kind != Template {
		return entry, key, found
	}
	key = privateKey(d.Name)
	entry, found = held[key]
	return entry, key, found
}

// reviewedAs returns the entry of a definition, in any version of a lock, whose digest matches.
func reviewedAs(locked catalog.LockedMCP, d Definition, matches func(digest string) bool) (catalog.LockedTool, bool) {
	if entry, _, found := entryOf(locked, d); found && matches(entry.Digest) {
		return entry, true
	}
	for _, earlier := range locked.Earlier {
		if entry, _, found := entryOf(earlier, d); found && matches(entry.Digest) {
			return entry, true
		}
	}
	return catalog.LockedTool{}, false
}

// maxCachedBytes bounds the definitions in a digestCache.
const maxCachedBytes = 32 << 20

// digestCache keeps a definition that matched each digest, so that a call compares bytes and hashes nothing.
type digestCache struct {
	values *lru.Cache[string, []byte]
	// mu is held to change values, and guards size.
	mu   sync.Mutex
	size int
}

func newDigestCache() *digestCache {
	c := &digestCache{}
	c.values, _ = lru.NewWithEvict(math.MaxInt, func(_ string, value []byte) { c.size -= len(value) }) // Only a size below one fails.
	return c
}

func (c *digestCache) matches(digest string, value jsontext.Value) bool {
	if known, found := c.values.Get(digest); found && bytes.Equal(known, value) {
		return true
	}
	if digestOf(value) != digest {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(digest) // Add would replace it without an eviction.
	c.values.Add(digest, bytes.Clone(value))
	c.size += len(value)
	for c.size > maxCachedBytes {
		c.values.RemoveOldest()
	}
	return true
}

var versionNumber = regexp.MustCompile(`^v?[0-9]{1,10}(\.[0-9]{1,10}){0,3}$`)

// lockedValue leaves out a server's version if it is only a number: that tells a model nothing, and changes with each release.
func (d Definition) lockedValue() jsontext.Value {
	if d.Kind == Server && d.Name == Info && versionNumber.MatchString(mcpwire.GetString(d.Value, "version")) {
		return mcpwire.Edit(d.Value, mcpwire.Member{Name: "version"})
	}
	return d.Value
}

const digestPrefix = "sha256:"

// digestOf ignores layout and the order of members. Integers keep every digit.
func digestOf(value jsontext.Value) string {
	canonical := value.Clone()
	if canonical.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		canonical = value
	}
	sum := sha256.Sum256(canonical)
	return digestPrefix + hex.EncodeToString(sum[:])
}

func shortDigest(value jsontext.Value) string { return digestOf(value)[:len(digestPrefix)+16] }

func privateKey(name string) string { return shortDigest(mcpwire.Quote(name)) }

// validUTF8 lets a server's text into a review and a lock file, which take only UTF-8.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// entry returns a definition as a lock holds it. The digest alone decides: the rest only helps to show a change.
func (d Definition) entry() catalog.LockedTool {
	value := d.lockedValue()
	entry := catalog.LockedTool{Digest: digestOf(value)}
	if value.Kind() == '"' {
		entry.Description = validUTF8(mcpwire.String(value))
		return entry
	}
	entry.Members = map[string]string{}
	for key, member := range mcpwire.Members(value) {
		switch name := validUTF8(string(key)); {
		case name == "name" && (d.Kind == Tool || d.Kind == Prompt): // It is the key.
		case name == "description" && !d.Private:
			entry.Description = validUTF8(mcpwire.String(member))
		default:
			entry.Members[name] = shortDigest(member)
		}
	}
	return entry
}
