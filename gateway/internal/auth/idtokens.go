package auth

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Endpoint returns where a browser signs in with an issuer, and the HTTP client that reaches it.
func (s *Service) Endpoint(ctx context.Context, spec *catalog.OIDC) (oauth2.Endpoint, *http.Client, error) {
	from := s.issuer(spec.Issuer)
	state, _ := from.current(ctx)
	if state.discovered.IsZero() {
		return oauth2.Endpoint{}, from.client, from.unavailable(state.err)
	}
	return state.endpoint, from.client, nil
}

func idTokenOf(answer *oauth2.Token) string {
	idToken, _ := answer.Extra("id_token").(string)
	return idToken
}

// SignIn accepts the provider's answer that ends a browser's sign-in.
func (s *Service) SignIn(r *http.Request, answer *oauth2.Token, nonce string) (Principal, error) {
	claims, readable := readClaims(idTokenOf(answer))
	if !readable {
		return s.conclude(r, Principal{}, refused("format", "the identity provider gave no ID token that can be read: have it allow the scope openid, and sign ID tokens without encrypting them"))
	}
	if claims.text("nonce") != nonce {
		return s.conclude(r, Principal{}, refused("nonce", "the ID token is not the one that this sign-in asked for: sign in again"))
	}
	cat := s.served()
	who, err := s.verifyIDToken(r.Context(), cat, answer, claims)
	if err == nil {
		spec := cat.OIDC[who.Issuer]
		who.Credential = oidcCredential + spec.ClientID // An ID token need not name its client.
		s.issuer(spec.Issuer).seen.signIn.Store(&lastSignIn{spec, answer.RefreshToken != ""})
	}
	return s.conclude(r, who, err)
}

// Reconfirm accepts the provider's answer to a refresh, and stores the groups that it tells of.
func (s *Service) Reconfirm(r *http.Request, basis Principal, answer *oauth2.Token) error {
	if idTokenOf(answer) == "" {
		return s.reconfirmByUserinfo(r.Context(), basis, answer.AccessToken)
	}
	claims, readable := readClaims(idTokenOf(answer))
	if !readable {
		return refused("format", "the identity provider's new ID token cannot be read: sign in again")
	}
	who, err := s.verifyIDToken(r.Context(), s.served(), answer, claims)
	if err == nil && who.User != basis.User {
		return refused("user_claim", "the identity provider now calls %s by another name: sign in again", basis.User)
	}
	return err
}

func (s *Service) verifyIDToken(ctx context.Context, cat *catalog.Catalog, answer *oauth2.Token, claims tokenClaims) (Principal, error) {
	return s.verifyToken(ctx, cat, idTokenOf(answer), claims, func(spec *catalog.OIDC) (identity, error) {
		if !signsPeopleIn(spec) || !slices.Contains(claims.audiences(), spec.ClientID) {
			return identity{}, refused("audience", "the ID token's audience is not the gateway's client: check `client_id`")
		}
		whole, err := s.withUserinfo(ctx, cat, spec, claims, answer.AccessToken)
		if err != nil {
			return identity{}, err
		}
		id, err := whole.validate(spec, []string{spec.ClientID}, time.Now())
		if err != nil {
			return id, err
		}
		id.person, id.isIDToken = claims.person(true), true
		return id, s.checkAgainstAccessToken(spec, id, answer.AccessToken)
	})
}
