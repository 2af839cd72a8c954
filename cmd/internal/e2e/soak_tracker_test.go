//go:build unix

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
)

// soakTracker is a ledger behind a provider. It writes each call into the ledger of the person whose token came with it.
type soakTracker struct {
	tracker
	t      *testing.T
	server *httptest.Server
	// kills counts the times that gateways were killed and have come back.
	kills atomic.Int64

	mu       sync.Mutex
	accounts map[string]*soakAccount
	// tokens has both kinds. The provider no longer says whose one is once it has expired.
	tokens map[string]*issuedToken
	// refused has the requests that got a 401.
	refused map[string]bool
}

// issuedToken is one answer of the provider.
type issuedToken struct {
	account   *soakAccount
	refreshed bool
	// kills is the tracker's count when it was asked for.
	kills int64
	used  atomic.Bool
}

func startSoakTracker(t *testing.T) *soakTracker {
	k := &soakTracker{t: t, accounts: map[string]*soakAccount{}, tokens: map[string]*issuedToken{}, refused: map[string]bool{}}
	k.Provider = oauthtest.Start(t, oauthtest.Options{Lifetime: soakLifetime, Wrap: k.watchProvider})
	ledgers := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, nil)
	for _, tool := range []string{"run", "hold"} {
		mcp.AddTool(ledgers, &mcp.Tool{Name: tool}, func(ctx context.Context, call *mcp.CallToolRequest, in ledgerInput) (*mcp.CallToolResult, any, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(t.Context(), cancel)() // No one releases a call whose client saw it fail.
			return k.issued(strings.TrimPrefix(call.Extra.Header.Get("Authorization"), "Bearer ")).account.ledger.serve(ctx, call, in)
		})
	}
	k.server = httptest.NewServer(k.watchServer(k.Guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return ledgers }, nil))))
	t.Cleanup(func() { k.server.CloseClientConnections(); k.server.Close() })
	k.url = k.server.URL + "/mcp"
	return k
}

// closeIdle ends the connections that gateways keep for later, whose number is chance. It leaves any that is in use.
func (k *soakTracker) closeIdle() {
	k.server.Config.SetKeepAlivesEnabled(false)
	k.server.Config.SetKeepAlivesEnabled(true)
}

func (k *soakTracker) newAccount(user string) *soakAccount {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accounts[user] = &soakAccount{ledger: newLedger(k.t)}
	return k.accounts[user]
}

func (k *soakTracker) issued(token string) *issuedToken {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.tokens[token]
}

// watchProvider notes each answer that has tokens before it leaves.
func (k *soakTracker) watchProvider(provider http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kills, recorded := k.kills.Load(), httptest.NewRecorder()
		provider.ServeHTTP(recorded, r)
		var tokens oauthAnswer
		if json.Unmarshal(recorded.Body.Bytes(), &tokens) == nil && tokens.Access != "" {
			k.note(tokens, k.issued(r.PostForm.Get("refresh_token")), kills)
		}
		maps.Copy(w.Header(), recorded.Header())
		w.Header().Set("Connection", "close") // As closeIdle does for the server.
		w.WriteHeader(recorded.Code)
		_, _ = recorded.Body.WriteTo(w) // The gateway may be gone.
	})
}

// note takes the tokens that replace others, or with none those of a sign-in.
func (k *soakTracker) note(tokens oauthAnswer, replaced *issuedToken, kills int64) {
	k.mu.Lock()
	issued := &issuedToken{account: k.accounts[k.User(tokens.Access)], refreshed: replaced != nil, kills: kills}
	if issued.refreshed {
		issued.account = replaced.account
	}
	k.tokens[tokens.Access], k.tokens[tokens.Refresh] = issued, issued
	k.mu.Unlock()
	if issued.account.newest.Store(issued); !issued.refreshed {
		return
	}
	issued.account.refreshes.Add(1)
	if released := issued.account.hold.Swap(nil); released != nil {
		select {
		case <-*released:
		case <-k.t.Context().Done():
		}
	}
}

// watchServer notes which tokens are used and refused. Its refusal repeats the token, as careless servers do.
func (k *soakTracker) watchServer(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := oauthtest.Token(r)
		issued := k.issued(token)
		if issued == nil || r.Method != http.MethodPost {
			server.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // Its gateway was killed.
		}
		issued.used.Store(true)
		// A call that was refused before is spared, or the test itself would end the account.
		k.mu.Lock()
		request := string(issued.account.ledger) + string(body)
		again := k.refused[request]
		refuse := k.User(token) == "" || !again && bytes.Contains(body, []byte("tools/call")) && issued.account.refuseNext.Swap(false)
		if refuse {
			k.refused[request] = true
		}
		k.mu.Unlock()
		if !refuse {
			r.Body = io.NopCloser(bytes.NewReader(body))
			server.ServeHTTP(w, r)
			return
		}
		if issued.account.refusals.Add(1); again {
			issued.account.refusedTwice.Store(true)
		}
		http.Error(w, "I do not take "+token, http.StatusUnauthorized)
	})
}
