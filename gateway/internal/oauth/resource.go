package oauth

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

const maxEndpointName = 256

// audienceOf reads the resource parameters of a request, as RFC 8707 defines them. With none it is Unbound. It takes
// an endpoint of any name, so that it tells a stranger nothing about the catalog.
func audienceOf(resources []string, origin string) (audience auth.Audience, _ error) {
	for _, resource := range resources {
		if resource == "" {
			continue
		}
		named, ours := audienceAt(resource, origin)
		switch {
		case !ours:
			return "", refuse("invalid_target", "the resource must be "+origin+"/mcp, or that and the name of one MCP or toolset: give the client that address")
		case audience != auth.Unbound && audience != named:
			return "", refuse("invalid_target", "a token is for one resource: ask for each apart")
		}
		audience = named
	}
	return audience, nil
}

func audienceAt(resource, origin string) (_ auth.Audience, ours bool) {
	address, err := url.Parse(resource)
	own, _ := url.Parse(origin) // The catalog has checked it.
	if err != nil || address.User != nil || strings.Contains(resource, "#") || !peer.SameOrigin(address, own) {
		return "", false
	}
	audience := cmp.Or(auth.EndpointAt(address.Path), auth.AnyEndpoint)
	if name := audience.Name(); name != "" {
		// The name is shown to the person who decides, so it has no room for a sentence.
		return audience, len(name) <= maxEndpointName && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
	}
	return audience, audience == "/mcp" || audience == auth.AnyEndpoint || audience == auth.OperatorAPI
}
