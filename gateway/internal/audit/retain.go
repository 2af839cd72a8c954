package audit

import (
	"context"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// slicesOfCap is how finely the log is cut to its max_size, and how often it is measured while it grows by that much.
const slicesOfCap = 32

// Pruner deletes the entries that a catalog does not keep. It is for one goroutine.
type Pruner struct {
	recorder *Recorder
	// The log up to lastID, oldest first, measured for a max_size of limit.
	slices               []slice
	limit, lastID, total int64
}

// slice is a run of entries.
type slice struct {
	bytes int64
	ends  time.Time
}

// Pruner returns a Pruner of the Recorder's log.
func (r *Recorder) Pruner() *Pruner { return &Pruner{recorder: r} }

// Due signals that the log should be pruned before its time: the store has stalled, or the log has grown.
func (p *Pruner) Due() <-chan struct{} { return p.recorder.pruneDue }

// Prune deletes the entries older than Retain, and then the oldest that exceed MaxSize.
func (p *Pruner) Prune(ctx context.Context, kept catalog.Audit) error {
	p.recorder.pruneAfter.Store(kept.MaxSize / slicesOfCap)
	if kept.Retain > 0 {
		if _, err := p.recorder.store.PruneAudit(ctx, time.Now().Add(-time.Duration(kept.Retain))); err != nil {
			return err
		}
	}
	if kept.MaxSize != p.limit {
		*p = Pruner{recorder: p.recorder, limit: kept.MaxSize}
	}
	if p.limit == 0 {
		return nil
	}
	if err := p.measure(ctx); err != nil {
		return err
	}
	return p.trim(ctx)
}

// measure reads what every gateway has added. Entries that were deleted meanwhile stay counted, which does no harm:
// they are the oldest, so trim takes them first.
func (p *Pruner) measure(ctx context.Context) error {
	for entry, err := range p.recorder.store.Audit(ctx, store.AuditQuery{AfterID: p.lastID}) {
		if err != nil {
			return err
		}
		if len(p.slices) == 0 || p.slices[len(p.slices)-1].bytes >= p.limit/slicesOfCap {
			p.slices = append(p.slices, slice{})
		}
		last, size := &p.slices[len(p.slices)-1], storedSize(entry)
		// Any one time may come from a wrong clock, so it is never taken to be later than the next entry's.
		if previous := len(p.slices) - 2; last.bytes == 0 && previous >= 0 && entry.Time.Before(p.slices[previous].ends) {
			p.slices[previous].ends = entry.Time
		}
		last.bytes, last.ends = last.bytes+size, entry.Time
		p.lastID, p.total = entry.ID, p.total+size
	}
	return nil
}

func (p *Pruner) trim(ctx context.Context) error {
	count, left := 0, p.total
	for ; left > p.limit; count++ {
		left -= p.slices[count].bytes
	}
	if count == 0 {
		return nil
	}
	deleted, err := p.recorder.store.PruneAudit(ctx, p.slices[count-1].ends.Add(time.Microsecond))
	if err != nil {
		return err
	}
	if p.slices, p.total = p.slices[count:], left; deleted > 0 {
		p.recorder.observer.Event("audit.trimmed", slog.Int64("entries", deleted))
	}
	return nil
}

// storedSize is roughly what an entry takes in a database, with its row and index.
func storedSize(e store.AuditEntry) int64 {
	const overhead = 150
	return int64(overhead + weight(e) + 2*(len(e.Action)+len(e.User)+len(e.MCP)) +
		len(e.Credential) + len(e.Rule) + len(e.Target) + len(e.Device) + len(e.Outcome) + len(e.TraceID))
}
