package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// RevokeKey ends a key within the rights of the caller, and every key that its holder can have got with it.
func (s *Service) RevokeKey(ctx context.Context, who Principal, id string) (revoked adminapi.Key, _ error) {
	err := records.Retry(ctx, func() error {
		row, err := s.manageable(ctx, who, id)
		if err != nil {
			return err
		}
		heirs, err := s.heirsOf(ctx, row)
		if err != nil {
			return err
		}
		old := row.Value
		writes, ended := []records.Write{s.keys.of(old).Deleting(row.Key).At(row.Revision)}, []string{row.Key}
		if slices.ContainsFunc(heirs, func(heir records.Row[keyRecord]) bool { return s.restsOn(who, heir.Key) }) {
			// The successor ends the overlap early. The record stays, so that anyone else can still end them both.
			old.endNow()
			writes[0], heirs = s.keys.of(old).Putting(row.Key, old).At(row.Revision), nil
		}
		if row.Value.replaced() && len(heirs) == 0 {
			return errNoSuchKey
		}
		var others []string
		for _, heir := range heirs {
			writes, ended = append(writes, s.keys.of(heir.Value).Deleting(heir.Key).At(heir.Revision)), append(ended, heir.Key)
			if !heir.Value.replaced() {
				others = append(others, heir.Key)
			}
		}
		for made := range s.madeWith(old.User, ended...) {
			if !slices.Contains(ended, made) {
				writes, others = append(writes, s.keys.limited.Deleting(made)), append(others, made)
			}
		}
		if revoked = s.describeKey(row.Key, row.Value); len(others) > 0 {
			revoked.Warning = fmt.Sprintf("The keys that were made with it, or that it rotated itself into, ended too: %s.", someKeys(others))
		}
		return s.DB.Commit(ctx, writes...)
	})
	return revoked, err
}

// endNow ends a key that has a successor, whatever another gateway's clock says.
func (k *keyRecord) endNow() { k.Hash, k.ExpiresAt = nil, earliest(k.ExpiresAt, time.Now().UTC()) }

// heirsOf returns the key that a key rotated itself into, the one that this rotated itself into, and so on.
func (s *Service) heirsOf(ctx context.Context, row records.Row[keyRecord]) (heirs []records.Row[keyRecord], err error) {
	for row.Value.RotatedItself {
		// Such a successor has the same limits, and so is of the same kind.
		if row, err = s.keys.of(row.Value).Row(ctx, row.Value.Successor); errors.Is(err, records.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		heirs = append(heirs, row)
	}
	return heirs, nil
}

// madeWith returns those of a user's keys that rest on any of the given ones.
func (s *Service) madeWith(user string, ids ...string) map[string]keyRecord {
	makers := map[string]bool{}
	for _, id := range ids {
		makers[keyCredential+id] = true
	}
	made := maps.Collect(s.keys.ownedBy(user))
	maps.DeleteFunc(made, func(_ string, key keyRecord) bool {
		return key.Maker == nil || !slices.ContainsFunc(s.lineage(*key.Maker), func(credential string) bool { return makers[credential] })
	})
	return made
}

// someKeys names keys in a sentence.
func someKeys(ids []string) string {
	const most = 10
	if slices.Sort(ids); len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:most], ", "), len(ids)-most)
	}
	return strings.Join(ids, ", ")
}
