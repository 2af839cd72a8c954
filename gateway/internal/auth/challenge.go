package auth

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

// Challenge sets the header that tells a refused MCP client how to sign in, and returns the status to answer with.
func (s *Service) Challenge(w http.ResponseWriter, r *http.Request, err error) int {
	status := StatusOf(err)
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
	}
	if status != http.StatusUnauthorized {
		return status
	}
	parameters := []string{`realm="fentaris"`}
	if r.Header.Get("Authorization") != "" {
		parameters = append(parameters, `error="invalid_token"`)
	}
	if metadata := s.metadata(); len(metadata.AuthorizationServers) > 0 {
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
	metadata := s.metadata()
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

func (s *Service) metadata() adminapi.ResourceMetadata {
	metadata := adminapi.ResourceMetadata{
		ResourceName: "Fentaris", BearerMethods: []string{"header"},
		ClientIDs: map[string]string{}, MCPClientIDs: map[string]string{}, Logins: map[string]adminapi.Login{},
	}
	cat := s.served()
	if cat.OAuthServer != nil {
		// Clients take the first. It has no entry in ClientIDs, where an older `fentaris login` would count it as a provider.
		metadata.AuthorizationServers = []string{s.Origin()}
	}
	issuers := cat.OIDC
	for _, name := range slices.Sorted(maps.Keys(issuers)) {
		spec := issuers[name]
		if !slices.Contains(metadata.AuthorizationServers, spec.Issuer) {
			metadata.AuthorizationServers = append(metadata.AuthorizationServers, spec.Issuer)
		}
		// A block's own login_client_id goes before what another block of the issuer falls back on.
		if login := cmp.Or(spec.LoginClientID, metadata.ClientIDs[spec.Issuer], spec.ClientID); login != "" {
			metadata.ClientIDs[spec.Issuer], metadata.Logins[spec.Issuer] = login, loginAt(issuers, spec.Issuer, login)
		}
		if spec.MCPClientID != "" && !anyOperates(issuers, spec.MCPClientID) {
			metadata.MCPClientIDs[spec.Issuer] = spec.MCPClientID
		}
	}
	metadata.Scopes = scopesOfAll(slices.Collect(maps.Values(issuers)))
	if cat.OAuthServer != nil {
		// The gateway gives a refresh token unasked. A provider does not, and its clients ask only for what is listed here.
		metadata.Scopes = slices.DeleteFunc(metadata.Scopes, isOffline)
	}
	return metadata
}

// scopesOfAll falls back on the default scopes only if no block has any: one that is for machines adds none.
func scopesOfAll(blocks []*catalog.OIDC) (scopes []string) {
	configured := slices.ContainsFunc(blocks, func(spec *catalog.OIDC) bool { return len(spec.Scopes) > 0 })
	for _, spec := range blocks {
		if !configured || len(spec.Scopes) > 0 {
			scopes = append(scopes, scopesOf(spec)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(scopes)))
}

// loginAt says how `fentaris login` asks an issuer as that client.
func loginAt(issuers map[string]*catalog.OIDC, issuer, client string) adminapi.Login {
	blocks := slices.DeleteFunc(slices.Collect(maps.Values(issuers)), func(spec *catalog.OIDC) bool { return spec.Issuer != issuer })
	login := adminapi.Login{Scopes: scopesOfAll(blocks)}
	for _, spec := range blocks {
		_, params := ProviderRequest(spec, true)
		login.Consent = login.Consent || params["prompt"] == "consent"
		login.HasSecret = login.HasSecret || spec.ClientID == client && spec.ClientSecret != ""
	}
	return login
}

func escaped(path string) string { return (&url.URL{Path: path}).EscapedPath() }
