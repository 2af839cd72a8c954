package audit

import (
	"context"
	"errors"
	"sync"
	"time"
)

const turnWait = 5 * time.Second

var errReading = errors.New("a user reads one page of the audit log at a time, and another of yours has taken over 5 s: try again when it is done")

// Turns lets each user read one page at a time. A page can take a scan of the whole log, and 64 MiB of memory.
type Turns struct {
	mu sync.Mutex
	// taken holds, for each reader, a channel that closes when they are done.
	taken map[string]chan struct{}
}

// Take waits a moment for the user's turn, which lasts until done is called.
func (t *Turns) Take(ctx context.Context, user string) (done func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, turnWait, errReading)
	defer cancel()
	for {
		turn, mine := t.try(user)
		if mine {
			return func() { t.end(user) }, nil
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t *Turns) try(user string) (turn chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if turn = t.taken[user]; turn != nil {
		return turn, false
	}
	if t.taken == nil {
		t.taken = map[string]chan struct{}{}
	}
	t.taken[user] = make(chan struct{})
	return nil, true
}

func (t *Turns) end(user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.taken[user])
	delete(t.taken, user)
}
