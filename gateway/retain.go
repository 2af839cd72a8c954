package gateway

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

const (
	pruneEvery = time.Hour
	// prunePause is the least time between two rounds.
	prunePause = time.Second
)

// startPruning deletes the audit entries and the versions that the catalog does not keep: now, after each apply, when
// the log asks for it, and every hour.
func (g *Gateway) startPruning(ctx context.Context) error {
	applied := syncs.NewSignal()
	g.parts.Catalog.OnChange(func(_, _ *live.Snapshot) { applied.Raise() })
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var pruning sync.WaitGroup
	pruning.Go(func() { g.prune(ctx, applied) })
	g.undo(func() {
		stop()
		pruning.Wait()
	})
	return nil
}

func (g *Gateway) prune(ctx context.Context, applied <-chan struct{}) {
	warn := func(event string, err error) {
		if err != nil && ctx.Err() == nil {
			g.parts.Observer.Warn(event, slog.Any("error", err))
		}
	}
	for pruner := g.parts.Audit.Pruner(); ctx.Err() == nil; {
		// Nothing is deleted until a catalog says what to keep.
		if current := g.parts.Catalog.Current(); current.Version > 0 {
			warn("audit.prune_failed", pruner.Prune(ctx, current.Catalog.Audit))
			warn("catalog.prune_failed", g.parts.Catalog.Prune(ctx))
		}
		rested := time.After(prunePause)
		select {
		case <-ctx.Done():
		case <-applied:
		case <-pruner.Due():
		case <-time.After(pruneEvery):
		}
		select {
		case <-ctx.Done():
		case <-rested:
		}
	}
}
