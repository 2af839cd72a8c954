package hclspec

import (
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// oauth reads the oauth block of a server at an address.
func (l launch) oauth(server catalog.Template) *catalog.OAuth {
	// A provider needs no more protection than the server to which its tokens go.
	plainServer := len(server) > 0 && strings.HasPrefix(strings.ToLower(server[0].Text), "http://")
	oauth := &catalog.OAuth{
		ClientID:          l.text("client_id"),
		ClientSecret:      l.clientSecret(),
		ClientMetadataURL: l.clientMetadataURL(),
		Scopes:            l.scopes(),
		Issuer:            l.providerURL("issuer", plainServer),
		AuthorizeURL:      l.providerURL("authorize_url", plainServer),
		TokenURL:          l.providerURL("token_url", plainServer),
		AuthorizeParams:   l.authorizeParams("resource"),
	}
	if l.has("client_id") && (oauth.ClientID == "" || strings.ContainsFunc(oauth.ClientID, func(r rune) bool { return r < ' ' || r > '~' })) {
		l.invalid("client_id", "It must be the id that the provider gave you, in printable ASCII. Leave it out to have the gateway register itself.")
	}
	if strings.Contains(oauth.Issuer, "?") {
		l.invalid("issuer", "An issuer has no query. Write it exactly as the provider's metadata gives it.")
	}
	// The default is stored as nothing, so that writing it changes no digest.
	const authorizationCode = "authorization_code"
	switch choice(l.block, "flow", authorizationCode, authorizationCode, catalog.FlowClientCredentials) {
	case authorizationCode:
		l.checkAuthorizationCode()
	case catalog.FlowClientCredentials:
		oauth.Flow = catalog.FlowClientCredentials
		l.checkClientCredentials()
	}
	return oauth
}

func (l launch) checkAuthorizationCode() {
	l.needs("authorize_url", "token_url", "Give both, or neither to have them discovered.")
	l.needs("token_url", "authorize_url", "Give both, or neither to have them discovered.")
	l.needs("token_url", "client_id", "The gateway cannot register with a provider that it does not discover. Register it there, and give its id.")
	l.needs("client_secret", "client_id", "Give the id that the secret belongs to.")
	if l.has("client_id") && l.has("client_metadata_url") {
		l.invalid("client_metadata_url", "It is another way to name the client, and client_id names it already. Keep one of them.")
	}
}

func (l launch) checkClientCredentials() {
	for _, name := range []string{"client_id", "client_secret"} {
		if !l.has(name) {
			l.errorAt(l.place("flow"), "client_credentials needs client_id and client_secret", "The gateway signs in as that client. Register one at the provider, and give both.")
		}
	}
	for _, name := range []string{"authorize_url", "authorize_params", "client_metadata_url"} {
		if l.has(name) {
			l.invalid(name, "It is for a person's sign-in, and client_credentials has none. Leave it out.")
		}
	}
}

// needs reports an attribute that is given without another.
func (b *block) needs(given, needed, advice string) {
	if b.has(given) && !b.has(needed) {
		b.errorAt(b.place(given), given+" needs "+needed, "%s", advice)
	}
}

func (l launch) clientSecret() catalog.Template {
	const attribute = "client_secret"
	if !l.has(attribute) {
		return nil
	}
	value, ok := l.value(attribute)
	if !ok {
		return nil
	}
	template := l.template(attribute, value)
	isText := func(t catalog.Template) bool { _, whole := literal(t); return whole }
	switch {
	case len(template) != 1 || template[0].Secret == "" && l.mcp.Recipe.Setup[template[0].Setup].Kind != catalog.FieldSecret:
		l.invalid(attribute, "It must be a reference such as secret.tracker, or a setup field of the kind secret, so that the value is never stored.")
	case l.userValues[template[0].Setup]:
		l.invalid(attribute, "It is the gateway's secret, the same for everyone. Move %q from user_values to cloud_values.", template[0].Setup)
	case slices.ContainsFunc(l.mcp.CloudValues[template[0].Setup], isText):
		l.invalid(attribute, "cloud_values fills it with text, which would be stored. Write cloud_values = { %[1]s = secret.%[1]s }.", template[0].Setup)
	default:
		return l.filled(attribute, "", value, l.place(attribute))
	}
	return nil
}

func (b *block) clientMetadataURL() *string {
	const attribute = "client_metadata_url"
	if !b.has(attribute) {
		return nil
	}
	text := b.text(attribute)
	isDots := func(segment string) bool { return segment == "." || segment == ".." }
	address, ok := parseEndpoint(text)
	if text != "" && (!ok || address.Scheme != "https" || len(address.Path) < 2 || slices.ContainsFunc(strings.Split(address.Path, "/"), isDots)) {
		b.invalid(attribute, `It must be an https:// address with a path and no fragment, such as "https://mcp.example/client.json". Write "" to use no document.`)
	}
	return &text
}

// providerURL reads an address at a provider.
func (b *block) providerURL(attribute string, allowPlain bool) string {
	text := b.text(attribute)
	switch address, ok := parseEndpoint(text); {
	case !b.has(attribute):
	case !ok:
		b.invalid(attribute, "It must be an address that starts with https://, with no user, password or fragment.")
	case !isProtected(address) && !allowPlain:
		b.invalid(attribute, "Tokens would cross the network in the clear. Write https://: http:// is only for loopback, or for a server whose own url is http://.")
	}
	return text
}

func parseEndpoint(text string) (*url.URL, bool) {
	address, err := url.Parse(text)
	return address, err == nil && (address.Scheme == "https" || address.Scheme == "http") && address.Hostname() != "" && address.User == nil &&
		!strings.ContainsAny(text, "# ")
}

// scopes reads scope tokens, as RFC 6749 section 3.3 defines them.
func (b *block) scopes() []string {
	scopes := b.texts("scopes")
	for i, scope := range scopes {
		if scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
			b.errorAt(b.itemPlace("scopes", i), "Invalid scopes", "%q is no scope: one is printable ASCII with no space, quote or backslash. Give each as an item of the list.", scope)
		}
	}
	return scopes
}
