package audit

import (
	"context"
	"log/slog"
	"time"
)

const pruneEvery = time.Hour

// Retain deletes the entries older than period gives, now and then every hour, until ctx ends. A period of zero
// deletes nothing.
func (r *Recorder) Retain(ctx context.Context, period func() time.Duration) {
	for {
		if kept := period(); kept > 0 {
			if _, err := r.store.PruneAudit(ctx, time.Now().Add(-kept)); err != nil && ctx.Err() == nil {
				r.observer.Warn("audit.prune_failed", slog.Any("error", err))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}
