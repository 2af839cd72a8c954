package idp

import (
	"context"
	"errors"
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
		return Identity{}, Refuse("format", "the identity provider gave no ID token that can be read: have it allow the scope openid, and sign ID tokens without encrypting them")
	}
	if claims.text("nonce") != nonce {
		return Identity{}, Refuse("nonce", "the ID token is not the one that this sign-in asked for: sign in again")
	}
	cat := p.Catalog()
	id, err := p.verify(ctx, cat, idTokenOf(answer), claims, func(spec *catalog.OIDC) (Identity, error) {
		return p.readIDToken(ctx, cat, spec, claims, answer.AccessToken)
	})
	if err == nil {
		p.issuer(id.Spec.Issuer).seen.signIn.Store(&lastSignIn{id.Spec, answer.RefreshToken != ""})
	}
	return id, err
}

// readIDToken returns what a block reads in an ID token whose signature is good, and in userinfo where that is needed.
func (p *Providers) readIDToken(ctx context.Context, cat *catalog.Catalog, spec *catalog.OIDC, claims tokenClaims, accessToken string) (Identity, error) {
	if !signsPeopleIn(spec) || !slices.Contains(claims.audiences(), spec.ClientID) {
		return Identity{}, Refuse("audience", "the ID token's audience is not the gateway's client: check `client_id`")
	}
	var info tokenClaims
	var unanswered error
	if len(claims.lacking(spec)) > 0 {
		info, unanswered = p.issuer(spec.Issuer).userinfo(ctx, accessToken, claims.text("sub"))
	}
	id, err := claims.filledFrom(info, spec).validate(spec, []string{spec.ClientID}, time.Now())
	if err != nil {
		return id, claims.blame(err, spec, unanswered)
	}
	id.person, id.isIDToken = claims.person(true), true
	switch err := p.checkAgainstAccessToken(spec, id, accessToken); {
	case err != nil:
		return id, err
	case claims.has(spec.GroupsClaim):
		return id, p.noteGroupsIn(ctx, spec, inIDToken)
	case unanswered != nil:
		return p.withoutUserinfo(ctx, cat, spec, id, unanswered)
	case !id.Ungrouped:
		return id, p.noteGroupsIn(ctx, spec, inUserinfo)
	}
	p.issuer(spec.Issuer).seen.silentUserinfo.Store(nil)
	return id, nil
}

// blame puts a refusal down to userinfo, if that did not answer and an ID token is refused only for what it lacks.
func (c tokenClaims) blame(err error, spec *catalog.OIDC, unanswered error) error {
	check := checkOf(err)
	forLack := check == "user_claim" && !c.has(spec.UserClaim) || check == checkRequiredClaims && c.checkRequired(c.requiredAmong(spec)) == nil
	switch {
	case !forLack || unanswered == nil || errors.Is(unanswered, errNoUserinfo):
		return err
	case isOutage(unanswered):
		return unanswered
	}
	return Refuse("userinfo", "%v (the ID token lacks the claim, and %v)", err, unanswered)
}
