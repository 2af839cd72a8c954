package console

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/gateway/aiclient"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

// instructions say how each AI client is connected to one endpoint, as `fentaris connect` does.
type instructions struct {
	Address, Endpoint string
	// Client names the one whose tab is open.
	Client string
	// CanSignIn is set if people sign in with a browser, and WithKey if these settings send a key all the same.
	CanSignIn, WithKey bool
	Clients            []instruction
}

type instruction struct {
	aiclient.Client
	// Step says what to do with the Text, and Then what comes after.
	Step, Text, Then string
}

func (c *console) instructionsFor(v *visit, endpoint string) instructions {
	cat, entry := c.Catalog.Current().Catalog, aiclient.Entry{Origin: c.Auth.Origin(), Endpoint: aiclient.Endpoint{MCP: endpoint}}
	metadata := idp.ResourceMetadata(cat, entry.Origin)
	anonymous, isAnonymous := c.Auth.Anonymous(v.Request)
	isAnonymous = isAnonymous && anonymous.User == v.who.User
	shown := instructions{Address: entry.Origin + entry.Endpoint.Path(), Endpoint: endpoint, CanSignIn: len(metadata.AuthorizationServers) > 0}
	shown.WithKey = v.query("with") == "key" || !shown.CanSignIn && !isAnonymous
	if entry.NeedsKey = shown.WithKey; cat.OAuthServer == nil && !entry.NeedsKey && !isAnonymous {
		for _, issuer := range metadata.AuthorizationServers {
			entry.ClientID = cmp.Or(entry.ClientID, metadata.MCPClientIDs[issuer])
		}
	}
	for _, client := range aiclient.All() {
		if shown.Client == "" || client.Name == v.query("client") {
			shown.Client = client.Name
		}
		told := instruct(client, entry, !entry.NeedsKey && !isAnonymous)
		if cat.OAuthServer != nil && client.TakesAsConnector(entry) {
			told.Step = "If the internet reaches this gateway, add the address above under Settings, Connectors, and you are done. Otherwise: " + told.Step
		}
		shown.Clients = append(shown.Clients, told)
	}
	return shown
}

func instruct(client aiclient.Client, entry aiclient.Entry, signsIn bool) instruction {
	told := instruction{Client: client, Step: "Add this to " + client.File + ":"}
	if client.OnlyStdio {
		entry.Bridge = "fentaris"
		told.Step = "Install `fentaris`, and add this to " + client.File + ", with the program's full path as the command:"
	}
	settings, err := client.Settings(entry)
	if err != nil {
		return instruction{Client: client, Step: sentence(err)}
	}
	_ = settings.JSON.Indent(jsontext.WithIndent("  ")) // It has just been encoded.
	if told.Text = cmp.Or(settings.Command, strings.TrimSpace(settings.TOML), string(settings.JSON)); settings.Command != "" {
		told.Step = "Run this in a terminal:"
	}
	switch {
	case entry.NeedsKey:
		told.Then = client.KeyAdvice(settings)
	case signsIn:
		told.Then = client.SignInAdvice(entry)
	}
	return told
}
