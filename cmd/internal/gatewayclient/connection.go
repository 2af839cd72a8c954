package gatewayclient

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

// localDaemonURL is the URL of a client that uses the operator channel.
const localDaemonURL = "http://localhost"

// probeTime bounds each wait for a gateway that takes a connection and does not answer.
const probeTime = 5 * time.Second

// Connection is what a client must be told. It never holds a credential, since clients' files end up in Git.
type Connection struct {
	Origin   string
	Endpoint Endpoint
	// Unreachable marks a gateway that did not answer, and is taken to want a key.
	Unreachable bool
	// Anonymous marks a gateway that takes requests with no credential.
	Anonymous bool
	// SignIn marks a gateway that people sign in to with a browser.
	SignIn bool
	// Issuer is the gateway's public origin if it issues tokens itself, and then a client needs only the URL.
	Issuer string
	// ClientID is otherwise the public client that is registered at the provider for AI clients.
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
	ctx, cancel := context.WithTimeout(ctx, probeTime)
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
		c.SignIn, c.Issuer = len(metadata.AuthorizationServers) > 0, login.OwnIssuer(metadata)
		if c.Issuer != "" && metadata.Resource == c.Origin+"/mcp" {
			c.Issuer = c.Origin // It may be another name of loopback, which does as well.
		}
		for _, issuer := range metadata.AuthorizationServers {
			if c.Issuer == "" {
				c.ClientID = cmp.Or(c.ClientID, metadata.MCPClientIDs[issuer])
			}
		}
	}
	return c, nil
}

// knownOrigin returns the address of the gateway that other commands would use, or else that of `fentaris dev`.
func knownOrigin(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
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

// WithKey returns the connection of a client that sends a key, whatever else the gateway takes.
func (c Connection) WithKey() Connection {
	return Connection{Origin: c.Origin, Endpoint: c.Endpoint, Unreachable: c.Unreachable}
}

// NeedsKey reports whether a client can get in only with an API key.
func (c Connection) NeedsKey() bool { return !c.Anonymous && !c.SignIn }

// URL is the endpoint's whole address.
func (c Connection) URL() string { return c.Origin + aiclient.Endpoint(c.Endpoint).Path() }
