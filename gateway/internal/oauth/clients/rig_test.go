package clients

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const (
	origin   = "https://mcp.example"
	callback = "https://app.example/callback"
	plainApp = `{"client_name":"App","redirect_uris":["` + callback + `"]}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errOf is the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }

// rig is a Registry with a real store and catalog, as one sender sees it.
type rig struct {
	*Registry
	t       *testing.T
	address string
	logFile string
	secrets map[string]string
}

func newRig(t *testing.T, settings string) *rig {
	t.Parallel()
	return openRig(t, settings)
}

// onFakeClock is newRig for a test in which time passes, and nothing is fetched.
func onFakeClock(t *testing.T, settings string, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, openRig(t, settings)) })
}

func openRig(t *testing.T, settings string) *rig {
	logFile := must(os.CreateTemp(t.TempDir(), "log"))
	t.Cleanup(func() { _ = logFile.Close() })
	r := &rig{t: t, address: "192.0.2.1", logFile: logFile.Name(), secrets: map[string]string{}}
	options := Options{
		DB: recordstest.New(t), Observer: observe.New(slog.New(slog.NewTextHandler(logFile, nil)), nil, nil), Origin: func() string { return origin },
		Secret: func(_ *catalog.Catalog, name string) (string, error) {
			if r.secrets[name] == "" {
				return "", errors.New("PORTAL is not set")
			}
			return r.secrets[name], nil
		},
	}
	options.Catalog = must(live.Open(t.Context(), live.Options{DB: options.DB, Observer: options.Observer}))
	t.Cleanup(options.Catalog.Close)
	r.Registry = New(options)
	r.fetcher.guard.Proxy = http.ProxyURL(nil)
	r.apply(settings)
	return r
}

// apply sets the body of the oauth_server block.
func (r *rig) apply(settings string) {
	hcl := fmt.Sprintf(`
gateway {
  public_origin   = %q
  trusted_proxies = ["10.9.9.9/32"]
}
secret "portal" { env = "PORTAL" }
oauth_server {
%s
}`, origin, settings)
	candidate := must(r.options.Catalog.Compile(r.t.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(r.options.Catalog.Apply(r.t.Context(), candidate, live.Change{Author: "test"}))
}

// another returns another gateway on the same store, or this one after a restart.
func (r *rig) another() *rig {
	other := *r
	other.Registry = New(r.options)
	other.fetcher.guard.Proxy, other.fetcher.guard.TLS = r.fetcher.guard.Proxy, r.fetcher.guard.TLS
	other.registrations.slots, other.registrations.more = r.registrations.slots, r.registrations.more
	return &other
}

// from returns the same gateway as the nth other sender sees it.
func (r *rig) from(n int) *rig {
	other := *r
	other.address = fmt.Sprintf("198.18.%d.%d", n/256, n%256)
	return &other
}

// request comes through the trusted proxy.
func (r *rig) request(path, body string) *http.Request {
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, "/_fentaris/oauth/"+path, strings.NewReader(body))
	request.RemoteAddr = "10.9.9.9:1"
	request.Header.Set("X-Forwarded-For", r.address)
	return request
}

func (r *rig) lookUp(id string) (Client, error) { return r.Find(r.request("authorize", ""), id) }

// token authenticates a request with the fields of a form, each as a name and a value.
func (r *rig) token(fields ...string) (string, error) { return r.basic("", fields...) }

// basic is token with "user:password", exactly as given, in the Authorization header.
func (r *rig) basic(credentials string, fields ...string) (string, error) {
	request := r.request("token", "")
	request.PostForm = url.Values{}
	for i := 0; i < len(fields); i += 2 {
		request.PostForm.Add(fields[i], fields[i+1])
	}
	if user, password, given := strings.Cut(credentials, ":"); given {
		request.SetBasicAuth(user, password)
	}
	return r.Authenticate(request)
}

type reply struct {
	*httptest.ResponseRecorder `json:"-"`

	ID           string   `json:"client_id"`
	Secret       string   `json:"client_secret"`
	Method       string   `json:"token_endpoint_auth_method"`
	RedirectURIs []string `json:"redirect_uris"`
	Error        string   `json:"error"`
	Description  string   `json:"error_description"`
}

func (r *rig) tryRegister(body string) reply {
	answer := reply{ResponseRecorder: httptest.NewRecorder()}
	r.ServeRegistration(answer, r.request("register", body))
	must(0, json.Unmarshal(answer.Body.Bytes(), &answer))
	return answer
}

func (r *rig) mustRegister(body string) reply {
	r.t.Helper()
	answer := r.tryRegister(body)
	if answer.Code != http.StatusCreated {
		r.t.Fatalf("%s: %d %s", body, answer.Code, answer.Body)
	}
	return answer
}

func (r *rig) stored() (text string, count int) {
	all := must(r.options.DB.Store().List(r.t.Context(), "oauth_client", ""))
	for _, record := range all {
		text += string(record.Value)
	}
	return text, len(all)
}

func (r *rig) log() string { return string(must(os.ReadFile(r.logFile))) }

func wantError(t *testing.T, err error, status int, text string) {
	t.Helper()
	if got, is := errors.AsType[*Error](err); !is || got.Status != status || !strings.Contains(got.Code+": "+got.Description, text) {
		t.Errorf("got %#v, want %d with %q", err, status, text)
	}
}

func wantOK(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// site is a client's host, on loopback.
type site struct {
	*httptest.Server
	pages                 sync.Map
	requests, connections atomic.Int64
}

const onLoopback = `private_metadata_hosts = ["127.0.0.1"]`

// startSite has the gateway trust the site's certificate.
func (r *rig) startSite() *site {
	s := &site{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		s.requests.Add(1)
		if page, found := s.pages.Load(request.URL.RequestURI()); found {
			page.(http.HandlerFunc)(w, request)
			return
		}
		http.NotFound(w, request)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.StartTLS()
	r.t.Cleanup(s.Close)
	r.fetcher.guard.TLS = &tls.Config{RootCAs: s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	return s
}

func (s *site) handle(path string, page http.HandlerFunc) string {
	s.pages.Store(path, page)
	return s.URL + path
}

// publish serves a text in which SELF is its own address and SITE its origin, and returns the address.
func (s *site) publish(path, cacheControl, text string) string {
	return s.handle(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", cacheControl)
		fmt.Fprint(w, strings.NewReplacer("SELF", "https://"+r.Host+path, "SITE", s.URL).Replace(text))
	})
}

func (s *site) fail(path string, status int) string {
	return s.handle(path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

// document is a good metadata document with more members, each after a comma.
func document(more string) string {
	return `{"client_id":"SELF","client_name":"App","redirect_uris":["` + callback + `"]` + more + `}`
}
