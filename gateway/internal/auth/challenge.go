package auth

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

// Challenge sets the header that tells a refused MCP client how to sign in, and returns the status to answer with.
func (s *Service) Challenge(w http.ResponseWriter, r *http.Request, err error) int {
	status := StatusOf(err)
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(int(idp.RetryAfter.Seconds())))
	}
	if status != http.StatusUnauthorized {
		return status
	}
	parameters := []string{`realm="fentaris"`}
	if r.Header.Get("Authorization") != "" {
		parameters = append(parameters, `error="invalid_token"`)
	}
	if metadata := idp.ResourceMetadata(s.served(), s.Origin()); len(metadata.AuthorizationServers) > 0 {
		path := "/mcp"
		if isEndpoint(r.URL.Path) {
			path = r.URL.Path
		}
		parameters = append(parameters, fmt.Sprintf("resource_metadata=%q", s.originAsAsked(r)+adminapi.ResourceMetadataPath+escaped(path)))
		if len(metadata.Scopes) > 0 {
			parameters = append(parameters, fmt.Sprintf("scope=%q", strings.Join(metadata.Scopes, " ")))
		}
	}
	w.Header().Set("WWW-Authenticate", "Bearer "+strings.Join(parameters, ", "))
	return status
}

// ServeMetadata serves the protected-resource metadata of /mcp and /mcp/NAME, and of the operator API if the gateway
// issues tokens. It answers for any name, so that it tells a stranger nothing about the catalog. A trailing slash is
// kept, because a client takes only the metadata of the very address that it was given (RFC 9728, section 3.3).
func (s *Service) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "Mcp-Protocol-Version")
	path := strings.TrimPrefix(r.URL.Path, adminapi.ResourceMetadataPath)
	metadata := idp.ResourceMetadata(s.served(), s.Origin())
	metadata.Resource = s.originAsAsked(r) + escaped(path)
	switch {
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case len(metadata.AuthorizationServers) == 0 || !s.isResource(path):
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, metadata, json.Deterministic(true)) // The caller has gone.
	}
}

// originAsAsked returns the public origin. A gateway on loopback that issues tokens answers under the name that it was
// asked by, since people type localhost for 127.0.0.1 and a client takes no metadata of another address.
func (s *Service) originAsAsked(r *http.Request) string {
	own, _ := url.Parse(s.Origin()) // The catalog has checked it.
	asked := &url.URL{Scheme: own.Scheme, Host: r.Host}
	if s.served().OAuthServer != nil && peer.IsLoopback(own.Hostname()) && peer.SameOrigin(asked, own) {
		return asked.String()
	}
	return s.Origin()
}

func (s *Service) isResource(path string) bool {
	return path == "/mcp" || isEndpoint(path) || EndpointAt(path) == OperatorAPI && s.served().OAuthServer != nil
}

func escaped(path string) string { return (&url.URL{Path: path}).EscapedPath() }
