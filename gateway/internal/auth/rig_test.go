package auth

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const origin, opaque = idptest.Origin, idptest.Opaque

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errOf is the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }

func TestMain(m *testing.M) {
	http.DefaultTransport = idptest.Network
	m.Run()
}

// rig is a Service with a real store, catalog and provider.
type rig struct {
	*Service
	*idptest.Provider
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
	r := &rig{must(Open(t.Context(), options)), idptest.Start(t), t, log}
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
%s`, r.URL, attributes, blocks)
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
	return strings.Contains(strings.Join(r.Providers.Warnings(), "\n"), text)
}
