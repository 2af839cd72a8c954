// Package syncs holds what the goroutines of both roles have in common: how a loop waits to be woken and before it tries
// again, and how one starts for a call.
package syncs

import (
	"context"
	"runtime"
	"time"
)

// Signal wakes one goroutine, which receives from it. Several raises may arrive as one, but the last is never lost.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Serve works once for each raise, until ctx ends. With a pause, it rests between two, and for longer when the work is long.
func (s Signal) Serve(ctx context.Context, pause time.Duration, work func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s:
		}
		began := time.Now()
		work()
		if pause > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(max(pause, 4*time.Since(began))):
			}
		}
	}
}

// Backoff returns first, doubled once for each earlier failure, and at most longest.
func Backoff(first, longest time.Duration, failures int) time.Duration {
	if failures = max(failures, 0); first > longest>>failures {
		return longest
	}
	return first << failures
}

// GoDeep is the go statement for one call's work, which goes deep. Its stack grows once, while there is nothing on it to
// move, and not twice with all the frames of that work.
func GoDeep(work func()) {
	go func() {
		useStack()
		work()
	}()
}

//go:noinline
func useStack() {
	var room [6 << 10]byte // This makes a stack of 8 KiB, which holds a call.
	runtime.KeepAlive(&room)
}
