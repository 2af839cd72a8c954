package cluster

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/broker"
)

// line is one gateway's connection to a broker. It can lose what the gateway sends.
type line struct {
	broker.Broker
	cut  atomic.Bool
	lose atomic.Pointer[string]
}

func (l *line) Describe() broker.Description {
	return broker.Description{Shared: true, MaxMessage: 1 << 20}
}

func (l *line) Publish(topic string, data []byte) error {
	if lose := l.lose.Load(); l.cut.Load() || lose != nil && bytes.HasSuffix(data, []byte(*lose)) {
		return nil
	}
	return l.Broker.Publish(topic, data)
}

type member struct {
	*Node
	*line
}

func pair(t *testing.T) (a, b member) {
	t.Helper()
	shared := broker.NewMemory()
	start := func() member {
		l := &line{Broker: shared}
		n, err := Start(t.Context(), Options{Broker: l, Heartbeat: 50 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(n.Close)
		return member{n, l}
	}
	a, b = start(), start()
	eventually(t, "they meet", func() bool { return a.Alive(b.ID()) && b.Alive(a.ID()) })
	return a, b
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func get() *http.Request {
	return httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/", nil)
}

func TestAForwardedRequestAndItsResponseArriveWhole(t *testing.T) {
	a, b := pair(t)
	b.ServeForwarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !Forwarded(r) || r.Method != http.MethodPost || r.URL.String() != "/mcp/a%20b?x=1" || r.Host != "example.com" {
			t.Errorf("got %s %s of %s", r.Method, r.URL, r.Host)
		}
		w.Header()["Echo"] = r.Header["Sent"]
		w.WriteHeader(http.StatusAccepted)
		_, _ = io.Copy(w, r.Body)
	}))
	body := strings.Repeat("0123456789é", 400_000) // several times the broker's limit
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp/a%20b?x=1", nil), httptest.NewRecorder()
	r.Header["Sent"] = []string{"\xff", "", "2"}
	err := a.Forward(w, r, []byte(body), b.ID(), nil)
	if err != nil || w.Code != http.StatusAccepted || w.Body.String() != body || strings.Join(w.Header()["Echo"], ",") != "\xff,,2" {
		t.Errorf("got error %v, status %d, %d bytes and %q", err, w.Code, w.Body.Len(), w.Header())
	}
}

func TestAClientThatLeavesEndsTheForwardedRequest(t *testing.T) {
	a, b := pair(t)
	ctx, leave := context.WithCancel(t.Context())
	ended := make(chan struct{})
	b.ServeForwarded(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		leave()
		<-r.Context().Done()
		close(ended)
	}))
	if err := a.Forward(httptest.NewRecorder(), get().WithContext(ctx), nil, b.ID(), nil); err != nil {
		t.Error(err)
	}
	<-ended
}

func TestLosingAGatewaySaysWhetherARequestMayHaveRun(t *testing.T) {
	a, b := pair(t)
	lost := make(chan string, 1)
	a.OnLost(func(id string) { lost <- id })
	b.ServeForwarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "data: whole\n\n")
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(w, "data: ha")
		b.cut.Store(true)
		<-r.Context().Done()
	}))
	w := httptest.NewRecorder()
	if err := a.Forward(w, get(), nil, b.ID(), nil); !errors.Is(err, ErrInterrupted) || w.Body.String() != "data: whole\n\n" {
		t.Errorf("got %v after %q", err, w.Body)
	}
	if id := <-lost; id != b.ID() || a.Alive(id) {
		t.Errorf("lost %s", id)
	}
	if err := a.Forward(httptest.NewRecorder(), get(), nil, b.ID(), nil); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}

	// The one that is cut off cannot tell who is at fault, and gives no one up.
	eventually(t, "it notices", func() bool { return b.Node.Check() != nil })
	if !b.Alive(a.ID()) {
		t.Error("it gave up a running gateway")
	}
	b.cut.Store(false)
	eventually(t, "it is back", func() bool { return a.Alive(b.ID()) && b.Node.Check() == nil })
}

