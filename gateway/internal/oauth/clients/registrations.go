package clients

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// A registered client's id is the prefix, its slot and a random part.
	registeredPrefix = catalog.RegisteredClientPrefix
	slotDigits       = 4
	randomLetters    = 26

	// unusedSlots is how many registrations can be stored that no person has let in. The quotas of admit keep about
	// half of them from being held, so that slotTries random ones all but surely include one that can be taken.
	unusedSlots = 8192
	slotTries   = 24
	// holdFor is how long a person has to let a client in, however many others register.
	holdFor    = 30 * time.Minute
	unusedLife = 30 * 24 * time.Hour
	// keepMargin is long because clients come back with their id months after their tokens have ended.
	keepMargin = 365 * 24 * time.Hour

	registrationEvery = 6 * time.Second
	registrationBurst = 60
)

// registration is the record of a client that registered itself. Until a person lets it in, its key is that of its
// slot, which a later registration may take. From then on its key is its id.
type registration struct {
	ID string `json:"id"`
	profile
	SecretHash []byte    `json:"secret_hash,omitzero"`
	HeldUntil  time.Time `json:"held_until,omitzero"`
	ExpiresAt  time.Time `json:"expires_at"`
}

func (r registration) Expiry() time.Time { return r.ExpiresAt }

// registrations stores the clients that registered themselves. Nothing of them is kept in memory.
type registrations struct {
	db          *records.DB
	table       *records.Table[registration]
	slots       int
	adds, holds *throttle
	// first and more are what all gateways together allow. A few busy senders cannot spend the first.
	first, more store.Quota
}

func newRegistrations(db *records.DB) *registrations {
	return &registrations{
		db: db, table: records.NewTable[registration](db, "oauth_client"), slots: unusedSlots,
		adds: newThrottle(rate.Every(registrationEvery), registrationBurst), holds: newThrottle(rate.Every(registrationEvery), registrationBurst),
		first: store.Quota{Key: "oauth-registration first", Limit: 60, Per: time.Minute},
		more:  store.Quota{Key: "oauth-registration more", Limit: 300, Per: 5 * time.Minute},
	}
}

func slotKey(slot string) string { return "unused/" + slot }

// add stores a new registration and returns its id.
func (s *registrations) add(ctx context.Context, record registration, from netip.Addr) (string, error) {
	if err := s.admit(ctx, s.adds, from); err != nil {
		return "", err
	}
	now := time.Now().UTC()
	record.HeldUntil, record.ExpiresAt = now.Add(holdFor), now.Add(unusedLife)
	err := records.Retry(ctx, func() error {
		slot, revision, err := s.pickSlot(ctx, now)
		if err != nil {
			return err
		}
		record.ID = registeredPrefix + slot + strings.ToLower(rand.Text()[:randomLetters])
		return s.db.Commit(ctx, s.table.Putting(slotKey(slot), record).At(revision))
	})
	return record.ID, err
}

// admit counts a use against its sender's rate, and against the quota for a sender's first use in a while or for more.
func (s *registrations) admit(ctx context.Context, senders *throttle, from netip.Addr) error {
	allowed, first := senders.allow(from)
	if !allowed {
		return tooMany("registrations", registrationEvery)
	}
	quota := s.more
	if first {
		quota = s.first
	}
	refusal, err := s.db.Admit(ctx, quota)
	if refusal != nil {
		return tooMany("registrations", min(refusal.RetryAfter, quietFor))
	}
	return err
}

// pickSlot returns an empty slot, or else the one that has waited longest of some that are not held.
func (s *registrations) pickSlot(ctx context.Context, now time.Time) (slot string, revision int64, _ error) {
	oldest := now
	for range slotTries {
		try := fmt.Sprintf("%0*x", slotDigits, mathrand.N(s.slots))
		switch row, err := s.table.Row(ctx, slotKey(try)); {
		case errors.Is(err, records.ErrNotFound):
			return try, 0, nil
		case err != nil:
			return "", 0, err
		case row.Value.HeldUntil.Before(oldest):
			slot, revision, oldest = try, row.Revision, row.Value.HeldUntil
		}
	}
	if slot == "" {
		return "", 0, tooMany("registrations", time.Second)
	}
	return slot, revision, nil
}

// find reads a registration, or returns records.ErrNotFound.
func (s *registrations) find(ctx context.Context, id string) (records.Row[registration], error) {
	tail := strings.TrimPrefix(id, registeredPrefix)
	if len(tail) != slotDigits+randomLetters || strings.Trim(tail, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return records.Row[registration]{}, records.ErrNotFound
	}
	// The slot is read first, so that a registration that keep moves meanwhile is not missed.
	row, err := s.table.Row(ctx, slotKey(tail[:slotDigits]))
	if errors.Is(err, records.ErrNotFound) || err == nil && row.Value.ID != id {
		return s.table.Row(ctx, id)
	}
	return row, err
}

// hold keeps an unused registration in its slot while a person lets it in. If that fails, the person goes on
// without: only a flood would take the slot.
func (s *registrations) hold(ctx context.Context, row records.Row[registration], from netip.Addr) {
	if row.Key == row.Value.ID || time.Until(row.Value.HeldUntil) > holdFor/2 || s.admit(ctx, s.holds, from) != nil {
		return
	}
	row.Value.HeldUntil = time.Now().UTC().Add(holdFor)
	if row.Value.ExpiresAt.Before(row.Value.HeldUntil) {
		row.Value.ExpiresAt = row.Value.HeldUntil
	}
	_ = s.db.Commit(ctx, s.table.Putting(row.Key, row.Value).At(row.Revision))
}

// keep takes a registration out of its slot, and makes it last.
func (s *registrations) keep(ctx context.Context, id string, until time.Time) error {
	expires := until.UTC().Add(keepMargin)
	err := records.Retry(ctx, func() error {
		row, err := s.find(ctx, id)
		if err != nil || row.Key == id && !row.Value.ExpiresAt.Before(expires) {
			return err
		}
		row.Value.HeldUntil, row.Value.ExpiresAt = time.Time{}, expires
		if row.Key == id {
			return s.db.Commit(ctx, s.table.Putting(id, row.Value).At(row.Revision))
		}
		return s.db.Commit(ctx, s.table.Deleting(row.Key).At(row.Revision), s.table.Creating(id, row.Value))
	})
	if errors.Is(err, records.ErrNotFound) {
		return errUnregistered
	}
	return err
}
