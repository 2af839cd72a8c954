package upstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

var (
	legacyClient    = &Client{Version: mcpwire.LegacyVersion, Capabilities: jsontext.Value(`{"elicitation":{}}`)}
	statelessClient = &Client{Era: mcpwire.Stateless, Version: mcpwire.StatelessVersion, Capabilities: legacyClient.Capabilities}
)

func launchOf(command string, args ...string) Launch {
	return Launch{Launch: catalog.Launch{Command: command, Args: args, Env: map[string]string{"GORACE": "atexit_sleep_ms=0"}}}
}

func fakeLaunch(quirks ...string) Launch {
	return launchOf(selfCommand, append([]string{"fake"}, quirks...)...)
}

// subject is a server under test.
type subject struct {
	Server
	t            testing.TB
	starts, ends atomic.Int32
}

func open(t testing.TB, launch Launch, config Config) *subject {
	s := &subject{t: t}
	launch.Done = func() { s.ends.Add(1) }
	config.Name = "test"
	config.Launch = func(context.Context) (Launch, error) { s.starts.Add(1); return launch, nil }
	s.Server = Open(config)
	t.Cleanup(func() {
		if _ = s.Close(); s.starts.Load() != s.ends.Load() {
			t.Errorf("%d launches, of which %d were reported done", s.starts.Load(), s.ends.Load())
		}
	})
	return s
}

// toolCall is a call of a tool whose one argument, "a", is JSON.
func toolCall(client *Client, peer Peer, name, argument string) Request {
	params := fmt.Sprintf(`{"name":%q,"arguments":{"a":%s},"_meta":{"progressToken":"mine"}}`, name, argument)
	return Request{Method: mcpwire.MethodCallTool, Params: jsontext.Value(params), Client: client, Peer: peer}
}

func (s *subject) must(request Request) jsontext.Value {
	s.t.Helper()
	reply, err := s.Call(s.t.Context(), request)
	if err != nil || reply.Error != nil {
		s.t.Errorf("%s %.100s: %v %v", request.Method, request.Params, err, reply.Error)
	}
	return reply.Result
}

func (s *subject) tool(name, argument string) jsontext.Value {
	s.t.Helper()
	return s.must(toolCall(legacyClient, nil, name, argument))
}

// received returns all that the fake server has read.
func (s *subject) received() string { return mcpwire.GetString(s.tool("received", "0"), "text") }

func (s *subject) wantStarts(want int32) {
	s.t.Helper()
	if got := s.starts.Load(); got != want {
		s.t.Errorf("started %d times, want %d", got, want)
	}
}

func wantFault(t *testing.T, err error, reason string, indeterminate bool, says string) fault.Error {
	t.Helper()
	f, ok := errors.AsType[*fault.Error](err)
	if !ok || f.Details.Reason != reason || f.Details.Indeterminate != indeterminate || !strings.Contains(f.Message, says) {
		t.Fatalf("got %#v, want reason %q, indeterminate %v and %q", f, reason, indeterminate, says)
	}
	return *f
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// recorder is a client that keeps what it is sent, and accepts every elicitation.
type recorder struct {
	mu    sync.Mutex
	lines []string
}

const accepted = `{"action":"accept","content":{"name":"alice"}}`

func (r *recorder) Notify(method string, params jsontext.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, method+" "+string(params))
}

func (r *recorder) Ask(_ context.Context, method string, params jsontext.Value) (Reply, error) {
	r.Notify(method, params)
	return Reply{Result: jsontext.Value(accepted)}, nil
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.lines, "\n")
}

func (r *recorder) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the client gets "+text, func() bool { return strings.Contains(r.String(), text) })
}
