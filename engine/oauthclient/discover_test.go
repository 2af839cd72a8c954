package oauthclient

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const unavailable = fault.UpstreamUnavailable

func TestParseChallenge(t *testing.T) {
	for headers, want := range map[string]challenge{
		``: {},
		`Bearer error="insufficient_scope", scope="a b a", resource_metadata="https://x/y,z"`: {insufficientScope, "https://x/y,z", []string{"a", "b"}},
		`bearer SCOPE = a error=e resource_metadata=https://x/?a=b`:                           {"e", "https://x/?a=b", []string{"a"}},
		"Negotiate abc==\nBasic scope=\"no\"\nBearer scope=yes\nDPoP error=no":                {scopes: []string{"yes"}},
		`Basic realm="Bearer scope=no", Bearer realm="a \" scope=no", error="open`:            {error: "open"},
		"Bearer scope=\"ok \x1b[2J é " + strings.Repeat("x", 300) + `"`:                       {scopes: []string{"ok"}},
		`Bearer = == ,, "`: {},
	} {
		if got := parseChallenge(strings.Split(headers, "\n")); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", headers, got, want)
		}
	}
}

func TestTheChallengeIsFoundInEveryKindOfServer(t *testing.T) {
	refuse := func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("WWW-Authenticate", `Bearer scope="found"`)
		rw.WriteHeader(http.StatusUnauthorized)
	}
	// only answers one method to anyone.
	only := func(open, answer string) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			switch body := must(io.ReadAll(r.Body)); mcpwire.GetString(body, "method") {
			case open:
				rw.Header().Set("Content-Type", "application/json")
				rw.Header().Set(mcpwire.HeaderSession, "one")
				fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,%s}`, mcpwire.Get(body, "id"), answer)
			case mcpwire.NotifyInitialized:
				rw.WriteHeader(http.StatusAccepted)
			default:
				refuse(rw, r)
			}
		}
	}
	t.Run("one that greets anyone", func(t *testing.T) {
		w := newWorld(t)
		w.handle(serverAt, only("initialize", `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`))
		wantEqual(t, asked(t, w.server(catalog.OAuth{})).Get("scope"), "found")
		wantEqual(t, w.last("DELETE mcp.test/mcp").header.Get(mcpwire.HeaderSession), "one")
	})
	t.Run("a stateless one", func(t *testing.T) {
		w := newWorld(t)
		w.handle(serverAt, only("initialize", `"error":{"code":-32601,"message":"no"}`))
		wantEqual(t, asked(t, w.server(catalog.OAuth{})).Get("scope"), "found")
	})
	t.Run("SSE", func(t *testing.T) {
		w := newWorld(t)
		w.handle(serverAt, nil)
		w.handle("GET mcp.test/mcp", refuse)
		s := w.server(catalog.OAuth{})
		s.Launch.Transport = catalog.TransportSSE
		wantEqual(t, asked(t, s).Get("scope"), "found")
	})
	t.Run("one that gives none", func(t *testing.T) {
		w := newWorld(t)
		w.text(serverAt, 400, "no token")
		wantEqual(t, asked(t, w.server(catalog.OAuth{})).Get("resource"), serverURL)
	})
}

func TestMetadataIsFoundAtEachOfItsAddresses(t *testing.T) {
	for resourcePath, providerPath := range map[string]string{
		"/named.json": "/.well-known/oauth-authorization-server/tenant",
		"/.well-known/oauth-protected-resource/mcp": "/.well-known/openid-configuration/tenant",
		"/.well-known/oauth-protected-resource":     "/tenant/.well-known/openid-configuration",
	} {
		w := newWorld(t)
		w.challenge(`Bearer resource_metadata="http://mcp.test/named.json"`) // It does not know that a proxy adds TLS.
		w.text(resourceAt, 200, "<html>Every path has this page.")
		w.json("GET mcp.test"+resourcePath, 200, doc{"resource": "https://MCP.test:443/", "authorization_servers": []string{"https://sso.test/tenant/"}})
		w.json("GET sso.test"+providerPath, 200, metadataOf("https://sso.test/tenant"))
		grant := must(finish(t, w.server(catalog.OAuth{})))
		wantEqual(t, grant.Issuer, "https://sso.test/tenant")
		wantEqual(t, w.last(tokenAt).form().Get("resource"), "https://MCP.test:443/")
	}
}

func TestDiscoveryRefuses(t *testing.T) {
	resourceIs := func(id string) func(*world) {
		return func(w *world) {
			w.json(resourceAt, 200, doc{"resource": id, "authorization_servers": []string{"https://sso.test"}})
		}
	}
	with := func(change doc) func(*world) { return func(w *world) { w.providerAt("https://sso.test", change) } }
	for name, test := range map[string]struct {
		spoil func(*world)
		words string
	}{
		"another host's resource":    {resourceIs("https://mcp.test.other.test/mcp"), "which its url is not part of"},
		"a neighbour's resource":     {resourceIs("https://mcp.test/mc"), "which its url is not part of"},
		"another port's resource":    {resourceIs("https://mcp.test:8443/mcp"), "which its url is not part of"},
		"another issuer":             {with(doc{"issuer": "https://other.test"}), "so its metadata is not used"},
		"no issuer":                  {with(doc{"issuer": nil}), "so its metadata is not used"},
		"no PKCE":                    {with(doc{"code_challenge_methods_supported": nil}), "PKCE"},
		"plain PKCE":                 {with(doc{"code_challenge_methods_supported": []string{"plain"}}), "PKCE"},
		"a script to authorize at":   {with(doc{"authorization_endpoint": "javascript://sso.test/%0Aalert(1)"}), "not a plain web address"},
		"a user in an address":       {with(doc{"authorization_endpoint": "https://bank.test@sso.test/"}), "not a plain web address"},
		"a token endpoint with http": {with(doc{"token_endpoint": "http://sso.test/token"}), "not https"},
		"a browser sent to loopback": {with(doc{"authorization_endpoint": "http://localhost/"}), "private or special"},
		"no way to register":         {with(doc{"registration_endpoint": nil}), "with the redirect " + callback},
		"huge metadata":              {with(doc{"padding": strings.Repeat("x", maxAnswerBytes)}), "publishes no metadata"},
		"endless redirects":          {func(w *world) { w.text(metadataAt, 302, "", "Location", "?again") }, "publishes no metadata"},
		"metadata that reads two ways": {func(w *world) {
			w.text(metadataAt, 200, `{"issuer":"https://sso.test","token_endpoint":"https://sso.test/token","token_endpoint":"https://other.test"}`)
		}, "publishes no metadata"},
		"an outage, where the server could be its own provider": {func(w *world) {
			w.text(resourceAt, 503, "")
			w.json("GET mcp.test/.well-known/oauth-authorization-server", 200, metadataOf("https://mcp.test"))
		}, "HTTP 503"},
		"a server with keys of its own": {func(w *world) { w.handle(resourceAt, nil) }, "does not say who its provider is"},
		"a wrong url":                   {func(w *world) { w.handle(resourceAt, nil); w.handle(serverAt, nil) }, "HTTP 404"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test.spoil(w)
			wantFault(t, errOf(begin(t, w.server(catalog.OAuth{}))), unavailable, test.words)
			w.wantNone(registerAt)
		})
	}
}

func TestAServerOfMarch2025IsItsOwnProvider(t *testing.T) {
	w := newWorld(t)
	w.providerAt("https://mcp.test", doc{"authorization_endpoint": "https://mcp.test/own"})
	w.handle(resourceAt, nil)
	for _, want := range []string{"https://mcp.test/own?", "https://mcp.test/authorize?"} {
		if got := must(begin(t, w.server(catalog.OAuth{}))).URL; !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		w.handle("GET mcp.test/.well-known/oauth-authorization-server", nil)
	}
}

func TestOnlyTheNamedIssuerIsTrusted(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{Issuer: "https://sso.test"})
	names := func(issuers ...string) {
		w.json(resourceAt, 200, doc{"resource": serverURL, "authorization_servers": issuers})
	}
	for _, other := range []string{"https://other.test", "https://sso.test.other.test", "https://sso.test/files/upload", "https://sso.test/.."} {
		names(other)
		wantFault(t, errOf(begin(t, s)), unavailable, "only https://sso.test is trusted")
	}
	w.wantNone("sso.test")
	names("https://other.test", "https://sso.test/")
	wantEqual(t, must(begin(t, s)).Issuer, "https://sso.test")
	w.handle(resourceAt, nil)
	wantEqual(t, must(begin(t, s)).Issuer, "https://sso.test")

	// Metadata below the issuer counts only if it is that issuer's, and the operator has named it.
	names("https://sso.test/product")
	w.json(metadataAt+"/product", 200, metadataOf("https://sso.test/product"))
	wantFault(t, errOf(begin(t, s)), unavailable, "is not used")
	w.json(metadataAt+"/product", 200, metadataOf("https://sso.test", doc{"token_endpoint": "https://sso.test/product/token"}))
	wantFault(t, errOf(begin(t, w.server(catalog.OAuth{}))), unavailable, "name it in issuer")
	wantEqual(t, must(begin(t, s)).Terms.TokenURL, "https://sso.test/product/token")
}

func TestAProviderThatCannotBeDiscovered(t *testing.T) {
	w := newWorld(t)
	w.text(resourceAt, 500, "")
	w.challenge(`Bearer scope="read"`)
	s := w.server(catalog.OAuth{
		ClientID: "abc", AuthorizeURL: "https://sso.test/authorize?tenant=one&scope=no#part", TokenURL: "https://sso.test/token",
		AuthorizeParams: map[string]string{"access_type": "offline", "state": "no", "redirect_uri": "no", "code_challenge_method": "plain", "resource": "no"},
	})
	query := asked(t, s)
	query.Del("code_challenge")
	wantEqual(t, query.Encode(), url.Values{
		"tenant": {"one"}, "access_type": {"offline"}, "state": {"the-state"}, "redirect_uri": {callback}, "code_challenge_method": {"S256"},
		"resource": {serverURL}, "scope": {"read"}, "client_id": {"abc"}, "response_type": {"code"},
	}.Encode())
	if err := s.Revoke(t.Context(), must(finish(t, s))); err != nil {
		t.Error(err)
	}
	wantEqual(t, len(w.requests("sso.test")), 1)
}

func TestTheChoiceOfScopes(t *testing.T) {
	for _, test := range []struct{ configured, challenged, supported, provider, more, want string }{
		{want: ""},
		{provider: "a offline_access", want: ""},
		{supported: "a b", provider: "c", want: "a b"},
		{challenged: "c", supported: "a b", want: "c"},
		{configured: "d", challenged: "c", more: "d e", want: "d e"},
		{challenged: "c", provider: "offline_access", want: "c offline_access"},
		{challenged: "c", more: "offline_access e", want: "c e"},
	} {
		w := newWorld(t)
		w.providerAt("https://sso.test", doc{"scopes_supported": strings.Fields(test.provider)})
		w.challenge(fmt.Sprintf("Bearer scope=%q", test.challenged))
		w.json(resourceAt, 200, doc{"resource": serverURL, "authorization_servers": "https://sso.test", "scopes_supported": strings.Fields(test.supported)})
		query := asked(t, w.server(catalog.OAuth{Scopes: strings.Fields(test.configured)}), strings.Fields(test.more)...)
		if query.Get("scope") != test.want || query.Has("scope") != (test.want != "") || query.Has("prompt") != strings.Contains(test.want, offlineAccess) {
			t.Errorf("%+v: got %v", test, query)
		}
	}
}

func TestSecretsInTheURLAndHeadersGoOnlyToTheServer(t *testing.T) {
	w := newWorld(t)
	w.resolve("cdn.test", somePublic)
	w.text("POST mcp.test/hush/mcp", 401, "")
	w.text("GET mcp.test/.well-known/oauth-protected-resource/hush/mcp", 302, "", "Location", "https://cdn.test/resource")
	w.json("GET cdn.test/resource", 200, doc{"resource": "https://mcp.test/hush/mcp", "authorization_servers": "https://sso.test"})
	s := w.server(catalog.OAuth{})
	s.Launch, s.Redactor = catalog.Launch{URL: "https://mcp.test/hush/mcp?key=hush", Headers: map[string]string{"X-Key": "hush"}}, redact.New("hush")
	wantEqual(t, asked(t, s).Get("resource"), "https://mcp.test")
	must(finish(t, s))
	for _, request := range w.requests("") {
		wantEqual(t, strings.Contains(fmt.Sprint(request), "hush"), strings.Contains(request.route, " mcp.test/"))
	}
	wantEqual(t, w.last("GET mcp.test/.well-known").header.Get("X-Key"), "hush")

	const key = "a-key-that-is-long-enough"
	s.Launch.URL, s.Redactor = "https://mcp.test/"+key+"?short=key", nil
	w.json("GET mcp.test/.well-known/oauth-protected-resource", 200, doc{"resource": "https://other.test/" + key + "?short=key\x1b"})
	wantFault(t, errOf(begin(t, s)), unavailable, `"https://other.test/[redacted]?[redacted]\x1b"`)
}
