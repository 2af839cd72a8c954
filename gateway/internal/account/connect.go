package account

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// SetValues stores what a person gives for an MCP's user_values. Those that they gave before and leave out stay.
func (s *Service) SetValues(ctx context.Context, who auth.Principal, snapshot *live.Snapshot, id ID, given map[string]string) error {
	mcp := snapshot.Catalog.MCPs[id.MCP]
	values, err := checkValues(mcp, id.MCP, given)
	if err != nil {
		return err
	}
	launch, err := s.anonymously(snapshot.Catalog, id.MCP)
	if err != nil {
		return err
	}
	return s.connect(ctx, who, snapshot, id, launch, "values", func(_ *record, held *secrets) error {
		maps.Copy(held.Values, values)
		if name := missing(mcp, slices.Collect(maps.Keys(held.Values))); name != "" {
			return fmt.Errorf("%s also needs a value for %q, so nothing was stored", id.MCP, name)
		}
		return nil
	})
}

// checkValues never repeats a value.
func checkValues(mcp *catalog.MCP, name string, given map[string]string) (map[string]string, error) {
	values := map[string]string{}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(mcp.UserValues, field) {
			if len(mcp.UserValues) == 0 {
				return nil, fmt.Errorf("%s takes no values: connect without any, and sign in", name)
			}
			return nil, fmt.Errorf("%s takes no value named %.64q: its fields are %s", name, field, strings.Join(mcp.UserValues, ", "))
		}
		value, err := mcp.Recipe.Setup[field].Check(given[field])
		if err == nil && mcp.Recipe.HTTP != nil && strings.ContainsFunc(value, unicode.IsControl) {
			err = errors.New("it goes into a header, which cannot hold a line break or another control character")
		}
		if err != nil {
			return nil, fmt.Errorf("the value of %q cannot be used: %w", field, err)
		}
		values[field] = value
	}
	return values, nil
}

var errRevoked = errors.New("your credential has expired or was revoked meanwhile, so nothing was connected")

// connect begins a new generation of an account, with what still holds of the last.
func (s *Service) connect(ctx context.Context, who auth.Principal, snapshot *live.Snapshot, id ID, launch filled, with string, add func(*record, *secrets) error) error {
	if !s.Users.Valid(who) {
		return errRevoked
	}
	var (
		terms    = snapshot.AccountTerms[id.MCP]
		replaced record
		old      *secrets
		held     *secrets
	)
	_, err := s.accounts.Upsert(ctx, id.key(), func(r *record, _ bool) error {
		now := time.Now()
		next := record{User: id.User, MCP: id.MCP, Terms: terms, Generation: max(now.UnixMicro(), r.Generation+1), ConnectedAt: now.UTC()}
		held = &secrets{Destination: destination(launch.Launch), Values: map[string]string{}}
		if old, _ = r.decrypt(s.Keys); old != nil && r.Terms.Address == terms.Address && old.Destination == held.Destination {
			held.Values = stillAsked(snapshot.Catalog.MCPs[id.MCP], old.Values)
			if r.Terms == terms {
				held.Grant, next.SignIn = old.Grant, r.SignIn
			}
		}
		if err := add(&next, held); err != nil {
			return err
		}
		replaced, *r = *r, next
		return r.encrypt(s.Keys, held)
	})
	if err != nil {
		return err
	}
	s.note(who, "account.connect", id, "with "+with)
	if old != nil && old.Grant != nil && !old.Grant.SameClient(held.Grant) {
		_ = s.revoke(ctx, id.MCP, replaced.Terms, old.Grant) // It is forgotten either way.
	}
	// A revocation of the owner in this very moment may have found no account to end.
	if who.User == id.User && !s.Users.Valid(who) {
		_, err := s.Disconnect(context.WithoutCancel(ctx), who, id)
		return errors.Join(errRevoked, err)
	}
	return nil
}
