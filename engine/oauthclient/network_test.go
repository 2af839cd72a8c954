package oauthclient

import (
	"net/http"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const refusedAddress = "private or special address"

func TestAPublicServerLeadsToNoPrivateAddress(t *testing.T) {
	with := func(member string) func(*world) {
		return func(w *world) { w.providerAt("https://sso.test", doc{member: "https://inner.test/"}) }
	}
	for name, lead := range map[string]func(*world){
		"resource metadata":  func(w *world) { w.challenge(`Bearer resource_metadata="https://inner.test/"`) },
		"a redirect of it":   func(w *world) { w.text(resourceAt, 302, "", "Location", "https://inner.test/") },
		"an issuer":          func(w *world) { w.providerAt("https://inner.test") },
		"a redirect of that": func(w *world) { w.text(metadataAt, 307, "", "Location", "https://inner.test/") },
		"registration":       with("registration_endpoint"),
		"tokens":             with("token_endpoint"),
		"revocation":         with("revocation_endpoint"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.resolve("inner.test", somePrivate)
			lead(w)
			s := w.server(catalog.OAuth{})
			grant, err := finish(t, s)
			if err == nil {
				err = s.Revoke(t.Context(), stored(grant))
			}
			wantFault(t, err, unavailable, refusedAddress)
			w.wantNone("inner.test")
		})
	}
}

func TestWhereAProviderMayBe(t *testing.T) {
	const linkLocal = "fe80::1"
	for _, test := range []struct {
		server, provider string
		oauth            catalog.OAuth
		works            bool
	}{
		{server: somePublic, provider: "127.0.0.1"},
		{server: somePublic, provider: somePrivate, oauth: catalog.OAuth{Issuer: "https://sso.test"}, works: true},
		{server: somePublic, provider: somePrivate, oauth: catalog.OAuth{ClientID: "abc", AuthorizeURL: "https://sso.test/a", TokenURL: "https://sso.test/token"}, works: true},
		{server: somePrivate, provider: somePrivate, works: true},
		{server: somePrivate, provider: "::1", works: true},
		{server: "127.0.0.1", provider: somePublic, works: true},
		{server: somePrivate, provider: linkLocal},
		{server: somePrivate, provider: linkLocal, oauth: catalog.OAuth{Issuer: "https://sso.test"}, works: true},
	} {
		w := newWorld(t)
		w.resolve("mcp.test", test.server)
		w.resolve("sso.test", test.provider)
		s := w.server(test.oauth)
		grant, err := finish(t, s)
		if !test.works {
			wantFault(t, err, unavailable, refusedAddress)
			w.wantNone("sso.test")
			continue
		}
		// The grant holds the rule.
		if err == nil {
			_, err = (&Server{guard: s.guard}).Source(newStore(stored(grant)).keeper(t)).Refused(t.Context(), unauthorized(grant.AccessToken))
		}
		if err != nil {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func unauthorized(token string) upstream.Refusal {
	return upstream.Refusal{Status: http.StatusUnauthorized, Token: token}
}

func TestNamingAnIssuerDoesNotOpenItsHostToTheServer(t *testing.T) {
	w := newWorld(t)
	w.resolve("sso.test", somePrivate)
	w.challenge(`Bearer resource_metadata="https://sso.test/admin"`)
	wantFault(t, errOf(begin(t, w.server(catalog.OAuth{Issuer: "https://sso.test"}))), unavailable, refusedAddress)
	w.wantNone("sso.test")
}

func TestANameThatTurnsPrivateGetsNoRefresh(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{})
	grant := must(finish(t, s))
	w.resolve("sso.test", somePrivate)
	w.resolve("mcp.test", somePrivate)
	wantFault(t, errOf(s.Source(newStore(grant).keeper(t)).Refused(t.Context(), unauthorized(grant.AccessToken))), unavailable, refusedAddress)
	wantEqual(t, len(w.requests(tokenAt)), 1)
}

func TestPlainHTTPIsOnlyForAPlainServerOnAPrivateNetwork(t *testing.T) {
	for _, test := range []struct{ scheme, address, words string }{
		{"http", somePrivate, ""}, {"https", somePrivate, "not https"}, {"http", somePublic, "not https"},
	} {
		w := newWorld(t)
		w.resolve("mcp.test", test.address)
		w.providerAt("http://sso.test")
		s := w.server(catalog.OAuth{})
		s.Launch.URL = test.scheme + "://mcp.test/mcp"
		w.json(resourceAt, 200, doc{"resource": s.Launch.URL, "authorization_servers": "http://sso.test"})
		if _, err := finish(t, s); err != nil || test.words != "" {
			wantEqual(t, test.words != "", true)
			wantFault(t, err, unavailable, test.words)
		}
	}
}

func TestNoSecretFollowsARedirect(t *testing.T) {
	w := newWorld(t)
	w.text(tokenAt, 307, "", "Location", "/elsewhere")
	wantFault(t, errOf(finish(t, w.server(catalog.OAuth{}))), unavailable, "No secret follows a redirect")
	w.wantNone("elsewhere")
}
