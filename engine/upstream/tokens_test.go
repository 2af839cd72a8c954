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
						reject(w, int(status.Load()), nil, mcpwire.CodeInternal, "not with "+r.Header.Get("Authorization"))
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
			if said := fault.From(call(), "").Disclosed().Message; calls.Load() != 3 || !strings.Contains(said, "not with Bearer [redacted]") || strings.Contains(said, "secret") {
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
