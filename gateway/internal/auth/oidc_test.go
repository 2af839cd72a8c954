package auth

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
)

func TestATokenEndsOnTimeThoughItIsCached(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		token := r.Token(jwt.MapClaims{"exp": time.Now().Unix() + 60})
		must(r.onMCP(token))
		time.Sleep(time.Minute - time.Millisecond)
		must(r.onMCP(token))
		time.Sleep(time.Millisecond)
		wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "has expired")
	})
}

func TestACachedTokenIsCheckedAgainAfterFiveMinutesOrAnApply(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		old := r.Token(nil)
		must(r.onMCP(old))
		r.Key.Store(idptest.NewKey("second"))
		next := r.Token(nil)
		must(r.onMCP(next))
		time.Sleep(5*time.Minute - time.Second)
		must(r.onMCP(old))
		time.Sleep(time.Second)
		wantRefusal(t, errOf(r.onMCP(old)), http.StatusUnauthorized, "not signed")

		must(r.onMCP(next))
		r.apply(`audiences = ["other"]`, "")
		wantRefusal(t, errOf(r.onMCP(next)), http.StatusUnauthorized, "audience")
	})
}

func TestWhatATokenMustSay(t *testing.T) {
	onFakeClock(t, `user_claim = "email"`, func(t *testing.T, r *rig) {
		now := time.Now().Unix()
		for _, c := range []struct {
			claim   string
			value   any
			refusal string
		}{
			{"aud", []string{"other", origin + "/mcp"}, ""},
			{"aud", origin, "audience"},
			{"aud", origin + "/mcp/files", "audience"},
			{"aud", nil, "audience"},
			{"iss", r.URL + "/", "no oidc block names"},
			{"exp", nil, "has expired"},
			{"nbf", now + 120, ""},
			{"nbf", now + 121, "not valid yet"},
			{"iat", now + 121, "not valid yet"},
			{"iat", nil, "when it was issued"},
			{"email", "", `no usable "email"`},
			{"email_verified", true, ""},
			{"email_verified", false, "not verified"},
			{"email_verified", "false", "not verified"},
		} {
			claims := jwt.MapClaims{"email": "alice@example.com"}
			claims[c.claim] = c.value
			who, err := r.onMCP(r.Token(claims))
			if c.refusal != "" {
				wantRefusal(t, err, http.StatusUnauthorized, c.refusal)
			} else if err != nil || who.User != "alice@example.com" {
				t.Errorf("%v: got %+v, %v", claims, who, err)
			}
		}
	})
}

func TestOnlyTheIssuersSignatureCounts(t *testing.T) {
	r := newRig(t, "")
	alice, bob := strings.Split(r.Token(nil), "."), strings.Split(r.Token(jwt.MapClaims{"sub": "bob"}), ".")
	unsigned := must(jwt.New(jwt.SigningMethodNone).SignedString(jwt.UnsafeAllowNoneSignatureType))
	header, _, _ := strings.Cut(unsigned, ".")
	for _, token := range []string{alice[0] + "." + bob[1] + "." + alice[2], header + "." + alice[1] + ".", r.TokenBy(idptest.NewKey("first"), nil)} {
		wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "not signed")
	}
	if len(r.Claims()) > 0 {
		t.Errorf("refused tokens left the claims %v", r.Claims())
	}
}

func TestAnOlderTokenBringsNoGroupBack(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		first, unused := r.Token(jwt.MapClaims{"groups": "sre"}), r.Token(jwt.MapClaims{"groups": "sre", "jti": "unused"})
		if !must(r.onAPI(first)).IsAdmin() || must(r.Standing("alice", "oidc:cli", time.Now())) != catalog.RoleAdmin {
			t.Fatal("the group gives no role")
		}
		time.Sleep(time.Second)
		must(r.onMCP(r.Token(jwt.MapClaims{"groups": "eng"})))
		if must(r.onAPI(first)).IsAdmin() || must(r.onAPI(unused)).IsAdmin() || must(r.Standing("alice", "oidc:cli", time.Now())) != "" {
			t.Errorf("the role outlived its group: the claims are %v", r.Claims())
		}
		wantRefusal(t, errOf(r.Standing("alice", "oidc:chat", time.Now())), http.StatusForbidden, "no longer an operator's")
	})
}

func TestABrowsersSignInNeedsItsNonceAndTheConsolesAudience(t *testing.T) {
	r := newRig(t, `client_id = "console"`)
	signIn := func(audience, nonce string) (Principal, error) {
		return r.signIn(jwt.MapClaims{"aud": audience, "nonce": nonce}, opaque)
	}
	if who := must(signIn("console", "asked")); who.User != "alice" || who.Credential != "oidc:console" {
		t.Errorf("it is %+v", who)
	}
	wantRefusal(t, errOf(signIn("console", "other")), http.StatusUnauthorized, "not the one that this sign-in asked for")
	wantRefusal(t, errOf(signIn(origin+"/mcp", "asked")), http.StatusUnauthorized, "audience")
	if endpoint, _, err := r.Providers.Endpoint(t.Context(), r.Catalog.Current().Catalog.OIDC["company"]); err != nil || endpoint.AuthURL != r.URL+"/authorize" {
		t.Errorf("it begins at %+v: %v", endpoint, err)
	}
}

func TestAChallengeLeadsToTheProvider(t *testing.T) {
	r := newRig(t, `scopes = ["openid", "groups"]`)
	const metadata = "/.well-known/oauth-protected-resource/mcp/files"
	request, challenge, document := r.request("/mcp/files", "nonsense"), httptest.NewRecorder(), httptest.NewRecorder()
	status := r.Challenge(challenge, request, errOf(r.Authenticate(request)))
	want := `Bearer realm="fentaris", error="invalid_token", resource_metadata="` + origin + metadata + `", scope="groups openid"`
	if got := challenge.Header().Get("WWW-Authenticate"); status != http.StatusUnauthorized || got != want {
		t.Errorf("got %d with %s", status, got)
	}
	r.ServeMetadata(document, httptest.NewRequestWithContext(t.Context(), http.MethodGet, metadata, nil))
	for _, part := range []string{`"resource":"` + origin + `/mcp/files"`, `"authorization_servers":["` + r.URL + `"]`} {
		if !strings.Contains(document.Body.String(), part) {
			t.Errorf("%s is missing from %s", part, document.Body)
		}
	}
}

func TestAProvidersOutageAsksForNoNewSignIn(t *testing.T) {
	r, down, answer := newRig(t, ""), http.HandlerFunc(http.NotFound), httptest.NewRecorder()
	r.Instead.Store(&down)
	status := r.Challenge(answer, r.request("/mcp", ""), errOf(r.onMCP(r.Token(nil))))
	if status != http.StatusServiceUnavailable || answer.Header().Get("WWW-Authenticate") != "" || answer.Header().Get("Retry-After") == "" {
		t.Errorf("answered %d with %v", status, answer.Header())
	}
}
