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
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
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

// connect begins a new generation of an account, with what still holds of the last.
func (s *Service) connect(ctx context.Context, who auth.Principal, snapshot *live.Snapshot, id ID, launch filled, with string, add func(*record, *secrets) error) error {
	terms := snapshot.AccountTerms[id.MCP]
	made, err := s.accounts.Upsert(ctx, id.key(), func(r *record, _ bool) error {
		now := time.Now()
		next := record{User: id.User, MCP: id.MCP, Terms: terms, Generation: max(now.UnixMicro(), r.Generation+1), ConnectedAt: now.UTC()}
		held := &secrets{Destination: destination(launch.URL), Values: map[string]string{}}
		if old, err := r.decrypt(s.Keys); err == nil && r.Terms.Address == terms.Address && old.Destination == held.Destination {
			held.Values = stillAsked(snapshot.Catalog.MCPs[id.MCP], old.Values)
			if r.Terms == terms {
				held.Grant, next.SignIn = old.Grant, r.SignIn
			}
		}
		if err := add(&next, held); err != nil {
			return err
		}
		*r = next
		return r.encrypt(s.Keys, held)
	})
	if err != nil {
		return err
	}
	// A revocation that came while the provider was being asked has found no account to end.
	if !s.Users.Valid(who) {
		_, err := s.forget(context.WithoutCancel(ctx), made.id())
		return errors.Join(errors.New("your credentials were revoked meanwhile, so nothing was connected"), err)
	}
	s.note(who, "account.connect", id, "with "+with)
	return nil
}

const (
	// refreshWait is how long a disconnection waits for a refresh in flight, whose tokens it should revoke.
	refreshWait = 3 * time.Second
	revokeWait  = 10 * time.Second
)

// Disconnection is what came of ending an account.
type Disconnection struct {
	Existed bool
	// Unrevoked says why its tokens may still be good at the provider.
	Unrevoked error
}

// Disconnect forgets an account, which stops its servers on every gateway, and then revokes its tokens at the provider.
func (s *Service) Disconnect(ctx context.Context, who auth.Principal, id ID) (Disconnection, error) {
	done, err := s.forget(ctx, id)
	if done.Existed {
		s.note(who, "account.disconnect", id, revocationDetail(done))
	}
	return done, err
}

func revocationDetail(done Disconnection) string {
	if done.Unrevoked != nil {
		return "forgotten, and not revoked at the provider"
	}
	return "forgotten"
}

func (s *Service) forget(ctx context.Context, id ID) (done Disconnection, _ error) {
	waiting, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	if release, err := s.leases.take(waiting, id); err == nil {
		defer release()
	}
	var row records.Row[record]
	err := records.Retry(ctx, func() (err error) {
		if row, err = s.accounts.Row(ctx, id.key()); err != nil {
			return err
		}
		return s.DB.Commit(ctx, s.accounts.Deleting(id.key()).At(row.Revision), s.signIns.Deleting(id.key()))
	})
	if errors.Is(err, records.ErrNotFound) {
		return done, nil
	} else if err != nil {
		return done, err
	}
	revoking, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeWait)
	defer cancel()
	return Disconnection{Existed: true, Unrevoked: s.revoke(revoking, &row.Value)}, nil
}

func (s *Service) revoke(ctx context.Context, r *record) error {
	if r.SignIn == 0 || r.Ended {
		return nil
	}
	held, err := r.decrypt(s.Keys)
	if err != nil {
		return err
	}
	// A grant knows its own provider. Only a configured client needs more, and only while it is the same one.
	server := &oauthclient.Server{Name: r.MCP, OAuth: &catalog.OAuth{}, Memory: memory{Service: s, mcp: r.MCP}}
	if now := s.Current(); now.AccountTerms[r.MCP] == r.Terms {
		server = s.server(now.Catalog, r.MCP, filled{})
	}
	return server.Revoke(ctx, held.Grant)
}
