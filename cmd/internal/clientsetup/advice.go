package clientsetup

import (
	"fmt"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

// Advice says how the user gets in, and is empty if anyone may.
func (c Client) Advice(e Entry, shown aiclient.Settings) string {
	switch {
	case e.NeedsKey():
		return c.KeyAdvice(shown) + " An operator makes one with `fentaris key create USER`."
	case !e.SignIn:
		return ""
	case e.Issuer != "" && !strings.EqualFold(e.Issuer, e.Origin):
		return fmt.Sprintf("Signing in works only at the gateway's public address: run this again with --url %s, or with --key to use a key here.", redact.ShellWord(e.Issuer))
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
	advice := c.SignInAdvice(e.forClient())
	if e.Bridge != "" {
		if e.Issuer != "" && c.TakesAsConnector(e.forClient()) {
			advice += fmt.Sprintf(" If the internet reaches the gateway, you can skip all this and add %s as a custom connector (Settings, Connectors).", e.URL())
		}
		return advice
	}
	switch {
	case e.Issuer != "":
		return advice
	case e.ClientID == "":
		return advice + " If it cannot register or asks for an OAuth client ID, have an operator add an oauth_server block, or set mcp_client_id in the oidc block."
	}
	return fmt.Sprintf("%s If it asks for an OAuth client ID, give %q.", advice, e.ClientID)
}
