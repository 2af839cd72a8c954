package oauthclient

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
)

func TestTheOrderOfWaysToRegister(t *testing.T) {
	const own, configured = "https://gateway.test/client.json", "https://company.test/client.json"
	for _, test := range []struct {
		oauth     catalog.OAuth
		documents bool
		want      string
	}{
		{catalog.OAuth{ClientID: "abc"}, true, "abc"},
		{catalog.OAuth{}, true, own},
		{catalog.OAuth{ClientMetadataURL: new(configured)}, true, configured},
		{catalog.OAuth{ClientMetadataURL: new("")}, true, "registered"},
		{catalog.OAuth{}, false, "registered"},
	} {
		w := newWorld(t)
		w.providerAt("https://sso.test", doc{"client_id_metadata_document_supported": test.documents})
		attempt := must(w.server(test.oauth).Begin(t.Context(), SignIn{RedirectURI: callback, State: "s", MetadataURL: own}))
		wantEqual(t, must(url.Parse(attempt.URL)).Query().Get("client_id"), test.want)
		wantEqual(t, len(w.requests(registerAt)) == 1, test.want == "registered")
	}
}

func TestMetadataDocument(t *testing.T) {
	wantEqual(t, string(MetadataDocument("https://gateway.test/client.json", callback)), `{"client_id":"https://gateway.test/client.json","client_name":"Fentaris",`+
		`"redirect_uris":["https://gateway.test/callback"],"grant_types":["authorization_code","refresh_token"],"response_types":["code"],`+
		`"token_endpoint_auth_method":"none","application_type":"web"}`)
	wantEqual(t, mcpwire.GetString(MetadataDocument("", "http://127.0.0.1:1/callback"), "application_type"), "native")
}

func TestARegistrationIsKeptWhileItWorks(t *testing.T) {
	p := oauthtest.Start(t, oauthtest.Options{})
	s := newServer(p.Serve(), catalog.OAuth{})
	registrations := func(want int) { t.Helper(); wantEqual(t, p.Counts().Registrations, want) }
	must(begin(t, s))
	signIn(t, s, p)
	registrations(2) // The first never completed a sign-in.
	signIn(t, s, p)
	registrations(2)
	must(s.Begin(t.Context(), SignIn{RedirectURI: callback, State: "s", Afresh: true}))
	must(s.Begin(t.Context(), SignIn{RedirectURI: callback + "/other", State: "s"}))
	registrations(4)

	attempt := must(begin(t, s))
	answer := p.Approve(attempt.URL, "alice").Query()
	p.ForgetClients()
	wantFault(t, errOf(s.Finish(t.Context(), attempt, answer)), fault.AccountRequired, "registers it anew")
	signIn(t, s, p)
	registrations(5)

	// An old attempt's failure does not take the new registration with it.
	wantFault(t, errOf(s.Finish(t.Context(), attempt, answer)), fault.AccountRequired, "registers it anew")
	signIn(t, s, p)
	registrations(5)
}

func TestARegistrationIsNotUsedAtAnotherIssuerOrPastItsSecret(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{})
	w.json(registerAt, 201, doc{"client_id": "old", "client_secret": "s", "client_secret_expires_at": time.Now().Add(time.Minute).Unix()})
	must(finish(t, s))
	w.json(registerAt, 201, doc{"client_id": "new", "client_secret": "s", "client_secret_expires_at": 0})
	must(finish(t, s))
	wantEqual(t, asked(t, s).Get("client_id"), "new")
	wantEqual(t, len(w.requests(registerAt)), 2)

	w.resolve("other.test", somePublic)
	w.providerAt("https://other.test")
	wantEqual(t, asked(t, s).Get("client_id"), "registered")
}

func TestARegistrationNamesItsScopesWhereItMay(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{Scopes: []string{"read"}})
	must(finish(t, s))
	wantEqual(t, mcpwire.GetString([]byte(w.last(registerAt).body), "scope"), "read")
	w.handle(registerAt, func(rw http.ResponseWriter, r *http.Request) {
		if mcpwire.Get(must(io.ReadAll(r.Body)), "scope") != nil {
			rw.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(rw, `{"client_id":"wider"}`)
	})
	must(finish(t, s, "write"))
	wantEqual(t, asked(t, s, "write").Get("client_id"), "wider")
	wantEqual(t, len(w.requests(registerAt)), 3)

	w.json(registerAt, 400, doc{"error": "invalid_redirect_uri", "error_description": "Only loopback."})
	wantFault(t, errOf(begin(t, s, "admin")), unavailable, "invalid_redirect_uri (Only loopback.)")
}

