package oauthclient

import (
	"slices"
	"strings"
	"time"
)

const (
	// maxScopes and maxScopeBytes bound each list of scopes that a server or a provider gives.
	maxScopes     = 100
	maxScopeBytes = 256
	offlineAccess = "offline_access"
)

// Grant is what one sign-in gave, with all that is needed to refresh and revoke it. It is secret, and never changes once
// it is made. Its JSON is a stored format.
type Grant struct {
	AccessToken  string `json:"access_token,omitzero"`
	RefreshToken string `json:"refresh_token,omitzero"`
	// Issued and Expires are the access token's. Expires is zero if the provider did not say.
	Issued  time.Time `json:"issued,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Scopes were given, and Asked were asked for.
	Scopes []string `json:"scopes,omitempty"`
	Asked  []string `json:"asked,omitempty"`
	// Ended is set once the provider has said invalid_grant. The tokens are then erased.
	Ended bool `json:"ended,omitzero"`
	// Refused is set while the server takes no token that can be had without a new sign-in. The token is still tried.
	Refused bool `json:"refused,omitzero"`
	// Wanted are the scopes that calls were refused for.
	Wanted []string `json:"wanted,omitempty"`

	// ID is the same for all grants that stem from one sign-in.
	ID string `json:"id,omitzero"`
	// Issuer is empty for a provider that is known only by its token_url.
	Issuer string `json:"issuer,omitzero"`
	Terms  terms  `json:"terms,omitzero"`
}

// terms say how, where and for what a provider is asked for tokens.
type terms struct {
	TokenURL      string  `json:"token_url"`
	RevocationURL string  `json:"revocation_url,omitzero"`
	Resource      string  `json:"resource"`
	Client        Client  `json:"client"`
	RedirectURI   string  `json:"redirect_uri,omitzero"`
	Network       network `json:"network,omitzero"`
}

// Lapsed reports whether the grant has ended, or is past its expiry with no refresh token.
func (g *Grant) Lapsed(now time.Time) bool { return g.Ended || g.RefreshToken == "" && g.expired(now) }

// SameClient reports whether other, which may be nil, was given to g's client by g's provider. Some providers revoke all
// that a person has given a client, so neither is revoked while the other is wanted.
func (g *Grant) SameClient(other *Grant) bool {
	return other != nil && g.Terms.TokenURL == other.Terms.TokenURL && g.Terms.Client.ID == other.Terms.Client.ID
}

// StepUp returns the scopes for the sign-in that replaces g, or nil if g is nil or wants none.
func (g *Grant) StepUp() []string {
	switch {
	case g == nil || len(g.Wanted) == 0:
		return nil
	case len(g.Asked) == 0:
		return union(g.Scopes, g.Wanted)
	}
	return union(g.Asked, g.Wanted) // A provider may add scopes that cannot be asked for.
}

func (g *Grant) expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// due reports whether it is time to get the next token.
func (g *Grant) due(now time.Time) bool { return g.inLast(now, 4, 5*time.Minute) }

// dying reports whether the token might not last until a server reads it.
func (g *Grant) dying(now time.Time) bool { return g.inLast(now, 10, 10*time.Second) }

// inLast reports whether the token is in the last nth of its life, and has no more than limit left.
func (g *Grant) inLast(now time.Time, nth, limit time.Duration) bool {
	return !g.Expires.IsZero() && g.Expires.Sub(now) <= min(g.Expires.Sub(g.Issued)/nth, limit)
}

// with returns a copy of g that has the tokens of an answer.
func (g Grant) with(answer tokens) *Grant {
	g.AccessToken, g.Issued, g.Expires = answer.access, answer.issued, answer.expires
	if answer.refresh != "" {
		g.RefreshToken = answer.refresh
	}
	if len(answer.scopes) > 0 {
		g.Scopes = answer.scopes
	}
	return &g
}

// union keeps the order, and the last scopes if there are too many.
func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		if !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all[max(len(all)-2*maxScopes, 0):]
}

func covers(have, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(scope string) bool { return !slices.Contains(have, scope) })
}

// validScopes keeps those of another party's scopes that RFC 6749 allows.
func validScopes(scopes []string) []string {
	scopes = slices.DeleteFunc(scopes, func(scope string) bool {
		return scope == "" || len(scope) > maxScopeBytes || !isPrintable(scope) || strings.ContainsAny(scope, ` "\`)
	})
	return union(scopes[:min(len(scopes), maxScopes)])
}

func isPrintable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
