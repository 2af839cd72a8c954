package oauthclient

import (
	"context"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// provider is an authorisation server's metadata (RFC 8414, or OpenID Connect Discovery).
type provider struct {
	issuer                                                 string
	authorizeURL, tokenURL, registrationURL, revocationURL string
	authMethods                                            []string
	// pkce, documents and offline say that it takes S256, client metadata documents and offline_access.
	pkce, documents, offline bool
	sendsIssuer              bool
	// guessed marks the default endpoints of MCP 2025-03-26, which may not exist.
	guessed bool
}

// findProvider chooses among the providers that the server names.
func (d *discovery) findProvider(ctx context.Context) (provider, error) {
	listed := func(issuer string) bool {
		return slices.ContainsFunc(d.resource.issuers, func(named string) bool { return sameIssuer(named, issuer) })
	}
	if trusted := d.OAuth.Issuer; trusted != "" {
		if len(d.resource.issuers) == 0 || listed(trusted) {
			return d.readProvider(ctx, trusted, trusted)
		}
		// Atlassian has metadata for each of its products below its issuer, and each gives that issuer as its own.
		if i := slices.IndexFunc(d.resource.issuers, func(named string) bool { return isBelow(named, trusted) }); i >= 0 {
			return d.readProvider(ctx, d.resource.issuers[i], trusted)
		}
		return provider{}, d.unavailable("The server %q names the provider %s, but only %s is trusted. If the server is right, change issuer in its oauth block.",
			d.Name, d.quote(strings.Join(d.resource.issuers, ", ")), trusted)
	}
	found, err := d.firstProvider(ctx)
	if err != nil || found.guessed {
		return found, err
	}
	first, err := d.Memory.FirstIssuer(ctx, found.issuer)
	switch {
	case err != nil:
		return provider{}, d.ownFailure("Reading the record of the provider", err)
	case d.Secret == nil || sameIssuer(first, found.issuer):
		return found, nil
	case listed(first):
		return d.readProvider(ctx, first, first)
	}
	return provider{}, d.unavailable("The server %q now names the provider %s, and its client_secret goes only to the first one, %s. If the change is right, set issuer in its oauth block.",
		d.Name, d.quote(found.issuer), d.quote(first))
}

func (d *discovery) firstProvider(ctx context.Context) (provider, error) {
	if len(d.resource.issuers) > 0 {
		return d.readProvider(ctx, d.resource.issuers[0], d.resource.issuers[0])
	}
	// In MCP 2025-03-26, a server is its own provider.
	own := origin(d.address)
	found, err := d.readMetadata(ctx, own, own)
	switch {
	case err != nil || found.issuer != "":
		return found, err
	case d.probed.err != nil:
		return found, d.probed.err
	case !d.probed.challenged || d.OAuth.ClientID != "":
		return found, d.undiscoverable()
	}
	return provider{issuer: own, authorizeURL: own + "/authorize", tokenURL: own + "/token", registrationURL: own + "/register", pkce: true, guessed: true}, nil
}

func (d *discovery) undiscoverable() error {
	return d.unavailable("The server %q does not say who its provider is. Check that it uses OAuth; then set issuer, or %s.", d.Name, setEndpoints)
}

func (d *discovery) readProvider(ctx context.Context, at, issuer string) (provider, error) {
	found, err := d.readMetadata(ctx, at, issuer)
	if err == nil && found.issuer == "" {
		err = d.unavailable("The provider of %q, %s, publishes no metadata. Check that address, or %s.", d.Name, d.quote(at), setEndpoints)
	}
	return found, err
}

// readMetadata returns the zero provider if there is none at an address. What is there must be the issuer's.
func (d *discovery) readMetadata(ctx context.Context, at, issuer string) (provider, error) {
	address, err := d.endpoint(d.network, at)
	if err != nil {
		return provider{}, err
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	root, path := origin(address), strings.TrimSuffix(address.EscapedPath(), "/")
	document, err := d.firstDocument(ctx, "token_endpoint", []string{root + oauth + path, root + openID + path, root + path + openID}, d.toAnyone)
	if document == nil {
		return provider{}, err
	}
	found := provider{
		issuer:          mcpwire.GetString(document, "issuer"),
		authorizeURL:    mcpwire.GetString(document, "authorization_endpoint"),
		tokenURL:        mcpwire.GetString(document, "token_endpoint"),
		registrationURL: mcpwire.GetString(document, "registration_endpoint"),
		revocationURL:   mcpwire.GetString(document, "revocation_endpoint"),
		authMethods:     stringsOf(document, "token_endpoint_auth_methods_supported"),
		pkce:            slices.Contains(stringsOf(document, "code_challenge_methods_supported"), "S256"),
		offline:         slices.Contains(stringsOf(document, "scopes_supported"), offlineAccess),
		documents:       scalarOf(document, "client_id_metadata_document_supported") == "true",
		sendsIssuer:     scalarOf(document, "authorization_response_iss_parameter_supported") == "true",
	}
	if !sameIssuer(found.issuer, issuer) {
		next := "Tell the server's owner, or " + setEndpoints
		if len(d.resource.issuers) == 0 || isBelow(at, found.issuer) {
			next = "If you trust that provider, name it in issuer of the oauth block"
		}
		return provider{}, d.unavailable("The provider of %q, %s, says that it is \"%s\", so its metadata is not used. %s.", d.Name, d.quote(at), d.quote(found.issuer), next)
	}
	if len(found.revocationURL) > maxURLBytes {
		found.revocationURL = ""
	}
	return found, nil
}

// isBelow reports whether an address is an issuer's with one more segment.
func isBelow(address, issuer string) bool {
	segment, below := strings.CutPrefix(strings.TrimSuffix(address, "/"), strings.TrimSuffix(issuer, "/")+"/")
	return below && issuer != "" && !strings.ContainsAny(segment, `/\.%?#;`)
}

// sameIssuer overlooks a last slash, which many servers add: both spellings have their metadata at one address.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }
