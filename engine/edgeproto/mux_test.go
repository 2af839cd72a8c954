package edgeproto

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// sockets returns the two ends of a real WebSocket.
func sockets(t testing.TB) (gateway, agent Conn) {
	t.Helper()
	accepted := make(chan Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _ := AcceptWebSocket(w, r)
		accepted <- conn
	}))
	t.Cleanup(server.Close)
	agent, err := (&Client{BaseURL: server.URL}).Dial(t.Context(), "token")
	if err != nil {
		t.Fatal(err)
	}
	gateway = <-accepted
	t.Cleanup(func() { _, _ = gateway.Close(), agent.Close() })
	return gateway, agent
}

// tapped shows each frame to a test before it is written.
type tapped struct {
	Conn
	tap func(frame []byte)
}

func (c tapped) WriteFrame(frame []byte) error {
	c.tap(frame)
	return c.Conn.WriteFrame(frame)
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func open(t testing.TB, m *Mux) *Stream {
	t.Helper()
	s, err := m.Open()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func echo(s *Stream) {
	for {
		message, err := s.Recv(context.Background())
		if err != nil || s.Send(context.Background(), message) != nil {
			return
		}
	}
}

func roundTrip(ctx context.Context, s *Stream, message []byte) error {
	if err := s.Send(ctx, message[:len(message)/3], nil, message[len(message)/3:]); err != nil {
		return err
	}
	got, err := s.Recv(ctx)
	if err == nil && !bytes.Equal(got, message) {
		return errors.New("the message came back changed")
	}
	return err
}

func TestMessagesOfAnySizeCrossIntactOnManyStreamsFromBothEnds(t *testing.T) {
	a, b := sockets(t)
	ctx := patient(t)
	var senders sync.WaitGroup
	for side, m := range []*Mux{NewMux(a, MuxOptions{Accept: echo}), NewMux(b, MuxOptions{Accept: echo})} {
		for i := range 3 {
			s, random := open(t, m), rand.NewChaCha8([32]byte{byte(side), byte(i)})
			senders.Go(func() {
				for _, size := range []int{0, 1, maxChunk - 1, maxChunk, maxChunk + 1, window, 4*window + 1, 7} {
					message := make([]byte, size)
					_, _ = random.Read(message)
					if err := roundTrip(ctx, s, message); err != nil {
						t.Errorf("%d bytes: %v", size, err)
					}
				}
			})
		}
	}
	senders.Wait()
}

func TestAnUnreadHugeMessageHoldsUpNoOtherStreamAndIsNotBuffered(t *testing.T) {
	a, b := sockets(t)
	ctx := patient(t)
	var written atomic.Int64
	huge := make([]byte, 30<<20)
	NewMux(tapped{b, func(frame []byte) { written.Add(int64(len(frame))) }}, MuxOptions{Accept: func(s *Stream) {
		if request, _ := s.Recv(ctx); string(request) == "huge" {
			_ = s.Finish(ctx, huge)
		} else {
			_ = s.Finish(ctx, request)
		}
	}})
	m := NewMux(a, MuxOptions{})
	stalled := open(t, m)
	if err := stalled.Send(ctx, []byte("huge")); err != nil {
		t.Fatal(err)
	}
	for calls := 0; calls < 50 || written.Load() < window/2; calls++ {
		if err := roundTrip(ctx, open(t, m), []byte("small")); err != nil {
			t.Fatal(err)
		}
	}
	if written.Load() > 2*window {
		t.Errorf("%d bytes were sent to a stream that no one reads", written.Load())
	}
	if got, err := stalled.Recv(ctx); err != nil || len(got) != len(huge) {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
	if _, err := stalled.Recv(ctx); !errors.Is(err, io.EOF) {
		t.Errorf("after the last message: %v", err)
	}
}

func TestAMessageOverTheLimitFailsAlone(t *testing.T) {
	a, b := sockets(t)
	NewMux(b, MuxOptions{Accept: echo})
	s := open(t, NewMux(a, MuxOptions{}))
	if err := s.Send(t.Context(), make([]byte, MaxMessage+1)); !errors.Is(err, ErrNotSent) {
		t.Errorf("got %v", err)
	}
	if err := roundTrip(patient(t), s, []byte("next")); err != nil {
		t.Error(err)
	}
}

func TestStreamsPastTheLimitAreRefusedAndTheRestWork(t *testing.T) {
	a, b := sockets(t)
	ctx := patient(t)
	NewMux(b, MuxOptions{Accept: echo, MaxStreams: 1})
	m := NewMux(a, MuxOptions{MaxStreams: 2})
	first, second := open(t, m), open(t, m)
	if _, err := m.Open(); !errors.Is(err, ErrBusy) {
		t.Errorf("a third stream: %v", err)
	}
	for _, step := range []struct {
		stream *Stream
		want   error
	}{{first, nil}, {second, io.EOF}, {first, nil}} {
		if err := roundTrip(ctx, step.stream, []byte("x")); !errors.Is(err, step.want) {
			t.Errorf("got %v, want %v", err, step.want)
		}
	}
}

func TestKeepalivesHoldAnIdleLinkAndAFrozenOneEndsAtBothEnds(t *testing.T) {
	a, b := sockets(t)
	var frozen atomic.Bool
	var pings atomic.Int64
	count := func([]byte) { pings.Add(1) }
	options := MuxOptions{Keepalive: 20 * time.Millisecond, Silence: 500 * time.Millisecond}
	ends := []*Mux{NewMux(freezing{tapped{a, count}, &frozen}, options), NewMux(freezing{tapped{b, count}, &frozen}, options)}
	for pings.Load() < 60 {
		if err := errors.Join(ends[0].Err(), ends[1].Err()); err != nil {
			t.Fatalf("an idle link ended: %v", err)
		}
		time.Sleep(options.Keepalive)
	}
	frozen.Store(true)
	for _, end := range ends {
		if _, err := end.control.Recv(patient(t)); !errors.Is(err, ErrSilent) {
			t.Errorf("got %v", err)
		}
	}
}

// freezing is a network that, once frozen, still takes small writes but passes on neither them nor a close.
type freezing struct {
	Conn
	frozen *atomic.Bool
}

func (f freezing) WriteFrame(frame []byte) error {
	if f.frozen.Load() {
		return nil
	}
	return f.Conn.WriteFrame(frame)
}

func (freezing) Close() error { return nil }

func TestAPeerThatBreaksTheFramingIsCutOff(t *testing.T) {
	chunk := make([]byte, maxChunk)
	flood := []frame{{kind: frameData, flags: flagStart, size: MaxMessage, payload: chunk}}
	for range window / maxChunk {
		flood = append(flood, frame{kind: frameData, payload: chunk})
	}
	for name, frames := range map[string][]frame{
		"opens a stream":             {{kind: frameData, flags: flagOpener | flagOpen | flagStart, stream: 1}},
		"announces too much":         {{kind: frameData, flags: flagStart, size: MaxMessage + 1}},
		"sends more than announced":  {{kind: frameData, flags: flagStart, size: 1, payload: []byte("ab")}},
		"continues nothing":          {{kind: frameData, payload: []byte("a")}},
		"starts within a message":    {{kind: frameData, flags: flagStart, size: 2}, {kind: frameData, flags: flagStart, size: 2}},
		"grants credit from nowhere": {{kind: frameCredit, size: 1}},
		"ignores flow control":       flood,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := sockets(t)
			m := NewMux(a, MuxOptions{})
			for _, f := range frames {
				_ = b.WriteFrame(f.appendTo(nil))
			}
			select {
			case <-m.Done():
			case <-patient(t).Done():
			}
			if !errors.Is(m.Err(), ErrProtocol) {
				t.Errorf("got %v", m.Err())
			}
		})
	}
}

// script is a connection that delivers fixed frames and then ends.
type script struct{ frames [][]byte }

func (s *script) NextFrame() (io.Reader, error) {
	if len(s.frames) == 0 {
		return nil, io.EOF
	}
	next := s.frames[0]
	s.frames = s.frames[1:]
	return bytes.NewReader(next), nil
}
func (*script) WriteFrame([]byte) error { return nil }
func (*script) Close() error            { return nil }

func FuzzFrames(f *testing.F) {
	opening := frame{kind: frameData, flags: flagOpener | flagOpen | flagStart, stream: 1, size: 4, payload: []byte{byte(kindCall), 0}}
	f.Add(opening.appendTo(nil), frame{kind: frameData, flags: flagOpener | flagFinish, stream: 1, payload: []byte{0, '{'}}.appendTo(nil), []byte{})
	f.Add(opening.appendTo(nil), frame{kind: frameClose, flags: flagOpener, stream: 1}.appendTo(nil), opening.appendTo(nil))
	f.Add([]byte{1, 4, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}, []byte{2, 0, 0, 9}, []byte{9, 9, 9, 9})
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		if parsed, err := parseFrame(first); err == nil {
			again, err := parseFrame(parsed.appendTo(nil))
			if err != nil || !bytes.Equal(again.appendTo(nil), parsed.appendTo(nil)) || !bytes.HasSuffix(first, again.payload) {
				t.Fatalf("%x does not survive being written again: %v", first, err)
			}
		}
		m := NewMux(&script{[][]byte{first, second, third}}, MuxOptions{Accept: ServeCalls(Welcome{}, nil)})
		<-m.Done()
		if !errors.Is(m.Err(), ErrProtocol) && !errors.Is(m.Err(), io.ErrUnexpectedEOF) {
			t.Fatalf("ended with %v", m.Err())
		}
	})
}
