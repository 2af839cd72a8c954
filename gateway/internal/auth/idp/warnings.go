package idp

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// groupsSource is where groups are looked for.
type groupsSource struct{ issuer, claim string }

// observations are what an issuer's tokens have shown, each with the oidc block that it was seen under. An apply makes
// new blocks, and so starts afresh.
type observations struct {
	// twoNames is a person with two names, and ownClientsToken an access token that was issued to client_id.
	twoNames, ownClientsToken atomic.Pointer[catalog.OIDC]
	// silentUserinfo is a sign-in whose groups could not be told, since the last whose could.
	silentUserinfo atomic.Pointer[catalog.OIDC]
	// refusedClient is a refusal of the gateway's own client, since the provider last gave it a token.
	refusedClient atomic.Pointer[catalog.OIDC]
	signIn        atomic.Pointer[lastSignIn]
}

// observe notes what an accepted token shows.
func (p *Providers) observe(id Identity) {
	if !id.isIDToken && id.Client == id.Spec.ClientID {
		p.issuer(id.Spec.Issuer).seen.ownClientsToken.Store(id.Spec)
	}
	source := groupsSource{id.Spec.Issuer, id.Spec.GroupsClaim}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grouped[source] = p.grouped[source] || !id.Ungrouped
}

// NoteClient notes whether a provider has just refused the gateway's own client, or has given it tokens.
func (p *Providers) NoteClient(spec *catalog.OIDC, refused bool) {
	if seen := &p.issuer(spec.Issuer).seen; refused {
		seen.refusedClient.Store(spec)
	} else {
		seen.refusedClient.Store(nil)
	}
}

type lastSignIn struct {
	spec        *catalog.OIDC
	refreshable bool
}

// Warnings say what an operator should put right about sign-in.
func (p *Providers) Warnings() (warnings []string) {
	cat := p.Catalog()
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		seen := &p.issuer(spec.Issuer).seen
		for _, warning := range []string{
			warnOfOwnClient(cat, spec, seen), warnOfMCPClient(cat, spec), warnOfNoClient(cat, spec), warnOfNoRefresh(cat, spec, seen),
			warnOfRefusedClient(spec, seen), warnOfTwoNames(spec, seen), warnOfUserinfo(spec, seen), p.warnOfNoGroups(cat, spec), p.warnOfKeys(spec),
		} {
			if warning != "" {
				warnings = append(warnings, fmt.Sprintf("In oidc %q, %s", name, warning))
			}
		}
	}
	return warnings
}

func warnOfOwnClient(cat *catalog.Catalog, spec *catalog.OIDC, seen *observations) string {
	if !anyOperates(cat, spec.ClientID) {
		return ""
	}
	takes := fmt.Sprintf("the operator API takes the tokens of client_id %q", spec.ClientID)
	const apart = "Register another client, set it as login_client_id, and keep client_id out of operator_clients."
	switch implied := spec.LoginClientID == "" && !slices.Contains(spec.OperatorClients, spec.ClientID); {
	case implied && cat.OAuthServer == nil && spec.ClientSecret != "":
		return takes + ", and `fentaris login` uses it without its secret, which few providers allow. Add an oauth_server block, or register a public client and set it as login_client_id."
	case implied && cat.OAuthServer != nil && spec.ClientSecret == "":
		return takes + ", which is public, so an AI client could sign in with it at the provider. Make it confidential there, and set client_secret."
	case implied && cat.OAuthServer != nil && seen.ownClientsToken.Load() != spec:
		return "" // Only the gateway has the secret, and nothing shows that the provider does without it.
	}
	return takes + ", which AI clients may have been given. " + apart
}

func warnOfMCPClient(cat *catalog.Catalog, spec *catalog.OIDC) string {
	switch {
	case anyOperates(cat, spec.MCPClientID):
		return fmt.Sprintf("mcp_client_id %q is an operator's client in another oidc block, so it is not offered. Give AI clients one of their own.", spec.MCPClientID)
	case spec.MCPClientID != "" && cat.OAuthServer != nil && cat.OAuthServer.Clients[spec.MCPClientID] == nil:
		return fmt.Sprintf("mcp_client_id %q is the provider's, and AI clients now sign in at the gateway, which does not know it. "+
			"Have people run `fentaris connect` again and remove the attribute, or declare that client in oauth_server.", spec.MCPClientID)
	}
	return ""
}

// warnOfNoClient spares a block that is only for machines' tokens, beside one that signs people in.
func warnOfNoClient(cat *catalog.Catalog, spec *catalog.OIDC) string {
	forPeople := len(spec.Scopes) > 0 || spec.LoginClientID != "" || spec.MCPClientID != ""
	if cat.OAuthServer == nil || AnyBlock(cat, func(other *catalog.OIDC) bool {
		return signsPeopleIn(other) && (other.Issuer == spec.Issuer || !forPeople)
	}) {
		return ""
	}
	return "there is no client_id, so the gateway cannot sign anyone in with this provider. Register a web client there, and set client_id and client_secret."
}

func warnOfNoRefresh(cat *catalog.Catalog, spec *catalog.OIDC, seen *observations) string {
	const so = "the gateway cannot ask whether a person has been dismissed, and their clients go on until refresh_lifetime has passed."
	last := seen.signIn.Load()
	signedIn := last != nil && last.spec == spec
	switch {
	case cat.OAuthServer == nil || !signsPeopleIn(spec) || spec.ClaimsMaxAge > 0 || signedIn && last.refreshable:
	case !slices.ContainsFunc(spec.Scopes, isOffline) && spec.AuthorizeParams["access_type"] != "offline":
		return "scopes lacks offline_access, without which most providers give no refresh token. Then " + so + " Add that scope, or set claims_max_age."
	case signedIn:
		return "the provider gave no refresh token at the last sign-in, so " + so + " Allow the client refresh tokens there, or set claims_max_age."
	}
	return ""
}

func warnOfRefusedClient(spec *catalog.OIDC, seen *observations) string {
	if seen.refusedClient.Load() != spec {
		return ""
	}
	return "the provider refuses the gateway's client, so no one can sign in or renew a sign-in there. Check client_id and client_secret, which may have expired."
}

func warnOfTwoNames(spec *catalog.OIDC, seen *observations) string {
	if seen.twoNames.Load() != spec {
		return ""
	}
	return fmt.Sprintf("someone was refused because their ID token and their access token differ in %q. Set user_claim to a claim that is the same in both.", spec.UserClaim)
}

func warnOfUserinfo(spec *catalog.OIDC, seen *observations) string {
	if seen.silentUserinfo.Load() != spec {
		return ""
	}
	return fmt.Sprintf("an ID token lacked %q and the userinfo endpoint did not answer, so someone was refused, or let in with no groups. "+
		"Let the gateway use that endpoint, or have the provider put the claim in ID tokens.", spec.GroupsClaim)
}

func (p *Providers) warnOfNoGroups(cat *catalog.Catalog, spec *catalog.OIDC) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found, looked := p.grouped[groupsSource{spec.Issuer, spec.GroupsClaim}]; !looked || found || !UsesGroups(cat) {
		return ""
	}
	return fmt.Sprintf("no token since this gateway started has had the claim %q, so none put anyone in a group or under its denies. "+
		"Check groups_claim, and what the identity provider sends.", spec.GroupsClaim)
}

func (p *Providers) warnOfKeys(spec *catalog.OIDC) string {
	if err := p.issuer(spec.Issuer).state.Load().err; err != nil {
		return fmt.Sprintf("the signing keys could not be fetched, so only those fetched earlier are known: %v.", err)
	}
	return ""
}
