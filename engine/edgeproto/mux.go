package edgeproto

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
)

// The ways in which a Mux or a Stream ends, besides ErrProtocol and the connection's own errors.
var (
	ErrClosed = errors.New("closed")
	ErrSilent = errors.New("the peer has gone silent")
	ErrBusy   = errors.New("too many open streams")

	errUnread = errors.New("the peer has stopped reading")
)

// MuxOptions configures a Mux.
type MuxOptions struct {
	// Accept serves each stream that the peer opens, in its own goroutine. The stream is closed when it returns. With
	// no Accept, the peer may open none.
	Accept func(*Stream)
	// MaxStreams bounds the open streams of each side. The default is 8,192.
	MaxStreams int
	// Keepalive, if set, is the longest that this side stays silent.
	Keepalive time.Duration
	// Silence, if set, ends the Mux when the peer has sent nothing, or read nothing, for this long. It needs Keepalive.
	Silence time.Duration
}

// Mux carries many two-way streams of messages over one Conn. It is the same at both ends.
//
// It has one goroutine, which reads and never waits for anything else. Senders write their own frames, and take turns
// frame by frame. Each stream has its own flow control, so one that is not being read holds up no other.
type Mux struct {
	conn    Conn
	options MuxOptions
	control *Stream
	// turn is held while a frame is written. Those who wait for it are served in order.
	turn chan struct{}
	ctx  context.Context
	stop context.CancelCauseFunc

	born                time.Time
	lastRead, lastWrite atomic.Int64 // Since born.

	mu           sync.Mutex
	lastID       uint64
	ours, theirs map[uint64]*Stream
	calls        int
	// notices are frames that are enqueued by those who must not wait, and flushing is set while they are written.
	notices  []frame
	flushing bool
	watchdog *time.Timer
}

// NewMux takes over the connection.
func NewMux(conn Conn, options MuxOptions) *Mux {
	options.MaxStreams = cmp.Or(options.MaxStreams, 8192)
	m := &Mux{
		conn: conn, options: options, turn: make(chan struct{}, 1), born: time.Now(),
		ours: map[uint64]*Stream{}, theirs: map[uint64]*Stream{},
	}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.control = newStream(m, 0, false)
	if options.Keepalive > 0 {
		m.mu.Lock()
		m.watchdog = time.AfterFunc(options.Keepalive, m.watch)
		m.mu.Unlock()
	}
	go m.read()
	return m
}

// Open returns a new stream. The peer learns of it with its first message.
func (m *Mux) Open() (*Stream, error) { return m.open(false) }

func (m *Mux) open(call bool) (*Stream, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Err(); err != nil {
		return nil, err
	}
	if len(m.ours) >= m.options.MaxStreams || (call && m.calls >= MaxCalls) {
		return nil, ErrBusy
	}
	m.lastID++
	s := newStream(m, m.lastID, true)
	m.ours[s.id] = s
	if s.call = call; call {
		m.calls++
	}
	return s, nil
}

// Done is closed when the Mux has ended.
func (m *Mux) Done() <-chan struct{} { return m.ctx.Done() }

// Err returns why the Mux ended, or nil.
func (m *Mux) Err() error { return context.Cause(m.ctx) }

// since returns how long ago a moment was that is kept as time since the Mux was born.
func (m *Mux) since(moment *atomic.Int64) time.Duration {
	return time.Since(m.born) - time.Duration(moment.Load())
}

// Close ends the connection and every stream.
func (m *Mux) Close() error {
	m.fail(ErrClosed)
	return nil
}

func (m *Mux) fail(cause error) {
	m.mu.Lock()
	if m.ctx.Err() != nil {
		m.mu.Unlock()
		return
	}
	m.stop(cause)
	ours, theirs := m.ours, m.theirs
	m.ours, m.theirs = nil, nil
	if m.watchdog != nil {
		m.watchdog.Stop()
	}
	m.mu.Unlock()
	m.control.end(cause)
	for _, streams := range []map[uint64]*Stream{ours, theirs} {
		for _, s := range streams {
			s.end(cause)
		}
	}
	_ = m.conn.Close() // The cause is known already.
}

// lost ends the Mux for an error of the connection. That must not look like the orderly end of a stream.
func (m *Mux) lost(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	m.fail(fmt.Errorf("the connection ended: %w", err))
}

