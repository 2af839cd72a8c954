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
		r.prune(ctx, period())
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

func (r *Recorder) prune(ctx context.Context, kept time.Duration) {
	if kept == 0 {
		return
	}
	if _, err := r.store.PruneAudit(ctx, time.Now().Add(-kept)); err != nil && ctx.Err() == nil {
		r.observer.Warn("audit.prune_failed", slog.Any("error", err))
	}
}
