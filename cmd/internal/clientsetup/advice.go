package clientsetup

import (
	"fmt"
	"strings"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Advice says how the user gets in, and is empty if anyone may.
func (c Client) Advice(e Entry, asCommand bool) string {
	const makeOne = " An operator makes one with `fentaris key create USER`."
	switch {
	case e.NeedsKey() && asCommand:
		return "Set " + keyVariable + " to your key before you run this." + makeOne
	case e.NeedsKey():
		return c.keyAdvice + makeOne
	case !e.SignIn:
		return ""
	case e.Issuer != "" && !strings.EqualFold(e.Issuer, e.Origin):
		return fmt.Sprintf("Signing in works only at the gateway's public address: run this again with --url %s, or with --key to use a key here.", terminal.ShellWord(e.Issuer))
	}
	return c.signInAdvice(e) + " To use a key instead, run this again with --key."
}

// SearchAdvice says which tools of a toolset's search need no question at each call.
func (c Client) SearchAdvice() string {
	return fmt.Sprintf("This toolset searches. If %s asks before each call, you can allow %s and %s for good: "+
		"the second reaches only tools that their servers call read-only. Allowing %s allows every tool.",
		c.Title, catalog.SearchTool, catalog.CallReadOnlyTool, catalog.CallTool)
}

func (c Client) signInAdvice(e Entry) string {
	if e.Bridge != "" {
		advice := fmt.Sprintf("Sign in first with `fentaris login %s`.", e.Origin)
		// Claude reaches a connector from its makers' servers, and its form takes no header.
		if c.OnlyStdio && e.Issuer != "" && strings.HasPrefix(e.Origin, "https:") && e.As == "" && len(e.Endpoint.Headers()) == 0 {
			advice += fmt.Sprintf(" If the internet reaches the gateway, you can skip all this and add %s as a custom connector (Settings, Connectors).", e.URL())
		}
		return advice
	}
	advice := strings.ReplaceAll(c.signIn, "NAME", terminal.ShellWord(e.name()))
	switch {
	case e.Issuer != "":
		return advice
	case e.ClientID == "":
		return advice + " If it cannot register or asks for an OAuth client ID, have an operator add an oauth_server block, or set mcp_client_id in the oidc block."
	}
	return fmt.Sprintf("%s If it asks for an OAuth client ID, give %q.", advice, e.ClientID)
}
