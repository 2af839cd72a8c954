// Package live holds the catalog that the gateway is serving: its numbered versions in the store, the ways to make a
// new one (apply, rollback and the folder watcher), and the snapshot that every request reads.
package live

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Snapshot is one version of the catalog, ready to decide. It never changes.
type Snapshot struct {
	// Version is 0 for the empty catalog that is served until the first apply.
	Version   int64
	Catalog   *catalog.Catalog
	Policy    *policy.Set
	Placement *placement.Table
	// TargetDigests identifies each target's definition, and LaunchDigests all that shapes each MCP's cloud server.
	TargetDigests, LaunchDigests map[string]string
	// WordingDigests identifies what the operator says of each MCP and of its tools.
	WordingDigests map[string]string
	// Personal marks the MCPs whose cloud server is each person's own, and AccountTerms has those of them that need an account.
	Personal     map[string]bool
	AccountTerms map[string]catalog.AccountTerms
	// OwnData marks the MCPs whose cloud server has a path.data for each person.
	OwnData map[string]bool
}

// NewSnapshot compiles a sealed catalog.
func NewSnapshot(version int64, cat *catalog.Catalog) (*Snapshot, error) {
	set, err := policy.Compile(cat)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{
		Version: version, Catalog: cat, Policy: set, Placement: placement.Compile(cat),
		TargetDigests: map[string]string{}, LaunchDigests: map[string]string{}, WordingDigests: map[string]string{},
		Personal: map[string]bool{}, AccountTerms: map[string]catalog.AccountTerms{}, OwnData: map[string]bool{},
	}
	for name, target := range cat.Targets {
		s.TargetDigests[name] = target.Digest()
	}
	for name, mcp := range cat.MCPs {
		s.LaunchDigests[name], s.WordingDigests[name] = launchDigest(cat, mcp), wordingDigest(mcp)
		s.OwnData[name] = mcp.Recipe.KeepsData() && mcp.Isolation != catalog.IsolateShared
		if s.Personal[name] = mcp.Personal(); mcp.NeedsAccount() {
			s.AccountTerms[name] = cat.AccountTerms(name)
		}
	}
	return s, nil
}

// launchDigest covers no more than it must, since a change to it replaces the server.
func launchDigest(cat *catalog.Catalog, mcp *catalog.MCP) string {
	secrets := map[string]catalog.Secret{}
	for part := range mcp.Recipe.References() {
		for _, part := range append(slices.Concat(mcp.CloudValues[part.Setup]...), part) {
			secrets[part.Secret] = cat.Secrets[part.Secret]
		}
	}
	shape := fmt.Appendf(nil, "%q %q %d %q %q %q", mcp.Recipe.Digest(), mcp.Isolation, mcp.CallTimeout, mcp.CloudValues, mcp.UserValues, secrets)
	if mcp.CloudSandbox && mcp.Recipe.Stdio != nil {
		shape = fmt.Appendf(shape, " confined from %q", cat.SecretFiles())
	}
	return fmt.Sprintf("%x", sha256.Sum256(shape))
}

func wordingDigest(mcp *catalog.MCP) string {
	words := fmt.Appendf(nil, "%q", mcp.Description)
	for _, pattern := range slices.Sorted(maps.Keys(mcp.Tools)) {
		words = fmt.Appendf(words, " %q %q %q", pattern, mcp.Tools[pattern].Description, mcp.Tools[pattern].Examples)
	}
	return fmt.Sprintf("%x", sha256.Sum256(words))
}

// Viewer is one subject under one Snapshot.
type Viewer struct {
	*Snapshot
	Subject catalog.Subject
	Rights  *policy.View
	// Toolset is the name of the one that narrows the Rights, if any.
	Toolset string
}

// For returns the Snapshot as a subject sees it.
func (s *Snapshot) For(subject catalog.Subject) Viewer {
	return Viewer{Snapshot: s, Subject: subject, Rights: s.Policy.For(subject)}
}

// On returns the viewer on the endpoint /mcp/NAME. Only a toolset makes a difference.
func (v Viewer) On(name string) Viewer {
	if v.Catalog.Toolsets[name] == nil {
		return v
	}
	return v.Within(name)
}

// Within returns the viewer within a toolset, if one is named. One that is gone leaves no rights.
func (v Viewer) Within(toolset string) Viewer {
	if toolset != "" {
		v.Rights, v.Toolset = v.Rights.Within(toolset), toolset
	}
	return v
}

// NameLength returns the length of the longest name that the viewer is shown.
func (v Viewer) NameLength() int { return v.Catalog.NameLength(v.Toolset) }

// current is the snapshot being served, and who wants to hear of the next.
type current struct {
	snapshot atomic.Pointer[Snapshot]

	mu        sync.Mutex
	listeners []func(old, next *Snapshot)
}

// Current returns the snapshot being served. A request reads it once and keeps it.
func (c *current) Current() *Snapshot { return c.snapshot.Load() }

// OnChange adds a listener. Listeners run one at a time, after Current has changed and before the apply returns, so
// they must be quick and must not apply.
func (c *current) OnChange(listener func(old, next *Snapshot)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

// serve makes next the current snapshot, unless a later one is being served already.
func (c *current) serve(next *Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.snapshot.Load()
	if old != nil && old.Version >= next.Version {
		return
	}
	c.snapshot.Store(next)
	for _, listener := range c.listeners {
		listener(old, next)
	}
}
