package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// numbered gives tokens that are longer than any quotation in an error. Each refusal makes the next, until it is spent.
type numbered struct {
	number, accepted atomic.Int32
	spent            atomic.Bool
}

func tokenNumber(n int32) string { return fmt.Sprint(n, "-", strings.Repeat("secret", 100)) }

func (n *numbered) Token(context.Context) (string, error) {
	if n.spent.Load() {
		return "", fault.New(fault.AccountRequired, "sign in")
	}
	return tokenNumber(n.number.Load()), nil
}

func (n *numbered) Refused(_ context.Context, refusal Refusal) (string, error) {
	if refusal.Resent {
		return "", fault.New(fault.AccountRequired, "sign in, for %s", refusal.Challenges)
	}
	return tokenNumber(n.number.Add(1)), nil
}

func (n *numbered) Accepted() { n.accepted.Add(1) }

func TestARefusedTokenIsReplacedOnceAndNeverRepeated(t *testing.T) {
	t.Parallel()
	for transport, handler := range map[catalog.Transport]http.Handler{
		"":                   sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}),
		catalog.TransportSSE: mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return sdkServer() }, nil),
	} {
		t.Run(string(transport), func(t *testing.T) {
			t.Parallel()
			// The server takes only the token of this number, and answers calls with this status if it is set.
			var valid, status, calls atomic.Int32
			valid.Store(1)
			launch := httpLaunch(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer "+tokenNumber(valid.Load()) {
					w.Header().Set("WWW-Authenticate", "Bearer realm=x")
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				intercepted(handler, func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) bool {
					if m.Method != mcpwire.MethodCallTool {
						return false
					}
					if calls.Add(1); status.Load() != 0 {
						http.Error(w, "not with "+r.Header.Get("Authorization"), int(status.Load()))
					}
					return status.Load() != 0
				}).ServeHTTP(w, r)
			}))
			tokens := &numbered{}
			launch.Transport, launch.Tokens = transport, tokens
			s := maskedAs(t, launch, "")
			call := func() error {
				_, err := s.Call(t.Context(), toolCall(legacyClient, nil, "echo", `"x"`))
				return err
			}

			// At the start, and in a session.
			for want := int32(1); want <= 2; want++ {
				if valid.Store(want); call() != nil || calls.Load() != want || tokens.accepted.Load() == 0 {
					t.Fatalf("with token %d, the call ran %d times in all", want, calls.Load())
				}
			}
			valid.Store(0)
			if failure := fault.From(call(), ""); failure.Message != "sign in, for [Bearer realm=x]" || failure.Details.Indeterminate || tokens.number.Load() != 3 {
				t.Errorf("a second refusal: %+v, at token %d", failure, tokens.number.Load())
			}

			valid.Store(3)
			status.Store(http.StatusForbidden)
			if said := fault.From(call(), "").Message; calls.Load() != 3 || !strings.Contains(said, "not with Bearer [redacted]") || strings.Contains(said, "secret") {
				t.Errorf("a 403 was sent %d times, and gave %s", calls.Load()-2, said)
			}
		})
	}
}

func TestALackOfTokensIsNoFailureOfTheServer(t *testing.T) {
	t.Parallel()
	launch, tokens := httpLaunch(t, sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{})), &numbered{}
	launch.Tokens = tokens
	s := open(t, launch, Config{})
	tokens.spent.Store(true)
	for range 8 {
		if _, err := s.Call(t.Context(), toolCall(legacyClient, nil, "echo", `"x"`)); fault.From(err, "").Error() != "ACCOUNT_REQUIRED: sign in" {
			t.Fatalf("got %v", err)
		}
	}
	tokens.spent.Store(false)
	s.must(Request{Method: mcpwire.MethodListTools})
}

func TestASessionIsEndedWithTheTokenThatItHad(t *testing.T) {
	t.Parallel()
	var ended atomic.Value
	handler := sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{})
	launch, tokens := httpLaunch(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			ended.Store(r.Header.Get("Authorization"))
		}
		handler.ServeHTTP(w, r)
	})), &numbered{}
	launch.Tokens = tokens
	s := open(t, launch, Config{})
	s.must(Request{Method: mcpwire.MethodListTools, Client: legacyClient})
	tokens.spent.Store(true)
	if _ = s.Close(); ended.Load() != "Bearer "+tokenNumber(0) {
		t.Errorf("it was ended with %.20v", ended.Load())
	}
}

// slow is a TokenSource whose next token, once one is due, comes only when it is released.
type slow struct {
	due              atomic.Bool
	waiting, release chan struct{}
}

func (s *slow) Token(context.Context) (string, error) {
	if s.due.Swap(false) {
		close(s.waiting)
		<-s.release
	}
	return "token", nil
}

func (s *slow) Refused(ctx context.Context, _ Refusal) (string, error) {
	s.due.Store(true)
	return s.Token(ctx)
}

func (*slow) Accepted() {}

func TestACallThatIsGivenUpWhileItWaitsForATokenIsNeverSent(t *testing.T) {
	t.Parallel()
	for _, refusedFirst := range []bool{false, true} {
		for transport, handler := range map[catalog.Transport]http.Handler{
			"":                   sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}),
			catalog.TransportSSE: mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return sdkServer() }, nil),
		} {
			var refuse atomic.Bool
			var taken atomic.Int32
			launch := httpLaunch(t, intercepted(handler, func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) bool {
				if m.Method == mcpwire.MethodCallTool && refuse.Swap(false) {
					w.WriteHeader(http.StatusUnauthorized)
					return true
				}
				if m.Method == mcpwire.MethodCallTool {
					taken.Add(1)
				}
				return false
			}))
			tokens := &slow{waiting: make(chan struct{}), release: make(chan struct{})}
			launch.Transport, launch.Tokens = transport, tokens
			s := open(t, launch, Config{})
			s.tool("version", "0")
			refuse.Store(refusedFirst)
			tokens.due.Store(!refusedFirst)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-tokens.waiting; cancel() }()
			_, err := s.Call(ctx, toolCall(legacyClient, nil, "version", "0"))
			close(tokens.release)
			wantFault(t, err, reasonCancelled, false, "was not sent the call")
			if s.tool("version", "0"); taken.Load() != 2 {
				t.Errorf("over %q, the server took %d calls of which two were wanted", transport, taken.Load())
			}
		}
	}
}
