package idp

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Endpoint returns where a browser signs in with an issuer, and the HTTP client that reaches it.
func (p *Providers) Endpoint(ctx context.Context, spec *catalog.OIDC) (oauth2.Endpoint, *http.Client, error) {
	from := p.issuer(spec.Issuer)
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

// VerifySignIn checks the provider's answer that ends a browser's sign-in.
func (p *Providers) VerifySignIn(ctx context.Context, answer *oauth2.Token, nonce string) (Identity, error) {
	claims, readable := readClaims(idTokenOf(answer))
	if !readable {
		return Identity{}, refused("format", "the identity provider gave no ID token that can be read: have it allow the scope openid, and sign ID tokens without encrypting them")
	}
	if claims.text("nonce") != nonce {
		return Identity{}, refused("nonce", "the ID token is not the one that this sign-in asked for: sign in again")
	}
	id, err := p.verifyIDToken(ctx, p.Catalog(), answer, claims)
	if err == nil {
		p.issuer(id.Spec.Issuer).seen.signIn.Store(&lastSignIn{id.Spec, answer.RefreshToken != ""})
	}
	return id, err
}

// VerifyRenewal checks the provider's answer to a refresh, which need not tell anything of the user.
func (p *Providers) VerifyRenewal(ctx context.Context, answer *oauth2.Token, block, user string) (_ Identity, told bool, _ error) {
	if idTokenOf(answer) == "" {
		return p.renewByUserinfo(ctx, block, user, answer.AccessToken)
	}
	claims, readable := readClaims(idTokenOf(answer))
	if !readable {
		return Identity{}, false, refused("format", "the identity provider's new ID token cannot be read: sign in again")
	}
	id, err := p.verifyIDToken(ctx, p.Catalog(), answer, claims)
	return id, err == nil, err
}

func (p *Providers) verifyIDToken(ctx context.Context, cat *catalog.Catalog, answer *oauth2.Token, claims tokenClaims) (Identity, error) {
	return p.verify(ctx, cat, idTokenOf(answer), claims, func(spec *catalog.OIDC) (Identity, error) {
		if !signsPeopleIn(spec) || !slices.Contains(claims.audiences(), spec.ClientID) {
			return Identity{}, refused("audience", "the ID token's audience is not the gateway's client: check `client_id`")
		}
		whole, err := p.withUserinfo(ctx, cat, spec, claims, answer.AccessToken)
		if err != nil {
			return Identity{}, err
		}
		id, err := whole.validate(spec, []string{spec.ClientID}, time.Now())
		if err != nil {
			return id, err
		}
		id.person, id.isIDToken = claims.person(true), true
		return id, p.checkAgainstAccessToken(spec, id, answer.AccessToken)
	})
}
