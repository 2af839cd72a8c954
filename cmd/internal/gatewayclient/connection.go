package gatewayclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// localDaemonURL is the URL of a client that uses the operator channel.
const localDaemonURL = "http://localhost"

// Connection is what a client must be told. It never holds a credential, since clients' files end up in Git.
type Connection struct {
	Origin   string
	Endpoint Endpoint
	// Unreachable marks a gateway that did not answer, and is taken to want a key.
	Unreachable bool
	// Anonymous marks a gateway that takes requests with no credential.
	Anonymous bool
	// SignIn marks a gateway with OIDC, and ClientID is the public client that is registered for AI clients.
	SignIn   bool
	ClientID string
}

// Probe asks the gateway at origin, or else the one that other commands use, what it wants of a client.
func Probe(ctx context.Context, origin string, endpoint Endpoint) (Connection, error) {
	if origin = cmp.Or(origin, os.Getenv("FENTARIS_URL")); origin == "" {
		origin = knownOrigin(ctx)
	}
	gateway, err := At(origin, "")
	if err != nil {
		return Connection{}, err
	}
	c := Connection{Origin: gateway.URL(), Endpoint: endpoint}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// A GET with no session starts nothing: it is refused for its credential, or else for what it asks.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Origin+"/mcp", nil)
	if err != nil {
		return c, err
	}
	response, err := gateway.HTTPClient().Do(request)
	if err != nil {
		c.Unreachable = true
		return c, nil
	}
	_ = response.Body.Close()
	c.Anonymous = slices.Contains([]int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable}, response.StatusCode)
	if metadata, err := login.Metadata(ctx, gateway); err == nil && !c.Anonymous {
		for _, issuer := range metadata.AuthorizationServers {
			c.SignIn, c.ClientID = true, cmp.Or(c.ClientID, metadata.MCPClientIDs[issuer])
		}
	}
	return c, nil
}

// knownOrigin returns the address of the gateway that other commands would use, or else that of `fentaris dev`.
func knownOrigin(ctx context.Context) string {
	if gateway, err := Find(ctx); err == nil {
		if status, err := adminapi.GetStatus.Call(ctx, gateway, adminapi.None{}); err == nil {
			return status.URL
		}
		if gateway.URL() != localDaemonURL {
			return gateway.URL()
		}
	}
	return "http://127.0.0.1:4000"
}

// CheckMCP fails only if the gateway, asked with whatever credential the user has for it, does not know the endpoint's MCP.
func (c Connection) CheckMCP(ctx context.Context) error {
	if c.Endpoint.MCP == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	gateway, err := Find(ctx)
	if err == nil && gateway.URL() == localDaemonURL {
		// The operator is no user, and can only ask what the catalog declares.
		if status, err := adminapi.GetStatus.Call(ctx, gateway, adminapi.None{}); err == nil && status.URL == c.Origin {
			answer, err := adminapi.Explain.Call(ctx, gateway, adminapi.Question{User: "anyone", Tool: c.Endpoint.MCP + "__any"})
			if err == nil && strings.HasPrefix(answer.Reason, "No MCP is named") {
				return fmt.Errorf("%q is no MCP of this gateway: check the name, or apply it before the client connects", c.Endpoint.MCP)
			}
			return nil
		}
	}
	if err != nil || gateway.URL() != c.Origin {
		if gateway, err = At(c.Origin, ""); err != nil || !c.Anonymous {
			return nil
		}
	}
	session := c.Endpoint.Connect(gateway, "")
	defer session.Close()
	if _, err := session.request(ctx, mcpwire.MethodListTools, nil, nil); errors.Is(err, ErrUnknownMCP) {
		return err
	}
	return nil
}

// NeedsKey reports whether a client can get in only with an API key.
func (c Connection) NeedsKey() bool { return !c.Anonymous && !c.SignIn }

// Headers returns the headers to send, with the key spelled as the client spells a value that it fills in.
func (c Connection) Headers(key string) map[string]string {
	headers := c.Endpoint.routing()
	if c.NeedsKey() {
		headers["Authorization"] = "Bearer " + key
	}
	return headers
}

// Name is what a client calls the server.
func (c Connection) Name() string { return cmp.Or(c.Endpoint.MCP, "fentaris") }

// URL is the endpoint's whole address.
func (c Connection) URL() string { return c.Origin + c.Endpoint.Path() }

// ClaudeCodeLine is the shell command that adds the server to Claude Code.
func (c Connection) ClaudeCodeLine() string {
	line := "claude mcp add --transport http "
	if c.ClientID != "" {
		line += "--client-id " + terminal.ShellWord(c.ClientID) + " "
	}
	line += terminal.ShellWord(c.Name()) + " " + terminal.ShellWord(c.URL())
	routing := c.Endpoint.routing()
	for _, header := range slices.Sorted(maps.Keys(routing)) {
		line += " --header " + terminal.ShellWord(header+": "+routing[header])
	}
	if c.NeedsKey() {
		line += ` --header "Authorization: Bearer $FENTARIS_TOKEN"`
	}
	return line
}
