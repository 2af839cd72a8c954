package hostfilter

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// slots bounds a filter's connections.
type slots struct {
	mu sync.Mutex
	// taken has the oldest first.
	taken []*slot
}

// slot is a connection to the door. Its ctx ends with it.
type slot struct {
	*net.TCPConn
	ctx    context.Context
	cancel context.CancelFunc
	// inUse lasts from the greeting until the server has finished sending, which mostly means that it has left.
	inUse atomic.Bool
}

func (s *slot) Read(into []byte) (int, error) {
	size, err := s.TCPConn.Read(into)
	if errors.Is(err, io.EOF) {
		s.inUse.Store(false)
	}
	return size, err
}

// take returns nil if all are in use. Otherwise the oldest that is not makes way, so that neither a stranger nor a host
// that hangs can starve the server.
func (s *slots) take(ctx context.Context, conn *net.TCPConn) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = slices.DeleteFunc(s.taken, func(old *slot) bool { return old.ctx.Err() != nil })
	if len(s.taken) > maxConnections { // One more is the broker's.
		spare := slices.IndexFunc(s.taken, func(old *slot) bool { return !old.inUse.Load() })
		if spare < 0 {
			return nil
		}
		s.taken[spare].cancel()
		s.taken = slices.Delete(s.taken, spare, spare+1)
	}
	taken := &slot{TCPConn: conn}
	taken.ctx, taken.cancel = context.WithCancel(ctx)
	context.AfterFunc(taken.ctx, func() { _ = conn.Close() })
	s.taken = append(s.taken, taken)
	return taken
}
