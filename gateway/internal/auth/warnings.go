package auth

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// groupsSource is where groups are looked for.
type groupsSource struct{ issuer, claim string }

// noteGroups reports a token with no groups claim, where that can cost a deny. Providers leave the claim out for
// someone in no group, so the token is not refused, and the log has a user only when the groups go or never came.
func (s *Service) noteGroups(cat *catalog.Catalog, block string, id identity) {
	spec := cat.OIDC[block]
	source := groupsSource{spec.Issuer, spec.GroupsClaim}
	s.mu.Lock()
	s.grouped[source] = s.grouped[source] || !id.ungrouped
	s.mu.Unlock()
	if !id.ungrouped {
		return
	}
	stored, known := s.users.Lookup(id.user)
	if (!known || len(stored.Claims) > 0 && !id.issued.Before(stored.SignedInAt)) && usesClaims(cat) {
		s.Observer.Warn("auth.groups_missing", slog.String("user", id.user), slog.String("oidc", block),
			slog.String("claim", spec.GroupsClaim), slog.String("client", id.client), slog.Int("groups_lost", len(stored.Claims)))
	}
}

func usesClaims(cat *catalog.Catalog) bool {
	return anyValue(cat.Groups, func(group *catalog.Group) bool { return len(group.Claims) > 0 })
}

// Warnings say what an operator should put right about sign-in.
func (s *Service) Warnings() (warnings []string) {
	cat := s.served()
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("In oidc %q, ", name)+fmt.Sprintf(format, args...))
		}
		if anyOperates(cat.OIDC, spec.ClientID) {
			warn("the operator API takes the tokens of client_id %q, which AI clients may have been given. "+
				"Register another client, set it as login_client_id, and keep client_id out of operator_clients.", spec.ClientID)
		}
		if anyOperates(cat.OIDC, spec.MCPClientID) {
			warn("mcp_client_id %q is an operator's client in another oidc block, so it is not offered. Give AI clients one of their own.", spec.MCPClientID)
		}
		s.mu.Lock()
		found, looked := s.grouped[groupsSource{spec.Issuer, spec.GroupsClaim}]
		s.mu.Unlock()
		if looked && !found && usesClaims(cat) {
			warn("no token since this gateway started has had the claim %q, so none put anyone in a group or under its denies. "+
				"Check groups_claim, and what the identity provider sends.", spec.GroupsClaim)
		}
		if err := s.issuer(spec.Issuer).state.Load().err; err != nil {
			warn("the signing keys could not be fetched, so only those fetched earlier are known: %v.", err)
		}
	}
	return warnings
}
