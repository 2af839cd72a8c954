package hclspec

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// audience reads `groups` and `users`. With neither it is everyone; an empty list is nobody.
func (b *block) audience() catalog.Audience {
	return catalog.Audience{Everyone: b.leftOut("everyone", "groups", "users"), Groups: b.groups("groups"), Users: b.names("users")}
}

// groups reads the names of declared groups.
func (b *block) groups(attribute string) []string {
	groups := b.names(attribute)
	for i, group := range groups {
		b.refer("group", group, b.itemPlace(attribute, i))
	}
	return groups
}

func decodeGroup(name string, b *block) {
	b.Catalog.Groups[name] = &catalog.Group{
		Members: b.names("members"),
		Claims:  b.names("claims"),
		Role:    choice(b, "role", "", catalog.RolePlan, catalog.RoleAdmin),
	}
}

func decodeUser(name string, b *block) {
	b.Catalog.Users[name] = catalog.User{DefaultDevice: b.name("default_device", ""), Disabled: b.flag("disabled", false)}
}

func decodeOIDC(name string, b *block) {
	b.require("issuer")
	oidc := &catalog.OIDC{
		Issuer:       b.text("issuer"),
		Audiences:    b.names("audiences"),
		Scopes:       b.names("scopes"),
		UserClaim:    b.name("user_claim", "sub"),
		GroupsClaim:  b.name("groups_claim", "groups"),
		ClientID:     b.text("client_id"),
		ClaimsMaxAge: b.duration("claims_max_age", 0),

		LoginClientID:   b.name("login_client_id", ""),
		MCPClientID:     b.name("mcp_client_id", ""),
		OperatorClients: b.names("operator_clients"),
		AuthorizeParams: b.authorizeParams(),
		RequiredClaims:  b.requiredClaims(),
	}
	if oidc.Operates(oidc.MCPClientID) {
		b.invalid("mcp_client_id", "The operator API takes this client's tokens, so an AI client could act as an operator. "+
			"It must differ from login_client_id, which is client_id unless it is set, and from operator_clients.")
	}
	if issuer, err := url.Parse(oidc.Issuer); err != nil || !isProtected(issuer) {
		b.invalid("issuer", "It must be an https:// address, exactly as its tokens give it. Only loopback may use http://.")
	}
	if _, ok := b.value("client_secret"); ok {
		oidc.ClientSecret = b.secret("client_secret", "oidc")
		b.require("client_id")
	}
	b.Catalog.OIDC[name] = oidc
}

// ownParams are those of an authorization request on which the gateway's checks rest.
var ownParams = []string{
	"client_id", "client_secret", "code_challenge", "code_challenge_method", "nonce", "redirect_uri", "request", "request_uri",
	"response_mode", "response_type", "scope", "state",
}

// authorizeParams reads more parameters for an authorization request. Those in alsoOwn are refused as ownParams are.
func (b *block) authorizeParams(alsoOwn ...string) map[string]string {
	params := b.textMap("authorize_params")
	if len(params) == 0 {
		return nil
	}
	own := slices.Sorted(slices.Values(slices.Concat(ownParams, alsoOwn)))
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if name == "" || slices.Contains(own, name) {
			b.invalid("authorize_params", "It cannot set %q. The gateway decides these itself: %s.", name, strings.Join(own, ", "))
		}
	}
	return params
}

func (b *block) requiredClaims() map[string]string {
	claims := b.textMap("required_claims")
	if len(claims) == 0 {
		return nil
	}
	if _, unnamed := claims[""]; unnamed || slices.Contains(slices.Collect(maps.Values(claims)), "") {
		b.invalid("required_claims", `Each claim needs a name and a value, as in { hd = "example.com" }.`)
	}
	return claims
}

// secret reads a reference to a secret, and returns its name. The example is a name to show in an error.
func (b *block) secret(attribute, example string) string {
	value, ok := b.value(attribute)
	if !ok {
		return ""
	}
	if template := b.template(attribute, value); len(template) == 1 && template[0].Secret != "" {
		return template[0].Secret
	}
	b.invalid(attribute, "It must be a reference such as secret.%s, so that the value is never stored.", example)
	return ""
}
