package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

const (
	// flowCookie holds a sign-in that is under way, so that any gateway can finish it and a stranger costs no storage.
	flowCookie   = "fentaris_sign_in"
	flowLifetime = 10 * time.Minute
	// maxNext keeps the address to return to within what a browser stores of a cookie.
	maxNext = 800
	// exchangeRate and exchangeBurst bound how often one sender can have the gateway ask a provider for tokens.
	exchangeRate, exchangeBurst = 2, 50
)

type signInForm struct {
	Issuers       []string
	Next, Problem string
}

func (c *console) signInPage(w http.ResponseWriter, r *http.Request) {
	c.showSignIn(w, r.FormValue("next"), nil)
}

func (c *console) showSignIn(w http.ResponseWriter, next string, problem error) {
	issuers := c.Catalog.Current().Catalog.OIDC
	form, status := signInForm{Next: insideConsole(next)}, http.StatusOK
	form.Issuers = slices.DeleteFunc(slices.Sorted(maps.Keys(issuers)), func(name string) bool { return issuers[name].ClientID == "" })
	if problem != nil {
		form.Problem, status = "You were not signed in: "+problem.Error(), statusOf(problem, auth.StatusOf(problem))
	}
	c.render(w, status, frame{page: page{"sign-in", "Sign in", form}})
}

// insideConsole keeps a link from sending someone who has just signed in to another site.
func insideConsole(next string) string {
	target, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(path.Clean(target.Path), Root+"/") {
		return Root + "/"
	}
	if next = (&url.URL{Path: path.Clean(target.Path), RawQuery: target.Query().Encode()}).String(); len(next) > maxNext {
		return Root + "/"
	}
	return next
}

// failed returns the error of a sign-in that would fail again. Any other error is an outage, and is answered with 503.
func failed(format string, args ...any) error {
	return &adminapi.Error{Status: http.StatusUnauthorized, Message: fmt.Sprintf(format, args...)}
}

func (c *console) signInWithKey(w http.ResponseWriter, r *http.Request) {
	who, err := c.Auth.AuthenticateKey(r, strings.TrimSpace(r.PostFormValue("key")))
	c.admit(w, r, r.PostFormValue("next"), who, err)
}

func (c *console) admit(w http.ResponseWriter, r *http.Request, next string, who auth.Principal, err error) {
	if err == nil {
		err = c.startSession(r.Context(), w, who)
	}
	if err != nil {
		c.showSignIn(w, next, err)
		return
	}
	http.Redirect(w, r, insideConsole(next), http.StatusSeeOther)
}

func (c *console) startSignIn(w http.ResponseWriter, r *http.Request) {
	flow := url.Values{
		"issuer": {r.FormValue("issuer")}, "next": {insideConsole(r.FormValue("next"))},
		"state": {rand.Text()}, "nonce": {rand.Text()}, "verifier": {oauth2.GenerateVerifier()},
	}
	_, config, err := c.oauthConfig(r.Context(), c.Catalog.Current().Catalog, flow.Get("issuer"))
	if err != nil {
		c.showSignIn(w, flow.Get("next"), err)
		return
	}
	c.setCookie(w, flowCookie, flow.Encode(), flowLifetime)
	http.Redirect(w, r, config.AuthCodeURL(flow.Get("state"),
		oauth2.S256ChallengeOption(flow.Get("verifier")), oauth2.SetAuthURLParam("nonce", flow.Get("nonce"))), http.StatusSeeOther)
}

func (c *console) finishSignIn(w http.ResponseWriter, r *http.Request) {
	flow, _ := url.ParseQuery(c.cookie(r, flowCookie))
	c.setCookie(w, flowCookie, "", 0)
	who, err := c.exchange(r, flow)
	c.admit(w, r, flow.Get("next"), who, err)
}

func (c *console) exchange(r *http.Request, flow url.Values) (auth.Principal, error) {
	if flow.Get("state") == "" || r.FormValue("state") != flow.Get("state") {
		return auth.Principal{}, failed("this browser did not start that sign-in, or it took too long")
	}
	if r.FormValue("code") == "" {
		return auth.Principal{}, failed("the identity provider refused (%.200s)", r.FormValue("error"))
	}
	cat := c.Catalog.Current().Catalog
	ctx, config, err := c.oauthConfig(r.Context(), cat, flow.Get("issuer"))
	if err != nil {
		return auth.Principal{}, err
	}
	spec := cat.OIDC[flow.Get("issuer")]
	if from := r.FormValue("iss"); from != "" && from != spec.Issuer {
		return auth.Principal{}, failed("the answer came from another identity provider than the one that was asked")
	}
	if spec.ClientSecret != "" {
		if config.ClientSecret, err = c.Secret(cat, spec.ClientSecret); err != nil {
			return auth.Principal{}, err
		}
	}
	if !c.exchanges.Allow(c.Auth.Sender(r), time.Now()) {
		return auth.Principal{}, &adminapi.Error{Status: http.StatusTooManyRequests, Message: fmt.Sprintf(
			"too many sign-ins at once (the limit is %d a second from one address): try again shortly", exchangeRate)}
	}
	token, err := config.Exchange(ctx, r.FormValue("code"), oauth2.VerifierOption(flow.Get("verifier")))
	// The provider's own words may repeat the client secret, so only its code is shown.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response.StatusCode < http.StatusTooManyRequests {
		return auth.Principal{}, failed("the identity provider gave no token (%.100s): check client_id and client_secret", refusal.ErrorCode)
	} else if err != nil {
		return auth.Principal{}, errors.New("the identity provider is not answering with tokens: try again shortly")
	}
	idToken, _ := token.Extra("id_token").(string)
	return c.Auth.SignIn(r, idToken, flow.Get("nonce"))
}

// oauthConfig returns the client that the console is at an issuer, and a context for reaching that issuer.
func (c *console) oauthConfig(ctx context.Context, cat *catalog.Catalog, issuer string) (context.Context, *oauth2.Config, error) {
	spec := cat.OIDC[issuer]
	if spec == nil || spec.ClientID == "" {
		return ctx, nil, failed("there is no such identity provider")
	}
	endpoint, client, err := c.Auth.Endpoint(ctx, spec)
	scopes := append([]string{"openid"}, slices.DeleteFunc(slices.Clone(spec.Scopes), func(scope string) bool { return scope == "openid" })...)
	config := &oauth2.Config{ClientID: spec.ClientID, Endpoint: endpoint, Scopes: scopes, RedirectURL: c.Auth.Origin() + Root + "/callback"}
	return context.WithValue(ctx, oauth2.HTTPClient, client), config, err
}
