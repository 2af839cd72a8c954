package edgeproto

import (
	"errors"
	"sync"
	"time"
)

var errTimedOut = errors.New("the device was silent for too long")

// limitSilence ends the stream with errTimedOut once the peer has sent nothing on it for the limit. Its timer holds only
// the stream, since a stopped timer may linger, and with it whatever it refers to.
func (s *Stream) limitSilence(limit time.Duration) (stop func() bool) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	s.touch()
	timer = time.AfterFunc(limit, func() {
		mu.Lock()
		defer mu.Unlock()
		if s.paused.Load() > 0 {
			s.touch()
		}
		if left := limit - s.mux.since(&s.heard); left <= 0 {
			s.closeWith(errTimedOut)
		} else if s.ctx.Err() == nil {
			timer.Reset(left)
		}
	})
	return timer.Stop
}

// pause stops the count of silence until resume is called, as while the peer waits for a client's answer.
func (s *Stream) pause() (resume func()) {
	s.paused.Add(1)
	return func() {
		s.touch()
		s.paused.Add(-1)
	}
}

func (s *Stream) touch() { s.heard.Store(int64(time.Since(s.mux.born))) }
