package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/tokens"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	authorizationCredential = "authorization:"
	// maxAuthorizations is for each user. Clients abandon theirs without a word, so one more ends the longest unused.
	maxAuthorizations = 200
)

// Authorization is a client that a person has let in. It is the credential: its tokens come and go, and its sessions stay.
type Authorization struct {
	ID string `json:"id"`
	// Basis is the sign-in that it rests on, and which it can never exceed.
	Basis      Principal `json:"basis"`
	Client     string    `json:"client"`
	ClientName string    `json:"client_name,omitzero"`
	// Declared marks a client of the configuration, which has authorizations only while it is there.
	Declared bool     `json:"declared,omitzero"`
	Redirect string   `json:"redirect"`
	Audience Audience `json:"audience"`
	// ProviderSession names what the identity provider is asked about at each refresh, if there is a provider.
	ProviderSession string    `json:"provider_session,omitzero"`
	CreatedAt       time.Time `json:"created_at"`
}

// Principal returns who acts with one of its tokens, before a token for the operator API is given its role.
func (a Authorization) Principal() Principal {
	who := Principal{
		User: a.Basis.User, Method: ByAuthorization, Credential: authorizationCredential + a.ID, BasisCredential: a.Basis.Credential,
		Issued: a.Basis.Issued, Audience: a.Audience, Client: a.Client,
	}
	if !a.Basis.ActsAsUser() {
		who.Role = a.Basis.Role // A plan key's role takes MCP away, so it stays whatever the token is for.
	}
	return who
}

type authorizationRecord struct {
	Authorization
	Secrets tokens.Secrets `json:"secrets"`
	// ExpiresAt is the end of its code, and once that is redeemed the end of refresh_lifetime.
	ExpiresAt time.Time `json:"expires_at"`
}

// Expiry implements records.Expiring.
func (a authorizationRecord) Expiry() time.Time { return a.ExpiresAt }

// ends follows a refresh_lifetime that has been shortened, but not one that has grown.
func (a authorizationRecord) ends(server *catalog.OAuthServer) time.Time {
	return earliest(a.ExpiresAt, a.CreatedAt.Add(time.Duration(server.RefreshLifetime)))
}

// earliest takes a zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Authorize stores what a person has agreed to, and returns the code for it, and the authorizations with tokens that it
// has pushed out. The ticket comes back at each refresh.
func (s *Service) Authorize(ctx context.Context, agreed Authorization, challenge, ticket string) (code string, pushedOut []Authorization, _ error) {
	agreed.ID, agreed.CreatedAt = strings.ToLower(rand.Text()[:12]), time.Now().UTC()
	record := authorizationRecord{Authorization: agreed, ExpiresAt: agreed.CreatedAt.Add(tokens.CodeLifetime)}
	code = record.Secrets.IssueCode(agreed.ID, challenge, ticket)
	writes := []records.Write{s.authorizations.Creating(agreed.ID, record)}
	for _, surplus := range s.surplusOf(agreed.Basis.User) {
		if writes = append(writes, s.authorizations.Deleting(surplus.ID)); surplus.Secrets.Redeemed() {
			pushedOut = append(pushedOut, surplus.Authorization)
		}
	}
	return code, pushedOut, s.DB.Commit(ctx, writes...)
}

// surplusOf returns those of a user's authorizations that must go to make room for one more. Codes that were never
// redeemed go first, so that a page which asks again and again cannot push out the clients that are in use.
func (s *Service) surplusOf(user string) []authorizationRecord {
	own := s.authorizationsOf(user)
	slices.SortFunc(own, func(a, b authorizationRecord) int {
		return cmp.Or(a.Secrets.IssuedAt.Compare(b.Secrets.IssuedAt), a.CreatedAt.Compare(b.CreatedAt))
	})
	return own[:max(0, len(own)-maxAuthorizations+1)]
}

func (s *Service) authorizationsOf(user string) (own []authorizationRecord) {
	for _, record := range s.authorizationsByUser.Of(user) {
		own = append(own, record)
	}
	return own
}

// Authorizations lists those of one user, or of all if user is empty. It includes the ones that are only paused.
func (s *Service) Authorizations(user string) (list []Authorization) {
	for _, record := range s.authorizationsOf(user) {
		if record.Secrets.Redeemed() && !isOver(s.check(record.Basis)) {
			list = append(list, record.Authorization)
		}
	}
	slices.SortFunc(list, func(a, b Authorization) int {
		return cmp.Or(cmp.Compare(a.Basis.User, b.Basis.User), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// Describe returns an authorization as the operator API shows it.
func (s *Service) Describe(a Authorization) adminapi.Authorization {
	record, _ := s.authorizations.Lookup(a.ID)
	used := slices.MaxFunc([]time.Time{record.Secrets.IssuedAt, s.uses.Of(a.Principal().Credential)}, time.Time.Compare)
	described := adminapi.Authorization{
		ID: a.ID, User: a.Basis.User, Client: a.Client, ClientName: a.ClientName, Redirect: a.Redirect, Resource: a.Audience.Resource(s.Origin()),
		Created: a.CreatedAt, LastUsed: used.UTC(), Expires: s.Ends(a.Principal()).UTC(),
	}
	if err := s.check(a.Principal()); err != nil {
		described.Problem = err.Error()
	}
	return described
}

// RevokedSince reports whether all of a user's credentials were ended at or after a time.
func (s *Service) RevokedSince(user string, at time.Time) bool {
	record, _ := s.users.Lookup(user)
	return !at.After(record.RevokedAt)
}

// isOver reports whether a refusal is one that no later change can lift.
func isOver(err error) bool {
	return err != nil && slices.Contains([]string{"key", "token", "expiry", "revoked"}, refusalOf(err).check)
}

// ByProviderSession groups a user's authorizations by what they rest on, also the ones whose code is not yet redeemed.
func (s *Service) ByProviderSession(user string) map[string][]Authorization {
	used := map[string][]Authorization{}
	for _, record := range s.authorizationsOf(user) {
		used[record.ProviderSession] = append(used[record.ProviderSession], record.Authorization)
	}
	return used
}

// FindAuthorization takes an id, or a whole token: whoever finds a leaked one has only that.
func (s *Service) FindAuthorization(ctx context.Context, id string) (Authorization, bool, error) {
	record, found, err := s.authorizations.Find(ctx, tokens.AuthorizationID(id))
	return record.Authorization, found, err
}

// EndAuthorization ends one, with its tokens and sessions.
func (s *Service) EndAuthorization(ctx context.Context, id string) error {
	return s.authorizations.Delete(ctx, id)
}

// EndAuthorizations ends all of a user's, and returns how many had tokens.
func (s *Service) EndAuthorizations(ctx context.Context, user string) (ended int, err error) {
	if err := cmp.Or(username.Check(user), s.DB.Sync(ctx)); err != nil {
		return 0, err
	}
	for _, record := range s.authorizationsOf(user) {
		if err = errors.Join(err, s.EndAuthorization(ctx, record.ID)); record.Secrets.Redeemed() {
			ended++
		}
	}
	return ended, err
}

// Ends returns when the sign-in behind a principal ends at the latest, or zero if it never does.
func (s *Service) Ends(who Principal) time.Time {
	id, authorized := strings.CutPrefix(who.Credential, authorizationCredential)
	if !authorized {
		return who.Expires
	}
	record, found := s.authorizations.Lookup(id)
	server := s.served().OAuthServer
	if !found || server == nil {
		return time.Now()
	}
	return earliest(record.ends(server), s.keyEnd(record.Basis))
}
