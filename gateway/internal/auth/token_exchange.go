package auth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/tokens"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Exchange is a client's request for tokens.
type Exchange struct {
	// Client has been authenticated.
	Client string
	// Token is the code or the refresh token.
	Token string
	// Audience may narrow the authorization's, and is Unbound if the client names none.
	Audience Audience
	// Verifier and Redirect go with a code. The second may be left out.
	Verifier, Redirect string
}

// Tokens are what a client is given for a code or a refresh token.
type Tokens struct {
	Access, Refresh string
	// Expires is the access token's end.
	Expires time.Time
}

// Compromised is the refusal of a request which shows that a code or token is in other hands than it was given to.
// The authorization must be ended.
type Compromised struct {
	Authorization
	refusal error
}

func (c *Compromised) Error() string { return c.refusal.Error() }
func (c *Compromised) Unwrap() error { return c.refusal }

// ErrOtherAudience refuses a token for more, or other, than the person agreed to.
var ErrOtherAudience = refused("audience", "the resource is not the one that the person agreed to: ask for a new authorization")

var (
	errUnknownCode    = refused("code", "the code is unknown, has expired, or is another client's: sign in again")
	errUnknownRefresh = refused("refresh_token", "the refresh token is unknown, has ended, or is another client's: sign in again")
)

// Redeem gives the first tokens of an authorization for its code.
func (s *Service) Redeem(r *http.Request, asked Exchange) (Authorization, Tokens, error) {
	return s.exchange(r, asked, errUnknownCode, func(record *authorizationRecord, now time.Time) (string, error) {
		var wrong error
		switch {
		case !record.Secrets.IsCode(asked.Token):
			return "", errUnknownCode
		case !record.Secrets.Verifies(asked.Verifier):
			wrong = refused("code_verifier", "the code_verifier does not match the code_challenge: sign in again")
		case asked.Redirect != "" && asked.Redirect != record.Redirect:
			wrong = refused("redirect_uri", "the redirect_uri is not the one that the code was sent to: sign in again")
		case record.Secrets.Redeemed():
			return "", &Compromised{record.Authorization, refused("code", "the code was used twice, so its tokens are revoked: sign in again")}
		}
		switch {
		case wrong != nil && record.Secrets.Redeemed():
			return "", wrong // Someone who only saw the code go by must not be able to sign the client out.
		case wrong != nil:
			return "", &Compromised{record.Authorization, wrong}
		}
		record.CreatedAt = now.UTC()
		record.ExpiresAt = record.CreatedAt.Add(time.Duration(s.oauthServer().RefreshLifetime))
		return record.Secrets.Redeem(asked.Token, now)
	})
}

// Refresh gives new tokens for a refresh token, if confirm agrees. That gets the ticket only for a token that is about
// to be spent, and so must be asked about at the provider.
func (s *Service) Refresh(r *http.Request, asked Exchange, confirm func(a Authorization, ticket string) error) (Tokens, error) {
	arrived := time.Now() // A wait for the provider does not count against the grace.
	if err := s.confirmRefresh(r.Context(), asked, confirm); err != nil {
		_, err = s.conclude(r, Principal{}, err)
		return Tokens{}, err
	}
	_, issued, err := s.exchange(r, asked, errUnknownRefresh, func(record *authorizationRecord, now time.Time) (string, error) {
		switch state, family := record.Secrets.StateOf(asked.Token, arrived); state {
		case tokens.Current:
			return record.Secrets.Rotate(family, asked.Token, now), nil
		case tokens.InGrace:
			return record.Secrets.Successor(family, asked.Token), nil
		case tokens.Reused:
			return "", &Compromised{record.Authorization, refused("refresh_token", "the refresh token was spent earlier, so all its successors are revoked: sign in again")}
		}
		return "", errUnknownRefresh
	})
	return issued, err
}

// confirmRefresh leaves to the exchange every refusal that needs no provider.
func (s *Service) confirmRefresh(ctx context.Context, asked Exchange, confirm func(Authorization, string) error) error {
	if err := s.DB.Sync(ctx); err != nil {
		return err
	}
	record, _ := s.authorizations.Lookup(tokens.AuthorizationID(asked.Token))
	state, family := record.Secrets.StateOf(asked.Token, time.Now())
	switch {
	case record.Client != asked.Client, state == tokens.NeverIssued, state == tokens.Reused:
		return nil
	case state == tokens.InGrace:
		return confirm(record.Authorization, "")
	}
	if err := s.check(record.Principal()); err != nil && refusalOf(err).check != checkClaimsMaxAge {
		return err
	}
	ticket, err := record.Secrets.Ticket.Open(family)
	if err != nil {
		return err
	}
	return confirm(record.Authorization, ticket)
}

// exchange has spend turn a code or refresh token into the next refresh token, and adds an access token. It stores
// all of that or nothing, so a refusal or an outage leaves the client's token as good as it was.
func (s *Service) exchange(r *http.Request, asked Exchange, unknown error, spend func(*authorizationRecord, time.Time) (string, error)) (Authorization, Tokens, error) {
	var issued Tokens
	id := tokens.AuthorizationID(asked.Token)
	change := func(record *authorizationRecord) (err error) {
		now, audience := time.Now(), cmp.Or(asked.Audience, record.Audience)
		if record.Client != asked.Client {
			return unknown
		}
		if issued.Refresh, err = spend(record, now); err != nil {
			return err
		}
		if !record.Audience.Covers(audience) {
			return ErrOtherAudience
		}
		if err := cmp.Or(s.stale(), s.checkRecord(record, s.served())); err != nil {
			return err
		}
		issued.Access, issued.Expires = record.Secrets.IssueAccess(asked.Token, string(audience), now, s.accessEnd(record, now))
		return nil
	}
	record, found, err := s.authorizations.Find(r.Context(), id)
	if found {
		record, err = s.authorizations.Update(r.Context(), id, change)
	}
	if !found && err == nil || errors.Is(err, records.ErrNotFound) {
		err = unknown
	}
	if err != nil {
		_, err = s.conclude(r, Principal{}, err)
		return Authorization{}, Tokens{}, err
	}
	return record.Authorization, issued, nil
}

// accessEnd is never later than the token would be refused, so that its client renews it in time.
func (s *Service) accessEnd(record *authorizationRecord, now time.Time) time.Time {
	server := s.oauthServer()
	user, _ := s.users.Lookup(record.Basis.User)
	return earliest(earliest(now.Add(time.Duration(server.TokenLifetime)), record.ends(server)), earliest(s.keyEnd(record.Basis), claimsEnd(s.served(), user)))
}

// AuthorizationOf returns the authorization that issued an access or refresh token, also one that is spent.
func (s *Service) AuthorizationOf(ctx context.Context, token string) (_ Authorization, found bool, _ error) {
	if err := s.DB.Sync(ctx); err != nil {
		return Authorization{}, false, err
	}
	record, _ := s.authorizations.Lookup(tokens.AuthorizationID(token))
	_, isAccess := record.Secrets.FindAccess(token)
	state, _ := record.Secrets.StateOf(token, time.Now())
	return record.Authorization, isAccess || state != tokens.NeverIssued, nil
}
