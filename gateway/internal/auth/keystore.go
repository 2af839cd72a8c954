package auth

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// endedKeysKept is how long a key that was rotated, or has limits, stays in the store after its end.
const endedKeysKept = 7 * 24 * time.Hour

// keyRecord is a stored key. Its token is random, so a plain hash protects it.
type keyRecord struct {
	User string       `json:"user"`
	Name string       `json:"name,omitzero"`
	Role catalog.Role `json:"role,omitzero"`
	// Hash is gone from a key that was rotated with no overlap.
	Hash      []byte    `json:"hash"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Audience is the one endpoint that it is good for, if there is one.
	Audience Audience `json:"audience,omitzero"`
	// Maker is who made it, unless that was an admin. It works only while their credential does.
	Maker *Principal `json:"maker,omitzero"`
	// Successor is the key that it was rotated into.
	Successor string `json:"successor,omitzero"`
	// RotatedItself says that whoever held this key, who may be a thief, got the successor.
	RotatedItself bool `json:"rotated_itself,omitzero"`
	// KeptUntil has a link in a chain of such rotations outlast the keys before it, whose revocation follows the chain.
	KeptUntil time.Time `json:"kept_until,omitzero"`
}

// limited reports whether the key has bounds that the first release would not keep.
func (k keyRecord) limited() bool { return k.Audience != Unbound || k.Maker != nil }

// replaced reports whether the key was rotated, and its overlap is over.
func (k keyRecord) replaced() bool {
	return k.Successor != "" && (k.Hash == nil || !time.Now().Before(k.ExpiresAt))
}

// Expiry implements records.Expiring.
func (k keyRecord) Expiry() time.Time {
	if k.ExpiresAt.IsZero() || !k.limited() && k.Successor == "" {
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{k.ExpiresAt.Add(endedKeysKept), k.KeptUntil}, time.Time.Compare)
}

func (k keyRecord) principal(id string) Principal {
	return Principal{
		User: k.User, Role: k.Role, Method: ByKey, Credential: keyCredential + id, Issued: k.CreatedAt, Expires: k.ExpiresAt, Audience: k.Audience,
	}
}

// keyStore shows two kinds of record as one. Limited keys have their own, so that a gateway which knows nothing of their
// limits does not know the keys either.
type keyStore struct {
	plain, limited *records.Cache[keyRecord]
	byUser         []*records.Index[keyRecord]
}

func openKeys(ctx context.Context, db *records.DB) (keys keyStore, err error) {
	if keys.plain, err = records.NewCache[keyRecord](ctx, db, "key"); err != nil {
		return keys, err
	}
	if keys.limited, err = records.NewCache[keyRecord](ctx, db, "limited_key"); err != nil {
		return keys, err
	}
	user := func(key keyRecord) string { return key.User }
	keys.byUser = append(keys.byUser, records.NewIndex(keys.plain, user), records.NewIndex(keys.limited, user))
	return keys, nil
}

// of returns where a key belongs.
func (k keyStore) of(record keyRecord) *records.Cache[keyRecord] {
	if record.limited() {
		return k.limited
	}
	return k.plain
}

// Lookup reads from memory.
func (k keyStore) Lookup(id string) (keyRecord, bool) {
	if record, found := k.plain.Lookup(id); found {
		return record, true
	}
	return k.limited.Lookup(id)
}

// Find is Lookup that catches up before it reports a miss.
func (k keyStore) Find(ctx context.Context, id string) (keyRecord, bool, error) {
	if record, found := k.Lookup(id); found {
		return record, true, nil
	}
	_, _, err := k.plain.Find(ctx, id)
	record, found := k.Lookup(id)
	return record, found, err
}

// ownedBy yields the keys of one user, or of all if user is empty, in no order.
func (k keyStore) ownedBy(user string) iter.Seq2[string, keyRecord] {
	return func(yield func(string, keyRecord) bool) {
		for _, index := range k.byUser {
			for id, record := range index.Of(user) {
				if !yield(id, record) {
					return
				}
			}
		}
	}
}

// OnChange is that of records.Cache.
func (k keyStore) OnChange(listener func(id string, before, after *keyRecord)) {
	k.plain.OnChange(listener)
	k.limited.OnChange(listener)
}
