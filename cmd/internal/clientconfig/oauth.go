package clientconfig

import (
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	callback = "<public_origin>/_fentaris/oauth/callback"
	// unknownClientID holds the place of an id that the client took from its environment.
	unknownClientID = "YOUR_CLIENT_ID"
)

var (
	// metadataAddress finds the issuer in either form of its metadata's address: around the well-known part.
	metadataAddress = lazyRegexp(`^(https?://[^?#]+?)/\.well-known/(?:oauth-authorization-server|openid-configuration)(/[^?#]*)?$`)
	bridgePackage   = lazyRegexp(`(^|[/\\])mcp-remote(@[^/\\]*)?$`)
)

// signIn is what an entry says of OAuth.
type signIn struct {
	// on is set by any setting, and off by one that turns OAuth off, which wins.
	on, off                                  bool
	clientID, issuer, authorizeURL, tokenURL string
	clientSecret                             value
	scopes, audiences                        []string
	// redirects names the settings that say where the client took its callback.
	redirects []string
}

// readSignIn reads a member of an entry that is about OAuth. What it does not take gets the usual note.
func (s *server) readSignIn(key string, member *node) {
	switch {
	case member.isFalse():
		member.skip()
		s.signIn.off = s.signIn.off || key == "oauth" || key == "auth"
	case !s.isRemote():
	case key != "oauth" && key != "auth" && key != "authprovidertype":
		s.signIn.on = s.readSignInSetting(strings.TrimPrefix(key, "oauth"), member) || s.signIn.on
	case member.isObject():
		s.signIn.on = s.signIn.on || key == "oauth" // Under "auth", some clients keep other kinds of credential.
		for _, setting := range member.members() {
			s.signIn.on = setting.present() && s.readSignInSetting(folded(setting.key), setting) || s.signIn.on
		}
	case !member.isList():
		s.readSignInKind(member)
	}
}

func (s *server) readSignInKind(member *node) {
	switch folded(member.text()) {
	case "true", "oauth", "oauth2", "dynamicdiscovery":
		s.signIn.on = true
	case "none", "false":
		s.signIn.off = true
	default: // Such as Google's own credentials in Gemini, or Codex's exchange of a company's token.
		s.signIn.off = true
		s.note("gets its credential in a way that Fentaris does not have (%s). Give it oauth {}, or a token in headers.", listed([]string{member.key}))
	}
}

// readSignInSetting reports whether the setting is one of OAuth's.
func (s *server) readSignInSetting(key string, setting *node) bool {
	o := &s.signIn
	switch key {
	case "enabled":
		o.off = !setting.flag(true) || o.off
		return false
	case "clientid":
		if o.clientID = s.expand(strings.TrimSpace(setting.text())).byDefault(); strings.Contains(o.clientID, hole) {
			o.clientID = unknownClientID
		}
	case "clientsecret":
		o.clientSecret = s.clientSecret(setting.text())
	case "scope", "scopes":
		o.scopes = append(o.scopes, s.words(setting)...)
	case "audience", "audiences":
		o.audiences = append(o.audiences, s.words(setting)...)
	case "issuer", "authorizationserverissuer":
		o.issuer = s.fixedText(setting, setting.text())
	case "authorizationurl", "authorizeurl":
		o.authorizeURL = s.fixedText(setting, setting.text())
	case "tokenurl":
		o.tokenURL = s.fixedText(setting, setting.text())
	case "authservermetadataurl":
		s.readMetadataAddress(setting)
	case "resource":
		if len(s.written) > 0 && setting.text() != s.written[0] {
			s.note("has %q, which was not imported: Fentaris asks for a token for the server's own address.", setting.key)
		}
	case "callbackport", "callbackurl", "redirecturi":
		setting.skip()
		o.redirects = append(o.redirects, setting.key)
	default:
		return false
	}
	return true
}

// clientSecret returns the one hole that stands for a client's secret, or nothing.
func (s *server) clientSecret(text string) value {
	v := secret("client_secret", s.expand(text))
	if text != "" && (v.text != hole || v.inputs[0].Kind != catalog.FieldSecret) {
		return (&input{Field: catalog.Field{Kind: catalog.FieldSecret}, hint: "client_secret"}).value()
	}
	return v
}

