package oauth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	consentLifetime = 365 * 24 * time.Hour
	// maxConsents is for each user. One more forgets the oldest.
	maxConsents = 100
	// maxNewClients is for each user and day.
	maxNewClients = 300
	// redeemMargin outlasts a code, since refresh_lifetime counts from when that is redeemed.
	redeemMargin = 10 * time.Minute
)

// userConsents is what one user has agreed to for good, oldest first.
type userConsents struct {
	Consents []consent `json:"consents"`
}

type consent struct {
	Client   string        `json:"client"`
	Redirect string        `json:"redirect"`
	Audience auth.Audience `json:"audience"`
	GivenAt  time.Time     `json:"given_at"`
}

// Expiry implements records.Expiring.
func (u userConsents) Expiry() time.Time {
	if len(u.Consents) == 0 {
		return time.Now()
	}
	return u.Consents[len(u.Consents)-1].GivenAt.Add(consentLifetime)
}

func consentKey(user string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(user))) }

// Fit returns a request as far as someone may agree to it, or says why they may not.
func (s *Server) Fit(q Request, who auth.Principal) (Request, error) {
	if q.Audience == auth.AnyEndpoint && who.Audience != auth.Unbound {
		q.Audience = who.Audience
	}
	if !who.ActsAsUser() && q.Audience != auth.OperatorAPI {
		return q, auth.ErrPlanKey
	}
	return q, s.Auth.CheckAudience(who, q.Audience)
}

// Agreed reports whether someone has agreed to as much before. That never counts for a redirect on their own computer,
// where any program can use it.
func (s *Server) Agreed(ctx context.Context, q Request, who auth.Principal) (bool, error) {
	if q.Redirect.Local {
		return false, nil
	}
	user, err := s.consents.Get(ctx, consentKey(who.User))
	if err != nil && !errors.Is(err, records.ErrNotFound) {
		return false, err
	}
	return slices.ContainsFunc(user.Consents, func(given consent) bool {
		return given.Client == q.Client.ID && given.Redirect == q.Redirect.URI && given.Audience.Covers(q.Audience) &&
			time.Since(given.GivenAt) < consentLifetime && !s.Auth.RevokedSince(who.User, given.GivenAt)
	}), nil
}

// Allow lets a client in, and returns the address that gives it its code. The error is signin.ErrSignedOut if the
// person must first sign in anew.
func (s *Server) Allow(r *http.Request, q Request, browser signin.Session) (string, error) {
	ctx, settings := r.Context(), s.settings()
	if settings == nil {
		return "", errOff
	}
	until := time.Now().Add(time.Duration(settings.RefreshLifetime) + redeemMargin)
	if err := s.pace.admit("user " + browser.Who.User); err != nil {
		return "", err
	}
	if err := s.DB.Sync(ctx); err != nil { // Another gateway may have just signed them in.
		return "", err
	}
	if err := s.heed(ctx, browser.Who, browser.Ticket, s.SignIn.ShareWithClient(r, browser, until)); err != nil {
		return "", err
	}
	if s.Auth.CheckBasis(browser.Who) != nil {
		return "", signin.ErrSignedOut
	}
	if err := s.keepClient(ctx, q.Client, browser.Who.User, until); err != nil {
		return "", err
	}
	if err := s.remember(ctx, q, browser.Who.User); err != nil {
		return "", err
	}
	code, pushedOut, err := s.Auth.Authorize(ctx, auth.Authorization{
		Basis: browser.Who, Client: q.Client.ID, ClientName: q.Client.Name, Declared: q.Client.Kind == clients.Declared,
		Redirect: q.Redirect.URI, Audience: q.Audience, ProviderSession: browser.Ticket.ID(),
	}, q.challenge, string(browser.Ticket))
	if err != nil {
		return "", err
	}
	for _, a := range pushedOut {
		s.record(a, "authorization.revoke", "its user has too many, and it had gone longest without a refresh")
	}
	return s.answer(q, url.Values{"code": {code}}), nil
}

// keepClient bounds what one person can have stored: a client that anyone has let in is kept for over a year.
func (s *Server) keepClient(ctx context.Context, client clients.Client, user string, until time.Time) error {
	if client.Kind == clients.Declared || client.Kind == clients.Login {
		return nil
	}
	if !slices.ContainsFunc(s.Auth.Authorizations(user), func(a auth.Authorization) bool { return a.Client == client.ID }) {
		refusal, err := s.DB.Admit(ctx, store.Quota{Key: "oauth-new-clients " + consentKey(user), Limit: maxNewClients, Per: 24 * time.Hour})
		if refusal != nil {
			return tooMany(fmt.Sprintf("one person may let in %d new clients a day: try again in %s", maxNewClients, refusal.RetryAfter.Round(time.Minute)))
		} else if err != nil {
			return err
		}
	}
	return s.clients.Keep(ctx, client.ID, until)
}

func (s *Server) remember(ctx context.Context, q Request, user string) error {
	if q.Redirect.Local {
		return nil
	}
	given := consent{q.Client.ID, q.Redirect.URI, q.Audience, time.Now().UTC()}
	return s.changeConsents(ctx, user, func(consents []consent) []consent {
		consents = slices.DeleteFunc(consents, func(old consent) bool { old.GivenAt = given.GivenAt; return old == given })
		return append(consents[max(0, len(consents)-maxConsents+1):], given)
	})
}

// forget has the person asked again, or a client that they have just put out would be back with the next link they open.
func (s *Server) forget(ctx context.Context, user, client string) error {
	return s.changeConsents(ctx, user, func(consents []consent) []consent {
		return slices.DeleteFunc(consents, func(given consent) bool { return given.Client == client })
	})
}

func (s *Server) changeConsents(ctx context.Context, user string, change func([]consent) []consent) error {
	_, err := s.consents.Upsert(ctx, consentKey(user), func(record *userConsents, _ bool) error {
		record.Consents = change(record.Consents)
		return nil
	})
	return err
}
