package catalog

import (
	"maps"
	"slices"
	"strings"
)

// OAuth says how an HTTP server's tokens are got. The zero value discovers all of it.
type OAuth struct {
	// Flow is empty for the authorization code flow, in which each person signs in.
	Flow         Flow     `json:"flow,omitzero"`
	ClientID     string   `json:"client_id,omitzero"`
	ClientSecret Template `json:"client_secret,omitempty"`
	// ClientMetadataURL is nil for the gateway's own document, and empty for none.
	ClientMetadataURL *string  `json:"client_metadata_url,omitzero"`
	Scopes            []string `json:"scopes,omitempty"`
	// Issuer, if set, is the only provider to trust.
	Issuer string `json:"issuer,omitzero"`
	// AuthorizeURL and TokenURL are for a provider that cannot be discovered.
	AuthorizeURL    string            `json:"authorize_url,omitzero"`
	TokenURL        string            `json:"token_url,omitzero"`
	AuthorizeParams map[string]string `json:"authorize_params,omitempty"`
}

// Flow is a way to get a token. The zero value is the authorization code flow.
type Flow string

// FlowClientCredentials gets one token for everyone, with no person's help.
const FlowClientCredentials Flow = "client_credentials"

// ConnectTool is the one tool of an MCP that awaits a person's account. The gateway answers it, and no rule need allow it.
const ConnectTool = "connect_account"

// UserField is a member of `user` in a recipe.
type UserField string

// UserID is the name of the user for whom a server runs.
const UserID UserField = "id"

// OAuth returns the recipe's oauth block, or nil.
func (r Recipe) OAuth() *OAuth {
	if r.HTTP == nil {
		return nil
	}
	return r.HTTP.OAuth
}

// SignsIn reports whether a person must sign in before the server can be used.
func (r Recipe) SignsIn() bool { return r.OAuth() != nil && r.OAuth().Flow != FlowClientCredentials }

// NeedsAccount reports whether, in the cloud, each person must sign in or give values of their own.
func (m *MCP) NeedsAccount() bool { return m.Recipe.SignsIn() || len(m.UserValues) > 0 }

// Personal reports whether, in the cloud, one person's server differs from another's.
func (m *MCP) Personal() bool {
	return m.NeedsAccount() || slices.ContainsFunc(slices.Collect(m.Recipe.References()), func(part Part) bool { return part.User != "" })
}

// AccountTerms are digests of what a person trusted when they connected. An account holds only while they stay the same.
type AccountTerms struct {
	// Address is where a person's values and tokens go: the url, or else the process with its arguments and environment.
	Address string `json:"address"`
	// SignIn is what tokens were asked for, and of whom. It is empty if no one signs in.
	SignIn string `json:"sign_in,omitzero"`
}

// versionPin is the end of a package's name, as in server@1.2.0 or server==1.2.0.
var versionPin = lazyRegexp(`(@|==)v?\d+\.\d+\.\d+(-[a-z]+[.\d]*)?$`)

// AccountTerms returns those of a declared MCP in the cloud. Their encoding is part of the stored format.
func (c *Catalog) AccountTerms(name string) (terms AccountTerms) {
	mcp := c.MCPs[name]
	// A reference stands for where its value comes from, so that a url does not change unnoticed by way of one.
	var resolve Resolver
	resolve = func(part Part) (values []string, _ error) {
		switch field := mcp.Recipe.Setup[part.Setup]; {
		case part.Secret != "":
			return []string{string(encode(c.Secrets[part.Secret]))}, nil
		case mcp.CloudValues[part.Setup] != nil:
			for _, template := range mcp.CloudValues[part.Setup] {
				value, _ := template.Expand(resolve) // It holds only text and secrets.
				values = append(values, value)
			}
			return values, nil
		case field.Default != nil && !slices.Contains(mcp.UserValues, part.Setup):
			return []string{*field.Default}, nil
		}
		return []string{part.String()}, nil
	}
	launch, _ := mcp.Recipe.Expand(resolve) // What cannot be expanded cannot be launched either.
	address := []string{launch.Destination(), launch.Command, launch.Cwd}
	for _, arg := range launch.Args {
		address = append(address, versionPin().ReplaceAllString(arg, "$1"))
	}
	for _, variable := range slices.Sorted(maps.Keys(launch.Env)) {
		address = append(address, variable+"="+launch.Env[variable])
	}
	terms.Address = digestOf(address)
	if mcp.Recipe.SignsIn() {
		terms.SignIn = mcp.Recipe.OAuth().Terms()
	}
	return terms
}

// Terms is a digest of what a sign-in asks for, and of whom. It is part of the stored formats of gateway and agent.
func (o *OAuth) Terms() string {
	asked := append([]string{o.ClientID, o.Issuer, o.AuthorizeURL, o.TokenURL}, o.Scopes...)
	for _, name := range slices.Sorted(maps.Keys(o.AuthorizeParams)) {
		asked = append(asked, name+" "+o.AuthorizeParams[name]) // No scope has a space.
	}
	return digestOf(asked)
}

// Destination is the URL, after the Host header if there is one: that can choose another server at the same address.
func (l Launch) Destination() string {
	for name, host := range l.Headers {
		if strings.EqualFold(name, "Host") {
			return host + " " + l.URL
		}
	}
	return l.URL
}
