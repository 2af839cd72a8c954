package auth

import (
	"maps"
	"net/http"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

// twoNames are the claims of one person's ID token and access token, and a claim that both can have.
var twoNames = map[string]struct {
	id, access jwt.MapClaims
	shared     string
}{
	"Okta": {
		jwt.MapClaims{"sub": "00u1", "preferred_username": "alice@x"},
		jwt.MapClaims{"sub": "alice@x", "uid": "00u1", "cid": "cli", "azp": nil, "preferred_username": "alice@x"}, "preferred_username",
	},
	"Entra ID": {jwt.MapClaims{"sub": "for-console", "oid": "o1", "tid": "t1"}, jwt.MapClaims{"sub": "for-api", "oid": "o1", "tid": "t1"}, "oid"},
}

func TestOnePersonNeverBecomesTwoUsers(t *testing.T) {
	t.Parallel()
	for name, c := range twoNames {
		for _, consoleFirst := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, withConsole)
				first := func() (Principal, error) { return r.onMCP(r.Token(c.access)) }
				second := func() (Principal, error) { return r.signIn(c.id, opaque) }
				if consoleFirst {
					first, second = second, first
				}
				known := must(first()).User
				r.Service = must(Open(t.Context(), r.Options))
				wantRefusal(t, errOf(second()), http.StatusUnauthorized, "user_claim")
				if users := r.Claims(); must(first()).User != known || len(users) != 1 || !r.warns("user_claim") {
					t.Errorf("the users are %v, and the warnings %q", users, r.Providers.Warnings())
				}
				if r.apply(withConsole+`user_claim = "`+c.shared+`"`, ""); must(first()).User != must(second()).User || r.warns("user_claim") {
					t.Errorf("with %s the users are %v, and the warnings %q", c.shared, r.Claims(), r.Providers.Warnings())
				}
			})
		}
	}
}

func TestASignInIsRefusedWhoseOwnAccessTokenWouldBeAnotherUsers(t *testing.T) {
	r := newRig(t, withConsole)
	wantRefusal(t, errOf(r.signIn(jwt.MapClaims{"sub": "00u1"}, r.Token(nil))), http.StatusUnauthorized, "user_claim")
	if len(r.Claims()) > 0 || must(r.onMCP(r.Token(twoNames["Okta"].access))).User != "alice@x" {
		t.Errorf("the refused sign-in left %v", r.Claims())
	}
	// The gateway would not take this one.
	must(r.signIn(jwt.MapClaims{"sub": "00u2"}, r.Token(jwt.MapClaims{"aud": "api://default", "uid": "00u2"})))

	r.apply(withConsole+`user_claim = "email"`, "")
	wantRefusal(t, errOf(r.signIn(jwt.MapClaims{"email": "a@x"}, r.Token(jwt.MapClaims{"email": "A@x"}))), http.StatusUnauthorized, "user_claim")
	must(r.signIn(jwt.MapClaims{"email": "a@x"}, r.Token(jwt.MapClaims{"email": "a@x"})))
}

func TestNamesThatWorkedStay(t *testing.T) {
	r := newRig(t, withConsole)
	okta := maps.Clone(twoNames["Okta"].access)
	// The login changes, and then the provider is told to put the id in sub.
	for _, okta["sub"] = range []any{"alice@x", "married@x", "00u1"} {
		if who := must(r.onMCP(r.Token(okta))); who.User != okta["sub"] {
			t.Errorf("%s became %s", okta["sub"], who.User)
		}
	}
	must(r.signIn(twoNames["Okta"].id, opaque))

	// These say nothing of one person: a directory's uid, and an organisation's oid.
	must(r.signIn(jwt.MapClaims{"sub": "bob", "uid": "carol", "oid": "acme"}, opaque))
	must(r.onMCP(r.Token(jwt.MapClaims{"sub": "bob", "uid": "b.smith"})))
	must(r.onMCP(r.Token(jwt.MapClaims{"sub": "carol", "oid": "acme"})))
}