// fixedText returns a text for an attribute that takes no reference, or nothing if it would need one.
func (s *server) fixedText(setting *node, text string) string {
	text = s.expand(strings.TrimSpace(text)).byDefault()
	if _, query, _ := strings.Cut(text, "?"); strings.Contains(text, hole) || holdsSecret("", query) {
		s.note("has a placeholder or a secret in %q, which the oauth block cannot take. Write that value there yourself.", setting.key)
		return ""
	}
	return text
}

// words reads a list, or a text with spaces between its items.
func (s *server) words(setting *node) (words []string) {
	items := []*node{setting}
	if setting.isList() {
		items = setting.items()
	}
	for _, item := range items {
		words = append(words, strings.Fields(s.fixedText(setting, item.text()))...)
	}
	return words
}

func (s *server) readMetadataAddress(setting *node) {
	found := metadataAddress().FindStringSubmatch(s.fixedText(setting, setting.text()))
	if found == nil {
		s.note("has %q, which was not imported. If its provider is not discovered, set issuer, or authorize_url and token_url.", setting.key)
		return
	}
	s.signIn.issuer = found[1] + found[2]
	s.note("has an issuer that was taken from %q. Check that it is exactly the one in that document, with any slash at its end.", setting.key)
}

// adaptSignIn leaves only what an oauth block can hold, and says what the operator must do for it.
func (s *server) adaptSignIn() {
	o := &s.signIn
	hasHeader := slices.ContainsFunc(s.headers, func(p pair) bool { return strings.EqualFold(p.name, "Authorization") })
	switch {
	case !o.on:
		return
	case o.off:
		s.note("has OAuth turned off, so its settings for that were not imported.")
		*o = signIn{off: true}
		return
	case hasHeader:
		s.note("has both OAuth and an Authorization header, and keeps the header. To have each person sign in, put oauth {} in its place.")
		*o = signIn{off: true}
		return
	}
	if o.clientID == "" && o.clientSecret.text != "" {
		o.clientSecret = value{}
		s.note("has a client secret and no client id, so the secret was not imported. Add client_id and client_secret to its oauth block.")
	}
	if o.authorizeURL+o.tokenURL != "" && (o.authorizeURL == "" || o.tokenURL == "" || o.clientID == "") {
		o.authorizeURL, o.tokenURL = "", ""
		s.note("names its provider's endpoints, which were not imported: authorize_url, token_url and client_id go together. Without them, the provider is discovered.")
	}
	if o.clientID == unknownClientID {
		s.note("took its client id from a placeholder. Write the id in the place of %s.", unknownClientID)
	}
	if len(o.audiences) > 0 {
		s.note("sends its audience when someone signs in, and no longer with each request for a token.")
	}
	s.noteRedirect()
}

func (s *server) noteRedirect() {
	o, redirect := s.signIn, callback
	if s.onDevice() {
		redirect = "http://127.0.0.1:PORT/_fentaris/oauth/callback, with the PORT that you give `fentaris edge setup --callback-port`"
	}
	if len(o.redirects) > 0 {
		s.note("has %s, which was not imported: its provider now sends people back to %s.", listed(o.redirects), redirect)
	}
	if o.clientID != "" {
		s.note("signs in as a registered client. At its provider, add the redirect %s.", redirect)
	}
	if o.clientID != "" && o.clientSecret.text == "" {
		s.note("names no client secret. If your client kept one elsewhere, add client_secret to the oauth block.")
	}
}

// suggestSignIn is for entries that do not say that they sign in: most clients find that out by themselves.
func (s *server) suggestSignIn() {
	isSecret := func(in *input) bool { return in.Kind == catalog.FieldSecret }
	isBridge := func(word value) bool { return bridgePackage().MatchString(word.text) }
	switch {
	case isBridge(s.command) || slices.ContainsFunc(s.args, isBridge):
		s.note("runs mcp-remote, which Fentaris does not need. Put its address in an http block, with oauth {} if people sign in.")
	case !s.onDevice() && !s.signIn.on && !s.signIn.off && !slices.ContainsFunc(s.fields(), isSecret):
		s.note("has no credential in this file. If people sign in to it, add oauth {} to its http block.")
	}
}
