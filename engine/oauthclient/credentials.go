package oauthclient

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

// noToken is what the first token replaces.
const noToken = "\x00"

// credentials gives the one token of the client credentials flow.
type credentials struct {
	server  *Server
	grant   atomic.Pointer[Grant]
	flights flights
	paused  atomic.Pointer[pause]
}

// ClientCredentials returns tokens that are the client's own, and the same for everyone. They are kept only in memory.
func (s *Server) ClientCredentials() upstream.TokenSource {
	c := &credentials{server: s}
	c.grant.Store(&Grant{AccessToken: noToken, Expires: time.Unix(0, 0)})
	return c
}

func (c *credentials) Token(ctx context.Context) (string, error) {
	grant, now := c.grant.Load(), time.Now()
	if grant.dying(now) {
		token, err := c.replace(ctx, grant.AccessToken)
		if err == nil || grant.expired(time.Now()) {
			return token, err
		}
	} else if grant.due(now) && c.flights.current.Load() == nil && !c.paused.Load().holds(grant.AccessToken, now) {
		c.flights.start(grant.AccessToken, detach, c.renewal(grant.AccessToken))
	}
	return grant.AccessToken, nil
}

func (c *credentials) Refused(ctx context.Context, refusal upstream.Refusal) (string, error) {
	switch challenge, s := parseChallenge(refusal.Challenges), c.server; {
	case challenge.error == insufficientScope:
		return "", s.unavailable("The server %q wants more access for this call. Have an operator give the client the scopes [%s], and list them in the oauth block.",
			s.Name, s.quote(strings.Join(challenge.scopesWithout(refusal.Token), ", ")))
	case refusal.Status != http.StatusUnauthorized:
		return "", nil
	case !refusal.Resent:
		return c.replace(ctx, refusal.Token)
	}
	failure := c.server.unavailable("The server %q does not take the token that its provider gives. Have an operator check the client and its scopes in the oauth block.", c.server.Name)
	c.paused.Store(&pause{token: refusal.Token, until: time.Now().Add(refusedPause), err: failure})
	return "", failure
}

func (*credentials) Accepted() {}

func (c *credentials) replace(ctx context.Context, stale string) (string, error) {
	grant, err := c.flights.run(ctx, stale, detach, c.renewal(stale))
	if err != nil {
		return "", err
	}
	return grant.AccessToken, nil
}

func (c *credentials) renewal(stale string) func() (*Grant, error) {
	return func() (*Grant, error) {
		current, paused, now := c.grant.Load(), c.paused.Load(), time.Now()
		switch {
		case current.AccessToken != stale && !current.dying(now):
			return current, nil
		case paused.holds(current.AccessToken, now):
			return nil, paused.failure(now)
		}
		grant, err := c.fetch()
		if err != nil {
			paused = paused.after(current.AccessToken, err, time.Now())
			c.paused.Store(paused)
			return nil, paused.failure(time.Now())
		}
		c.grant.Store(grant)
		c.paused.Store(nil)
		return grant, nil
	}
}

func (c *credentials) fetch() (*Grant, error) {
	ctx, cancel := context.WithTimeout(context.Background(), MaxRefresh)
	defer cancel()
	d, err := c.server.discover(ctx)
	if err != nil {
		return nil, err
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if scopes := d.scopes(); len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
	answer, _, err := c.server.firstTokens(ctx, d.provider.issuer, d.terms(d.configuredClient(), ""), form, d.provider.takesPost())
	if err != nil {
		return nil, public(err)
	}
	return Grant{}.with(answer), nil
}

// detach runs work that loses nothing if the process stops.
func detach(task func()) error {
	go task()
	return nil
}
