package oauth_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/console"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

const (
	origin         = "https://mcp.example"
	webRedirect    = "https://chat.example/callback"
	localRedirect  = "http://127.0.0.1:7777/callback"
	portalRedirect = "https://portal.example/callback?tenant=a%20b"
	providerSecret = "the gateway's secret"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a gateway's sign-in with all its real parts, on a fake clock.
type rig struct {
	*testing.T
	admin.Parts
	api      *admin.Server
	signIn   *signin.Service
	handler  http.Handler
	provider *provider
	log      lockedBuffer
	// disowned holds the credentials whose join tokens were ended.
	disowned sync.Map
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (l *lockedBuffer) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(line)
}

// settings are the parts of a configuration that tests vary.
type settings struct {
	server, oidc, blocks string
	off                  bool
}

const portal = `client "portal" { redirect_uris = ["` + portalRedirect + `"] }` + "\n"

func withRig(t *testing.T, given settings, test func(r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, ctx := &rig{T: t, provider: startProvider(t)}, t.Context()
		secret := func(*catalog.Catalog, string) (string, error) { return providerSecret, nil }
		r.DB, r.Observer = recordstest.New(t), observe.New(slog.New(slog.NewTextHandler(&r.log, nil)), nil, nil)
		r.Catalog = must(live.Open(ctx, live.Options{DB: r.DB, Observer: r.Observer}))
		defer r.Catalog.Close()
		r.Audit = audit.Start(r.DB.Store(), r.Observer)
		defer r.Audit.Close()
		r.Auth = must(auth.Open(ctx, auth.Options{DB: r.DB, Catalog: r.Catalog, Observer: r.Observer, Origin: func() string { return origin }}))
		defer r.Auth.Close()
		r.signIn = signin.Start(ctx, signin.Options{Auth: r.Auth, Audit: r.Audit, Catalog: r.Catalog, DB: r.DB, Observer: r.Observer, Secret: secret})
		defer r.signIn.Close()
		r.OAuth = oauth.New(oauth.Options{
			Auth: r.Auth, SignIn: r.signIn, Audit: r.Audit, Catalog: r.Catalog, DB: r.DB, Observer: r.Observer, Secret: secret, Spread: func(context.Context) {},
			EndJoinTokens: func(_ context.Context, credential string) error { r.disowned.Store(credential, true); return nil },
		})
		r.Gate = must(govern.Open(ctx, govern.Options{DB: r.DB, Peers: cluster.Alone()}))
		r.api = admin.New(r.Parts)
		pages, mux := console.New(console.Options{API: r.api, Auth: r.Auth, SignIn: r.signIn, OAuth: r.OAuth, Catalog: r.Catalog, Observer: r.Observer}), http.NewServeMux()
		mux.Handle(console.Root+"/", pages)
		mux.Handle(oauth.AuthorizePath, pages)
		mux.Handle("/", r.OAuth)
		r.handler = mux
		r.apply(given)
		test(r)
	})
}

