package account

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// rotate encrypts with the first key all that is stored under another, so that the others can be taken away.
func (s *Service) rotate(ctx context.Context) {
	for failures := 0; s.Keys.Rotating(); failures++ {
		count, err := s.rotateAll(ctx)
		if count > 0 {
			s.Observer.Event("accounts.reencrypted", slog.Int("count", count))
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		s.Observer.Warn("accounts.not_reencrypted", slog.Any("error", err))
		select {
		case <-time.After(syncs.Backoff(time.Second, time.Minute, failures)):
		case <-ctx.Done():
		}
	}
}

func (s *Service) rotateAll(ctx context.Context) (count int, _ error) {
	for key, known := range s.accounts.All() {
		if !s.Keys.Outdated(known.Encrypted) {
			continue
		}
		if _, err := s.accounts.Update(ctx, key, func(r *record) error { return s.reencrypt(&r.Encrypted, r.aad()) }); err == nil {
			count++
		} else if !skipped(err) {
			return count, err
		}
	}
	rows, err := s.registrations.List(ctx, "")
	for _, row := range rows {
		if _, err := s.registrations.Update(ctx, row.Key, func(r *registration) error { return s.reencrypt(&r.Encrypted, r.aad(row.Key)) }); !skipped(err) {
			return count, err
		}
	}
	return count, err
}

// skipped is true of a record that has gone since, or that is left as it is for a gateway which has its key.
func skipped(err error) bool {
	return err == nil || errors.Is(err, records.ErrNotFound) || errors.Is(err, encryption.ErrUnreadable)
}

func (s *Service) reencrypt(text *encryption.Text, aad []byte) error {
	plain, err := s.Keys.Decrypt(*text, aad)
	if err == nil {
		*text, err = s.Keys.Encrypt(plain, aad)
	}
	return err
}

// Warnings tells an operator what the keys leave undone.
func (s *Service) Warnings() (warnings []string) {
	outdated, unreadable := 0, 0
	for _, r := range s.accounts.All() {
		if s.Keys.Outdated(r.Encrypted) {
			outdated++
		} else if !s.Keys.Has(r.Encrypted) {
			unreadable++
		}
	}
	if err := CheckKeys(s.Keys, s.Current().Catalog); err != nil {
		warnings = append(warnings, err.Error()+".")
	}
	if outdated > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"Accounts that are still encrypted with an older key: %d. Keep that key until this warning has gone, which a restart with the new key first brings about.", outdated))
	}
	if unreadable > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"Accounts that were encrypted with a key which this gateway lacks: %d. Add it to %s, or their owners must connect again. Nothing else is lost.", unreadable, encryption.Variable))
	}
	return warnings
}
