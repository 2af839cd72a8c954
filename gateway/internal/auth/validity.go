package auth

import (
	"cmp"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

// Valid reports whether a principal that was authenticated earlier may still act. It does not look at a token's
// expiry, since it is also asked about sessions whose client has renewed its token.
func (s *Service) Valid(who Principal) bool { return s.check(who) == nil }

func (s *Service) check(who Principal) error {
	cat, holder := s.served(), cmp.Or(who.Actor, who.User)
	if who.Actor != "" {
		if err := s.ShutOut(who.User); err != nil {
			return err
		}
	}
	if who.Method == ByOperator {
		return nil
	}
	record, _ := s.users.Lookup(holder)
	switch {
	case cat.Users[holder].Disabled:
		return errDisabled(holder)
	case s.blocked(holder, record):
		return errBlocked(holder)
	case who.Method == ByAnonymous:
		if s.anonymous() != who.User {
			return errNoCredential
		}
	case !record.RevokedAt.IsZero() && !who.Issued.After(record.RevokedAt):
		return errRevoked(holder)
	case who.Method == ByKey:
		return s.checkKey(who, cat, record)
	case who.Method == ByAuthorization:
		return s.checkAuthorization(who, cat)
	default:
		return s.checkToken(who, cat)
	}
	return nil
}

// checkKey says why a key that once worked no longer does.
func (s *Service) checkKey(who Principal, cat *catalog.Catalog, user userRecord) error {
	record, found := s.keys.Lookup(strings.TrimPrefix(who.Credential, keyCredential))
	switch {
	case !found:
		return errUnknownKey
	case record.replaced():
		return refused("expiry", "the key was rotated, and expired on %s: use its successor", record.ExpiresAt.Format(time.DateOnly))
	case !record.ExpiresAt.IsZero() && time.Now().After(record.ExpiresAt):
		return refused("expiry", "the key expired on %s: ask for a new one", record.ExpiresAt.Format(time.DateOnly))
	}
	if err := checkClaimsAge(who.User, cat, user); err != nil || record.Maker == nil {
		return err
	}
	return s.checkMaker(*record.Maker, record.Role)
}

const checkClaimsMaxAge = "claims_max_age"

// claimsEnd returns when a user's stored groups go stale, or zero if they never do.
func claimsEnd(cat *catalog.Catalog, user userRecord) time.Time {
	if issuer := cat.OIDC[user.Issuer]; issuer != nil && issuer.ClaimsMaxAge > 0 {
		return user.SignedInAt.Add(time.Duration(issuer.ClaimsMaxAge))
	}
	return time.Time{}
}

func checkClaimsAge(name string, cat *catalog.Catalog, user userRecord) error {
	if end := claimsEnd(cat, user); !end.IsZero() && time.Now().After(end) {
		return refused(checkClaimsMaxAge, "%s has not signed in for %s, so their keys and join tokens are paused: run `fentaris login URL` once",
			name, cat.OIDC[user.Issuer].ClaimsMaxAge)
	}
	return nil
}

// checkToken says why a sign-in that once worked no longer does.
func (s *Service) checkToken(who Principal, cat *catalog.Catalog) error {
	switch spec := cat.OIDC[who.Issuer]; {
	case spec == nil, who.IssuerURL != "" && who.IssuerURL != spec.Issuer:
		return idp.ErrIssuerGone
	case who.Actor == "":
		return nil
	case s.roleOf(who.Actor) != catalog.RoleAdmin:
		return errNotAdmin
	}
	return checkClient(cat, who)
}

func errRevoked(user string) error {
	return refused("revoked", "the credentials of %s were revoked, and this one is no newer: sign in again, or ask an administrator", user)
}

func errDisabled(user string) error {
	return forbidden("disabled", "the user %s is disabled: ask an administrator", user)
}

// Standing returns the role that someone has now, who made a lasting decision with a credential, or says why their
// decisions no longer hold. A key's decisions end with it. A token's outlive it, and end with its user's standing or
// its client's. The time is zero for a decision that an earlier release stored.
func (s *Service) Standing(user, credential string, decided time.Time) (catalog.Role, error) {
	cat := s.served()
	record, _ := s.users.Lookup(user)
	if id, byKey := strings.CutPrefix(credential, keyCredential); byKey {
		key, _ := s.keys.Lookup(id)
		if err := s.check(Principal{User: user, Method: ByKey, Credential: credential, Issued: key.CreatedAt}); err != nil {
			return "", err
		}
		return key.Role, nil
	}
	client, byToken := strings.CutPrefix(credential, oidcCredential)
	// The client must be an operator's or the console's. Only an earlier release stored an unknown one.
	mayDecide := func(spec *catalog.OIDC) bool {
		return spec.Operates(client) || client == spec.ClientID || client == idp.UnknownClient
	}
	switch {
	case credential == string(ByOperator):
		return catalog.RoleAdmin, nil // The local operator, who holds the state folder.
	case !byToken:
		return "", refused("credential", "this gateway does not know the credential %.200q", credential)
	case cat.Users[user].Disabled:
		return "", errDisabled(user)
	case s.blocked(user, record):
		return "", errBlocked(user)
	case !decided.IsZero() && !decided.After(record.RevokedAt):
		return "", errRevoked(user)
	case !idp.AnyBlock(cat, mayDecide):
		return "", forbidden("client", "the client %.200q is no longer an operator's", client)
	}
	return s.roleOf(user), checkClaimsAge(user, cat, record)
}
