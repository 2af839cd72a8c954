package live

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Lag is ample time for every gateway to stop serving a version that has been replaced.
const Lag = 10 * time.Second

const (
	// maxStillCounting bounds the versions that a start reads.
	maxStillCounting = 100
	// prunePage is how many versions one commit deletes.
	prunePage = 50
)

// Past is a version that has been replaced.
type Past struct {
	Catalog  *catalog.Catalog
	Replaced time.Time
}

// StillCounting returns, oldest first, the versions before current under which a limit's window may have opened that is
// still open.
func (c *Catalog) StillCounting(ctx context.Context, current *Snapshot) iter.Seq2[Past, error] {
	return func(yield func(Past, error) bool) {
		history, err := c.historyUpTo(ctx, current)
		if err != nil {
			yield(Past{}, err)
			return
		}
		for i := stillCounting(history, current.Catalog, time.Now()); i > 0; i-- {
			cat, err := c.versions.catalog(ctx, history[i].Version)
			if err != nil && !errors.Is(err, records.ErrUnavailable) {
				continue // It was pruned, or is a newer release's and was rolled back.
			}
			if !yield(Past{cat, history[i-1].Time}, err) || err != nil {
				return
			}
		}
	}
}

// historyUpTo returns the history that starts with current. Another gateway may have added to it.
func (c *Catalog) historyUpTo(ctx context.Context, current *Snapshot) ([]Version, error) {
	history, err := c.versions.history(ctx)
	return slices.DeleteFunc(history, func(v Version) bool { return v.Version > current.Version }), err
}

// stillCounting says how many versions, after the first of history, were replaced within the longest period of cat's limits.
func stillCounting(history []Version, cat *catalog.Catalog, now time.Time) (count int) {
	var longest time.Duration
	for _, written := range cat.Policies {
		for _, rule := range written.Rules {
			longest = max(longest, time.Duration(rule.Per))
		}
	}
	for longest > 0 && count < min(len(history)-1, maxStillCounting) && now.Sub(history[count].Time)-Lag < longest {
		count++
	}
	return count
}

// Prune deletes the oldest versions beyond the catalog's keep_versions, except those that are still counting.
func (c *Catalog) Prune(ctx context.Context) error {
	current := c.Current()
	keep := current.Catalog.Audit.KeepVersions
	if keep == 0 {
		return nil
	}
	history, err := c.historyUpTo(ctx, current)
	if err != nil {
		return err
	}
	keep = max(keep, 1+stillCounting(history, current.Catalog, time.Now()))
	old := history[min(keep, len(history)):]
	slices.Reverse(old)
	for page := range slices.Chunk(old, prunePage) {
		if err := c.versions.remove(ctx, page); err != nil {
			return err
		}
	}
	return nil
}
