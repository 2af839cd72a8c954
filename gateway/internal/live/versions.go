package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// The ways in which a version comes to be.
const (
	OriginApply    = "apply"
	OriginRollback = "rollback"
	OriginFolder   = "folder"
)

// Version is the stored description of one catalog.
type Version struct {
	Version int64     `json:"version"`
	Digest  string    `json:"digest"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author"`
	Origin  string    `json:"origin"`
	Commit  string    `json:"commit,omitzero"`
	Message string    `json:"message,omitzero"`
	// RollbackOf is the version that this one brought back.
	RollbackOf int64 `json:"rollback_of,omitzero"`
}

// head is the one record that names the newest version.
type head struct {
	Version int64 `json:"version"`
	// Pinned is set when an operator left the catalog different from the gateway's folder, which pauses the watcher.
	Pinned bool `json:"pinned,omitzero"`

	revision int64
}

const headKey = "newest"

// versions is the history in the store. A version's three records never change. Only the small head is cached.
type versions struct {
	db           *records.DB
	heads        *records.Cache[head]
	descriptions *records.Table[Version]
	catalogs     *records.Table[json.RawMessage]
	texts        *records.Table[*config.Sources]
}

func openVersions(ctx context.Context, db *records.DB, moved func()) (*versions, error) {
	heads, err := records.NewCache[head](ctx, db, "catalog-head")
	if err != nil {
		return nil, err
	}
	heads.OnChange(func(string, *head, *head) { moved() })
	return &versions{
		db: db, heads: heads,
		descriptions: records.NewTable[Version](db, "catalog-version"),
		catalogs:     records.NewTable[json.RawMessage](db, "catalog"),
		texts:        records.NewTable[*config.Sources](db, "catalog-sources"),
	}, nil
}

// keyOf pads a version so that keys sort as numbers do.
func keyOf(version int64) string { return fmt.Sprintf("%012d", version) }

// head reads the store itself. An empty one gives the zero head.
func (v *versions) head(ctx context.Context) (head, error) {
	row, err := v.heads.Row(ctx, headKey)
	if errors.Is(err, records.ErrNotFound) {
		return head{}, nil
	}
	row.Value.revision = row.Revision
	return row.Value, err
}

func (v *versions) pin(ctx context.Context, newest head, pinned bool) error {
	if newest.Pinned == pinned {
		return nil
	}
	newest.Pinned = pinned
	err := v.db.Commit(ctx, v.heads.Putting(headKey, newest).At(newest.revision))
	if errors.Is(err, records.ErrConflict) {
		return nil // A later head has the last word.
	}
	return err
}

// append stores a version whole or not at all. Of two gateways that make the same number, one gets ErrStale.
func (v *versions) append(ctx context.Context, version Version, candidate *Candidate, pinned bool) error {
	key := keyOf(version.Version)
	err := v.db.Commit(ctx,
		v.descriptions.Creating(key, version),
		v.catalogs.Putting(key, candidate.Catalog.Encode()),
		v.texts.Putting(key, candidate.sources),
		v.heads.Putting(headKey, head{Version: version.Version, Pinned: pinned}),
	)
	if errors.Is(err, records.ErrConflict) {
		return fmt.Errorf("%w: another apply made catalog %d first. Plan again", ErrStale, version.Version)
	}
	return err
}

func (v *versions) catalog(ctx context.Context, version int64) (*catalog.Catalog, error) {
	data, err := v.catalogs.Get(ctx, keyOf(version))
	if errors.Is(err, records.ErrNotFound) {
		return nil, fmt.Errorf("there is no catalog %d: `fentaris history` lists the versions", version)
	} else if err != nil {
		return nil, err
	}
	return catalog.Decode(data)
}

func (v *versions) history(ctx context.Context) ([]Version, error) {
	rows, err := v.descriptions.List(ctx, "")
	history := make([]Version, len(rows))
	for i, row := range rows {
		history[i] = row.Value
	}
	slices.Reverse(history)
	return history, err
}

// remove deletes versions, each whole.
func (v *versions) remove(ctx context.Context, old []Version) error {
	var writes []records.Write
	for _, version := range old {
		key := keyOf(version.Version)
		writes = append(writes, v.descriptions.Deleting(key), v.catalogs.Deleting(key), v.texts.Deleting(key))
	}
	return v.db.Commit(ctx, writes...)
}
