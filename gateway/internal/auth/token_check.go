package auth

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/tokens"
)

const maxCachedRedirects = 20_000

var (
	errUnknownToken = refused("token", "the token is unknown, has expired or was revoked: sign in again")
	errNoIssuing    = refused("issuer", "this gateway no longer issues tokens: use a key, or sign in with its identity provider")
)

// oauthServer gives every lifetime as zero while the gateway issues no tokens.
func (s *Service) oauthServer() *catalog.OAuthServer {
	return cmp.Or(s.served().OAuthServer, &catalog.OAuthServer{})
}

func (s *Service) byAccessToken(ctx context.Context, token string) (Principal, error) {
	id := tokens.AuthorizationID(token)
	record, _ := s.authorizations.Lookup(id)
	issued, found := record.Secrets.FindAccess(token)
	if !found {
		// Another gateway may have just issued it.
		if err := s.DB.Sync(ctx); err != nil {
			return Principal{}, err
		}
		record, _ = s.authorizations.Lookup(id)
		issued, found = record.Secrets.FindAccess(token)
	}
	if !found || !time.Now().Before(issued.ExpiresAt) {
		return Principal{}, errUnknownToken
	}
	who := record.Principal()
	who.Audience, who.Expires = Audience(issued.Audience), issued.ExpiresAt
	return who, nil
}

// checkAuthorization says why an authorization that once worked no longer does.
func (s *Service) checkAuthorization(who Principal, cat *catalog.Catalog) error {
	record, found := s.authorizations.Lookup(strings.TrimPrefix(who.Credential, authorizationCredential))
	switch {
	case !found:
		return errUnknownToken
	case who.Actor != "" && s.roleUnder(record.Basis) != catalog.RoleAdmin:
		return errNotAdmin
	}
	return s.checkRecord(&record, cat)
}

func (s *Service) checkRecord(record *authorizationRecord, cat *catalog.Catalog) error {
	switch server := cat.OAuthServer; {
	case server == nil:
		return errNoIssuing
	case !time.Now().Before(record.ends(server)):
		return refused("refresh_lifetime", "the sign-in is older than refresh_lifetime: sign in again")
	case record.Declared && server.Clients[record.Client] == nil:
		return refused("client", "this gateway no longer declares the client %q: ask an administrator", record.Client)
	case !record.Declared && record.Client != catalog.LoginClient && !s.allowsRedirect(server, record.Redirect):
		return refused("client", "allowed_redirects no longer lets this client in: ask an administrator")
	}
	return s.CheckBasis(record.Basis)
}

// allowsRedirect remembers which settings have allowed a redirect: matching costs more than all the rest of a check.
func (s *Service) allowsRedirect(server *catalog.OAuthServer, redirect string) bool {
	if !server.LimitRedirects {
		return true
	}
	if under, _ := s.redirects.Peek(redirect); under == server {
		return true
	}
	allowed := server.AllowsRedirect(redirect)
	if allowed {
		s.redirects.Add(redirect, server)
	}
	return allowed
}

// CheckBasis says why no authorization can rest on a sign-in. One at a provider counts while its groups are fresh.
func (s *Service) CheckBasis(basis Principal) error {
	if err := s.check(basis); err != nil || basis.Method != ByOIDC {
		return err
	}
	user, _ := s.users.Lookup(basis.User)
	if end := claimsEnd(s.served(), user); !end.IsZero() && !time.Now().Before(end) {
		return refused(checkClaimsMaxAge, "the identity provider has not confirmed the groups of %s within claims_max_age: sign in again", basis.User)
	}
	return nil
}

// roleUnder returns the role that a sign-in has now.
func (s *Service) roleUnder(basis Principal) catalog.Role {
	if basis.Method == ByOIDC {
		return s.roleOf(basis.User)
	}
	return basis.Role
}

// keyEnd returns when the key behind a sign-in ends, or zero if it never does or there is none.
func (s *Service) keyEnd(basis Principal) time.Time {
	if basis.Method != ByKey {
		return time.Time{}
	}
	key, _ := s.keys.Lookup(strings.TrimPrefix(basis.Credential, keyCredential))
	return key.ExpiresAt
}