func (r *rig) apply(given settings) {
	server := "oauth_server {\n" + given.server + "\n}"
	if given.off {
		server = ""
	}
	hcl := fmt.Sprintf(`
gateway { public_origin = %q }
secret "oidc" { env = "UNUSED" }
oidc "company" {
  issuer        = %q
  client_id     = "gateway"
  client_secret = secret.oidc
  %s
}
group "operators" {
  claims = ["sre"]
  role   = "admin"
}
mcp "wiki" {
  http { url = "https://wiki.example/mcp" }
}
%s
%s`, origin, r.provider.url, given.oidc, server, given.blocks)
	candidate := must(r.Catalog.Compile(r.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(r.Catalog.Apply(r.Context(), candidate, live.Change{Author: "test"}))
	synctest.Wait()
}

// RoundTrip reaches the gateway under any name that is not the provider's.
func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if "https://"+request.URL.Host == r.provider.url {
		return network.RoundTrip(request)
	}
	answer, served := httptest.NewRecorder(), httptest.NewRequestWithContext(request.Context(), request.Method, request.URL.String(), request.Body)
	served.Header = request.Header
	r.handler.ServeHTTP(answer, served)
	response := answer.Result()
	response.Request = request
	return response, nil
}

var operator = auth.Principal{User: "local", Role: catalog.RoleAdmin, Method: auth.ByOperator, Credential: "operator"}

func (r *rig) key(request adminapi.KeyRequest) adminapi.NewKey {
	return must(admin.Invoke(r.Context(), r.api, operator, adminapi.CreateKey, request))
}

func (r *rig) authorizations() []adminapi.Authorization {
	return must(admin.Invoke(r.Context(), r.api, operator, adminapi.ListAuthorizations, adminapi.UserRef{}))
}

// answer is what any endpoint for programs may say.
type answer struct {
	status      int
	ClientID    string `json:"client_id"`
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ExpiresIn   int    `json:"expires_in"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

func (r *rig) post(endpoint, mediaType, body string) (got answer) {
	request := must(http.NewRequestWithContext(r.Context(), http.MethodPost, origin+oauth.Root+endpoint, strings.NewReader(body)))
	request.Header.Set("Content-Type", mediaType)
	response, err := r.RoundTrip(request)
	must(0, err)
	defer response.Body.Close()
	if err := json.Unmarshal(must(io.ReadAll(response.Body)), &got); err != nil || response.Header.Get("Cache-Control") != "no-store" {
		r.Errorf("%s answers %v with %v", endpoint, err, response.Header)
	}
	got.status = response.StatusCode
	return got
}

func (r *rig) form(endpoint string, values url.Values) answer {
	return r.post(endpoint, "application/x-www-form-urlencoded", values.Encode())
}

// client is an MCP client with one request under way.
type client struct {
	*rig
	id, redirect, verifier string
	// changes replace the request's parameters.
	changes url.Values
}

func (r *rig) declared(id, redirect string) *client {
	return &client{rig: r, id: id, redirect: redirect, verifier: oauth2.GenerateVerifier(), changes: url.Values{"state": {rand.Text() + " &="}}}
}

func (r *rig) register(name, redirect string) *client {
	body := must(json.Marshal(map[string]any{"client_name": name, "redirect_uris": []string{redirect}, "token_endpoint_auth_method": "none"}))
	return r.declared(r.post("/register", "application/json", string(body)).ClientID, redirect)
}

func (r *rig) login() *client {
	return r.declared(catalog.LoginClient, localRedirect).with("resource", origin+adminapi.Resource)
}

func (c *client) with(name string, values ...string) *client {
	changed := *c
	changed.changes = must(url.ParseQuery(c.changes.Encode()))
	changed.changes[name] = append([]string{}, values...)
	return &changed
}

func (c *client) address() string {
	query := url.Values{
		"client_id": {c.id}, "redirect_uri": {c.redirect}, "response_type": {"code"}, "resource": {origin + "/mcp"}, "scope": {"openid anything"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(c.verifier)}, "code_challenge_method": {"S256"},
	}
	for name, values := range c.changes {
		query[name] = values
	}
	return origin + oauth.AuthorizePath + "?" + query.Encode()
}

// code presses on until the browser is back at the client, and checks what it brings.
func (c *client) code(b *browser) string {
	c.Helper()
	shown := b.open(c.address())
	for range 3 {
		if shown.left == nil {
			shown = shown.goOn()
		}
	}
	if shown.left == nil || shown.left.Query().Get("state") != c.changes.Get("state") || shown.left.Query().Get("iss") != origin || !shown.left.Query().Has("code") {
		c.Fatalf("the browser went to %v, and shows %s", shown.left, shown.body)
	}
	return shown.left.Query().Get("code")
}

// redeem takes more parameters as pairs.
func (c *client) redeem(code string, more ...string) answer {
	return c.token(append([]string{"grant_type", "authorization_code", "code", code, "code_verifier", c.verifier, "redirect_uri", c.redirect}, more...))
}

func (c *client) refresh(token string, more ...string) answer {
	return c.token(append([]string{"grant_type", "refresh_token", "refresh_token", token}, more...))
}

func (c *client) token(pairs []string) answer {
	values := url.Values{"client_id": {c.id}}
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	return c.form("/token", values)
}

func (c *client) signIn(b *browser) answer {
	c.Helper()
	return c.granted(c.redeem(c.code(b)))
}

func (r *rig) granted(got answer) answer {
	r.Helper()
	if got.status != http.StatusOK || got.Access == "" || got.Refresh == "" {
		r.Fatalf("no tokens: %+v", got)
	}
	return got
}

func (r *rig) refused(got answer, code, text string) {
	r.Helper()
	if got.status < http.StatusBadRequest || got.Error != code || !strings.Contains(got.Description, text) || got.Access != "" {
		r.Errorf("got %+v, want %s with %q", got, code, text)
	}
}

// use presents a token at an MCP endpoint or the operator API.
func (r *rig) use(path, token string, headers ...string) (auth.Principal, error) {
	request := httptest.NewRequestWithContext(r.Context(), http.MethodPost, path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	if len(headers) > 0 {
		request.Header.Set(headers[0], headers[1])
	}
	if path == adminapi.Prefix {
		return r.Auth.AuthenticateOperator(request)
	}
	return r.Auth.Authenticate(request)
}

func (r *rig) wantStatus(path, token string, want int) {
	r.Helper()
	status := http.StatusOK
	_, err := r.use(path, token)
	if err != nil {
		status = auth.StatusOf(err)
	}
	if status != want {
		r.Errorf("%s answers %d (%v), want %d", path, status, err, want)
	}
}

func (r *rig) stored(kind string) []records.Row[map[string]any] {
	return must(records.NewTable[map[string]any](r.DB, kind).List(r.Context(), ""))
}
