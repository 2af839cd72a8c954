package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/netguard"
)

const (
	serverURL   = "https://mcp.test/mcp"
	resourceAt  = "GET mcp.test/.well-known/oauth-protected-resource/mcp"
	metadataAt  = "GET sso.test/.well-known/oauth-authorization-server"
	tokenAt     = "POST sso.test/token"
	registerAt  = "POST sso.test/register"
	serverAt    = "POST mcp.test/mcp"
	somePublic  = "1.1.1.1"
	somePrivate = "10.0.0.1"
)

type doc = map[string]any

// world is a made-up network. Whatever a name is said to stand for, each connection goes to the world's own listeners.
type world struct {
	t             *testing.T
	secure, plain *httptest.Server

	mu        sync.Mutex
	addresses map[string]string
	routes    map[string]http.HandlerFunc
	seen      []seen
}

type seen struct {
	route, body string
	header      http.Header
}

func (s seen) form() url.Values { return must(url.ParseQuery(s.body)) }

// newWorld has a server at mcp.test and its provider at sso.test, both public.
func newWorld(t *testing.T) *world {
	w := &world{t: t, addresses: map[string]string{"mcp.test": somePublic, "sso.test": somePublic}, routes: map[string]http.HandlerFunc{}}
	handler := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		route, body := r.Method+" "+r.Host+r.URL.Path, string(must(io.ReadAll(r.Body)))
		r.Body = io.NopCloser(strings.NewReader(body))
		w.mu.Lock()
		w.seen = append(w.seen, seen{route, body, r.Header})
		handle := w.routes[route]
		w.mu.Unlock()
		if handle == nil {
			handle = http.NotFound
		}
		handle(rw, r)
	})
	w.secure, w.plain = httptest.NewTLSServer(handler), httptest.NewServer(handler)
	t.Cleanup(w.secure.Close)
	t.Cleanup(w.plain.Close)
	w.challenge("Bearer")
	w.providerAt("https://sso.test")
	return w
}

// providerAt has the server name a provider that works, whose metadata has these changes.
func (w *world) providerAt(issuer string, changes ...doc) {
	host := must(url.Parse(issuer)).Host
	w.json(resourceAt, 200, doc{"resource": serverURL, "authorization_servers": []string{issuer}})
	w.json("GET "+host+"/.well-known/oauth-authorization-server", 200, metadataOf(issuer, changes...))
	w.json("POST "+host+"/register", 201, doc{"client_id": "registered"})
	w.json("POST "+host+"/token", 200, doc{"access_token": "the-access-token", "refresh_token": "the-refresh-token", "expires_in": 3600})
	w.json("POST "+host+"/revoke", 200, doc{})
}

func metadataOf(issuer string, changes ...doc) doc {
	root := origin(must(url.Parse(issuer)))
	metadata := doc{
		"issuer": issuer, "authorization_endpoint": root + "/authorize", "token_endpoint": root + "/token", "registration_endpoint": root + "/register",
		"revocation_endpoint": root + "/revoke", "code_challenge_methods_supported": []string{"S256"},
	}
	for _, change := range changes {
		for name, value := range change {
			metadata[name] = value
		}
	}
	return metadata
}

func (w *world) handle(route string, handle http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes[route] = handle
}

func (w *world) text(route string, status int, body string, header ...string) {
	w.handle(route, func(rw http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			rw.Header().Set(pair[0], pair[1])
		}
		rw.WriteHeader(status)
		fmt.Fprint(rw, body)
	})
}

func (w *world) json(route string, status int, body doc) {
	w.text(route, status, string(must(json.Marshal(body))))
}

func (w *world) challenge(header string) { w.text(serverAt, 401, "", "WWW-Authenticate", header) }

func (w *world) resolve(host, address string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addresses[host] = address
}

// requests returns those whose route has this text.
func (w *world) requests(text string) []seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.seen), func(s seen) bool { return !strings.Contains(s.route, text) })
}

func (w *world) last(route string) seen {
	w.t.Helper()
	all := w.requests(route)
	if len(all) == 0 {
		w.t.Fatalf("no request went to %s", route)
	}
	return all[len(all)-1]
}

func (w *world) wantNone(text string) {
	w.t.Helper()
	if all := w.requests(text); len(all) > 0 {
		w.t.Fatalf("a request went to %s", all[0].route)
	}
}

type disguised struct {
	net.Conn
	peer net.Addr
}

func (d disguised) RemoteAddr() net.Addr { return d.peer }

func (w *world) dial(dialer *net.Dialer, _ context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	w.mu.Lock()
	pretended, known := w.addresses[host]
	w.mu.Unlock()
	if !known {
		return nil, errors.New("no such host")
	}
	peer, listener := net.JoinHostPort(pretended, port), w.plain.Listener
	if err := dialer.Control(network, peer, nil); err != nil {
		return nil, err
	}
	if port == "443" {
		listener = w.secure.Listener
	}
	conn, err := net.Dial("tcp", listener.Addr().String())
	return disguised{conn, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(peer))}, err
}

func (w *world) server(oauth catalog.OAuth) *Server {
	s := newServer(serverURL, oauth)
	s.guard = netguard.Guard{Proxy: http.ProxyURL(nil), Dial: w.dial, TLS: w.secure.Client().Transport.(*http.Transport).TLSClientConfig.Clone()}
	s.guard.TLS.ServerName = "example.com" // The name in the listener's certificate.
	return s
}

// asked begins a sign-in, and returns what the browser would ask of the provider.
func asked(t *testing.T, s *Server, scopes ...string) url.Values {
	t.Helper()
	attempt, err := begin(t, s, scopes...)
	if err != nil {
		t.Fatal(err)
	}
	return must(url.Parse(attempt.URL)).Query()
}

// finish makes a whole sign-in that the person allows.
func finish(t *testing.T, s *Server, scopes ...string) (*Grant, error) {
	attempt, err := begin(t, s, scopes...)
	if err != nil {
		return nil, err
	}
	return s.Finish(t.Context(), stored(attempt), url.Values{"state": {attempt.State}, "code": {"the-code"}})
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
