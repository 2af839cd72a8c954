package oauth_test

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// manual returns the HCL under a heading of docs/identity-providers.md.
func manual(t *testing.T, heading string) string {
	page := strings.ReplaceAll(string(must(os.ReadFile("../../../docs/identity-providers.md"))), "\r\n", "\n")
	found := regexp.MustCompile("(?s)# " + regexp.QuoteMeta(heading) + "\n.*?```hcl[^\n]*\n(.*?)```").FindStringSubmatch(page)
	if found == nil {
		t.Fatalf("the manual has no recipe under %q", heading)
	}
	return found[1]
}

// habits are what a provider's documentation says of it.
type habits struct {
	// always are the claims of every ID token, and byScope those that a scope adds. With thin, groups are only in userinfo.
	always  jwt.MapClaims
	byScope map[string]jwt.MapClaims
	thin    bool
	// groups is the claim that the recipe's steps add.
	groups string
	// refuses says whether it stops an authorization request, and refreshes whether that gets a refresh token.
	refuses, refreshes func(url.Values) bool
}

func asksFor(scope string) func(url.Values) bool {
	return func(request url.Values) bool { return slices.Contains(strings.Fields(request.Get("scope")), scope) }
}

func forcesConsent(request url.Values) bool { return request.Get("prompt") == "consent" }

// standIn plays a recipe's provider, under the recipe's own issuer, on the tests' network in memory.
type standIn struct {
	habits
	spec      *catalog.OIDC
	key       ed25519.PrivateKey
	request   url.Values
	dismissed bool
}

