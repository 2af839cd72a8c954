// Package oauthtest runs an OAuth provider, and MCP servers that take its tokens, on loopback for tests.
package oauthtest

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"
)

// Options describe a provider. By default it registers any client, signs "alice" in at once, gives tokens for an hour,
// and rotates refresh tokens: the reuse of one ends its whole family.
type Options struct {
	// Lifetime is that of an access token.
	Lifetime time.Duration
	// NoRefresh gives no refresh tokens, and NoRotation lets one be used again and again.
	NoRefresh, NoRotation bool
	// NoRegistration leaves only the client below, and metadata documents.
	NoRegistration bool
	// ClientID and ClientSecret are a client that is known beforehand, with any redirect.
	ClientID, ClientSecret string
	// Documents takes any https address as a client, and does not fetch it.
	Documents bool
	// Scopes are needed for every request to a server, and ToolScopes for the calls to a tool as well.
	Scopes     []string
	ToolScopes map[string][]string
	// Wrap stands in front of the provider's endpoints.
	Wrap func(http.Handler) http.Handler
}

// Counts say what a provider has done.
type Counts struct {
	Registrations, SignIns, ClientTokens int
	// Refreshes were granted. Reuses were of a spent refresh token.
	Refreshes, Reuses int
	// Revocations are requests, of which a client makes one for each of its two tokens.
	Revocations int
	// WhileDown are the requests that were turned away.
	WhileDown int
}

// Provider is an authorisation server. Its methods may be called concurrently.
type Provider struct {
	// URL is its issuer. Its endpoints are /authorize, /token, /register and /revoke.
	URL string

	t       testing.TB
	options Options

	mu                     sync.Mutex
	user                   string
	down, rejecting        bool
	hold                   *hold
	counts                 Counts
	clients                map[string]client
	codes, access, refresh map[string]*ticket
	secrets                []string
}

type client struct{ secret, redirectURI string }

// family is one sign-in.
type family struct {
	user, client, resource, redirectURI, challenge string
	scopes                                         []string
	ended                                          bool
}

// ticket is a code or a token.
type ticket struct {
	*family
	expires time.Time
	spent   bool
}

type hold struct {
	arrive   func()
	released chan struct{}
}

// Start runs a provider until the test ends.
func Start(t testing.TB, options Options) *Provider {
	options.Lifetime = cmp.Or(options.Lifetime, time.Hour)
	p := &Provider{
		t: t, options: options, user: "alice", clients: map[string]client{},
		codes: map[string]*ticket{}, access: map[string]*ticket{}, refresh: map[string]*ticket{},
	}
	handler := p.endpoints()
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	p.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return p
}

func (p *Provider) locked(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
}

// SignInAs says who signs in when a browser comes. With "", the person declines.
func (p *Provider) SignInAs(user string) { p.locked(func() { p.user = user }) }

// Approve does what a user's browser would at an address of the provider, and returns where it is sent back to. With
// "", the person declines.
func (p *Provider) Approve(address, user string) *url.URL {
	p.t.Helper()
	asked, err := url.Parse(address)
	if err != nil || "http://"+asked.Host+asked.Path != p.URL+"/authorize" {
		p.t.Fatalf("%s is not where the provider signs people in", address)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	back, err := p.approve(asked.Query(), user)
	if err != nil {
		p.t.Fatalf("the provider refuses %s: %v", address, err)
	}
	return back
}

// User returns whose access token this is, or "" if it is not valid. A client's own token is its ID's.
func (p *Provider) User(token string) (user string) {
	if family := p.familyOf(token); family != nil {
		return family.user
	}
	return ""
}

func (p *Provider) familyOf(token string) *family {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.access[token]; t != nil && !t.spent && !t.ended && !p.rejecting && time.Now().Before(t.expires) {
		return t.family
	}
	return nil
}

// ExpireTokens ends every access token now. Refresh tokens still work.
func (p *Provider) ExpireTokens() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, token := range p.access {
		token.spent = true
	}
}

// RejectTokens has servers answer 401 to every token, new ones too, or ends that.
func (p *Provider) RejectTokens(reject bool) { p.locked(func() { p.rejecting = reject }) }

// RevokeUser ends every sign-in of a user.
func (p *Provider) RevokeUser(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, code := range p.codes {
		code.ended = code.ended || code.user == user
	}
}

// ForgetClients drops every dynamic registration.
func (p *Provider) ForgetClients() { p.locked(func() { clear(p.clients) }) }

// SetDown has the provider answer 503 to everything, or ends that. Servers still take its tokens.
func (p *Provider) SetDown(down bool) { p.locked(func() { p.down = down }) }

// HoldRefreshes keeps back the answer to each refresh, whose old token is already spent, until release is called or the
// test ends. Arrived is closed at the first.
func (p *Provider) HoldRefreshes() (arrived <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	p.locked(func() { p.hold = &hold{arrive: sync.OnceFunc(func() { close(first) }), released: released} })
	release = sync.OnceFunc(func() { close(released) })
	p.t.Cleanup(release)
	return first, release
}

// Counts returns those so far.
func (p *Provider) Counts() (counts Counts) {
	p.locked(func() { counts = p.counts })
	return counts
}

// Secrets returns every code and token that was given out, to search logs and stores for.
func (p *Provider) Secrets() (secrets []string) {
	p.locked(func() { secrets = slices.Clone(p.secrets) })
	return secrets
}

func (p *Provider) issue(kind string, table map[string]*ticket, of *family) string {
	secret := kind + "-" + rand.Text()
	table[secret], p.secrets = &ticket{family: of, expires: time.Now().Add(p.options.Lifetime)}, append(p.secrets, secret)
	return secret
}
