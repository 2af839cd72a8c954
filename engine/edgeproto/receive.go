package edgeproto

import (
	"context"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/budget"
)

// Recv returns the next message, which is the caller's to keep.
func (s *Stream) Recv(ctx context.Context) ([]byte, error) { return s.RecvWithin(ctx, nil) }

// RecvWithin is Recv for a message that the lease must cover. The sender is held up until it does.
func (s *Stream) RecvWithin(ctx context.Context, lease *budget.Lease) ([]byte, error) {
	return s.recv(ctx, func(_ []byte, size int) error { return lease.Reserve(ctx, size) })
}

// recv asks admit about each message once, with as much of its start as has come. Until then, only a window of it can.
func (s *Stream) recv(ctx context.Context, admit func(start []byte, size int) error) ([]byte, error) {
	for {
		next, whole, err := s.take()
		switch {
		case whole && !next.admitted:
			return next.data, admit(next.data, next.size)
		case whole || err != nil:
			return next.data, err
		case next.size > 0 && !next.admitted:
			if err := admit(next.data, next.size); err != nil {
				return nil, err
			}
			s.makeRoom()
		default:
			if err := s.awaitArrival(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func (s *Stream) awaitArrival(ctx context.Context) error {
	select {
	case <-s.arrived:
	case <-s.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// take returns a whole message if there is one, or else shows the unfinished one. Only a receiver who has admitted
// that, and waits, lets more of it come.
func (s *Stream) take() (next message, whole bool, err error) {
	s.mu.Lock()
	defer s.creditAndUnlock()
	if len(s.inbox) > 0 {
		return s.pop(), true, nil
	}
	if err := context.Cause(s.ctx); err != nil {
		return message{}, false, err
	}
	if s.partial.admitted {
		s.consumed, s.partial.cost = s.consumed+s.partial.cost, 0
	}
	return s.partial, false, nil
}

func (s *Stream) pop() (first message) {
	first, s.inbox[0], s.inbox = s.inbox[0], message{}, s.inbox[1:]
	s.consumed += first.cost
	return first
}

// creditAndUnlock tells the peer of what has been consumed, once that is worth a frame.
func (s *Stream) creditAndUnlock() {
	credit := 0
	if s.consumed >= window/4 && s.ctx.Err() == nil {
		credit, s.unpaid, s.consumed = s.consumed, s.unpaid-s.consumed, 0
	}
	s.mu.Unlock()
	if credit > 0 {
		s.mux.notify(frame{kind: frameCredit, flags: s.side(), stream: s.id, size: credit})
	}
}

// makeRoom admits the next message, which may have been finished since it was shown.
func (s *Stream) makeRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inbox) > 0 {
		s.inbox[0].admitted = true
	} else {
		s.partial.admitted = true
	}
}

func (s *Stream) receive(f frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.has(flagStart) != (s.missing == 0) {
		return violation("the chunks of a message are out of order")
	}
	if f.has(flagStart) {
		s.partial, s.missing = message{size: f.size}, f.size
	}
	cost := len(f.payload) + frameCost
	if s.unpaid += cost; s.unpaid > window || len(f.payload) > s.missing {
		return violation("it sent more than it may")
	}
	if s.partial.admitted {
		s.partial.data = slices.Grow(s.partial.data, s.missing)
	}
	s.partial.data, s.partial.cost = append(s.partial.data, f.payload...), s.partial.cost+cost
	if s.missing -= len(f.payload); s.missing == 0 {
		s.inbox, s.partial = append(s.inbox, s.partial), message{}
	}
	s.heard.Store(s.mux.lastRead.Load())
	s.arrived.Raise()
	return nil
}

// Splice passes messages between two streams until one ends, and then closes both. It holds no more than their windows.
func Splice(a, b *Stream) {
	var back sync.WaitGroup
	back.Go(func() { b.passTo(a) })
	a.passTo(b)
	back.Wait()
}

// passTo sends on each piece of a message as it arrives.
func (s *Stream) passTo(to *Stream) {
	defer to.Close()
	for remaining, ctx := 0, context.Background(); ; {
		piece, found, err := s.takePiece()
		if err != nil {
			return
		}
		if !found {
			_ = s.awaitArrival(ctx) // This context never ends.
			continue
		}
		f := frame{kind: frameData, flags: to.side(), stream: to.id}
		if remaining == 0 {
			f.flags, f.size, remaining = f.flags|flagStart, piece.size, piece.size
		}
		if remaining -= len(piece.data); to.sendChunks(ctx, f, 0, len(piece.data), [][]byte{piece.data}) != nil {
			return
		}
	}
}

// takePiece returns what has arrived of the next message and has not been taken.
func (s *Stream) takePiece() (piece message, found bool, err error) {
	s.mu.Lock()
	defer s.creditAndUnlock()
	if len(s.inbox) > 0 {
		return s.pop(), true, nil
	}
	piece, s.consumed = s.partial, s.consumed+s.partial.cost
	s.partial.data, s.partial.cost = nil, 0
	return piece, len(piece.data) > 0, context.Cause(s.ctx)
}
