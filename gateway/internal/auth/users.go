package auth

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// signInPrecision is how stale a stored sign-in time may be, so that every renewed token does not cost a write.
const signInPrecision = 10 * time.Minute

// userRecord is what sign-ins and revocations leave of a user. It lies outside the catalog, so no rollback touches it.
type userRecord struct {
	// Claims are the groups that the newest token listed.
	Claims     []string  `json:"claims,omitempty"`
	Issuer     string    `json:"issuer,omitzero"`
	SignedInAt time.Time `json:"signed_in_at,omitzero"`
	// RevokedAt ends every credential that was issued until then.
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	// Known says that the name was someone's when it was revoked, and no slip of the keyboard.
	Known bool `json:"known,omitzero"`
}

// Subject returns the user with the groups that membership and stored claims give them.
func (s *Service) Subject(snapshot *live.Snapshot, user string) catalog.Subject {
	record, _ := s.users.Lookup(user)
	return snapshot.Policy.Subject(user, record.Claims)
}

// Claims returns the stored claims of every user who has signed in.
func (s *Service) Claims() map[string][]string {
	claims := map[string][]string{}
	for user, record := range s.users.All() {
		if record.Issuer != "" {
			claims[user] = record.Claims
		}
	}
	return claims
}

// storeSignIn stores a token's claims, unless a newer token has been seen: an old one brings no group back.
func (s *Service) storeSignIn(ctx context.Context, id idp.Identity) error {
	precision := signInPrecision
	if id.Spec.ClaimsMaxAge > 0 {
		precision = min(precision, time.Duration(id.Spec.ClaimsMaxAge)/10)
	}
	stored, _ := s.users.Lookup(id.User)
	unchanged := stored.Issuer == id.Block && slices.Equal(stored.Claims, id.Groups) && id.Issued.Sub(stored.SignedInAt) < precision
	if unchanged || !id.Issued.After(stored.RevokedAt) {
		return nil
	}
	return s.changeUser(ctx, id.User, func(record *userRecord) {
		if !id.Issued.Before(record.SignedInAt) {
			record.Claims, record.Issuer, record.SignedInAt = id.Groups, id.Block, id.Issued.UTC()
		}
	})
}

func (s *Service) changeUser(ctx context.Context, user string, change func(*userRecord)) error {
	_, err := s.users.Upsert(ctx, user, func(record *userRecord, _ bool) error {
		change(record)
		return nil
	})
	return err
}

// roleOf returns the strongest role of the user's groups.
func (s *Service) roleOf(user string) catalog.Role {
	var role catalog.Role
	snapshot := s.Catalog.Current()
	for _, name := range s.Subject(snapshot, user).Groups {
		if group := snapshot.Catalog.Groups[name]; group != nil && group.Role != "" && role != catalog.RoleAdmin {
			role = group.Role
		}
	}
	return role
}

// logMissingGroups reports a token with no groups claim, where that can cost a deny. Providers leave the claim out for
// someone in no group, so the token is not refused, and the log has a user only when the groups go or never came.
func (s *Service) logMissingGroups(id idp.Identity) {
	stored, known := s.users.Lookup(id.User)
	if id.Ungrouped && (!known || len(stored.Claims) > 0 && !id.Issued.Before(stored.SignedInAt)) && idp.UsesGroups(s.served()) {
		s.Observer.Warn("auth.groups_missing", slog.String("user", id.User), slog.String("oidc", id.Block),
			slog.String("claim", id.Spec.GroupsClaim), slog.String("client", id.Client), slog.Int("groups_lost", len(stored.Claims)))
	}
}
