package upstream_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// spentTokens has no token that a server would take.
type spentTokens struct{}

func (spentTokens) Token(context.Context) (string, error) { return "spent", nil }
func (spentTokens) Accepted()                             {}
func (spentTokens) Refused(context.Context, upstream.Refusal) (string, error) {
	return "", fault.New(fault.AccountRequired, "Sign in.")
}

func TestTheWrongErasGreetingDoesNotHideARefusedToken(t *testing.T) {
	// It turns initialize away before it looks at the token.
	stateless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if mcpwire.GetString(body, "method") != mcpwire.MethodInitialize {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32020,"message":"No version header."}}`, mcpwire.Get(body, "id"))
	}))
	defer stateless.Close()
	for _, era := range []mcpwire.Era{mcpwire.Legacy, mcpwire.Stateless} {
		server := upstream.Open(upstream.Config{Name: "tracker", Launch: func(context.Context) (upstream.Launch, error) {
			return upstream.Launch{Launch: catalog.Launch{URL: stateless.URL}, Tokens: spentTokens{}}, nil
		}})
		_, err := server.Call(t.Context(), upstream.Request{Method: mcpwire.MethodListTools, Client: &upstream.Client{Era: era}})
		if _ = server.Close(); !fault.Is(err, fault.AccountRequired) {
			t.Errorf("a client of era %v got %v", era, err)
		}
	}
}
