package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"mime"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

const (
	codeGrant    = "authorization_code"
	refreshGrant = "refresh_token"
	maxForm      = 32 << 10
)

// forClients reads a request's form and authenticates its client.
func (s *Server) forClients(serve func(w http.ResponseWriter, r *http.Request, client string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var client string
		err := readForm(w, r)
		if err == nil {
			client, err = s.clients.Authenticate(r)
		}
		if err == nil {
			err = serve(w, r, client)
		}
		if err != nil {
			clients.WriteError(w, err)
		}
	}
}

func readForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/x-www-form-urlencoded" || r.ParseForm() != nil {
		return refuse("invalid_request", fmt.Sprintf("send the parameters as application/x-www-form-urlencoded, in at most %d KiB", maxForm>>10))
	}
	return checkOnce(r.PostForm, "grant_type", "code", "code_verifier", "redirect_uri", "refresh_token", "token", "client_id", "client_secret")
}

// required says which of the parameters a form lacks.
func required(r *http.Request, names ...string) error {
	for _, name := range names {
		if r.PostForm.Get(name) == "" {
			return refuse("invalid_request", "the request needs "+name)
		}
	}
	return nil
}

type tokenAnswer struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
}

func (s *Server) serveToken(w http.ResponseWriter, r *http.Request, client string) error {
	audience, err := audienceOf(r.PostForm["resource"], s.Auth.Origin())
	if err := cmp.Or(required(r, "grant_type"), err); err != nil {
		return err
	}
	if audience == auth.AnyEndpoint {
		audience = auth.Unbound // It names the gateway, and so asks for whatever the person agreed to.
	}
	var tokens auth.Tokens
	switch asked := (auth.Exchange{Client: client, Audience: audience}); r.PostForm.Get("grant_type") {
	case codeGrant:
		tokens, err = s.redeem(r, asked)
	case refreshGrant:
		tokens, err = s.refresh(r, asked)
	default:
		err = refuse("unsupported_grant_type", "the grant types are "+codeGrant+" and "+refreshGrant)
	}
	if err != nil {
		return s.tokenError(r.Context(), err)
	}
	// It is rounded down by all but the moment that has just passed, and is never 0, which clients take for no end.
	seconds := max(1, int(math.Floor(time.Until(tokens.Expires).Seconds()+0.5)))
	writeJSON(w, tokenAnswer{AccessToken: tokens.Access, TokenType: "Bearer", ExpiresIn: seconds, RefreshToken: tokens.Refresh})
	return nil
}

func (s *Server) redeem(r *http.Request, asked auth.Exchange) (auth.Tokens, error) {
	if err := required(r, "code", "code_verifier"); err != nil {
		return auth.Tokens{}, err
	}
	asked.Token, asked.Verifier, asked.Redirect = r.PostForm.Get("code"), r.PostForm.Get("code_verifier"), r.PostForm.Get("redirect_uri")
	made, tokens, err := s.Auth.Redeem(r, asked)
	if err == nil {
		s.record(made, "authorization.create", fmt.Sprintf("for %s, signed in with %s", made.Audience.Resource(s.Auth.Origin()), made.Basis.Credential))
	}
	return tokens, err
}

func (s *Server) refresh(r *http.Request, asked auth.Exchange) (auth.Tokens, error) {
	if err := required(r, "refresh_token"); err != nil {
		return auth.Tokens{}, err
	}
	asked.Token = r.PostForm.Get("refresh_token")
	return s.Auth.Refresh(r, asked, func(a auth.Authorization, ticket string) error {
		if err := s.pace.admit(a.ID); err != nil || ticket == "" {
			return err
		}
		opened := signin.Ticket(ticket)
		err := s.heed(r.Context(), a.Basis, opened, s.SignIn.RenewAtProvider(r, a.Basis, opened))
		if errors.Is(err, signin.ErrSignedOut) {
			return idp.Refuse("dismissed", dismissed+": sign in again")
		}
		return err
	})
}

// tokenError turns an error of auth into OAuth's, once it has ended what the request showed to be in other hands.
func (s *Server) tokenError(ctx context.Context, err error) error {
	if compromised, found := errors.AsType[*auth.Compromised](err); found {
		if err := errors.Join(s.end(ctx, compromised.Error(), compromised.Authorization), s.disown(ctx, compromised.Authorization)); err != nil {
			return err
		}
	}
	switch renewal, ofProvider := errors.AsType[*idp.Refusal](err); {
	case ofProvider && renewal.Temporary: // Clients throw away a token for invalid_grant.
		return &clients.Error{Status: http.StatusServiceUnavailable, Code: "temporarily_unavailable", Description: err.Error()}
	case errors.Is(err, auth.ErrOtherAudience):
		return refuse("invalid_target", err.Error())
	case auth.StatusOf(err) != http.StatusServiceUnavailable:
		return refuse("invalid_grant", err.Error())
	}
	return err
}
