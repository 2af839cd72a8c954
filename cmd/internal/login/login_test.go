package login

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// site is a gateway that may issue tokens, with an identity provider under /idp. It keeps what each path was last sent.
type site struct {
	t        *testing.T
	url, idp string
	resource adminapi.ResourceMetadata
	// described overrides members of either server's metadata, and answer those of the browser's answer.
	described map[string]any
	answer    url.Values
	// refusal, if set, is what the token endpoints answer with.
	refusal string

	mu   sync.Mutex
	sent map[string]url.Values
}

func newSite(t *testing.T, issuesTokens bool) *site {
	s := &site{t: t, described: map[string]any{}, answer: url.Values{}, sent: map[string]url.Values{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url, s.idp = server.URL, server.URL+"/idp"
	s.resource = adminapi.ResourceMetadata{Resource: s.url + "/mcp", AuthorizationServers: []string{s.idp}, ClientIDs: map[string]string{s.idp: "cli"}}
	if issuesTokens {
		s.resource.AuthorizationServers = []string{s.url, s.idp}
	}
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = r.ParseForm()
	s.sent[r.URL.Path] = r.Form
	issuer := s.url
	path, atProvider := strings.CutPrefix(r.URL.Path, "/idp")
	if atProvider {
		issuer = s.idp
	}
	w.Header().Set("Content-Type", "application/json")
	switch path {
	case adminapi.ResourceMetadataPath + "/mcp":
		_ = json.MarshalWrite(w, s.resource)
	case adminapi.AuthorizationServerPath, "/.well-known/openid-configuration":
		document := map[string]any{
			"issuer": issuer, "authorization_endpoint": issuer + "/authorize", "token_endpoint": issuer + "/token",
			"revocation_endpoint": issuer + "/revoke", "authorization_response_iss_parameter_supported": true,
		}
		maps.Copy(document, s.described)
		_ = json.MarshalWrite(w, document)
	case "/authorize":
		answer := url.Values{"code": {"c"}, "state": r.Form["state"], "iss": {issuer}}
		maps.Copy(answer, s.answer)
		http.Redirect(w, r, r.Form.Get("redirect_uri")+"?"+answer.Encode(), http.StatusSeeOther)
	case "/token", "/revoke":
		if s.refusal != "" {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":%q}`, s.refusal)
			return
		}
		// The token is at once due for renewal.
		fmt.Fprint(w, `{"access_token":"access","refresh_token":"refresh","expires_in":1}`)
	}
}

func (s *site) got(path, parameter string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent[path].Get(parameter)
}

func (s *site) signIn(issuer string) (*Credential, error) {
	gateway, err := adminapi.Remote(s.url, func(context.Context) (string, error) { return "", nil })
	if err != nil {
		s.t.Fatal(err)
	}
	var browser sync.WaitGroup
	defer browser.Wait()
	return SignIn(s.t.Context(), Request{Gateway: gateway, Issuer: issuer, Open: func(address string) {
		browser.Go(func() {
			request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, address, nil)
			if response, err := http.DefaultClient.Do(request); err == nil {
				_ = response.Body.Close()
			}
		})
	}})
}

func (s *site) signedIn(issuer string) *Credential {
	s.t.Helper()
	credential, err := s.signIn(issuer)
	if err != nil {
		s.t.Fatal(err)
	}
	return credential
}

func TestEveryRequestNamesItsClientAndResource(t *testing.T) {
	for name, c := range map[string]struct {
		issuesTokens                    bool
		issuer, under, client, resource string
	}{
		"at the provider":           {false, "", "/idp", "cli", "/mcp"},
		"at the gateway":            {true, "", "", catalog.LoginClient, adminapi.Resource},
		"at the gateway, by name":   {true, "/", "", catalog.LoginClient, adminapi.Resource},
		"at the provider, by name":  {true, "/idp", "/idp", "cli", "/mcp"},
		"by its name, with a slash": {false, "/idp/", "/idp", "cli", "/mcp"},
	} {
		t.Run(name, func(t *testing.T) {
			s, folder := newSite(t, c.issuesTokens), Folder(t.TempDir())
			if c.issuer != "" {
				c.issuer = s.url + c.issuer
			}
			want := func(path, grant string) {
				t.Helper()
				if path = c.under + path; s.got(path, "client_id") != c.client || s.got(path, "resource") != s.url+c.resource || s.got(path, "grant_type") != grant {
					t.Errorf("%s got %v", path, s.sent[path])
				}
			}
			if err := folder.write(s.signedIn(c.issuer)); err != nil {
				t.Fatal(err)
			}
			want("/authorize", "")
			want("/token", "authorization_code")
			if _, err := folder.Token(t.Context(), s.url); err != nil {
				t.Fatal(err)
			}
			want("/token", "refresh_token")
		})
	}
}

func TestASignInThatAnEarlierReleaseSavedIsRenewedForItsResource(t *testing.T) {
	s, folder := newSite(t, true), Folder(t.TempDir())
	saved := fmt.Sprintf(`{"url":%q,"client_id":"cli","token_url":%q,"access_token":"old","refresh_token":"r","expires":"2020-01-01T00:00:00Z"}`, s.url, s.idp+"/token")
	if err := os.WriteFile(folder.file(), []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	if token, err := folder.Token(t.Context(), s.url); token != "access" || s.got("/idp/token", "resource") != s.url+"/mcp" {
		t.Errorf("got %q, %v, for %v", token, err, s.sent)
	}
}

func TestAProviderIsAskedForItsOwnScopes(t *testing.T) {
	for _, c := range []struct {
		listed        []string
		login         *adminapi.Login
		scope, prompt string
	}{
		{nil, nil, "openid", ""},
		{[]string{"api", "email"}, nil, "api email", ""},
		{[]string{"another's"}, &adminapi.Login{Scopes: []string{"offline_access", "openid"}, Consent: true}, "offline_access openid", "consent"},
	} {
		s := newSite(t, false)
		if s.resource.Scopes = c.listed; c.login != nil {
			s.resource.Logins = map[string]adminapi.Login{s.idp: *c.login}
		}
		if s.signedIn(""); s.got("/idp/authorize", "scope") != c.scope || s.got("/idp/authorize", "prompt") != c.prompt {
			t.Errorf("%+v: asked for %v", c, s.sent["/idp/authorize"])
		}
	}
}

func TestASignInThatCannotBeTrustedOrFinishedSaysWhy(t *testing.T) {
	for _, c := range []struct {
		issuesTokens bool
		spoil        func(*site)
		message      string
	}{
		{true, func(s *site) { s.described["issuer"] = s.idp }, "describes itself as"},
		{true, func(s *site) { s.described["token_endpoint"] = "https://other.example/token" }, "outside"},
		{true, func(s *site) { s.described["authorization_endpoint"] = s.url + ".other.example/authorize" }, "outside"},
		{true, func(s *site) { s.answer["iss"] = nil }, "does not say who sent it"},
		{false, func(s *site) { s.answer["iss"] = nil }, "does not say who sent it"},
		{true, func(s *site) { s.answer["iss"] = []string{s.url + "/"} }, "the answer came from"},
		{false, func(s *site) { s.answer = url.Values{"code": nil, "error": {"believe me"}, "iss": {s.url}} }, "the answer came from"},
		{true, func(s *site) { s.answer = url.Values{"code": nil, "error": {"access_denied"}} }, "the gateway refused: access_denied"},
		{false, func(s *site) { s.answer = url.Values{"code": nil, "error": {"invalid_target"}} }, "Application ID URI"},
		{false, func(s *site) { s.refusal = "invalid_client" }, "login_client_id"},
		{false, func(s *site) { s.refusal = "unauthorized_client" }, "oauth_server"},
	} {
		s := newSite(t, c.issuesTokens)
		c.spoil(s)
		if _, err := s.signIn(""); err == nil || !strings.Contains(err.Error(), c.message) {
			t.Errorf("got %v, want %q", err, c.message)
		}
		if s.refusal == "" && s.got("/token", "code")+s.got("/idp/token", "code") != "" {
			t.Errorf("%q: the code was sent on", c.message)
		}
	}
	s := newSite(t, false)
	s.described["authorization_response_iss_parameter_supported"], s.answer["iss"] = false, nil
	s.signedIn("")
}

func TestRevokingSparesASuccessorAndSaysWhenItFails(t *testing.T) {
	s := newSite(t, true)
	atGateway, atProvider := s.signedIn(""), s.signedIn(s.idp)
	for _, c := range []struct {
		ended, successor *Credential
		at               string
	}{
		{atGateway, nil, "/revoke"},
		{atGateway, atGateway, "/revoke"},
		{atProvider, nil, "/idp/revoke"},
		{atProvider, atGateway, "/idp/revoke"},
		{atProvider, atProvider, ""},
		{&Credential{RefreshToken: "of an earlier release"}, nil, ""},
		{nil, nil, ""},
	} {
		clear(s.sent)
		err := c.ended.Revoke(t.Context(), c.successor)
		if err != nil || c.at == "" && len(s.sent) > 0 || c.at != "" && (s.got(c.at, "token") != "refresh" || s.got(c.at, "client_id") != c.ended.ClientID) {
			t.Errorf("%+v: sent %v: %v", c, s.sent, err)
		}
	}
	s.refusal = "invalid_request"
	if err := atGateway.Revoke(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "fentaris authorizations revoke") {
		t.Errorf("got %v", err)
	}
}
