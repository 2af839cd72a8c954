package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

const dismissed = "the identity provider has ended the sign-in"

// heed takes the outcome of asking a provider. If the person is no longer welcome, it ends all that rests on that
// sign-in, the codes that are not yet redeemed too.
func (s *Server) heed(ctx context.Context, who auth.Principal, ticket signin.Ticket, outcome error) error {
	if !errors.Is(outcome, signin.ErrSignedOut) {
		return outcome
	}
	if err := s.DB.Sync(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return cmp.Or(s.end(ctx, dismissed, s.Auth.ByProviderSession(who.User)[ticket.ID()]...), outcome)
}

// Resume returns a browser's session, which lasts no longer than a token does without the provider's word.
func (s *Server) Resume(r *http.Request) (signin.Session, error) {
	browser, err := s.SignIn.Resume(r)
	settings := s.settings()
	if err != nil || settings == nil {
		return browser, err
	}
	if due, err := s.SignIn.Unconfirmed(r.Context(), browser, time.Duration(settings.TokenLifetime)); !due {
		return browser, err
	}
	if err := s.heed(r.Context(), browser.Who, browser.Ticket, s.SignIn.RenewAtProvider(r, browser.Who, browser.Ticket)); err != nil {
		return signin.Session{}, err
	}
	return s.SignIn.Resume(r) // Their groups, and so their role, may have changed.
}
