package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// provider is a real OIDC server that differs from mockoidc as company ones do: its access tokens carry the user's
// claims, it has public clients, and its keys name no algorithm.
type provider struct {
	*mockoidc.MockOIDC
	t  testing.TB
	mu sync.Mutex
}

func startProvider(t testing.TB) *provider {
	server, err := mockoidc.NewServer(nil)
	if err != nil {
		t.Fatal(err)
	}
	p := &provider{MockOIDC: server, t: t}
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if err := server.AddMiddleware(p.adapt); err != nil {
		t.Fatal(err)
	}
	if err := server.Start(listener, nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Server.Close() })
	return p
}

var keyAlgorithm = regexp.MustCompile(`"alg":"RS256",?`)

func (p *provider) adapt(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if r.ParseForm() == nil && r.URL.Path == mockoidc.TokenEndpoint && !r.Form.Has("client_secret") && r.Form.Has("client_id") {
			r.Form.Set("client_secret", p.ClientSecret)
		}
		if scopes := strings.Fields(r.Form.Get("scope")); len(scopes) > 0 {
			r.Form.Set("scope", strings.Join(slices.Compact(slices.Sorted(slices.Values(scopes))), " "))
		}
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		body := keyAlgorithm.ReplaceAll(recorded.Body.Bytes(), nil)
		var tokens map[string]any
		if json.Unmarshal(body, &tokens) == nil && tokens["id_token"] != nil {
			tokens["access_token"], tokens["expires_in"] = tokens["id_token"], 600
			body, _ = json.Marshal(tokens)
		}
		maps.Copy(w.Header(), recorded.Header())
		w.WriteHeader(recorded.Code)
		_, _ = w.Write(body)
	})
}

// block is the oidc block for this provider. The gateway needs OIDC_SECRET for the console.
func (p *provider) block(more string) string {
	return fmt.Sprintf(`
secret "oidc" { env = "OIDC_SECRET" }
oidc "company" {
  issuer        = %q
  audiences     = [%[2]q, "api://fentaris"]
  scopes        = ["openid", "email", "groups"]
  user_claim    = "email"
  client_id     = %[2]q
  client_secret = secret.oidc
  %s
}
`, p.Issuer(), p.ClientID, more)
}

// expect says who signs in next.
func (p *provider) expect(email string, groups ...string) {
	p.QueueUser(&mockoidc.MockUser{Subject: email, Email: email, EmailVerified: true, Groups: groups})
}

// token signs a good token for alice, with some claims changed.
func (p *provider) token(changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"iss": p.Issuer(), "aud": "api://fentaris", "email": "alice@example.com", "groups": []string{"eng"},
		"azp": p.ClientID, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	p.mu.Lock()
	defer p.mu.Unlock()
	token, err := p.Keypair.SignJWT(claims)
	if err != nil {
		p.t.Fatal(err)
	}
	return token
}

// claimedFiles lets engineers read on their own device, support staff read in the cloud, and contractors do nothing.
func claimedFiles(cloud string) string {
	return strings.NewReplacer(
		`placement "files" { target = "personal" }`, `placement "files" { target = "cloud" }`,
		`policy "everyone" {`, "policy \"staff\" {\ngroups = [\"developers\", \"support\"]",
	).Replace(filesOnDevice("personal", cloud)) + `
group "developers" { claims = ["eng"] }
group "support" { claims = ["support"] }
group "contractors" { claims = ["external"] }
group "operators" {
  claims = ["sre"]
  role   = "admin"
}
placement "files" {
  groups = ["developers"]
  target = "personal"
}
policy "contractors" {
  groups = ["contractors"]
  deny "files" {}
}
`
}

// signIn connects the official client with no credential, and lets it find its own way from the 401.
func signIn(t *testing.T, g *daemon, p *provider, email string, groups ...string) *client {
	t.Helper()
	p.expect(email, groups...)
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		PreregisteredClient: &oauthex.ClientCredentials{ClientID: p.ClientID},
		RedirectURL:         "http://127.0.0.1/callback",
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
			response, err := http.DefaultTransport.RoundTrip(request)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			back, err := response.Location()
			if err != nil {
				return nil, err
			}
			return &auth.AuthorizationResult{Code: back.Query().Get("code"), State: back.Query().Get("state")}, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).
		Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp", OAuthHandler: handler}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return &client{session, t}
}

func TestTheOfficialClientSignsInAndItsGroupsDecide(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, p.block("")+claimedFiles(noteFolder(t, "cloud", "in the cloud")))
	laptop := g.startDevice("laptop", "--subject", "alice@example.com")

	alice := signIn(t, g, p, "alice@example.com", "eng")
	laptop.setup("files", "workspace="+noteFolder(t, "device", "on the device"), "token=s3cret-value")
	if text := alice.call("files__read_file", readNote); text != "on the device" {
		t.Errorf("the engineer read %q", text)
	}
	if text := signIn(t, g, p, "sam@example.com", "support").call("files__read_file", readNote); text != "in the cloud" {
		t.Errorf("support read %q", text)
	}
	if tools := signIn(t, g, p, "nobody@example.com").tools(); len(tools) != 0 {
		t.Errorf("someone in no group lists %q", tools)
	}

	// A key has the groups of its user's newest token, and an older token brings none back.
	byKey := g.connect(g.key("alice@example.com"), dial{})
	byKey.call("files__read_file", readNote)
	g.connect(p.token(jwt.MapClaims{"groups": []string{"eng", "external"}}), dial{})
	older := g.connect(p.token(jwt.MapClaims{"iat": time.Now().Add(-time.Minute).Unix()}), dial{})
	if byKey.attempt("files__read_file", readNote).succeeded() || older.attempt("files__read_file", readNote).succeeded() {
		t.Error("a contractor's key or older token got past the deny")
	}
}

