package auth

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const origin = "https://mcp.example"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errOf is the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }

type signingKey struct {
	id string
	ed25519.PrivateKey
}

func newSigningKey(id string) *signingKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return &signingKey{id, private}
}

// providers stands in for the network, on which a fake clock cannot wait. It holds a handler for each host.
type providers struct{ byHost sync.Map }

var network providers

func TestMain(m *testing.M) {
	http.DefaultTransport = &network
	m.Run()
}

// RoundTrip fails like a connection that was cut if the handler writes nothing.
func (p *providers) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	answer.Code = 0
	if handler, found := p.byHost.Load(r.URL.Host); found {
		handler.(http.Handler).ServeHTTP(answer, r)
	}
	if answer.Code == 0 {
		return nil, cmp.Or(r.Context().Err(), io.ErrUnexpectedEOF)
	}
	return answer.Result(), nil
}

// provider is an identity provider.
type provider struct {
	url string
	key atomic.Pointer[signingKey]
	// instead, when set, answers in place of the key set.
	instead atomic.Pointer[http.HandlerFunc]
	fetches atomic.Int64
	// userinfo, when set, answers the access token opaque.
	userinfo atomic.Pointer[http.HandlerFunc]
}

func startProvider(t *testing.T) *provider {
	p, mux := &provider{}, http.NewServeMux()
	p.key.Store(newSigningKey("first"))
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%s","jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/authorize","userinfo_endpoint":"%[1]s/userinfo"}`, p.url)
	})
	mux.HandleFunc("/userinfo", func(w http.ResponseWriter, r *http.Request) {
		if answer := p.userinfo.Load(); answer != nil && r.Header.Get("Authorization") == "Bearer "+opaque {
			(*answer)(w, r)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, r *http.Request) {
		p.fetches.Add(1)
		if instead := p.instead.Load(); instead != nil {
			(*instead)(w, r)
			return
		}
		key := p.key.Load()
		fmt.Fprintf(w, `{"keys":[{"kty":"unheard of"},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`,
			key.id, base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey)))
	})
	host := strings.ToLower(rand.Text()) + ".example"
	network.byHost.Store(host, mux)
	t.Cleanup(func() { network.byHost.Delete(host) })
	p.url = "https://" + host
	return p
}

// token signs a good token for alice, with some claims changed, or left out if nil.
func (p *provider) token(changes jwt.MapClaims) string { return p.tokenBy(p.key.Load(), changes) }

func (p *provider) tokenBy(key *signingKey, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"iss": p.url, "aud": origin + "/mcp", "sub": "alice", "azp": "cli", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["kid"] = key.id
	return must(token.SignedString(key.PrivateKey))
}

// rig is a Service with a real store, catalog and provider.
type rig struct {
	*Service
	*provider
	t   *testing.T
	log *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func newRig(t *testing.T, attributes string) *rig {
	t.Parallel()
	return openRig(t, attributes)
}

// onFakeClock is newRig for a test in which time passes. It starts at midnight on 2000-01-01.
func onFakeClock(t *testing.T, attributes string, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, openRig(t, attributes)) })
}

func openRig(t *testing.T, attributes string) *rig {
	log := &logBuffer{}
	options := Options{DB: recordstest.New(t), Observer: observe.New(slog.New(slog.NewTextHandler(log, nil)), nil, nil), Origin: func() string { return origin }}
	options.Catalog = must(live.Open(t.Context(), live.Options{DB: options.DB, Observer: options.Observer}))
	t.Cleanup(options.Catalog.Close)
	r := &rig{must(Open(t.Context(), options)), startProvider(t), t, log}
	t.Cleanup(r.Close)
	r.apply(attributes, "")
	return r
}

// apply configures the provider with more attributes, the group "sre" as administrators, and more blocks.
func (r *rig) apply(attributes, blocks string) {
	hcl := fmt.Sprintf(`
oidc "company" {
  issuer = %q
  %s
}
group "operators" {
  claims = ["sre"]
  role   = "admin"
}
%s`, r.url, attributes, blocks)
	candidate := must(r.Catalog.Compile(r.t.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(r.Catalog.Apply(r.t.Context(), candidate, live.Change{Author: "test"}))
}

func (r *rig) request(path, token string) *http.Request {
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

func (r *rig) onMCP(token string) (Principal, error) { return r.Authenticate(r.request("/mcp", token)) }

func wantRefusal(t *testing.T, err error, status int, text string) {
	t.Helper()
	if err == nil || StatusOf(err) != status || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%d), want %d with %q", err, StatusOf(err), status, text)
	}
}

func (r *rig) onAPI(token string) (Principal, error) {
	return r.AuthenticateOperator(r.request(adminapi.Prefix+string(adminapi.WhoAmI), token))
}

func (r *rig) asBob(token string) (Principal, error) {
	request := r.request("/mcp", token)
	request.Header.Set(adminapi.AsHeader, "bob")
	return r.Authenticate(request)
}

func (r *rig) warns(text string) bool {
	return strings.Contains(strings.Join(r.Warnings(), "\n"), text)
}