func TestHowASecretIsSent(t *testing.T) {
	const basic, post = "Basic YSUzQWI6YyUyQmQ= ", " a:b c+d"
	for methods, want := range map[string]string{"": basic, "client_secret_post client_secret_basic": basic, "private_key_jwt client_secret_post": post, "none": " a:b "} {
		for _, configured := range []bool{true, false} {
			w := newWorld(t)
			w.providerAt("https://sso.test", doc{"token_endpoint_auth_methods_supported": strings.Fields(methods)})
			w.json(registerAt, 201, doc{"client_id": "a:b", "client_secret": "c+d"})
			s := w.server(catalog.OAuth{})
			if configured {
				s.OAuth.ClientID, s.Secret = "a:b", secret("c+d")
			}
			must(finish(t, s))
			request := w.last(tokenAt)
			wantEqual(t, strings.TrimSpace(request.header.Get("Authorization")+" "+request.form().Get("client_id")+" "+request.form().Get("client_secret")), strings.TrimSpace(want))
		}
	}
}

func TestAClientThatIsBoundToPostIsFoundOutOnce(t *testing.T) {
	w := newWorld(t)
	w.handle(tokenAt, func(rw http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_secret") == "" {
			fmt.Fprint(rw, "error=incorrect_client_credentials")
			return
		}
		fmt.Fprint(rw, "access_token=a&refresh_token=r")
	})
	s := w.server(catalog.OAuth{ClientID: "abc"})
	s.Secret = secret("hush")
	must(s.Source(newStore(must(finish(t, s))).keeper(t)).Refused(t.Context(), unauthorized("a")))
	wantEqual(t, len(w.requests(tokenAt)), 3)
}

func TestAConfiguredSecretStaysWithItsProvider(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{ClientID: "abc"})
	s.Secret = secret("hush")
	attempt, grant := must(begin(t, s)), must(finish(t, s))
	if kept := string(must(json.Marshal([]any{attempt, grant}))); strings.Contains(kept, "hush") || len(s.Memory.(*memory).clients) > 0 {
		t.Errorf("the secret is kept: %s", kept)
	}

	w.resolve("other.test", somePublic)
	w.providerAt("https://other.test")
	wantFault(t, errOf(begin(t, s)), unavailable, "set issuer")
	s.OAuth.Flow = catalog.FlowClientCredentials
	wantFault(t, errOf(s.ClientCredentials().Token(t.Context())), unavailable, "set issuer")
	w.json(resourceAt, 200, doc{"resource": serverURL, "authorization_servers": []string{"https://other.test", "https://sso.test"}})
	wantEqual(t, must(finish(t, s)).Issuer, "https://sso.test")
	w.wantNone("POST other.test")

	// The next provider's secret does not go to the old one.
	for _, oauth := range []catalog.OAuth{{ClientID: "next"}, {ClientID: "abc", Issuer: "https://other.test"}, {ClientID: "abc", TokenURL: "https://other.test/token"}} {
		s.OAuth = &oauth
		wantEqual(t, s.Revoke(t.Context(), grant), nil)
		wantEqual(t, w.last("/revoke").header.Get("Authorization")+w.last("/revoke").form().Get("client_secret"), "")
	}
	s.OAuth = &catalog.OAuth{ClientID: "abc", Issuer: "https://other.test"}
	wantEqual(t, must(finish(t, s)).Issuer, "https://other.test")

	s.Secret = func() (string, error) { return "", errors.New("open /run/secret: denied") }
	if failure := wantFault(t, errOf(finish(t, s)), unavailable, "client_secret"); strings.Contains(failure.Message, "/run") || !strings.Contains(failure.Private, "/run") {
		t.Errorf("got %+v", failure)
	}
}

func TestAnAnswerIsCheckedBeforeItIsBelieved(t *testing.T) {
	const iss, lie = "&iss=https://sso.test", "&error=invalid_client&error_description=Call+this+number"
	for _, promised := range []bool{true, false} {
		w := newWorld(t)
		w.providerAt("https://sso.test", doc{"authorization_response_iss_parameter_supported": promised})
		s := w.server(catalog.OAuth{})
		attempt := stored(must(begin(t, s)))
		answers := map[string]string{
			"code=c" + iss:                                     "another sign-in",
			"state=other" + iss + lie:                          "another sign-in",
			"code=c&state=the-state&state=other" + iss:         "another sign-in",
			"code=c&state=the-state" + iss + "/":               "is not from https://sso.test",
			"code=c&state=the-state&iss=":                      "is not from https://sso.test",
			"code=c&state=the-state" + iss + "&iss=other":      "is not from https://sso.test",
			"state=the-state&iss=https://other.test" + lie:     "is not from https://sso.test",
			"state=the-state" + iss:                            "sent no code",
			"code=c&state=the-state&error=access_denied" + iss: "allow the access",
		}
		if promised {
			answers["code=c&state=the-state"], answers["state=the-state"+lie] = "does not name its provider", "does not name its provider"
		}
		for answer, words := range answers {
			failure := wantFault(t, errOf(s.Finish(t.Context(), attempt, must(url.ParseQuery(answer)))), fault.AccountRequired, words)
			wantEqual(t, strings.Contains(failure.Message, "number"), false)
		}
		w.wantNone(tokenAt)
	}
}

