package idp

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// ResourceMetadata tells clients where to sign in, as which client and with what scopes. It names no resource yet.
func ResourceMetadata(cat *catalog.Catalog, origin string) adminapi.ResourceMetadata {
	metadata := adminapi.ResourceMetadata{
		ResourceName: "Fentaris", BearerMethods: []string{"header"},
		ClientIDs: map[string]string{}, MCPClientIDs: map[string]string{}, Logins: map[string]adminapi.Login{},
	}
	if cat.OAuthServer != nil {
		// Clients take the first. It has no entry in ClientIDs, where an older `fentaris login` would count it as a provider.
		metadata.AuthorizationServers = []string{origin}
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
		if spec.MCPClientID != "" && !anyOperates(cat, spec.MCPClientID) {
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