func (g *daemon) whoAmI(token string) (status int, answer string) {
	status, _, answer = g.fetch(http.MethodPost, adminapi.Prefix+string(adminapi.WhoAmI), "{}", "Authorization", "Bearer "+token)
	return status, answer
}

func TestBadTokensAreRefusedAndTheLogSaysWhy(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, p.block(`claims_max_age = "30d"`)+claimedFiles(t.TempDir()))
	good := strings.Split(p.token(nil), ".")
	forged := strings.Split(p.token(jwt.MapClaims{"groups": "sre"}), ".")
	for _, bad := range []struct{ check, token string }{
		{"expiry", p.token(jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()})},
		{"expiry", p.token(jwt.MapClaims{"exp": nil})},
		{"signature", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + "."},
		{"signature", good[0] + "." + forged[1] + "." + good[2]},
		{"audience", p.token(jwt.MapClaims{"aud": "api://other"})},
		{"issuer", p.token(jwt.MapClaims{"iss": "https://other.example"})},
		{"not_before", p.token(jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()})},
		{"user_claim", p.token(jwt.MapClaims{"email": nil})},
		{"email_verified", p.token(jwt.MapClaims{"email_verified": false})},
		{"groups_claim", p.token(jwt.MapClaims{
			"groups": nil, "_claim_names": map[string]string{"groups": "src1"},
			"_claim_sources": map[string]any{"src1": map[string]string{"endpoint": "https://graph.example"}},
		})},
		{"format", "nonsense"},
	} {
		logged := strings.Count(g.log(), "check="+bad.check+" ")
		if status, answer := g.whoAmI(bad.token); status != http.StatusUnauthorized {
			t.Errorf("%s: got %d %s", bad.check, status, answer)
		}
		eventually(t, "the log names the check "+bad.check, func() bool { return strings.Count(g.log(), "check="+bad.check+" ") > logged })
	}
	expectNoMarker(t, map[string]string{"log": g.log()}, good[1])

	// Keys pause when their user's last sign-in is too long ago, and a sign-in wakes them.
	key := g.key("alice@example.com")
	g.whoAmI(p.token(jwt.MapClaims{"iat": time.Now().AddDate(0, 0, -31).Unix()}))
	if _, answer := g.whoAmI(key); !strings.Contains(answer, "has not signed in for 30d") {
		t.Errorf("a stale user's key got %s", answer)
	}
	rotated, err := mockoidc.RandomKeypair(2048)
	if err != nil {
		t.Fatal(err)
	}
	p.mu.Lock()
	p.Keypair = rotated
	p.mu.Unlock()
	token := p.token(jwt.MapClaims{"groups": "sre"})
	if _, answer := g.whoAmI(token); !strings.Contains(answer, `"role":"admin"`) {
		t.Errorf("a token signed with a new key got %s", answer)
	}
	if _, answer := g.whoAmI(key); !strings.Contains(answer, "operators") || strings.Contains(answer, "role") {
		t.Errorf("the key should have the groups and not their role, and got %s", answer)
	}

	g.run("user", "revoke", "alice@example.com", "--yes")
	if _, answer := g.whoAmI(token); !strings.Contains(answer, "were revoked") {
		t.Errorf("a revoked user's token got %s", answer)
	}
}

func TestAdvertisedAddressesComeFromThePublicOrigin(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, p.block("")+claimedFiles(t.TempDir())+`gateway { public_origin = "https://mcp.example" }`)
	for _, path := range []string{"/mcp", "/mcp/files"} {
		status, headers, _ := g.fetch(http.MethodPost, path, "{}", "Host", "inner.internal", "X-Forwarded-Host", "evil.example")
		want := `resource_metadata="https://mcp.example/.well-known/oauth-protected-resource` + path + `"`
		if challenge := headers.Get("WWW-Authenticate"); status != http.StatusUnauthorized || !strings.Contains(challenge, want) {
			t.Errorf("%s: got %d with %s", path, status, challenge)
		}
		_, _, body := g.fetch(http.MethodGet, adminapi.ResourceMetadataPath+path, "", "Host", "inner.internal")
		if metadata := decode[adminapi.ResourceMetadata](t, body); metadata.Resource != "https://mcp.example"+path || metadata.AuthorizationServers[0] != p.Issuer() {
			t.Errorf("%s: got %s", path, body)
		}
	}
}

func TestLoginGivesOtherCommandsACredential(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, p.block("")+claimedFiles(noteFolder(t, "cloud", "in the cloud")))
	sam := newShell(t, "FENTARIS_STATE_DIR=")
	p.expect("sam@example.com", "support")
	login := sam.background("login", g.url, "--no-browser")
	login.await("state=")
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, regexp.MustCompile(`http://\S+`).FindString(login.log()), nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if login.wait() != 0 || !strings.Contains(login.log(), "as sam@example.com") {
		t.Fatal("the sign-in failed")
	}
	if text := sam.run("call", "files__read_file", readNote); text != "in the cloud" {
		t.Errorf("read %q", text)
	}
	sam.run("logout")
	sam.refuse("no daemon is running", "tools")
}

func TestAClientsCredentialNeverReachesAServer(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "headers"}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(call.Extra.Header, call.Params.Meta)}}}, nil, nil
	})
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	p := startProvider(t)
	g := startGateway(t, p.block("")+fmt.Sprintf("mcp \"remote\" {\nhttp { url = %q }\n}\npolicy \"all\" {\nallow \"remote\" {}\n}", remote.URL))
	token := p.token(nil)
	expectNoMarker(t, map[string]string{"server's request": g.connect(token, dial{}).call("remote__headers", "")}, token, "Authorization")
}
