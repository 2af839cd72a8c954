package edgeproto

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	// window is how much a sender may have on its way, or waiting unread, on one stream.
	window = 512 << 10
	// frameCost is charged for each frame besides its payload, so that empty messages are bounded too.
	frameCost = 64
)

// ErrNotSent is in the chain of an error from Send or Finish when the peer cannot have received the message.
var ErrNotSent = errors.New("not sent")

// Stream is a two-way sequence of messages. Any goroutines may send; one at a time may receive. It has no half-closed
// state: when either side ends it, the other can read what has arrived and then gets io.EOF.
type Stream struct {
	mux    *Mux
	id     uint64
	opener bool
	// call is set while the stream counts among the calls of the Mux, whose lock guards it.
	call bool
	ctx  context.Context
	stop context.CancelCauseFunc
	// sending is held for the whole of a message. The other two wake the sender and the receiver.
	sending           chan struct{}
	credited, arrived syncs.Signal
	// heard is when the peer last sent data or credit, as time since the Mux was born.
	heard atomic.Int64
	// paused counts the reasons why the peer's silence is not its fault.
	paused atomic.Int32

	mu sync.Mutex
	// known is set once the peer may have heard of the stream.
	known  bool
	credit int
	// inbox holds whole messages, and partial the one of which missing bytes are still to come.
	inbox   []message
	partial message
	missing int
	// unpaid is the cost of all that has arrived and not been credited; consumed is the part that may be.
	unpaid, consumed int
}

// message is what has arrived of one, and what its frames cost that does not count as consumed yet.
type message struct {
	data []byte
	cost int
	// size is the whole message's. Data has less while more is to come, and once a part has been passed on.
	size int
	// admitted is set once the receiver has made room for it.
	admitted bool
}

func newStream(m *Mux, id uint64, opener bool) *Stream {
	s := &Stream{
		mux: m, id: id, opener: opener, known: !opener, credit: window,
		sending: make(chan struct{}, 1), credited: syncs.NewSignal(), arrived: syncs.NewSignal(),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s
}

// Context ends with the stream.
func (s *Stream) Context() context.Context { return s.ctx }

// Send sends the parts, joined, as one message, and does not keep them. If ctx ends within a message, so does the stream.
func (s *Stream) Send(ctx context.Context, parts ...[]byte) error { return s.send(ctx, 0, parts) }

// Finish is Send and Close in one frame.
func (s *Stream) Finish(ctx context.Context, parts ...[]byte) error {
	defer s.Close()
	return s.send(ctx, flagFinish, parts)
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

func (s *Stream) send(ctx context.Context, last frameFlags, parts [][]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxMessage {
		return notSent(fmt.Errorf("a message is over the limit of %d MiB", MaxMessage>>20))
	}
	if err := s.acquire(ctx, s.sending); err != nil {
		return notSent(err)
	}
	defer func() { <-s.sending }()
	return s.sendChunks(ctx, frame{kind: frameData, flags: s.side() | flagStart, stream: s.id, size: size}, last, size, parts)
}

// sendChunks sends size bytes of a message. The first frame is f, and the last also has the flags of last.
func (s *Stream) sendChunks(ctx context.Context, f frame, last frameFlags, size int, parts [][]byte) error {
	for rest := (chunker{parts: parts}); ; f.flags, f.size = s.side(), 0 {
		n := min(size, maxChunk)
		if size -= n; size == 0 {
			f.flags |= last
		}
		if err := s.awaitTurn(ctx, &f, n+frameCost); err != nil {
			if !f.has(flagStart) {
				s.Close()
			}
			return notSent(err)
		}
		buffer := borrowBuffer()
		buffer.Grow(maxHeader + n)
		err := s.mux.write(rest.appendNext(f.appendTo(buffer.AvailableBuffer()), n))
		frameBuffers.Put(buffer)
		if size == 0 {
			return err
		} else if err != nil {
			return notSent(err)
		}
	}
}

// chunker reads across the parts of a message.
type chunker struct {
	current []byte
	parts   [][]byte
}

func (c *chunker) appendNext(out []byte, n int) []byte {
	for n > 0 {
		if len(c.current) == 0 {
			c.current, c.parts = c.parts[0], c.parts[1:]
		}
		taken := min(n, len(c.current))
		out, c.current, n = append(out, c.current[:taken]...), c.current[taken:], n-taken
	}
	return out
}

// awaitTurn waits for credit and then for the connection. On success the caller must write the frame.
func (s *Stream) awaitTurn(ctx context.Context, f *frame, cost int) error {
	for !s.canSpend(cost) {
		select {
		case <-s.credited:
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := s.acquire(ctx, s.mux.turn); err != nil {
		return err
	}
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		<-s.mux.turn
		return context.Cause(s.ctx)
	}
	if !s.known {
		f.flags |= flagOpen
	}
	s.known, s.credit = true, s.credit-cost
	if f.has(flagFinish) {
		s.stop(ErrClosed)
	}
	s.mu.Unlock()
	if f.has(flagFinish) {
		s.mux.forget(s) // Before the peer can count it as gone and open another.
	}
	return nil
}

func (s *Stream) canSpend(cost int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credit >= cost
}

func (s *Stream) acquire(ctx context.Context, lock chan struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case lock <- struct{}{}:
		return nil
	default:
	}
	select {
	case lock <- struct{}{}:
		return nil
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Stream) grant(credit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.credit += credit; s.credit > window {
		return violation("it granted credit for what was never sent")
	}
	s.heard.Store(s.mux.lastRead.Load())
	s.credited.Raise()
	return nil
}

// Close ends the stream in both directions. It never waits, and what was sent before it still arrives.
func (s *Stream) Close() { s.closeWith(ErrClosed) }

func (s *Stream) closeWith(cause error) {
	if s.end(cause) {
		s.mux.notify(frame{kind: frameClose, flags: s.side(), stream: s.id})
	}
	s.mux.forget(s)
}

// end reports whether it ended a stream that the peer knows of.
func (s *Stream) end(cause error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.ctx.Err() == nil
	s.stop(cause)
	return open && s.known
}

func (s *Stream) side() frameFlags {
	if s.opener {
		return flagOpener
	}
	return 0
}
