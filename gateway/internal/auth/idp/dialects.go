package idp

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// What particular identity providers need to be asked, and what their tokens mean. All else in the package is plain OIDC.

const (
	googleIssuer  = "https://accounts.google.com"
	entraV1Issuer = "https://sts.windows.net/"
)

// isEntra goes by the path, which is the same in every Microsoft cloud and under a tenant's own domain.
func isEntra(issuer string) bool {
	return strings.HasSuffix(strings.TrimSuffix(issuer, "/"), "/v2.0") || strings.HasPrefix(issuer, entraV1Issuer)
}

// scopesOf returns a block's scopes, or else the least that names a user: providers refuse a request that has none.
func scopesOf(spec *catalog.OIDC) []string {
	switch {
	case len(spec.Scopes) > 0:
		return spec.Scopes
	case spec.UserClaim == "email":
		return []string{"email", oidc.ScopeOpenID}
	case spec.UserClaim == "preferred_username" || spec.UserClaim == "name" || isEntra(spec.Issuer):
		return []string{oidc.ScopeOpenID, "profile"}
	}
	return []string{oidc.ScopeOpenID}
}

func isOffline(scope string) bool { return scope == oidc.ScopeOfflineAccess }

// ProviderRequest returns the scopes and the further parameters with which a block's provider is asked to sign
// someone in. It is pressed for a refresh token only if there is a use for one.
func ProviderRequest(spec *catalog.OIDC, wantsRefresh bool) (scopes []string, params map[string]string) {
	scopes = slices.DeleteFunc(slices.Clone(scopesOf(spec)), func(scope string) bool { return scope == oidc.ScopeOpenID })
	params = map[string]string{}
	// OpenID Connect ties offline_access to prompt=consent. Entra ID does not, and would then stop all who may not consent.
	if wantsRefresh && slices.ContainsFunc(scopes, isOffline) && !isEntra(spec.Issuer) {
		params["prompt"] = "consent"
	}
	if spec.Issuer == googleIssuer { // It refuses the scope, and has a parameter for it.
		if scopes = slices.DeleteFunc(scopes, isOffline); len(params) > 0 {
			params["access_type"] = "offline"
		}
	}
	maps.Copy(params, spec.AuthorizeParams)
	maps.DeleteFunc(params, func(_, value string) bool { return value == "" })
	return append([]string{oidc.ScopeOpenID}, scopes...), params
}

// person returns what a provider calls one person in both kinds of token, where `sub` is known to differ between them.
// It is empty for an access token that has only `sub`.
func (c tokenClaims) person(isIDToken bool) string {
	switch {
	case c.fromEntra(): // Each application sees another sub. A tenant has two issuers.
		return c.text("tid") + " " + c.text("oid")
	case isIDToken:
		return c.Issuer + " " + c.text("sub")
	case c.text("uid") != "": // Okta's sub is the login here, and its uid is the ID token's sub.
		return c.Issuer + " " + c.text("uid")
	}
	return ""
}

func (c tokenClaims) fromEntra() bool { return c.text("tid") != "" && c.text("oid") != "" }

// explain returns a refusal with its true cause, where the token's shape tells of a known mistake. The token may be
// forged: this changes only words.
func (c tokenClaims) explain(err error, cat *catalog.Catalog) error {
	check := checkOf(err)
	declared := func(matches func(issuer string) bool) bool {
		return AnyBlock(cat, func(spec *catalog.OIDC) bool { return matches(spec.Issuer) })
	}
	isFor := func(audiences ...string) bool {
		return slices.ContainsFunc(c.audiences(), func(given string) bool { return slices.Contains(audiences, strings.TrimSuffix(given, "/")) })
	}
	switch {
	case check != "issuer" && check != "signature" && check != "audience":
	case isFor("00000003-0000-0000-c000-000000000000", "https://graph.microsoft.com"):
		return Refuse(check, "the token is for Microsoft Graph, and only that can check it: put a scope of the gateway's own API in `scopes`, or %s", letGatewayIssue(cat))
	case check == "issuer" && declared(func(issuer string) bool { return strings.TrimSuffix(issuer, "/") == strings.TrimSuffix(c.Issuer, "/") }):
		return Refuse(check, "the token is from %.200q, which no oidc block names: correct the final slash of `issuer`", c.Issuer)
	case check == "issuer" && strings.HasPrefix(c.Issuer, entraV1Issuer) && declared(func(issuer string) bool { return strings.Contains(issuer, "/"+cmp.Or(c.text("tid"), "?")+"/") }):
		return Refuse(check, "the token is from %.200q, Entra ID's version 1 issuer, which no oidc block names: set requestedAccessTokenVersion to 2 in the API's manifest", c.Issuer)
	case check == "audience" && c.fromEntra() && c.text("ver") == "2.0":
		return Refuse(check, "%v. Entra ID names the API by its application (client) ID, never by its Application ID URI", err)
	case check != "issuer" && isFor(c.Issuer) && c.text("cid") != "":
		return Refuse(check, "the token is from Okta's org authorization server, and only Okta can check it: use a custom authorization server, or %s", letGatewayIssue(cat))
	}
	return err
}

// errUnreadable says what a credential is that is neither a key nor a JWT that can be read.
func (p *Providers) errUnreadable(token string, cat *catalog.Catalog) error {
	const neither = "the credential is neither a Fentaris key nor a JWT"
	switch isJOSE, dots := strings.HasPrefix(token, "eyJ"), strings.Count(token, "."); {
	case len(token) > maxTokenSize:
		return Refuse("format", "%s of at most %d KiB: have the identity provider put fewer claims in it", neither, maxTokenSize>>10)
	case token == "" || strings.ContainsAny(token[:1], "${%"):
		return Refuse("format", "%s, but empty or the name of a variable: set the variable where the client starts", neither)
	case isJOSE && dots == 4:
		return Refuse("format", "%s, but encrypted for someone else, as Auth0's are with no audience: have it issued for this gateway's API, or %s", neither, letGatewayIssue(cat))
	case isJOSE && dots == 2:
		return Refuse("format", "the token's claims cannot be read: it is damaged, or the identity provider gives a standard claim another type")
	case isJOSE:
		return Refuse("format", "%s, but only a part of one: check that it was copied whole", neither)
	case len(cat.OIDC) == 0:
		return Refuse("format", "%s: send a key, which begins with %s", neither, p.KeyPrefix)
	}
	return Refuse("format", "%s. If it is an identity provider's opaque token, only that provider can check it: have it issue JWTs for this gateway, or %s", neither, letGatewayIssue(cat))
}

// letGatewayIssue is the way out that works with every provider.
func letGatewayIssue(cat *catalog.Catalog) string {
	if cat.OAuthServer == nil {
		return "have an operator add an oauth_server block"
	}
	return "sign in at the gateway itself, by giving the client only its URL"
}
