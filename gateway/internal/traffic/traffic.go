// Package traffic counts each MCP's calls over time. It reads them from the audit log, so the counts cover every gateway
// and outlast a restart, and it reads only while someone looks: a call pays nothing for it.
package traffic

import (
	"context"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// maxRead bounds one reading, which takes the newest entries first.
	maxRead = 10_000_000
	// keptFor is how long the counts stay in memory after the last look.
	keptFor = time.Hour
)

// Meter is safe for concurrent use.
type Meter struct {
	log     store.Store
	running context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup
	unused  *time.Timer

	mu    sync.Mutex
	tally tally
	// newest is the id of the last entry that has been counted. Calls before since are missing.
	newest int64
	since  time.Time
	// reading is closed when the reading that is under way ends, with failure. It is nil when there is none.
	reading chan struct{}
	failure error
}

// New returns a Meter, which must be closed.
func New(log store.Store) *Meter {
	m := &Meter{log: log, tally: tally{}}
	m.running, m.stop = context.WithCancel(context.Background())
	m.unused = time.AfterFunc(keptFor, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.reading == nil {
			m.reset()
		}
	})
	return m
}

// Close returns when no reading goes on.
func (m *Meter) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.readers.Wait()
	m.unused.Stop()
}

func (m *Meter) reset() { m.tally, m.newest, m.since = tally{}, 0, time.Time{} }

// Series is one MCP's calls in one span.
type Series struct {
	Span
	Start time.Time
	Steps []Step
	// Counting is set while the log is still being read.
	Counting bool
	// Since, if set, is the time before which the log had too many entries to count.
	Since time.Time
}

// Read brings the counts up to date, and returns them as they are when that is done or ctx ends.
func (m *Meter) Read(ctx context.Context, mcp string, span Span) (Series, error) {
	m.mu.Lock()
	m.unused.Reset(keptFor)
	if m.reading == nil && m.running.Err() == nil {
		m.reading, m.failure = make(chan struct{}), nil
		m.readers.Go(m.catchUp)
	}
	reading := m.reading
	m.mu.Unlock()
	counting := false
	select {
	case <-reading:
	case <-ctx.Done():
		counting = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	series := Series{Span: span, Start: span.Start(now), Steps: m.tally.steps(mcp, span, now), Counting: counting}
	if m.since.After(series.Start) {
		series.Since = m.since
	}
	return series, m.failure
}

func (m *Meter) catchUp() {
	now := time.Now()
	query := store.AuditQuery{Action: store.ActionCall, Since: Week.Start(now), AfterID: m.newest, NewestFirst: true, Limit: maxRead}
	var failure error
	read := 0
	for entry, err := range m.log.Audit(m.running, query) {
		if err != nil {
			failure = err
			break
		}
		m.mu.Lock()
		m.tally.count(&entry, now)
		m.newest = max(m.newest, entry.ID)
		read++
		if read == maxRead {
			m.since = entry.Time
		}
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally.prune(now)
	if failure != nil {
		m.reset() // What it did not reach would be missing for good.
	}
	close(m.reading)
	m.reading, m.failure = nil, failure
}
