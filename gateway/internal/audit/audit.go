// Package audit writes the audit log in batches, so that no call waits for the database. It merges floods of refusals,
// counts tries at hosts, prunes the log, and says what users may see of their own entries.
package audit

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/visits"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// linger is how long an entry waits for company. It is what a crash can lose.
	linger       = 250 * time.Millisecond
	retryAfter   = time.Second
	writeTimeout = 5 * time.Second
	maxArguments = 64 << 10
	maxText      = 1024
)

// ActionDropped is the entry that stands in the log for those that were lost.
const ActionDropped = "audit.dropped"

// Recorder takes entries and writes them soon after.
type Recorder struct {
	store    store.Store
	observer *observe.Observer
	hosts    *visits.Tally

	mu       sync.Mutex
	waiting  queue
	refusals refusals
	// dropped counts the losses that the log does not show yet, and everDropped all of them.
	dropped, everDropped int
	failure              error
	// unpruned is the size of what was written since pruning was last due, which it is again at pruneAfter, if that is set.
	unpruned   int64
	pruneAfter atomic.Int64

	writing sync.Mutex
	// batchSize, which writing guards, falls after a failure: a disk that is nearly full may take a smaller write.
	batchSize int

	wake, refused, pruneDue syncs.Signal
	stop                    context.CancelFunc
	running                 sync.WaitGroup
}

// Start returns a running Recorder.
func Start(s store.Store, observer *observe.Observer) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{
		store: s, observer: observer, hosts: visits.NewTally(hostsFor), refusals: refusals{}, batchSize: batchLoad.entries, stop: stop,
		wake: syncs.NewSignal(), refused: syncs.NewSignal(), pruneDue: syncs.NewSignal(),
	}
	r.running.Go(func() { r.run(ctx) })
	r.running.Go(func() { r.runMerging(ctx) })
	r.running.Go(func() { r.hosts.Due().Serve(ctx, 0, func() { r.queueHosts(false) }) })
	return r
}

// Record queues an entry and never blocks. Its time is now, unless it has one.
func (r *Recorder) Record(entry store.AuditEntry) {
	if entry.Time.IsZero() {
		entry.Time = time.Now()
	}
	entry.Name, entry.Asked = clip(entry.Name), clip(entry.Asked)
	if entry.Detail != "" {
		entry.Detail = telemetry.CleanText(entry.Detail)
	}
	if entry.Reason != "" {
		entry.Reason = telemetry.CleanText(entry.Reason)
	}
	if len(entry.Arguments) > maxArguments {
		entry.Arguments, entry.Detail = nil, fmt.Sprintf("arguments over %d KiB are not recorded. %s", maxArguments>>10, entry.Detail)
	}
	// The arguments may be a slice of a much larger message, which must not be kept alive.
	entry.Arguments = append(entry.Arguments[:0:0], entry.Arguments...)

	refusal := isRefusal(entry)
	r.mu.Lock()
	defer r.mu.Unlock()
	if refusal {
		r.refused.Raise()
		if r.refusals.merge(entry, time.Now()) {
			return
		}
	}
	r.enqueue(entry)
}

// enqueue needs r.mu.
func (r *Recorder) enqueue(entry store.AuditEntry) {
	if !r.waiting.add(entry) {
		lost := 1
		if entry.Action == store.ActionCall {
			lost = max(entry.Count, 1)
		}
		r.dropped, r.everDropped = r.dropped+lost, r.everDropped+lost
	}
	r.wake.Raise()
}

// clip copies, since a name may be the start of a much longer one.
func clip(name string) string { return strings.Clone(redact.Clip(name, maxText)) }

func (r *Recorder) run(ctx context.Context) {
	r.wake.Serve(ctx, 0, func() {
		for pause := linger; ; pause = retryAfter {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if r.Flush(ctx) == nil {
				return
			}
		}
	})
}

