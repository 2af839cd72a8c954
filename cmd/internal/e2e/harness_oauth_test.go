//go:build unix

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// staffServers has two servers for engineers and one for finance. Kim, who has a key, is an engineer.
func staffServers(t testing.TB) string {
	j := newJournal(t)
	return j.mcp("one", "legacy") + j.mcp("two", "legacy") + j.mcp("ledger", "legacy") + `
group "engineers" {
  members = ["kim"]
  claims  = ["eng"]
}
group "finance" { claims = ["finance"] }
policy "engineers" {
  groups = ["engineers"]
  allow "one" {}
  allow "two" {}
}
policy "finance" {
  groups = ["finance"]
  allow "ledger" {}
}
`
}

const oauthServer = "oauth_server {}\n"

func (g *daemon) authorizations(user string) []adminapi.Authorization {
	g.t.Helper()
	return ask(g.shell, adminapi.ListAuthorizations, adminapi.UserRef{User: user})
}

// statusWith is the status of a new client's first request to an endpoint.
func (g *daemon) statusWith(token, path string) int {
	g.t.Helper()
	c := g.unconnected(token, path, "Mcp-Protocol-Version", statelessEra)
	c.stateless = true
	return c.start("1", "server/discover", "{}").StatusCode
}

// app is a public OAuth client that is written by hand, so that a test can take each step alone, or wrongly.
type app struct {
	t      testing.TB
	server oauthex.AuthServerMeta
	// resource is the endpoint that it was given.
	id, redirect, resource string
	// secrets are the codes, verifiers and tokens that it has had.
	secrets *transcript
}

// newApp finds its way from an endpoint's 401 to the authorisation server, and registers there.
func (g *daemon) newApp(path, name, redirect string) *app {
	g.t.Helper()
	get := func(address string) string {
		path, own := strings.CutPrefix(address, g.url+"/")
		if !own {
			g.t.Fatalf("the gateway points to %q", address)
		}
		_, _, body := g.fetch(http.MethodGet, "/"+path, "")
		return body
	}
	_, headers, _ := g.fetch(http.MethodPost, path, "{}", "Content-Type", "application/json")
	challenges, err := oauthex.ParseWWWAuthenticate(headers.Values("WWW-Authenticate"))
	if err != nil || len(challenges) != 1 {
		g.t.Fatalf("the challenge is %q: %v", headers.Values("WWW-Authenticate"), err)
	}
	endpoint := decode[oauthex.ProtectedResourceMetadata](g.t, get(challenges[0].Params["resource_metadata"]))
	a := &app{t: g.t, redirect: redirect, resource: endpoint.Resource, secrets: &transcript{}}
	decodeInto(g.t, get(endpoint.AuthorizationServers[0]+"/.well-known/oauth-authorization-server"), &a.server)
	registered := a.register(name)
	if a.id = registered.ClientID; registered.status != http.StatusCreated {
		g.t.Fatalf("registering gave %+v", registered)
	}
	return a
}

