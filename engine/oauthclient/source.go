package oauthclient

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// The reasons for a new sign-in.
const (
	whyNone         = "you have not signed in"
	whyEnded        = "your sign-in has ended"
	whyExpired      = "your sign-in has expired"
	whyRefused      = "the server no longer takes your sign-in"
	whyUnregistered = "the provider no longer knows the registration that you signed in with"
)

// source gives one account's tokens.
type source struct {
	server *Server
	keeper Keeper

	flights flights
	paused  atomic.Pointer[pause]

	// The rest belongs to the flight that is under way.

	unsaved *unsaved
	// reminder is set while a timer is to save it.
	reminder bool
	// refusals are the last two times at which the grant was marked Refused.
	refusals [2]time.Time
}

// Source returns the tokens of the account that keeper holds. The caller keeps one for each account.
func (s *Server) Source(keeper Keeper) upstream.TokenSource {
	return &source{server: s, keeper: keeper}
}

func (s *source) Token(ctx context.Context) (string, error) {
	grant, err := s.keeper.Load()
	if err != nil {
		return "", err
	}
	now := time.Now()
	if err := s.usable(grant, now); err != nil {
		return "", err
	}
	switch {
	case grant.RefreshToken == "" || !grant.due(now):
		return grant.AccessToken, nil
	case !grant.dying(now):
		if s.flights.current.Load() == nil && !s.paused.Load().holds(grant.AccessToken, now) {
			s.flights.start(grant.AccessToken, s.spawn, s.renewal(grant.AccessToken))
		}
		return grant.AccessToken, nil
	}
	return s.lastMinute(ctx, grant)
}

// lastMinute waits for a dying token's successor, and falls back on the token while it lives.
func (s *source) lastMinute(ctx context.Context, grant *Grant) (string, error) {
	token, err := s.replace(ctx, grant.AccessToken)
	if fault.Is(err, fault.UpstreamUnavailable) && ctx.Err() == nil && !grant.expired(time.Now()) {
		return grant.AccessToken, nil
	}
	return token, err
}

func (s *source) usable(grant *Grant, now time.Time) error {
	switch {
	case grant == nil:
		return s.keeper.Required(whyNone)
	case grant.Ended:
		return s.keeper.Required(whyEnded)
	case grant.Lapsed(now):
		return s.keeper.Required(whyExpired)
	}
	return nil
}

// replace returns the token that follows stale.
func (s *source) replace(ctx context.Context, stale string) (string, error) {
	grant, err := s.flights.run(ctx, stale, s.spawn, s.renewal(stale))
	if err != nil {
		return "", err
	}
	return grant.AccessToken, nil
}

func (s *source) Refused(ctx context.Context, refusal upstream.Refusal) (string, error) {
	switch challenge := parseChallenge(refusal.Challenges); {
	case challenge.error == insufficientScope:
		return "", s.want(ctx, challenge.scopesWithout(refusal.Token))
	case refusal.Status != http.StatusUnauthorized:
		return "", nil
	case !refusal.Resent:
		return s.replace(ctx, refusal.Token)
	}
	grant, err := s.flights.run(ctx, "", s.spawn, s.amendment(func(g *Grant) bool { return g.AccessToken == refusal.Token && markRefused(g) }))
	switch {
	case err != nil:
		return "", err
	case !grant.Refused:
		return "", s.server.busy("Your token for %q was replaced while the call was on its way. The call did not run: try again.", s.server.Name)
	}
	return "", s.keeper.Required(whyRefused)
}

func markRefused(g *Grant) (changed bool) {
	changed, g.Refused = !g.Refused, true
	return changed
}

// want notes the scopes that a call was refused for, so that the next sign-in asks for them.
func (s *source) want(ctx context.Context, scopes []string) error {
	grant, err := s.flights.run(ctx, "", s.spawn, s.amendment(func(g *Grant) bool {
		if covers(g.Wanted, scopes) {
			return false
		}
		g.Wanted = union(slices.DeleteFunc(slices.Clone(g.Wanted), func(scope string) bool { return slices.Contains(scopes, scope) }), scopes)
		g.Wanted = g.Wanted[max(len(g.Wanted)-maxScopes, 0):]
		return true
	}))
	const doubt = "so signing in again may not help (if it does not, ask an operator)"
	switch names := s.server.quote(strings.Join(scopes, ", ")); {
	case err != nil:
		return err
	case len(scopes) == 0:
		return s.keeper.Required("the server wants more access for this call and does not say which, " + doubt)
	case covers(grant.Asked, scopes):
		return s.keeper.Required("the server wants more access for this call (" + names + ") although your last sign-in asked for it, " + doubt)
	default:
		return s.keeper.Required("this call needs more access than you have given (" + names + ")")
	}
}

func (s *source) Accepted() {
	if grant, err := s.keeper.Load(); err == nil && grant != nil && grant.Refused && s.flights.current.Load() == nil {
		s.flights.start("", s.spawn, s.amendment(func(g *Grant) (changed bool) {
			changed, g.Refused = g.Refused, false
			return changed
		}))
	}
}

func (s *source) spawn(task func()) error {
	if !s.keeper.Go(task) {
		return fault.New(fault.UpstreamUnavailable, "Fentaris is stopping, and does not renew your token for %q now. Try again.", s.server.Name)
	}
	return nil
}
