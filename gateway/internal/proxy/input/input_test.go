package input_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/input"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// stream is a session.Stream.
type stream struct {
	sent chan mcpwire.Message
	gone chan struct{}
}

func (s stream) Send(message mcpwire.Message) bool {
	s.sent <- message
	return true
}

func (s stream) Gone() <-chan struct{} { return s.gone }

// newPeer is the request of a client that can answer elicitations.
func newPeer(era mcpwire.Era) (*input.Peer, stream) {
	client, s := &upstream.Client{Era: era, Capabilities: []byte(`{"elicitation":{}}`)}, stream{make(chan mcpwire.Message, 300), make(chan struct{})}
	return &input.Peer{Request: &session.Request{Client: client, Stream: s}, Filter: respond.Filter{Client: client}, Questions: &input.Questions{}}, s
}

// ask asks in the background, and gives what the server is told.
func ask(ctx context.Context, peer upstream.Peer, method string) <-chan string {
	told := make(chan string, 1)
	go func() {
		reply, err := peer.Ask(ctx, method, []byte(`{"message":"Go on?"}`))
		told <- fmt.Sprint(reply.Result, reply.Error, err)
	}()
	synctest.Wait()
	return told
}

func TestEachAnswerReachesItsOwnQuestionOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer, s := newPeer(mcpwire.Legacy)
		first, second := ask(t.Context(), peer, mcpwire.MethodElicit), ask(t.Context(), peer, mcpwire.MethodElicit)
		firstID, secondID := (<-s.sent).ID, (<-s.sent).ID
		peer.Questions.Answer(mcpwire.Message{ID: []byte("1"), Result: []byte(`{"to":"no one"}`)}, nil)
		for range 3 {
			peer.Questions.Answer(mcpwire.Message{ID: secondID, Error: mcpwire.Errorf(1, "declined")}, nil)
		}
		peer.Questions.Answer(mcpwire.Message{ID: firstID, Result: []byte(`{"action":"accept"}`)}, nil)
		proxytest.Want(t, <-first, "accept")
		proxytest.Want(t, <-second, "declined")

		outsideACall := ask(t.Context(), peer, mcpwire.MethodElicit)
		peer.Questions.Answer(mcpwire.Message{ID: (<-s.sent).ID, Result: fmt.Appendf(nil, `{"text":"%262144s"}`, "")}, nil)
		proxytest.Want(t, <-outsideACall, "a limit of 256 KiB")
	})
}

func TestAQuestionEndsWithItsServersWaitOrItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer, s := newPeer(mcpwire.Legacy)
		ctx, withdraw := context.WithCancel(t.Context())
		withdrawn := ask(ctx, peer, mcpwire.MethodElicit)
		withdraw()
		proxytest.Want(t, <-withdrawn, "context canceled")
		id := (<-s.sent).ID
		proxytest.Want(t, string((<-s.sent).Append(nil)), mcpwire.NotifyCancelled, `"requestId":`+string(id))

		var last <-chan string
		for range 256 {
			last = ask(t.Context(), peer, mcpwire.MethodElicit)
		}
		proxytest.Want(t, <-ask(t.Context(), peer, mcpwire.MethodElicit), "too many questions")
		close(s.gone)
		proxytest.Want(t, <-last, "it has disconnected")
	})
}

func TestNoQuestionIsSentThatTheClientCannotAnswerOnItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for era, method := range map[mcpwire.Era]string{mcpwire.Legacy: mcpwire.MethodSample, mcpwire.Stateless: mcpwire.MethodElicit} {
			peer, s := newPeer(era)
			if proxytest.Want(t, <-ask(t.Context(), peer, method), "cannot answer"); len(s.sent) > 0 || peer.NeedsParking() != (era == mcpwire.Stateless) {
				t.Errorf("%s: %d messages were sent, and NeedsParking is %t", era, len(s.sent), peer.NeedsParking())
			}
		}
	})
}

var write = input.Call{Method: mcpwire.MethodCallTool, MCP: "web", Name: "write", Arguments: []byte(`{"a":1,"b":9007199254740993}`)}

func suspend(s *pipeline.Session, next input.Continuation) jsontext.Value {
	return mcpwire.Get(proxytest.Must(s.Continuations.Suspend(write, "here", next, []byte(`{"requestState":"the server's"}`))), "requestState")
}

func wantStale(t *testing.T, s *pipeline.Session, call input.Call, state jsontext.Value) {
	t.Helper()
	if _, _, err := s.Continuations.Resume(call, state, nil); !errors.Is(err, input.ErrStale) {
		t.Fatalf("%+v got %v", call, err)
	}
}

func TestARequestStateOpensOnlyForItsCallAndSessionAndForAWhile(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		s := g.Open("alice", session.Implied)
		state := suspend(s, input.Continuation{Counted: true, Approved: []string{"rule"}})
		wantStale(t, g.Open("alice", session.Named), write, state)
		wantStale(t, s, write, []byte(`"the server's"`))
		wantStale(t, s, write, mcpwire.Quote("AAAA"+mcpwire.String(state)[4:]))
		for _, change := range []func(*input.Call){
			func(c *input.Call) { c.Method = mcpwire.MethodGetPrompt },
			func(c *input.Call) { c.MCP = "other" },
			func(c *input.Call) { c.Name = "read" },
			func(c *input.Call) { c.Arguments = []byte(`{"a":1,"b":9007199254740992}`) },
		} {
			other := write
			change(&other)
			wantStale(t, s, other, state)
		}

		time.Sleep(g.InputWait)
		relaid := write
		relaid.Arguments = []byte(`{ "b": 9007199254740993, "a": 1 }`)
		// What the call was granted is handed out once.
		for _, granted := range []string{"true [rule]", "false []"} {
			opened, next, err := s.Continuations.Resume(relaid, state, nil)
			proxytest.Want(t, fmt.Sprintln(proxytest.Must(opened, err).Server, opened.Place, next.Counted, next.Approved), `"the server's" here `+granted)
		}
		time.Sleep(time.Second)
		wantStale(t, s, write, state)
	})
}

