package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// endOfTime is a blocked user's RevokedAt, so that a gateway which knows nothing of blocks refuses them too.
var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// blockRecord shuts a user out until it is deleted. It has a kind of its own, because an older gateway can reset RevokedAt.
type blockRecord struct {
	At time.Time `json:"at"`
	By string    `json:"by"`
}

// RevokeUser ends the user's keys and every token issued so far, and returns how many keys there were.
func (s *Service) RevokeUser(ctx context.Context, user string) (int, error) {
	if err := username.Check(user); err != nil {
		return 0, err
	}
	// This one write ends them all. Deleting the keys only tidies up.
	err := s.changeUser(ctx, user, func(record *userRecord) {
		if now := time.Now().UTC(); now.After(record.RevokedAt) {
			record.RevokedAt = now
		}
	})
	if err != nil {
		return 0, err
	}
	count := 0
	var writes []records.Write
	for id, key := range s.keys.ownedBy(user) {
		if writes = append(writes, s.keys.of(key).Deleting(id)); !key.replaced() {
			count++
		}
	}
	if len(writes) == 0 {
		return 0, nil
	}
	return count, s.DB.Commit(ctx, writes...)
}

// KeepKnown has a revoked user stay among those who are known, though nothing else is left of them.
func (s *Service) KeepKnown(ctx context.Context, user string) error {
	return s.changeUser(ctx, user, func(record *userRecord) { record.Known = true })
}

// BlockUser refuses every credential of a user, also later ones. RevokeUser tidies up after it.
func (s *Service) BlockUser(ctx context.Context, user, by string) error {
	if err := username.Check(user); err != nil {
		return err
	}
	return s.setBlock(ctx, user, func(block records.Row[blockRecord]) (records.Write, time.Time, error) {
		if block.Revision == 0 {
			block.Value = blockRecord{At: time.Now().UTC(), By: by}
		}
		return s.blocks.Putting(user, block.Value), endOfTime, nil
	})
}

// UnblockUser accepts the credentials that a user gets from now on.
func (s *Service) UnblockUser(ctx context.Context, user string) error {
	var lifted time.Time
	err := s.setBlock(ctx, user, func(block records.Row[blockRecord]) (none records.Write, _ time.Time, _ error) {
		if lifted = time.Now().UTC(); block.Revision == 0 {
			return none, lifted, fmt.Errorf("%s is not blocked: `fentaris user list` shows who is", user)
		}
		return s.blocks.Deleting(user), lifted, nil
	})
	if err != nil {
		return err
	}
	// A token says only in which second it was issued, so one from the rest of this second would still be refused.
	time.Sleep(time.Until(lifted.Truncate(time.Second).Add(time.Second)))
	return nil
}

// setBlock changes a user's block and their RevokedAt in one commit. The row has no revision if they are not blocked.
func (s *Service) setBlock(ctx context.Context, user string, change func(records.Row[blockRecord]) (_ records.Write, revokedAt time.Time, _ error)) error {
	return records.Retry(ctx, func() error {
		row, err := s.users.Row(ctx, user)
		if err != nil && !errors.Is(err, records.ErrNotFound) {
			return err
		}
		block, err := s.blocks.Row(ctx, user)
		if err != nil && !errors.Is(err, records.ErrNotFound) {
			return err
		}
		var write records.Write
		if write, row.Value.RevokedAt, err = change(block); err != nil {
			return err
		}
		return s.DB.Commit(ctx, write.At(block.Revision), s.users.Putting(user, row.Value).At(row.Revision))
	})
}

// Blocked reports whether a user is blocked.
func (s *Service) Blocked(user string) bool {
	_, found := s.blocks.Lookup(user)
	return found
}

// blocked spares the look-up for all who were never revoked, which a blocked user always was.
func (s *Service) blocked(user string, record userRecord) bool {
	return !record.RevokedAt.IsZero() && s.Blocked(user)
}

// ShutOut says why nothing may be done in a user's name, or returns nil.
func (s *Service) ShutOut(user string) error {
	switch {
	case s.served().Users[user].Disabled:
		return errDisabled(user)
	case s.Blocked(user):
		return errBlocked(user)
	}
	return nil
}

func errBlocked(user string) error {
	return forbidden("blocked", "the user %s is blocked: ask an administrator", user)
}
