package oauthclient

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	firstPause   = 500 * time.Millisecond
	longestPause = 10 * time.Second
	// refusedPause is the least time between two tokens for a server that takes none.
	refusedPause = 30 * time.Second
)

// flight is one piece of work on a grant. It outlives those who wait for it.
type flight struct {
	// replaces is the access token that it renews, or "" for other work.
	replaces string
	done     chan struct{}
	grant    *Grant
	err      error
}

// flights runs one flight at a time.
type flights struct {
	current atomic.Pointer[flight]
}

// start returns the flight that is under way, and whether that is the one asked for. Spawn returns an error if it does
// not run its task.
func (fs *flights) start(replaces string, spawn func(task func()) error, work func() (*Grant, error)) (_ *flight, mine bool) {
	f := &flight{replaces: replaces, done: make(chan struct{})}
	for !fs.current.CompareAndSwap(nil, f) {
		if other := fs.current.Load(); other != nil {
			return other, replaces != "" && other.replaces == replaces
		}
	}
	land := func(grant *Grant, err error) {
		f.grant, f.err = grant, err
		fs.current.Store(nil)
		close(f.done)
	}
	if err := spawn(func() { land(work()) }); err != nil {
		land(nil, err)
	}
	return f, true
}

// run waits for its turn, and then for the result.
func (fs *flights) run(ctx context.Context, replaces string, spawn func(task func()) error, work func() (*Grant, error)) (*Grant, error) {
	for {
		f, mine := fs.start(replaces, spawn, work)
		select {
		case <-ctx.Done():
			return nil, fault.From(context.Cause(ctx), fault.UpstreamUnavailable)
		case <-f.done:
			if mine {
				return f.grant, f.err
			}
		}
	}
}

// pause keeps a provider that has just failed to replace a token from being asked again at once.
type pause struct {
	token    string
	until    time.Time
	failures int
	err      *fault.Error
}

// after returns the pause that follows p, which may be nil, after another failure.
func (p *pause) after(token string, err error, now time.Time) *pause {
	next := &pause{token: token, failures: 1, err: fault.From(err, fault.UpstreamUnavailable)}
	if p != nil && p.token == token {
		next.failures += p.failures
	}
	next.until = now.Add(max(syncs.Backoff(firstPause, longestPause, next.failures-1), time.Duration(next.err.Details.RetryAfterMs)*time.Millisecond))
	return next
}

func (p *pause) holds(token string, now time.Time) bool {
	return p != nil && p.token == token && now.Before(p.until)
}

func (p *pause) failure(now time.Time) error {
	if p.err.Code == fault.AccountRequired {
		return p.err
	}
	return retryIn(p.err, max(p.until.Sub(now), time.Millisecond))
}