func (r *rig) applyRecipe(hcl string, of habits) *standIn {
	candidate := must(r.Catalog.Compile(r.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(r.Catalog.Apply(r.Context(), candidate, live.Change{Author: "test"}))
	s := &standIn{habits: of, spec: slices.Collect(maps.Values(r.Catalog.Current().Catalog.OIDC))[0], key: r.provider.key}
	host := must(url.Parse(s.spec.Issuer)).Host
	r.provider.url = "https://" + host
	network.Store(host, s)
	r.Cleanup(func() { network.Delete(host) })
	return s
}

func (s *standIn) claims() jwt.MapClaims {
	claims := maps.Clone(s.always)
	for scope, added := range s.byScope {
		if asksFor(scope)(s.request) {
			maps.Copy(claims, added)
		}
	}
	return claims
}

func (s *standIn) sign(claims jwt.MapClaims) string {
	maps.Copy(claims, jwt.MapClaims{"iss": s.spec.Issuer, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()})
	return must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(s.key))
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	base, answer := "https://"+r.URL.Host, map[string]any{}
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/authorize":
		s.request = r.URL.Query()
		back := url.Values{"code": {"c"}, "state": s.request["state"]}
		if s.request.Get("redirect_uri") != origin+"/_fentaris/console/callback" || s.refuses != nil && s.refuses(s.request) {
			back = url.Values{"error": {"invalid_request"}, "state": s.request["state"]}
		}
		http.Redirect(w, r, s.request.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
		return
	case "/token":
		if s.dismissed {
			w.WriteHeader(http.StatusBadRequest)
			answer["error"] = "invalid_grant"
			break
		}
		claims := s.claims()
		if claims["aud"] = s.spec.ClientID; s.thin {
			delete(claims, s.groups)
		}
		if r.PostFormValue("code") != "" {
			if claims["nonce"] = s.request.Get("nonce"); s.refreshes(s.request) {
				answer["refresh_token"] = "lasting"
			}
		}
		answer["access_token"], answer["id_token"] = "opaque", s.sign(claims)
	case "/userinfo":
		answer = s.claims()
	case "/keys":
		answer["keys"] = []map[string]string{{"kty": "OKP", "crv": "Ed25519", "x": base64.RawURLEncoding.EncodeToString(s.key.Public().(ed25519.PublicKey))}}
	default:
		answer = map[string]any{
			"issuer": s.spec.Issuer, "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token", "jwks_uri": base + "/keys", "userinfo_endpoint": base + "/userinfo",
		}
	}
	must(0, json.MarshalWrite(w, answer))
}

func TestEachRecipeSignsInRefreshesAndNoticesADismissal(t *testing.T) {
	t.Parallel()
	const alice, entraID = "alice@example.com", "aaaaaaaa-0000-1111-2222-bbbbbbbbbbbb"
	byEmail := func() map[string]jwt.MapClaims {
		return map[string]jwt.MapClaims{"email": {"email": alice, "email_verified": true}}
	}
	for heading, c := range map[string]struct {
		habits
		user string
		// then is for what only this provider has.
		then func(*rig, *standIn)
	}{
		"Okta": {habits: habits{
			always:  jwt.MapClaims{"sub": "00uid4BxXw6I6TV4m0g3", "ver": 1, "amr": []string{"pwd"}},
			byScope: map[string]jwt.MapClaims{"profile": {"preferred_username": alice}, "groups": {"groups": []string{"Everyone", "SRE"}}},
			groups:  "groups", thin: true, refreshes: asksFor("offline_access"),
		}},
		"Microsoft Entra ID": {user: entraID, habits: habits{
			always:  jwt.MapClaims{"sub": "pairwise", "ver": "2.0", "groups": []string{"0760b6cf-170e-4a14-91b3-4b78e0739963"}},
			byScope: map[string]jwt.MapClaims{"profile": {"oid": entraID, "tid": "aaaabbbb-0000-cccc-1111-dddd2222eeee", "preferred_username": alice}},
			groups:  "groups", refreshes: asksFor("offline_access"),
			refuses: func(request url.Values) bool { return forcesConsent(request) || request.Has("resource") },
		}, then: func(r *rig, s *standIn) {
			direct := r.applyRecipe(manual(r.T, "What each provider needs"), s.habits)
			token := direct.sign(jwt.MapClaims{
				"aud": "11112222-bbbb-3333-cccc-4444dddd5555", "azp": direct.spec.LoginClientID, "sub": "for the API", "oid": entraID, "tid": "t", "ver": "2.0", "scp": "use",
			})
			if who, err := r.use(adminapi.Prefix, token); who.User != entraID {
				r.Errorf("its own access token is %+v: %v", who, err)
			}
		}},
		"Google Workspace": {habits: habits{
			always: jwt.MapClaims{"sub": "110169484474386276334", "hd": "example.com"}, byScope: byEmail(), refuses: asksFor("offline_access"),
			refreshes: func(request url.Values) bool {
				return forcesConsent(request) && request.Get("access_type") == "offline"
			},
		}, then: func(r *rig, s *standIn) {
			delete(s.always, "hd")
			r.browser("").open(r.login().address()).goOn().shows(http.StatusUnauthorized, `"hd"`)
		}},
		"Keycloak": {habits: habits{
			always: jwt.MapClaims{"sub": "f:1", "typ": "ID", "azp": "fentaris", "groups": []string{"/sre"}}, byScope: byEmail(), groups: "groups", refreshes: asksFor("offline_access"),
		}},
		"Auth0": {habits: habits{
			always: jwt.MapClaims{"sub": "auth0|123", "https://mcp.example/roles": []string{"sre"}}, byScope: byEmail(), groups: "https://mcp.example/roles", refreshes: asksFor("offline_access"),
		}},
	} {
		t.Run(heading, func(t *testing.T) {
			withRig(t, settings{}, func(r *rig) {
				s, login := r.applyRecipe(manual(t, "Identity providers")+manual(t, heading), c.habits), r.login()
				tokens := r.granted(login.refresh(login.signIn(r.browser("")).Refresh))
				if who := must(r.use(adminapi.Prefix, tokens.Access)); who.User != cmp.Or(c.user, alice) || !who.IsAdmin() || len(r.Auth.Providers.Warnings()) > 0 {
					r.Errorf("she is %+v, with the warnings %q", who, r.Auth.Providers.Warnings())
				}
				if s.groups != "" {
					delete(s.always, s.groups)
					delete(s.byScope, s.groups)
					if tokens = r.granted(login.refresh(tokens.Refresh)); must(r.use(adminapi.Prefix, tokens.Access)).IsAdmin() {
						r.Error("her role outlived her group")
					}
				}
				s.dismissed = true
				r.refused(login.refresh(tokens.Refresh), "invalid_grant", "identity provider")
				if s.dismissed = false; c.then != nil {
					c.then(r, s)
				}
			})
		})
	}
}
