package govern

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// CheckLock returns TOOL_CHANGED when the MCP is locked and this definition of the tool is not the reviewed one.
func (g *Gate) CheckLock(snapshot *live.Snapshot, mcp, tool string, definition []byte) error {
	locked, isLocked := snapshot.Catalog.Lock[mcp]
	if !isLocked {
		return nil
	}
	if reviewed, found := locked.Tools[tool]; found && g.reviewed.holds(reviewed.Digest, definition) {
		return nil
	}
	return fault.New(fault.ToolChanged,
		"%q of %s is new or has changed since it was reviewed: an operator must see `fentaris lock --check`, run `fentaris lock` and apply.",
		tool, mcp).With(fault.Details{MCP: mcp})
}

// maxRememberedBytes bounds the definitions that reviewedTools keeps.
const maxRememberedBytes = 32 << 20

// reviewedTools remembers a definition that matched each digest, so that a call compares bytes and hashes nothing.
type reviewedTools struct {
	mu          sync.RWMutex
	definitions map[string][]byte
	size        int
}

func (r *reviewedTools) holds(digest string, definition []byte) bool {
	r.mu.RLock()
	known, found := r.definitions[digest]
	r.mu.RUnlock()
	if found && bytes.Equal(known, definition) {
		return true
	}
	if digestOf(definition) != digest {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size += len(definition); r.definitions == nil || r.size > maxRememberedBytes {
		r.definitions, r.size = map[string][]byte{}, len(definition)
	}
	r.definitions[digest] = bytes.Clone(definition)
	return true
}

// digestOf ignores layout and the order of members. Integers keep every digit.
func digestOf(value jsontext.Value) string {
	canonical := value.Clone()
	if canonical.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		canonical = value
	}
	sum := sha256.Sum256(canonical)
	return "sha256:" + hex.EncodeToString(sum[:])
}

func lockTool(definition jsontext.Value) catalog.LockedTool {
	tool := catalog.LockedTool{Digest: digestOf(definition), Members: map[string]string{}}
	var members map[string]jsontext.Value
	_ = json.Unmarshal(definition, &members) // The digest alone decides. Members only help to show a change.
	for name, value := range members {
		switch name {
		case "name":
		case "description":
			_ = json.Unmarshal(value, &tool.Description)
		default:
			tool.Members[name] = digestOf(value)[:len("sha256:")+16]
		}
	}
	return tool
}

// Offer is the tools of an MCP at one place, by name.
type Offer struct {
	// Place is "the cloud", or a device's quoted name.
	Place string
	Tools map[string]jsontext.Value
}

// Review compares what each MCP offers with a lock. An MCP whose places disagree cannot be locked anew: one device
// must not get its own text reviewed for all.
func Review(lock map[string]catalog.LockedMCP, offers map[string][]Offer) adminapi.ToolReview {
	review := adminapi.ToolReview{Lock: map[string]catalog.LockedMCP{}, Unknown: map[string]string{}}
	for mcp, places := range offers {
		if len(places) == 0 {
			review.Unknown[mcp] = "no server or device has listed its tools yet"
		}
		now, from, definitions := map[string]catalog.LockedTool{}, map[string]string{}, map[string]jsontext.Value{}
		for _, offer := range places {
			for name, definition := range offer.Tools {
				tool := lockTool(definition)
				if other, seen := now[name]; seen && other.Digest != tool.Digest {
					review.Unknown[mcp] = fmt.Sprintf("%s and %s define %q differently", from[name], offer.Place, name)
					if tool.Digest == lock[mcp].Tools[name].Digest {
						continue // The one that differs from the lock is the one to show.
					}
				}
				now[name], from[name], definitions[name] = tool, offer.Place, definition
			}
		}
		if len(places) > 0 {
			for _, change := range changesBetween(mcp, lock[mcp].Tools, now) {
				if definition := definitions[change.Tool]; definition.IsValid() {
					change.Definition = definition
				}
				review.Changes = append(review.Changes, change)
			}
		}
		if _, unsettled := review.Unknown[mcp]; !unsettled {
			review.Lock[mcp] = catalog.LockedMCP{Tools: now}
		} else if before, wasLocked := lock[mcp]; wasLocked {
			review.Lock[mcp] = before
		}
	}
	slices.SortFunc(review.Changes, func(a, b adminapi.ToolChange) int {
		return cmp.Or(cmp.Compare(a.MCP, b.MCP), cmp.Compare(a.Tool, b.Tool))
	})
	return review
}

func changesBetween(mcp string, before, now map[string]catalog.LockedTool) []adminapi.ToolChange {
	var changes []adminapi.ToolChange
	for name, tool := range now {
		switch old, wasLocked := before[name]; {
		case !wasLocked:
			changes = append(changes, adminapi.ToolChange{MCP: mcp, Tool: name, Change: "added", Description: tool.Description})
		case old.Digest != tool.Digest:
			changes = append(changes, adminapi.ToolChange{
				MCP: mcp, Tool: name, Change: "changed", Members: changedMembers(old, tool),
				LockedDescription: old.Description, Description: tool.Description,
			})
		}
	}
	for name := range before {
		if _, offered := now[name]; !offered {
			changes = append(changes, adminapi.ToolChange{MCP: mcp, Tool: name, Change: "removed"})
		}
	}
	return changes
}

func changedMembers(old, now catalog.LockedTool) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Members)), maps.Keys(now.Members))
	names = slices.DeleteFunc(names, func(name string) bool { return old.Members[name] == now.Members[name] })
	if old.Description != now.Description {
		names = append(names, "description")
	}
	slices.Sort(names)
	return slices.Compact(names)
}