func TestASessionKeepsSoManyContinuations(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		s, counted := g.Open("alice", session.Implied), input.Continuation{Counted: true}
		for range 256 {
			suspend(s, counted)
		}
		_, err := s.Continuations.Suspend(write, "here", counted, []byte(`{}`))
		proxytest.Want(t, err, "RATE_LIMITED")
		s.Continuations.Sweep(time.Now().Add(g.InputWait + time.Second))
		suspend(s, counted)
		s.End(session.Ended)
		_, err = s.Continuations.Suspend(write, "here", counted, []byte(`{}`))
		proxytest.Want(t, err, "the session was ended")
	})
}

// park parks a call whose server asks what the client cannot answer, and then two questions. It sends progress after
// each answer, and returns them all. Unattended gets the error of a call that ends between two requests.
func park(t *testing.T, g *proxytest.Gateway, s *pipeline.Session) (_ *input.Parked, unattended chan error) {
	g.Enrol("box").Handle[mcpwire.MethodCallTool] = func(ctx context.Context, r upstream.Request) (upstream.Reply, error) {
		var told []jsontext.Value
		for _, method := range []string{mcpwire.MethodSample, mcpwire.MethodElicit, mcpwire.MethodElicit} {
			reply, err := r.Peer.Ask(ctx, method, []byte(`{"message":"Go on?"}`))
			if err != nil {
				return reply, err
			}
			if reply.Error == nil {
				told = append(told, reply.Result)
				r.Peer.Notify(mcpwire.NotifyProgress, []byte(`{"progressToken":"first","progress":1}`))
			}
		}
		return upstream.Reply{Result: mcpwire.Array(told...)}, nil
	}
	w := proxytest.Must(s.Workloads.Acquire(proxytest.Must(g.Router.Devices.Route(g.Router.View(s.User), "web", "builders", "box"))))
	defer w.Release()
	request, finish := context.WithCancel(t.Context())
	defer finish()
	peer, _ := newPeer(mcpwire.Stateless)
	unattended = make(chan error, 1)
	reply, parked, err := peer.Park(request, w, upstream.Request{Method: mcpwire.MethodCallTool}, 10*time.Minute, func(_ context.Context, _ upstream.Reply, err error) { unattended <- err })
	proxytest.Want(t, proxytest.Must(reply, err).Result, `"resultType":"input_required"`, `"input-1":{"method":"elicitation/create","params":{"message":"Go on?"}}`)
	return parked, unattended
}

func TestAParkedCallGoesOnWithEachAnswer(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		parked, unattended := park(t, g, g.Open("alice", session.Implied))
		for _, round := range []struct{ responses, token, want, progress string }{
			{`{"input-9":{}}`, `"second"`, `"input-1"`, ""},
			{`{"input-1":{"n":1}}`, "", `{"input-2"`, ""},
			{`{"input-2":{"n":2}}`, `"fourth"`, `[{"n":1},{"n":2}]`, `"fourth"`},
		} {
			peer, s := newPeer(mcpwire.Stateless)
			if round.token != "" {
				peer.ProgressToken = []byte(round.token)
			}
			reply, next, err := parked.Resume(t.Context(), peer, []byte(round.responses))
			proxytest.Want(t, proxytest.Must(reply, err).Result, round.want)
			close(s.sent)
			if got := mcpwire.Get((<-s.sent).Params, "progressToken"); string(got) != round.progress {
				t.Errorf("progress came with the token %s, not %s", got, round.progress)
			}
			parked = next
		}
		if synctest.Wait(); parked != nil || len(unattended) > 0 {
			t.Error("the call is still parked, or is recorded twice")
		}
	})
}

func TestAParkedCallIsPickedUpOnceOrElseEnded(t *testing.T) {
	for why, meanwhile := range map[*session.CloseReason]func(*proxytest.Gateway, *pipeline.Session, jsontext.Value){
		session.Cancelled: func(g *proxytest.Gateway, s *pipeline.Session, _ jsontext.Value) {
			s.Continuations.Sweep(time.Now().Add(g.InputWait + time.Second))
		},
		session.Revoked: func(_ *proxytest.Gateway, s *pipeline.Session, _ jsontext.Value) { s.End(session.Revoked) },
		session.Overdue: func(_ *proxytest.Gateway, s *pipeline.Session, state jsontext.Value) {
			_, _, err := s.Continuations.Resume(write, state, nil)
			proxytest.Must(0, err)
		},
	} {
		proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
			s, other := g.Open("alice", session.Implied), g.Open("alice", session.Named)
			g.Directory.MaxRequests = 1
			parked, unattended := park(t, g, s)
			state := suspend(s, input.Continuation{Parked: parked})
			_, err := other.Begin(t.Context(), &session.Request{})
			proxytest.Want(t, err, "RATE_LIMITED")
			_, _, err = s.Continuations.Resume(write, state, []byte(`[]`))
			proxytest.Want(t, err, "must be an object")

			meanwhile(g, s, state)
			wantStale(t, s, write, state)
			if err := <-unattended; !errors.Is(err, why) {
				t.Errorf("it ended with %v, not %v", err, why)
			}
			proxytest.Must(other.Begin(t.Context(), &session.Request{}))
		})
	}
}
