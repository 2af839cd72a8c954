package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// rotation is a key on its way out, and its successor.
type rotation struct {
	oldID, nextID string
	old, next     keyRecord
}

// RotateKey stores a successor and shortens the old key's life, in one commit.
func (s *Service) RotateKey(ctx context.Context, who Principal, request adminapi.KeyRotation) (rotated adminapi.RotatedKey, _ error) {
	overlap := adminapi.DefaultOverlap
	if request.Overlap != nil {
		overlap = time.Duration(*request.Overlap)
	}
	admitted := who.IsAdmin()
	err := records.Retry(ctx, func() error {
		row, err := s.manageable(ctx, who, request.ID)
		if err != nil {
			return err
		}
		// The successor is newer than a revocation of its user, so none may come between the check and the commit.
		user, err := s.users.Row(ctx, row.Value.User)
		if err != nil && !errors.Is(err, records.ErrNotFound) {
			return err
		}
		if err := s.checkRotatable(row, user.Value, overlap); err != nil {
			return err
		}
		r := rotation{oldID: row.Key, old: row.Value}
		capped, err := s.draftSuccessor(&r, who, time.Duration(request.Expires))
		if err == nil && !admitted {
			admitted, err = true, s.admitKey(ctx, who)
		}
		if err != nil {
			return err
		}
		r.nextID, rotated.Token = r.next.mint()
		r.old.Successor, r.old.ExpiresAt = r.nextID, earliest(r.old.ExpiresAt, r.next.CreatedAt.Add(overlap))
		if overlap == 0 {
			r.old.endNow()
		}
		if r.old.RotatedItself {
			r.next.KeptUntil = r.old.Expiry()
		}
		writes, fate, err := s.settleMadeKeys(ctx, r)
		if err != nil {
			return err
		}
		rotated.Key, rotated.Replaces = s.describeKey(r.nextID, r.next), s.describeKey(r.oldID, r.old)
		rotated.Warning = strings.TrimSpace(capped + " " + fate)
		return s.DB.Commit(ctx, append(writes, s.users.Checking(r.old.User).At(user.Revision),
			s.keys.of(r.old).Putting(r.oldID, r.old).At(row.Revision), s.keys.of(r.next).Creating(r.nextID, r.next))...)
	})
	if err != nil {
		return adminapi.RotatedKey{}, err
	}
	return rotated, nil
}

func (s *Service) checkRotatable(row records.Row[keyRecord], user userRecord, overlap time.Duration) error {
	key := row.Value
	err := s.check(key.principal(row.Key))
	if err == nil && !key.CreatedAt.After(user.RevokedAt) {
		err = errRevoked(key.User)
	}
	switch {
	case key.Successor != "":
		return fmt.Errorf("the key %s was rotated already: rotate its successor, %s", row.Key, key.Successor)
	case err != nil:
		return fmt.Errorf("only a key that works can be rotated, and %s does not: %s", row.Key, err.Error())
	case overlap == 0:
		return nil
	}
	return s.checkRoomForKey(key.User)
}

// draftSuccessor gives the successor the old key's bounds, or a new life, within what the caller could create.
func (s *Service) draftSuccessor(r *rotation, who Principal, life time.Duration) (warning string, _ error) {
	r.next = r.old
	if r.next.CreatedAt = time.Now().UTC(); r.next.CreatedAt.Before(r.old.CreatedAt) {
		r.next.CreatedAt = r.old.CreatedAt // Another gateway's clock is ahead.
	}
	if life > 0 {
		r.next.ExpiresAt = r.next.CreatedAt.Add(life)
	}
	switch {
	case who.IsAdmin():
	case who.Credential == keyCredential+r.oldID:
		r.old.RotatedItself = true
		return r.next.endBy(r.old.ExpiresAt), nil
	case s.restsOn(who, r.oldID):
		return "", forbidden("role", "your credential was made with the key %s, and would take the successor with it when that ends: rotate it with its own token in FENTARIS_TOKEN", r.oldID)
	case r.old.Maker == nil || !slices.Contains(s.lineage(*r.old.Maker), who.Credential) || who.Method == ByOIDC:
		r.next.Maker = &who
		if err := s.checkMayMake(who); err != nil {
			return "", err
		}
	}
	if r.next.Maker == nil {
		return "", nil
	}
	return r.next.endBy(s.Ends(*r.next.Maker)), nil
}

// settleMadeKeys hands the keys that were made with the old key to its successor, where that rests on the same ground.
// The others end with the old key, and all do if it ends at once, as one that has leaked would.
func (s *Service) settleMadeKeys(ctx context.Context, r rotation) (writes []records.Write, fate string, _ error) {
	var handed, ending []string
	for id := range s.madeWith(r.old.User, r.oldID) {
		row, err := s.keys.limited.Row(ctx, id)
		if errors.Is(err, records.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, "", err
		}
		key := row.Value
		switch works := !key.replaced(); {
		case r.old.replaced():
			writes = append(writes, s.keys.limited.Deleting(id))
			if works {
				ending = append(ending, id)
			}
			continue
		case !works:
			continue
		case r.keepsGround() && s.madeWithKeysAlone(key, r.oldID):
			if key.endBy(r.next.ExpiresAt); key.Maker.Credential == keyCredential+r.oldID {
				key.Maker = new(r.next.principal(r.nextID))
			}
			handed = append(handed, id)
		default:
			key.endBy(r.old.ExpiresAt)
			ending = append(ending, id)
		}
		writes = append(writes, s.keys.limited.Putting(id, key).At(row.Revision))
	}
	if len(handed) > 0 {
		fate = fmt.Sprintf("These keys were made with the old key, and now rest on its successor: %s. Revoke any that you do not know. ", someKeys(handed))
	}
	if len(ending) > 0 {
		fate += fmt.Sprintf("These keys were made with the old key, and end with it: %s.", someKeys(ending))
	}
	return writes, fate, nil
}

// keepsGround reports whether the successor rests on what the old key does.
func (r rotation) keepsGround() bool {
	return r.old.Maker == r.next.Maker || r.old.Maker != nil && r.old.Maker.Credential == r.next.Maker.Credential
}

// madeWithKeysAlone reports whether no authorization, which would end with the old key, lies between the two.
func (s *Service) madeWithKeysAlone(key keyRecord, oldID string) bool {
	for _, credential := range s.lineage(*key.Maker) {
		if id, isKey := strings.CutPrefix(credential, keyCredential); !isKey || id == oldID {
			return isKey
		}
	}
	return false
}
