// Package live holds the catalog that the gateway is serving: its numbered versions in the store, the ways to make a
// new one (apply, rollback and the folder watcher), and the snapshot that every request reads.
package live

import (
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
}

// NewSnapshot compiles a sealed catalog.
func NewSnapshot(version int64, cat *catalog.Catalog) (*Snapshot, error) {
	set, err := policy.Compile(cat)
	if err != nil {
		return nil, err
	}
	return &Snapshot{Version: version, Catalog: cat, Policy: set, Placement: placement.Compile(cat)}, nil
}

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
