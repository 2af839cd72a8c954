package edgeproto

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// decisiveParams say who gets what from a sign-in. In authorize_params, one could undo what the owner was shown.
var decisiveParams = []string{
	"", "client_id", "code_challenge", "code_challenge_method", "redirect_uri", "request", "request_uri", "resource",
	"response_mode", "response_type", "scope", "state",
}

// hasMalformedOAuth reports whether a recipe has an oauth block that no configuration yields.
func hasMalformedOAuth(recipe catalog.Recipe) bool {
	oauth := recipe.OAuth()
	if oauth == nil {
		return false
	}
	hasSecret := len(oauth.ClientSecret) > 0
	switch {
	case (hasSecret || oauth.TokenURL != "") && oauth.ClientID == "":
	case hasSecret && (len(oauth.ClientSecret) > 1 || oauth.ClientSecret[0].Text != ""):
	case recipe.SignsIn() && (oauth.Flow != "" || (oauth.AuthorizeURL == "") != (oauth.TokenURL == "")):
	case !recipe.SignsIn() && !hasSecret:
	case slices.ContainsFunc([]string{oauth.Issuer, oauth.AuthorizeURL, oauth.TokenURL}, isMalformedEndpoint):
	case oauth.ClientMetadataURL != nil && isMalformedEndpoint(*oauth.ClientMetadataURL):
	case slices.ContainsFunc(oauth.Scopes, isMalformedScope):
	case slices.ContainsFunc(decisiveParams, func(name string) bool { _, set := oauth.AuthorizeParams[name]; return set }):
	case slices.ContainsFunc(slices.Collect(maps.Keys(recipe.HTTP.Headers)), func(name string) bool { return strings.EqualFold(name, "Authorization") }):
	default:
		return false
	}
	return true
}

// isMalformedEndpoint refuses a user name too, behind which the true host could be overlooked.
func isMalformedEndpoint(text string) bool {
	address, err := url.Parse(text)
	return text != "" && (err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Hostname() == "" || address.User != nil)
}

func isMalformedScope(scope string) bool {
	return scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' })
}