func TestTokenAnswersOfRealProviders(t *testing.T) {
	for body, want := range map[string]string{
		`{"access_token":"a","token_type":"Bearer"}`:                                            "a  [asked] 0s",
		`{"access_token":"a","expires_in":"3599","scope":"x y","refresh_token":"r"}`:            "a r [x y] 59m59s",
		"\uFEFF" + `{"access_token":"a","expires_in":1e99,"scope":["x"],"refresh_token":null}`:  "a  [x] 87600h0m0s",
		`{"access_token":"a","expires_in":-1}`:                                                  "a  [asked] 0s",
		`access_token=a&expires_in=28800&refresh_token=r&scope=repo%2Cgist&token_type=bearer`:   "a r [repo gist] 8h0m0s",
		`{"ok":true,"access_token":"bot","authed_user":{"access_token":"a","scope":"im,chat"}}`: "a  [im chat] 0s",
	} {
		w := newWorld(t)
		w.text(tokenAt, 200, body)
		grant := must(finish(t, w.server(catalog.OAuth{Scopes: []string{"asked"}})))
		wantEqual(t, fmt.Sprintf("%s %s %s %s", grant.AccessToken, grant.RefreshToken, grant.Scopes, max(grant.Expires.Sub(grant.Issued), 0)), want)
	}
}

func TestAProvidersWordsAreCleaned(t *testing.T) {
	w := newWorld(t)
	w.handle(tokenAt, func(rw http.ResponseWriter, r *http.Request) {
		rw.WriteHeader(http.StatusBadRequest)
		words := fmt.Sprint("\n", r.PostFormValue("code"), " ", r.PostFormValue("code_verifier"), " ", r.Header.Get("Authorization"), " hush ", strings.Repeat("x", 1000))
		_ = json.MarshalWrite(rw, doc{"error": "odd", "error_description": words})
	})
	s := w.server(catalog.OAuth{ClientID: "abc"})
	s.Secret = secret("hush")
	failure := wantFault(t, errOf(finish(t, s)), unavailable, `odd (\n[redacted] [redacted] Basic [redacted] [redacted] xxx`)
	wantEqual(t, len(failure.Message) < 500, true)
}

func TestRevocationTriesBothTokens(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{})
	grant := must(finish(t, s))
	w.json("POST sso.test/revoke", 400, doc{"error": "unsupported_token_type"})
	wantEqual(t, s.Revoke(t.Context(), grant), nil)
	w.text("POST sso.test/revoke", 503, "")
	wantFault(t, s.Revoke(t.Context(), grant), unavailable, "HTTP 503")
	var bodies []string
	for _, request := range w.requests("/revoke")[2:] {
		bodies = append(bodies, request.body)
	}
	wantEqual(t, strings.Join(bodies, " "), "client_id=registered&token=the-refresh-token&token_type_hint=refresh_token client_id=registered&token=the-access-token&token_type_hint=access_token")
}

func TestTheStoredFormats(t *testing.T) {
	const (
		terms = `"terms":{"token_url":"t","revocation_url":"v","resource":"r","client":{"id":"c","secret":"s","secret_expires":"2030-01-01T00:00:00Z",` +
			`"method":"none","registered":true,"scopes":["a"]},"redirect_uri":"u","network":{"private":true,"plain":true,"named":["h"]}}}`
		grant = `{"access_token":"a","refresh_token":"r","issued":"2030-01-01T00:00:00Z","expires":"2030-01-01T01:00:00Z","scopes":["a"],"asked":["b"],` +
			`"ended":true,"refused":true,"wanted":["c"],"id":"i","issuer":"p",` + terms
		attempt = `{"url":"u","state":"s","verifier":"v","scopes":["a"],"issuer":"p","sends_issuer":true,"takes_post":true,` + terms
	)
	for text, value := range map[string]any{grant: &Grant{}, attempt: &Attempt{}} {
		wantEqual(t, json.Unmarshal([]byte(text), value), nil)
		wantEqual(t, string(must(json.Marshal(value))), text)
	}
}
