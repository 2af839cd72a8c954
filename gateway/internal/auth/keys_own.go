package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// maxMakers bounds the credentials that a key rests on, each made by the next, and so the look-ups of a check.
	maxMakers = 4
	// maxKeysPerHour bounds the keys that a user who is no admin makes or rotates.
	maxKeysPerHour = 100
)

// CreateOwnKey stores a key that someone who is no admin makes for themselves. It can do no more than they can, and
// ends with the credential that they hold.
func (s *Service) CreateOwnKey(ctx context.Context, who Principal, request adminapi.KeyRequest) (none adminapi.NewKey, _ error) {
	if request.User != who.User {
		return none, forbidden("role", "making a key for another user needs the admin role: leave out the name to make one of your own")
	}
	record, err := s.draftKey(request)
	if err != nil {
		return none, err
	}
	record.Maker = &who
	if err := cmp.Or(checkWithin(who, record), s.checkMayMake(who)); err != nil {
		return none, err
	}
	if err := s.admitKey(ctx, who); err != nil {
		return none, err
	}
	warning := record.endBy(s.Ends(who))
	return s.storeKey(ctx, record, warning)
}

// checkWithin says why a key can do more than someone who is no admin.
func checkWithin(who Principal, key keyRecord) error {
	switch {
	case !who.ActsAsUser() || !who.Audience.Covers(OperatorAPI):
		return forbidden("role", "a plan key, or a credential for MCP alone, manages no keys: use `fentaris login URL`, or a key with no role")
	case key.Role != "" && key.Role != who.Role:
		return forbidden("role", "a key with the %s role is beyond your own rights, so this needs the admin role: ask an administrator", key.Role)
	}
	return nil
}

func (s *Service) checkMayMake(who Principal) error {
	if len(s.lineage(who)) > maxMakers {
		return fmt.Errorf("your credential is the last of more than %d that were each made with the one before, and makes no more: use an earlier one", maxMakers)
	}
	return nil
}

func (s *Service) admitKey(ctx context.Context, who Principal) error {
	full, err := s.DB.Admit(ctx, store.Quota{Key: "keys/" + who.User, Limit: maxKeysPerHour, Per: time.Hour})
	if full != nil {
		return fault.New(fault.RateLimited, "a user makes or rotates at most %d keys an hour: try again in %s.", maxKeysPerHour, full.RetryAfter.Round(time.Second))
	}
	return err
}

// endBy has a key expire no later than the sign-in behind it, and returns a warning if that cuts it short.
func (k *keyRecord) endBy(end time.Time) (warning string) {
	if earliest(k.ExpiresAt, end).Equal(k.ExpiresAt) {
		return ""
	}
	k.ExpiresAt = end.UTC()
	return fmt.Sprintf("The key expires at %s, since it cannot outlast the key or sign-in that it is made with. An admin can make a longer one.", k.ExpiresAt.Format(time.RFC3339))
}

// checkMaker says why a key that someone made for themselves has lost its ground.
func (s *Service) checkMaker(maker Principal, role catalog.Role) error {
	if err := s.check(maker); isOver(err) {
		return refused(refusalOf(err).check, "the key was made with %s, which has expired or was revoked, and has ended with it: make a new key", maker.Credential)
	} else if err != nil {
		return refused(refusalOf(err).check, "the key was made with %s, and works only while that does: %v", maker.Credential, err)
	}
	// No key with a role makes keys of this kind, so the role was a group's.
	if role != "" && s.roleOf(maker.User) == "" {
		return forbidden("role", "the key's %s role came from a group that %s is no longer in: ask an administrator", role, maker.User)
	}
	return nil
}

// lineage returns a principal's credential and all that it rests on, nearest first.
func (s *Service) lineage(who Principal) (credentials []string) {
	for next := &who; next != nil && len(credentials) <= maxMakers+1; next = s.behind(*next) {
		credentials = append(credentials, next.Credential)
	}
	return credentials
}

// behind returns who made a principal's credential, if it rests on theirs.
func (s *Service) behind(who Principal) *Principal {
	if id, isKey := strings.CutPrefix(who.Credential, keyCredential); isKey {
		key, _ := s.keys.Lookup(id)
		return key.Maker
	}
	if record, found := s.authorizations.Lookup(strings.TrimPrefix(who.Credential, authorizationCredential)); found {
		return &record.Basis
	}
	return nil
}

// restsOn reports whether a principal holds a key, or something that ends with it.
func (s *Service) restsOn(who Principal, id string) bool {
	return slices.Contains(s.lineage(who), keyCredential+id)
}

var errNoSuchKey = errors.New("there is no such key: `fentaris key list` shows the ids")

// manageable reads a key that the caller may rotate or revoke. It takes the key's id, or its whole token: whoever finds
// a leaked one has only that. To someone who is no admin, another's key is an unknown one.
func (s *Service) manageable(ctx context.Context, who Principal, id string) (none records.Row[keyRecord], _ error) {
	id = keyID(strings.TrimSpace(id))
	record, found, err := s.keys.Find(ctx, id)
	if err != nil || !found || !who.IsAdmin() && record.User != who.User {
		return none, cmp.Or(err, errNoSuchKey)
	}
	row, err := s.keys.of(record).Row(ctx, id)
	switch {
	case errors.Is(err, records.ErrNotFound):
		return none, errNoSuchKey
	case err != nil || who.IsAdmin():
		return row, err
	}
	return row, checkWithin(who, row.Value)
}