// oauthAnswer is what any of the authorisation server's endpoints answers a program.
type oauthAnswer struct {
	status      int
	header      http.Header
	ClientID    string `json:"client_id"`
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

// post never stops the test, so any goroutine may use it.
func (a *app) post(address, contentType, body string) oauthAnswer {
	a.t.Helper()
	answer, err := a.tryPost(address, contentType, body)
	if err != nil {
		a.t.Error(err)
	}
	return answer
}

// tryPost is for a gateway that may be down.
func (a *app) tryPost(address, contentType, body string) (answer oauthAnswer, _ error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(address, contentType, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	answer.status, answer.header = response.StatusCode, response.Header
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s answered %d with no JSON: %w", address, answer.status, err)
	}
	a.keep(answer.Access, answer.Refresh)
	return answer, nil
}

func (a *app) keep(secrets ...string) {
	_, _ = io.WriteString(a.secrets, strings.Join(secrets, " ")+" ") // It is in memory.
}

func (a *app) register(name string) oauthAnswer {
	a.t.Helper()
	return a.post(a.server.RegistrationEndpoint, "application/json",
		mustJSON(a.t, oauthex.ClientRegistrationMetadata{ClientName: name, RedirectURIs: []string{a.redirect}, TokenEndpointAuthMethod: "none"}))
}

// request returns the address that a person opens, and its verifier. Changes are names and values in turn.
func (a *app) request(changes ...string) (address, verifier string) {
	verifier = oauth2.GenerateVerifier()
	query := url.Values{
		"response_type": {"code"}, "client_id": {a.id}, "redirect_uri": {a.redirect}, "resource": {a.resource}, "state": {rand.Text() + " &=é"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	for i := 0; i < len(changes); i += 2 {
		query.Set(changes[i], changes[i+1])
	}
	return a.server.AuthorizationEndpoint + "?" + query.Encode(), verifier
}

// answerTo checks that an answer is to this request and from this server, and returns its parameters.
func (a *app) answerTo(address string, answer *url.URL) url.Values {
	a.t.Helper()
	request, err := url.Parse(address)
	if err != nil || answer == nil || !strings.HasPrefix(answer.String(), a.redirect+"?") {
		a.t.Fatalf("the client is answered at %v, not %s", answer, a.redirect)
	}
	wantSame(a.t, "state", answer.Query().Get("state"), request.Query().Get("state"))
	wantSame(a.t, "iss", answer.Query().Get("iss"), a.server.Issuer)
	return answer.Query()
}

// code has a person let the client in.
func (a *app) code(who *person) (code, verifier string) {
	a.t.Helper()
	address, verifier := a.request()
	code = a.answerTo(address, who.allow(address)).Get("code")
	a.keep(code, verifier)
	return code, verifier
}

func (a *app) send(endpoint string, form url.Values) oauthAnswer {
	a.t.Helper()
	form.Set("client_id", a.id)
	return a.post(endpoint, formType, form.Encode())
}

func (a *app) redeem(code, verifier string) oauthAnswer {
	a.t.Helper()
	return a.send(a.server.TokenEndpoint, url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {verifier}, "redirect_uri": {a.redirect}, "resource": {a.resource},
	})
}

func (a *app) refresh(held oauthAnswer) oauthAnswer {
	a.t.Helper()
	return a.send(a.server.TokenEndpoint, a.refreshForm(held))
}

func (a *app) refreshForm(held oauthAnswer) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {held.Refresh}, "resource": {a.resource}, "client_id": {a.id}}
}

// refreshAtOnce refreshes each of the tokens at the same moment, as processes do that share them.
func (a *app) refreshAtOnce(held ...oauthAnswer) []oauthAnswer {
	answers := make([]oauthAnswer, len(held))
	var processes sync.WaitGroup
	for i := range held {
		processes.Go(func() { answers[i] = a.refresh(held[i]) })
	}
	processes.Wait()
	return answers
}

func (a *app) revoke(token string) oauthAnswer {
	a.t.Helper()
	return a.send(a.server.RevocationEndpoint, url.Values{"token": {token}})
}

// signIn takes all the steps to the first tokens.
func (a *app) signIn(who *person) oauthAnswer {
	a.t.Helper()
	return a.granted(a.redeem(a.code(who)))
}

// granted returns an answer, which must hold both tokens.
func (a *app) granted(answer oauthAnswer) oauthAnswer {
	a.t.Helper()
	if answer.status != http.StatusOK || answer.Access == "" || answer.Refresh == "" {
		a.t.Fatalf("want tokens, got %d %s: %s", answer.status, answer.Error, answer.Description)
	}
	return answer
}

func (a *app) wantRefused(what string, answer oauthAnswer, code string) {
	a.t.Helper()
	if answer.status != http.StatusBadRequest || answer.Error != code || answer.Access != "" {
		a.t.Errorf("%s: want 400 %s, got %d %s: %s", what, code, answer.status, answer.Error, answer.Description)
	}
}
