package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const maxMetadata = 1 << 20

// server is an authorization server, the gateway or an identity provider, and what it is asked for.
type server struct {
	serverMetadata
	adminapi.Login
	clientID, resource string
}

// serverMetadata is what RFC 8414 and OpenID Connect Discovery have in common.
type serverMetadata struct {
	Issuer        string `json:"issuer"`
	AuthorizeURL  string `json:"authorization_endpoint"`
	TokenURL      string `json:"token_endpoint"`
	RevocationURL string `json:"revocation_endpoint"`
	NamesIssuer   bool   `json:"authorization_response_iss_parameter_supported"`
}

// Metadata asks a gateway where its users sign in.
func Metadata(ctx context.Context, gateway *adminapi.Client) (adminapi.ResourceMetadata, error) {
	var metadata adminapi.ResourceMetadata
	err := readDocument(ctx, gateway, adminapi.ResourceMetadataPath+"/mcp", &metadata)
	return metadata, err
}

func readDocument[T any](ctx context.Context, gateway *adminapi.Client, path string, document *T) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, gateway.URL()+path, nil)
	if err != nil {
		return err
	}
	response, err := gateway.HTTPClient().Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach the gateway: %w", err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode >= http.StatusTooManyRequests:
		return fmt.Errorf("%s answers %s: try again shortly", gateway.URL(), response.Status)
	case response.StatusCode == http.StatusOK && json.UnmarshalRead(io.LimitReader(response.Body, maxMetadata), document) == nil:
		return nil
	case path == adminapi.AuthorizationServerPath:
		return fmt.Errorf("%s issues tokens but does not serve %s: have its proxy pass that path on", gateway.URL(), path)
	}
	return fmt.Errorf("%s offers no sign-in: its configuration needs an oauth_server or an oidc block, or use a key in FENTARIS_TOKEN", gateway.URL())
}

// OwnIssuer returns the gateway's public origin if it is its own first authorization server, and otherwise nothing.
func OwnIssuer(metadata adminapi.ResourceMetadata) string {
	// One on loopback describes its resource under the name that it was asked by.
	unify := strings.NewReplacer("//localhost:", "//127.0.0.1:", "//[::1]:", "//127.0.0.1:").Replace
	if servers := metadata.AuthorizationServers; len(servers) > 0 && unify(servers[0])+"/mcp" == unify(metadata.Resource) {
		return servers[0]
	}
	return ""
}

// findServer returns the authorization server that is wanted, or else the gateway, or its only provider.
func findServer(ctx context.Context, gateway *adminapi.Client, wanted string) (server, error) {
	metadata, err := Metadata(ctx, gateway)
	if err != nil {
		return server{}, err
	}
	// A gateway that named another's resource would be handed a token that is good there (RFC 9728, section 3.3).
	if !strings.EqualFold(metadata.Resource, gateway.URL()+"/mcp") {
		return server{}, fmt.Errorf("%s asks for a token for %.200q: sign in at that address if you trust it, or correct the gateway's public_origin",
			gateway.URL(), metadata.Resource)
	}
	issuer, err := chooseIssuer(metadata, wanted)
	switch {
	case err != nil:
		return server{}, err
	case issuer == OwnIssuer(metadata):
		return gatewayAsServer(ctx, gateway, issuer)
	}
	return providerAsServer(ctx, metadata, issuer)
}

func chooseIssuer(metadata adminapi.ResourceMetadata, wanted string) (string, error) {
	own := OwnIssuer(metadata)
	usable := slices.DeleteFunc(slices.Clone(metadata.AuthorizationServers), func(issuer string) bool {
		return issuer == "" || issuer != own && metadata.ClientIDs[issuer] == ""
	})
	bare := strings.TrimSuffix(wanted, "/")
	for _, spelling := range []string{wanted, bare, bare + "/"} {
		if slices.Contains(usable, spelling) {
			return spelling, nil
		}
	}
	switch {
	case len(usable) == 0:
		return "", errors.New("the gateway names no client to sign in with: it needs an oauth_server block, or a login_client_id in its oidc block")
	case wanted == "" && (own != "" || len(usable) == 1):
		return usable[0], nil
	}
	return "", fmt.Errorf("choose where to sign in with --issuer, one of %q", usable)
}

func gatewayAsServer(ctx context.Context, gateway *adminapi.Client, origin string) (server, error) {
	at := server{clientID: catalog.LoginClient, resource: origin + adminapi.Resource}
	if err := readDocument(ctx, gateway, adminapi.AuthorizationServerPath, &at.serverMetadata); err != nil {
		return at, err
	}
	if at.Issuer != origin {
		return at, fmt.Errorf("%s describes itself as %.200q: check what its proxy serves at %s", origin, at.Issuer, adminapi.AuthorizationServerPath)
	}
	for _, endpoint := range []string{at.AuthorizeURL, at.TokenURL, cmp.Or(at.RevocationURL, at.TokenURL)} {
		if !strings.HasPrefix(endpoint, origin+"/") {
			return at, fmt.Errorf("%s names the endpoint %.200q, outside itself: check what its proxy serves at %s", origin, endpoint, adminapi.AuthorizationServerPath)
		}
	}
	return at, nil
}

func providerAsServer(ctx context.Context, metadata adminapi.ResourceMetadata, issuer string) (server, error) {
	at := server{Login: metadata.Logins[issuer], clientID: metadata.ClientIDs[issuer], resource: metadata.Resource}
	if len(at.Scopes) == 0 { // The gateway is an older one.
		at.Scopes = metadata.Scopes
	}
	if len(at.Scopes) == 0 {
		at.Scopes = []string{oidc.ScopeOpenID}
	}
	provider, err := oidc.NewProvider(ctx, issuer)
	if err == nil {
		err = provider.Claims(&at.serverMetadata)
	}
	if err != nil {
		return at, fmt.Errorf("reach the identity provider: %w", err)
	}
	return at, nil
}
