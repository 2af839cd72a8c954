package auth

import (
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Users describes everyone who is known here, and the others, sorted by name. It leaves their devices to the caller.
func (s *Service) Users(others []string) []adminapi.User {
	snapshot, known := s.Catalog.Current(), map[string]*adminapi.User{}
	named := func(name string) *adminapi.User {
		if known[name] == nil {
			known[name] = &adminapi.User{User: name}
		}
		return known[name]
	}
	for _, name := range slices.Concat(others, snapshot.Policy.Directory(nil).Users(), s.uses.Users(), []string{s.anonymous()}) {
		named(name)
	}
	for name, record := range s.users.All() {
		if record.Issuer != "" || record.Known {
			named(name)
		}
	}
	for name, block := range s.blocks.All() {
		user := named(name)
		user.Blocked, user.BlockedAt, user.BlockedBy = true, block.At, block.By
	}
	for id, key := range s.keys.ownedBy("") {
		if user := named(key.User); !isOver(s.check(key.principal(id))) {
			user.Keys++
		}
	}
	for _, authorization := range s.Authorizations("") {
		named(authorization.Basis.User).Authorizations++
	}
	delete(known, "")

	users := make([]adminapi.User, 0, len(known))
	for _, name := range slices.Sorted(maps.Keys(known)) {
		user := *known[name]
		record, _ := s.users.Lookup(name)
		user.Groups, user.Disabled = s.Subject(snapshot, name).Groups, snapshot.Catalog.Users[name].Disabled
		user.LastUsed, user.SignedInAt = s.uses.OfUser(name), record.SignedInAt
		if !user.Blocked {
			user.RevokedAt = record.RevokedAt
		}
		user.Status = statusOf(user, checkClaimsAge(name, snapshot.Catalog, record) != nil)
		users = append(users, user)
	}
	return users
}

func statusOf(user adminapi.User, claimsTooOld bool) adminapi.UserStatus {
	backSince := func(revoked time.Time) bool {
		return user.Keys > 0 || user.LastUsed.After(revoked) || user.SignedInAt.After(revoked)
	}
	switch {
	case user.Blocked:
		return adminapi.UserBlocked
	case user.Disabled:
		return adminapi.UserDisabled
	case !user.RevokedAt.IsZero() && !backSince(user.RevokedAt):
		return adminapi.UserRevoked
	case claimsTooOld:
		return adminapi.UserPaused
	}
	return adminapi.UserActive
}
