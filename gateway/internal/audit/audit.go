// Package audit writes the audit log in batches, so that no call waits for the database.
package audit

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// linger is how long an entry waits for company. It is what a crash can lose.
	linger       = 250 * time.Millisecond
	retryAfter   = time.Second
	writeTimeout = 5 * time.Second
	// maxBatch and maxBatchBytes keep one write well within writeTimeout, so that a slow store still clears a backlog.
	maxBatch      = 5000
	maxBatchBytes = 1 << 20
	// maxWaiting and maxWaitingBytes bound what waits while the store is stalled. Operations have room beyond them.
	maxWaiting        = 100_000
	maxWaitingBytes   = 64 << 20
	roomForOperations = 10_000
	maxArguments      = 64 << 10
	maxText           = 1024
)

// ActionDropped is the entry that stands in the log for those that were lost.
const ActionDropped = "audit.dropped"

// Recorder takes entries and writes them soon after.
type Recorder struct {
	store    store.Store
	observer *observe.Observer

	mu      sync.Mutex
	waiting []store.AuditEntry
	bytes   int
	// dropped counts the losses that the log does not show yet, and everDropped all of them.
	dropped, everDropped int
	failure              error

	writing sync.Mutex
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start returns a running Recorder.
func Start(s store.Store, observer *observe.Observer) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{store: s, observer: observer, wake: make(chan struct{}, 1), stop: stop}
	r.running.Go(func() { r.run(ctx) })
	return r
}

// Record queues an entry and never blocks. Its time is now, unless it has one.
func (r *Recorder) Record(entry store.AuditEntry) {
	if entry.Time.IsZero() {
		entry.Time = time.Now()
	}
	entry.Name = redact.Clip(entry.Name, maxText)
	if entry.Detail != "" {
		entry.Detail = telemetry.CleanText(entry.Detail)
	}
	if len(entry.Arguments) > maxArguments {
		entry.Arguments, entry.Detail = nil, fmt.Sprintf("arguments over %d KiB are not recorded. %s", maxArguments>>10, entry.Detail)
	}
	// The arguments may be a slice of a much larger message, which must not be kept alive.
	entry.Arguments = append(entry.Arguments[:0:0], entry.Arguments...)

	r.mu.Lock()
	full := len(r.waiting) >= maxWaiting || r.bytes >= maxWaitingBytes
	if full && (entry.Action == store.ActionCall || len(r.waiting) >= maxWaiting+roomForOperations) {
		r.dropped++
		r.everDropped++
	} else {
		r.waiting, r.bytes = append(r.waiting, entry), r.bytes+weight(entry)
	}
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func weight(entry store.AuditEntry) int {
	return len(entry.Arguments) + len(entry.Name) + len(entry.Detail)
}

func (r *Recorder) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		for pause := linger; ; pause = retryAfter {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if r.Flush(ctx) == nil {
				break
			}
		}
	}
}

// Flush writes all that was recorded before it was called.
func (r *Recorder) Flush(ctx context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	owed := len(r.waiting)
	r.mu.Unlock()
	for owed > 0 {
		r.mu.Lock()
		batch := firstBatch(r.waiting[:owed])
		r.mu.Unlock()
		if err := r.write(ctx, batch); err != nil {
			return err
		}
		owed -= len(batch)
	}
	return r.markGap(ctx)
}

// firstBatch returns as many of the first entries as one write takes.
func firstBatch(entries []store.AuditEntry) []store.AuditEntry {
	bytes := 0
	for i, entry := range entries {
		if i == maxBatch || bytes >= maxBatchBytes {
			return entries[:i]
		}
		bytes += weight(entry)
	}
	return entries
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
		for _, entry := range batch {
			r.bytes -= weight(entry)
		}
		// A busy queue keeps its room, and an idle one holds none.
		if r.waiting = slices.Delete(r.waiting, 0, len(batch)); len(r.waiting) == 0 {
			r.waiting = nil
		}
	}
	waiting := len(r.waiting)
	r.mu.Unlock()

	if err != nil && before == nil {
		r.observer.Warn("audit.stalled", slog.Int("waiting", waiting), slog.Any("error", err))
	} else if err == nil && before != nil {
		r.observer.Event("audit.recovered")
	}
	return err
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
		detail = fmt.Sprintf("the store does not take entries: %d wait and %s; check the database and its disk", len(r.waiting), detail)
	}
	return telemetry.Check{Name: "audit", Status: telemetry.Degraded, Detail: detail}
}

// Close writes what is waiting, and stops.
func (r *Recorder) Close() error {
	r.stop()
	r.running.Wait()
	if err := r.Flush(context.Background()); err != nil {
		return fmt.Errorf("the last audit entries were lost: %w", err)
	}
	return nil
}