func (m *Mux) read() {
	receive := m.receive
	for {
		if err := readFrame(m.conn, receive); err != nil {
			m.lost(err)
			return
		}
	}
}

func (m *Mux) receive(data []byte) error {
	m.lastRead.Store(int64(time.Since(m.born)))
	f, err := parseFrame(data)
	if err != nil || f.kind < frameData || f.kind > frameClose {
		return err // A ping has done its job by arriving, and so has a kind from a later version.
	}
	s, err := m.streamOf(f)
	if s == nil {
		return err // A frame may cross the end of its stream.
	}
	switch f.kind {
	case frameData:
		err = s.receive(f)
	case frameCredit:
		err = s.grant(f.size)
	}
	if err != nil {
		return err
	}
	if f.kind == frameClose || f.has(flagFinish) {
		m.forget(s)
		s.end(io.EOF)
	}
	if f.has(flagOpen) {
		syncs.GoDeep(func() {
			defer s.Close()
			m.options.Accept(s)
		})
	}
	if f.has(flagStart) && f.size > len(f.payload) {
		runtime.Gosched() // Once its receiver has admitted the message, the rest is copied straight to its place.
	}
	return nil
}

func (m *Mux) streamOf(f frame) (*Stream, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.ctx.Err() != nil:
		return nil, m.Err()
	case f.has(flagOpen):
		return m.admit(f)
	case f.stream == 0:
		return m.control, nil
	case f.has(flagOpener):
		return m.theirs[f.stream], nil
	}
	return m.ours[f.stream], nil
}

func (m *Mux) admit(f frame) (*Stream, error) {
	switch {
	case m.options.Accept == nil || f.kind != frameData || !f.has(flagOpener) || f.stream == 0 || m.theirs[f.stream] != nil:
		return nil, violation("it may not open stream %d", f.stream)
	case len(m.notices) > 2*m.options.MaxStreams:
		return nil, violation("it opens streams and reads nothing")
	case len(m.theirs) >= m.options.MaxStreams:
		m.enqueue(frame{kind: frameClose, stream: f.stream})
		return nil, nil
	}
	s := newStream(m, f.stream, false)
	m.theirs[s.id] = s
	return s, nil
}

func (m *Mux) forget(s *Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.opener {
		delete(m.ours, s.id)
		if s.call {
			s.call, m.calls = false, m.calls-1
		}
	} else if m.theirs[s.id] == s {
		delete(m.theirs, s.id)
	}
}

// notify has a frame written soon, without waiting for it.
func (m *Mux) notify(f frame) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.enqueue(f)
}

// enqueue is notify for one who holds the lock.
func (m *Mux) enqueue(f frame) {
	if m.ctx.Err() != nil {
		return
	}
	m.notices = append(m.notices, f)
	if !m.flushing {
		m.flushing = true
		go m.flush()
	}
}

func (m *Mux) flush() {
	for {
		m.mu.Lock()
		notices := m.notices
		m.notices, m.flushing = nil, len(notices) > 0
		m.mu.Unlock()
		if len(notices) == 0 {
			return
		}
		for _, f := range notices {
			m.turn <- struct{}{}
			if m.write(f.appendTo(nil)) != nil {
				return
			}
		}
	}
}

// write sends a frame for the holder of the turn, and gives the turn up.
func (m *Mux) write(data []byte) error {
	err := m.conn.WriteFrame(data)
	<-m.turn
	if err != nil {
		m.lost(err)
		return m.Err()
	}
	m.lastWrite.Store(int64(time.Since(m.born)))
	return nil
}

// watch runs when it may be time to send a ping, or to give up on the peer.
func (m *Mux) watch() {
	next := m.options.Keepalive - m.since(&m.lastWrite)
	if next <= 0 {
		m.notify(frame{kind: framePing})
		next = m.options.Keepalive
	}
	if m.options.Silence > 0 {
		left := m.options.Silence - m.since(&m.lastRead)
		if left <= 0 {
			m.fail(ErrSilent)
		} else if m.since(&m.lastWrite) > m.options.Keepalive+m.options.Silence {
			m.fail(errUnread) // Not even a ping has gone out.
		}
		next = min(next, left)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() == nil {
		m.watchdog.Reset(next)
	}
}