func TestAGatewayThatStopsFinishesItsAnswersAndTakesNoMore(t *testing.T) {
	a, b := pair(t)
	answer, gone := strings.Repeat("x", 2<<20), make(chan struct{})
	a.OnLost(func(string) { close(gone) })
	b.ServeForwarded(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		go b.Node.Close()
		<-gone
		if _, err := a.Open(t.Context(), b.ID(), httpService); !errors.Is(err, ErrUnreachable) {
			t.Errorf("a new stream: got %v", err)
		}
		_, _ = io.WriteString(w, answer)
	}))
	w := httptest.NewRecorder()
	if err := a.Forward(w, get(), nil, b.ID(), nil); err != nil || w.Body.String() != answer {
		t.Errorf("got error %v and %d bytes", err, w.Body.Len())
	}
}

func TestNothingIsSentToAGatewayThatHasGoneQuiet(t *testing.T) {
	a, b := pair(t)
	b.ServeForwarded(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request ran") }))
	b.cut.Store(true)
	eventually(t, "it has missed some heartbeats", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		missed, known := a.members[b.ID()]
		return missed > doubtfulBeats || !known
	})
	if err := a.Forward(httptest.NewRecorder(), get(), nil, b.ID(), nil); !errors.Is(err, ErrUnreachable) || a.Alive(b.ID()) {
		t.Errorf("got %v", err)
	}
}

func TestALostMessageEndsTheStreamAndTheNextOneWorks(t *testing.T) {
	a, b := pair(t)
	b.Handle("echo", func(s *edgeproto.Stream) {
		for message, err := s.Recv(s.Context()); err == nil; message, err = s.Recv(s.Context()) {
			_ = s.Send(s.Context(), message)
		}
	})
	echo := func(messages ...string) ([]byte, error) {
		s, err := a.Open(t.Context(), b.ID(), "echo")
		if err != nil {
			return nil, err
		}
		defer s.Close()
		for _, message := range messages {
			_ = s.Send(t.Context(), []byte(message)) // Recv reports a failure.
		}
		return s.Recv(t.Context())
	}
	a.line.lose.Store(new("dropped"))
	for _, messages := range [][]string{{"dropped", "after the gap"}, {"dropped"}} {
		if got, err := echo(messages...); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("%q: got %q and error %v", messages, got, err)
		}
		if got, err := echo("again"); string(got) != "again" {
			t.Errorf("got %q and error %v", got, err)
		}
	}
}

func TestAnUnfitGatewayGivesWayOnlyToAFitOne(t *testing.T) {
	shared := broker.NewMemory()
	var unfit [2]atomic.Bool
	var reviews atomic.Int64
	var nodes []*Node
	for i := range unfit {
		unfit[i].Store(true)
		n, err := Start(t.Context(), Options{Broker: &line{Broker: shared}, Heartbeat: 20 * time.Millisecond, Fit: func() bool {
			reviews.Add(1)
			return !unfit[i].Load()
		}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(n.Close)
		nodes = append(nodes, n)
	}
	a, b := nodes[0], nodes[1]
	eventually(t, "both have long been unfit", func() bool { return reviews.Load() > 5*missedBeats && a.Alive(b.ID()) })
	if a.Partitioned() || b.Partitioned() {
		t.Fatal("an outage of all gateways partitioned one")
	}
	unfit[0].Store(false)
	eventually(t, "the unfit one withdraws", func() bool { return b.Partitioned() && !a.Alive(b.ID()) })
	unfit[1].Store(false)
	eventually(t, "it comes back", func() bool { return !b.Partitioned() && a.Alive(b.ID()) })
}

func TestAGatewayThatMayNotPublishDoesNotStart(t *testing.T) {
	mute := &line{Broker: broker.NewMemory()}
	mute.cut.Store(true)
	if _, err := Start(t.Context(), Options{Broker: mute, Heartbeat: time.Millisecond}); err == nil || !strings.Contains(err.Error(), "publish") {
		t.Errorf("got %v", err)
	}
}
