package auth

import (
	"strings"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Audience is what a credential is good for, as a path under the public origin: "/mcp", "/mcp/NAME", or one of these.
type Audience string

const (
	// Unbound is the audience of an ordinary key, and of a provider's token, whose own audience is checked apart.
	Unbound Audience = ""
	// OperatorAPI is what `fentaris login` asks for. Its commands call tools too, so it covers every endpoint.
	OperatorAPI Audience = adminapi.Resource
	// AnyEndpoint is for a client that does not say which endpoint it will use.
	AnyEndpoint Audience = "/"
)

// EndpointAt returns the audience of the MCP endpoint that serves a path.
func EndpointAt(path string) Audience { return Audience(strings.TrimRight(path, "/")) }

// Name returns the NAME of /mcp/NAME, which is an MCP's or a toolset's. It is empty for any other audience.
func (a Audience) Name() string {
	if name, named := strings.CutPrefix(string(a), endpointPrefix); named {
		return name
	}
	return ""
}

// Covers reports whether a credential for a is good for all that one for b is.
func (a Audience) Covers(b Audience) bool {
	switch a {
	case Unbound, OperatorAPI:
		return true
	case AnyEndpoint:
		return b != Unbound && b != OperatorAPI
	}
	return a == b
}

// Resource returns the audience as OAuth names it.
func (a Audience) Resource(origin string) string {
	return origin + escaped(strings.TrimSuffix(string(a), "/"))
}

// CheckAudience says why a credential is not good for what it is used for.
func (s *Service) CheckAudience(who Principal, used Audience) error {
	switch {
	case who.Audience.Covers(used):
		return nil
	case who.Method == ByKey:
		return forbidden("audience", "the key is only for %s: use it there, or ask for another", who.Audience.Resource(s.Origin()))
	case used == OperatorAPI:
		return forbidden("audience", "an AI client's token uses MCP and nothing else: use `fentaris login URL` or a key")
	}
	return refused("audience", "the token is only for %s: sign in for this endpoint", who.Audience.Resource(s.Origin()))
}
