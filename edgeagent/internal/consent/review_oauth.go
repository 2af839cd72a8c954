package consent

import (
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// oauthTerms says who signs in, where and for what, as far as a recipe does.
func oauthTerms(recipe catalog.Recipe) (list []adapter.Term) {
	oauth := recipe.OAuth()
	if oauth == nil {
		return nil
	}
	add := func(label, text string) { list = append(list, adapter.Term{Label: label, Text: text}) }
	given := func(label, text string) {
		if text != "" {
			add(label, word(catalog.Text(text)))
		}
	}
	if recipe.SignsIn() {
		add("Signs in", "as you, in your browser. The tokens stay on this device, and serve only its owner's calls")
	} else {
		add("Signs in", "as the client below, for everyone who may use this device. The tokens stay on it")
	}
	if given("Provider", oauth.Issuer); oauth.Issuer == "" && oauth.TokenURL == "" {
		add("Provider", "the one that the server names")
	}
	given("Sign-in page", oauth.AuthorizeURL)
	given("Tokens from", oauth.TokenURL)
	scopes := make([]string, len(oauth.Scopes))
	for i, scope := range oauth.Scopes {
		scopes[i] = word(catalog.Text(scope))
	}
	if len(scopes) == 0 {
		add("Scopes", "those that the server asks for")
	} else {
		add("Scopes", strings.Join(scopes, ", "))
	}
	given("Client", oauth.ClientID)
	if oauth.ClientMetadataURL != nil {
		given("Client document", *oauth.ClientMetadataURL)
	}
	if len(oauth.ClientSecret) > 0 {
		add("Client secret", word(oauth.ClientSecret)+", which goes to the provider")
	}
	for _, name := range slices.Sorted(maps.Keys(oauth.AuthorizeParams)) {
		add("Sign-in with "+name, word(catalog.Text(oauth.AuthorizeParams[name])))
	}
	return list
}
