package auth

import (
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Standing returns the role that someone has now, who made a lasting decision with a credential, or says why their
// decisions no longer hold. A key's decisions end with it. A token's outlive it, and end with its user's standing or
// its client's. The time is zero for a decision that an earlier release stored.
func (s *Service) Standing(user, credential string, decided time.Time) (catalog.Role, error) {
	cat := s.Catalog.Current().Catalog
	record, _ := s.users.Lookup(user)
	if id, byKey := strings.CutPrefix(credential, keyCredential); byKey {
		key, _ := s.keys.Lookup(id)
		if err := s.check(Principal{User: user, Method: ByKey, Credential: credential, Issued: key.CreatedAt}); err != nil {
			return "", err
		}
		return key.Role, nil
	}
	client, byToken := strings.CutPrefix(credential, oidcCredential)
	switch {
	case !byToken:
		return catalog.RoleAdmin, nil // The local operator, who holds the state folder.
	case cat.Users[user].Disabled:
		return "", errDisabled(user)
	case !decided.IsZero() && !decided.After(record.RevokedAt):
		return "", errRevoked(user)
	case !canDecide(cat.OIDC, client):
		return "", forbidden("client", "the client %.200q is no longer an operator's", client)
	}
	return s.roleOf(user), checkClaimsAge(user, cat, record)
}

// canDecide reports whether a client is an operator's or the console's. Only an earlier release stored an unknown one.
func canDecide(issuers map[string]*catalog.OIDC, client string) bool {
	for _, spec := range issuers {
		if spec.Operates(client) || client == spec.ClientID || client == unknownClient {
			return true
		}
	}
	return false
}
