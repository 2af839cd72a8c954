// Package live holds the catalog that the gateway is serving: its numbered versions in the store, the ways to make a
// new one (apply, rollback and the folder watcher), and the snapshot that every request reads.
package live

import (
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
