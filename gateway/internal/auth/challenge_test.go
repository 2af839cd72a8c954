package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// discover returns the challenge to a request for path with no credential, and the metadata of path if it is served.
func (r *rig) discover(path string) (string, *adminapi.ResourceMetadata) {
	challenge, document := httptest.NewRecorder(), httptest.NewRecorder()
	r.Challenge(challenge, httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, path, nil), errNoCredential)
	r.ServeMetadata(document, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, adminapi.ResourceMetadataPath+path, nil))
	var metadata *adminapi.ResourceMetadata
	if document.Code == http.StatusOK {
		if err := json.Unmarshal(document.Body.Bytes(), &metadata); err != nil {
			r.t.Fatal(err)
		}
	}
	return challenge.Header().Get("WWW-Authenticate"), metadata
}

func TestAGatewayThatIssuesTokensNamesItselfFirst(t *testing.T) {
	r := newRig(t, clients+"\nscopes = [\"openid\", \"offline_access\"]")
	if _, metadata := r.discover(adminapi.Resource); metadata != nil {
		t.Errorf("with no oauth_server the operator API has %+v", metadata)
	}
	if _, metadata := r.discover("/mcp"); !slices.Contains(metadata.Scopes, "offline_access") {
		t.Errorf("a provider's clients would get no refresh token: %+v", metadata)
	}
	check := func(scope string, servers ...string) {
		t.Helper()
		for _, path := range []string{"/mcp", "/mcp/", "/mcp/files", "/mcp/files/", adminapi.Resource} {
			challenge, metadata := r.discover(path)
			if want := `Bearer realm="fentaris", resource_metadata="` + origin + adminapi.ResourceMetadataPath + path + `"` + scope; path != adminapi.Resource && challenge != want {
				t.Errorf("%s: the challenge is %s", path, challenge)
			}
			if metadata == nil || metadata.Resource != origin+path || !slices.Equal(metadata.AuthorizationServers, servers) ||
				metadata.ClientIDs[origin] != "" || slices.Contains(metadata.Scopes, "offline_access") {
				t.Errorf("%s: the metadata is %+v", path, metadata)
			}
		}
	}
	r.apply(clients+"\nscopes = [\"openid\", \"offline_access\"]", withServer)
	check(`, scope="openid"`, origin, r.URL)
	r.served().OIDC = nil
	check("", origin)
}

func TestLoginIsToldHowToAskEachProvider(t *testing.T) {
	r := newRig(t, "client_id = \"cli\"\nuser_claim = \"email\"")
	if challenge, metadata := r.discover("/mcp"); !strings.HasSuffix(challenge, `scope="email openid"`) || fmt.Sprint(metadata.Logins[r.URL]) != "{[email openid] false false}" {
		t.Errorf("with no scopes: %s, and %+v", challenge, metadata)
	}
	const entra = "https://login.microsoftonline.com/t1/v2.0"
	r.apply(confidential+offline, withServer+"oidc \"entra\" {\nissuer = \""+entra+"\"\nlogin_client_id = \"cli\"\nscopes = [\"api://x/mcp\", \"offline_access\"]\n}")
	if _, metadata := r.discover("/mcp"); !reflect.DeepEqual(metadata.Logins, map[string]adminapi.Login{
		r.URL: {Scopes: []string{"offline_access"}, Consent: true, HasSecret: true},
		entra: {Scopes: []string{"api://x/mcp", "offline_access"}},
	}) {
		t.Errorf("got %+v", metadata.Logins)
	}
}

func TestAProvidersTokenWorksAtAnAddressThatWasPastedWithASlash(t *testing.T) {
	r := newRig(t, "")
	for _, audience := range []string{"/mcp/files/", "/mcp/files"} {
		token := r.Token(jwt.MapClaims{"aud": origin + audience})
		must(r.Authenticate(r.request("/mcp/files/", token)))
		for _, other := range []string{"/mcp", "/mcp/", "/mcp/other/"} {
			wantRefusal(t, errOf(r.Authenticate(r.request(other, token))), http.StatusUnauthorized, "audience")
		}
	}
}

func TestAGatewayOnLoopbackIsDescribedUnderTheNameThatWasPasted(t *testing.T) {
	r := newRig(t, "")
	r.apply("", "oauth_server {}")
	for _, c := range []struct{ own, asked, want string }{
		{"http://127.0.0.1:4000", "localhost:4000", "http://localhost:4000"},
		{"http://127.0.0.1:4000", "localhost:4001", "http://127.0.0.1:4000"},
		{"http://127.0.0.1:4000", "rebound.example:4000", "http://127.0.0.1:4000"},
		{origin, "localhost", origin},
	} {
		r.Origin = func() string { return c.own }
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.asked+adminapi.ResourceMetadataPath+"/mcp", nil)
		answer := httptest.NewRecorder()
		r.ServeMetadata(answer, request)
		r.Challenge(answer, request, errNoCredential)
		if body := answer.Body.String(); !strings.Contains(body, `"resource":"`+c.want+`/mcp"`) || !strings.Contains(body, `"authorization_servers":["`+c.own+`"`) ||
			!strings.Contains(answer.Header().Get("WWW-Authenticate"), `resource_metadata="`+c.want+"/") {
			t.Errorf("%+v: %s, %v", c, body, answer.Header())
		}
	}
}