// runMerging queues the merged refusals, mergeFor after the first of them.
func (r *Recorder) runMerging(ctx context.Context) {
	r.refused.Serve(ctx, 0, func() {
		select {
		case <-ctx.Done():
		case <-time.After(mergeFor):
			r.EndMerging()
		}
	})
}

// EndMerging queues the refusals that have been merged so far. A user who could cause it at will would undo the merging.
func (r *Recorder) EndMerging() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.refusals.take(time.Now()) {
		r.enqueue(entry)
	}
}

// Flush writes all that was queued before it was called.
func (r *Recorder) Flush(ctx context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	remaining := len(r.waiting.entries)
	r.mu.Unlock()
	for remaining > 0 {
		r.mu.Lock()
		batch := r.waiting.batch(min(remaining, r.batchSize))
		r.mu.Unlock()
		if err := r.write(ctx, batch); err != nil {
			r.batchSize = max(1, len(batch)/8)
			return err
		}
		remaining, r.batchSize = remaining-len(batch), min(2*r.batchSize, batchLoad.entries)
	}
	return r.markGap(ctx)
}

// markGap notes in the log how many entries were dropped since the last such note.
func (r *Recorder) markGap(ctx context.Context) error {
	r.mu.Lock()
	dropped := r.dropped
	r.mu.Unlock()
	if dropped == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	gap := store.AuditEntry{Time: time.Now(), Action: ActionDropped, Detail: fmt.Sprintf("%d entries were lost while the store could not keep up", dropped)}
	if err := r.store.AppendAudit(ctx, []store.AuditEntry{gap}); err != nil {
		return err
	}
	r.observer.Warn(ActionDropped, slog.Int("entries", dropped))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped -= dropped
	return nil
}

// write stores a batch from the head of the queue. It stays there until it is stored.
func (r *Recorder) write(ctx context.Context, batch []store.AuditEntry) error {
	// A write that is abandoned half-way may have happened, and would then be made twice.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	err := r.store.AppendAudit(ctx, batch)

	r.mu.Lock()
	before := r.failure
	if r.failure = err; err == nil {
		r.noteGrowth(batch)
		r.waiting.remove(len(batch))
	}
	waiting := len(r.waiting.entries)
	r.mu.Unlock()

	if err != nil && before == nil {
		r.observer.Warn("audit.stalled", slog.Int("waiting", waiting), slog.Any("error", err))
		r.pruneDue.Raise()
	} else if err == nil && before != nil {
		r.observer.Event("audit.recovered")
	}
	return err
}

// noteGrowth needs r.mu.
func (r *Recorder) noteGrowth(written []store.AuditEntry) {
	pruneAfter := r.pruneAfter.Load()
	if pruneAfter == 0 {
		return
	}
	for _, entry := range written {
		r.unpruned += storedSize(entry)
	}
	if r.unpruned >= pruneAfter {
		r.unpruned = 0
		r.pruneDue.Raise()
	}
}

// Dropped counts the entries that were lost since the start.
func (r *Recorder) Dropped() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.everDropped
}

// Health says whether the log is being written.
func (r *Recorder) Health() telemetry.Check {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil && r.everDropped == 0 {
		return telemetry.Check{Name: "audit", Status: telemetry.Healthy}
	}
	detail := fmt.Sprintf("%d entries were lost since this gateway started", r.everDropped)
	if r.failure != nil {
		detail = fmt.Sprintf("the store does not take entries: %d wait and %s; check the database and its disk", len(r.waiting.entries), detail)
	}
	return telemetry.Check{Name: "audit", Status: telemetry.Degraded, Detail: detail}
}

// Close writes what is waiting, and stops.
func (r *Recorder) Close() error {
	r.stop()
	r.running.Wait()
	r.EndMerging()
	r.EndCounting()
	if err := r.Flush(context.Background()); err != nil {
		return fmt.Errorf("the last audit entries were lost: %w", err)
	}
	return nil
}
