package records

import (
	"context"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// deletionsKept is how far a gateway may fall behind and still catch up from the feed.
	deletionsKept = 10 * time.Minute
	// sweepDelay gathers records that expire close together into one sweep.
	sweepDelay = 30 * time.Second
)

// sweeper clears away expired records. It sets a timer only when there is something to clear, so an idle gateway sleeps.
type sweeper struct {
	mu    sync.Mutex
	timer *time.Timer
	// due is when the timer fires, or zero. last is the latest time at which a sweep is known to be needed.
	due, last time.Time
	closed    bool
}

func (s *sweeper) start(ctx context.Context, db *DB) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = time.Now().Add(sweepDelay)
	s.timer = time.AfterFunc(sweepDelay, func() {
		now := time.Now()
		_, err := use(ctx, func(ctx context.Context) (none struct{}, _ error) {
			return none, db.store.Sweep(ctx, now.Add(-deletionsKept))
		})
		db.wake.Raise()
		s.mu.Lock()
		s.due = time.Time{}
		more := s.last.After(now)
		s.mu.Unlock()
		if more || err != nil {
			s.arm(now.Add(deletionsKept))
		}
	})
}

// expect plans the sweep that a write will need.
func (s *sweeper) expect(write store.Write) {
	switch {
	case write.Op == store.Delete:
		s.by(time.Now().Add(deletionsKept))
	case !write.Expires.IsZero():
		s.by(write.Expires)
	}
}

// by makes sure of a sweep after the given time.
func (s *sweeper) by(when time.Time) {
	s.mu.Lock()
	if when.After(s.last) {
		s.last = when
	}
	s.mu.Unlock()
	s.arm(when)
}

func (s *sweeper) arm(when time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && (s.due.IsZero() || when.Add(2*sweepDelay).Before(s.due)) {
		wait := max(time.Until(when), 0) + sweepDelay
		s.due = time.Now().Add(wait)
		s.timer.Reset(wait)
	}
}

func (s *sweeper) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.timer.Stop()
}
