package oauthclient

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// callback is never dialled.
const callback = "https://gateway.test/callback"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

// stored returns a value as it comes back from storage.
func stored[T any](value *T) (back *T) {
	if err := json.Unmarshal(must(json.Marshal(value)), &back); err != nil {
		panic(err)
	}
	return back
}

func wantFault(t *testing.T, err error, code fault.Code, words string) fault.Error {
	t.Helper()
	failure, ok := err.(*fault.Error) //nolint:errorlint // It must not be wrapped.
	if !ok || failure.Code != code || !strings.Contains(failure.Message, words) {
		t.Fatalf("got %v, want %s with %q", err, code, words)
	}
	return *failure
}

type memory struct {
	mu      sync.Mutex
	first   string
	clients map[[2]string]*Client
}

func (m *memory) FirstIssuer(_ context.Context, found string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.first == "" {
		m.first = found
	}
	return m.first, nil
}

func (m *memory) Registration(_ context.Context, issuer, redirectURI string) (*Client, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return stored(m.clients[[2]string{issuer, redirectURI}]), nil
}

func (m *memory) Remember(_ context.Context, issuer, redirectURI string, client *Client) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clients[[2]string{issuer, redirectURI}] = client
	return nil
}

func newServer(address string, oauth catalog.OAuth) *Server {
	return &Server{Name: "tracker", Launch: catalog.Launch{URL: address}, OAuth: &oauth, Memory: &memory{clients: map[[2]string]*Client{}}}
}

func secret(value string) func() (string, error) { return func() (string, error) { return value, nil } }

func begin(t *testing.T, s *Server, scopes ...string) (*Attempt, error) {
	return s.Begin(t.Context(), SignIn{RedirectURI: callback, State: "the-state", Scopes: scopes})
}

func signIn(t *testing.T, s *Server, p *oauthtest.Provider, scopes ...string) *Grant {
	t.Helper()
	attempt := stored(must(begin(t, s, scopes...)))
	return stored(must(s.Finish(t.Context(), attempt, p.Approve(attempt.URL, "alice").Query())))
}

// store is one account in a store that processes share.
type store struct {
	lock         chan struct{}
	grant        atomic.Pointer[Grant]
	locks, saves atomic.Int32
	// failure, if set, is what each Save returns.
	failure atomic.Pointer[error]
}

func newStore(grant *Grant) *store {
	s := &store{lock: make(chan struct{}, 1)}
	s.grant.Store(grant)
	return s
}

var errStore = errors.New("the store is down")

// keeper is one process. It learns of another's change only when it locks.
type keeper struct {
	*store
	cached  atomic.Pointer[Grant]
	tasks   sync.WaitGroup
	stopped atomic.Bool
}

func (s *store) keeper(t testing.TB) *keeper {
	k := &keeper{store: s}
	k.cached.Store(s.grant.Load())
	t.Cleanup(func() { k.stopped.Store(true); k.tasks.Wait() })
	return k
}

func (k *keeper) Load() (*Grant, error) { return k.cached.Load(), nil }

func (k *keeper) Lock(ctx context.Context) (*Grant, func(), error) {
	select {
	case k.lock <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	k.locks.Add(1)
	k.cached.Store(k.grant.Load())
	return k.grant.Load(), func() { <-k.lock }, nil
}

func (k *keeper) Save(_ context.Context, grant *Grant) error {
	if len(k.lock) == 0 {
		panic("saved without the lock")
	}
	if failure := k.failure.Load(); failure != nil {
		return *failure
	}
	k.saves.Add(1)
	k.grant.Store(stored(grant))
	k.cached.Store(k.grant.Load())
	return nil
}

func (*keeper) Required(why string) *fault.Error {
	return fault.New(fault.AccountRequired, "Sign in: %s.", why)
}

func (k *keeper) Go(task func()) bool {
	if k.stopped.Load() {
		return false
	}
	k.tasks.Go(task)
	return true
}

// connect returns a way to call the server's tools with these tokens.
func connect(t *testing.T, s *Server, tokens upstream.TokenSource) func(ctx context.Context, tool string) (string, error) {
	server := upstream.Open(upstream.Config{Name: s.Name, Launch: func(context.Context) (upstream.Launch, error) {
		return upstream.Launch{Launch: s.Launch, Tokens: tokens}, nil
	}})
	t.Cleanup(func() { _ = server.Close() })
	return func(ctx context.Context, tool string) (string, error) {
		reply, err := server.Call(ctx, upstream.Request{Method: mcpwire.MethodCallTool, Params: jsontext.Value(`{"name":"` + tool + `"}`), Client: &upstream.Client{}})
		for content := range mcpwire.Elements(mcpwire.Get(reply.Result, "content")) {
			return mcpwire.GetString(content, "text"), err
		}
		return "", err
	}
}
