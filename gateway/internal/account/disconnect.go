package account

import (
	"context"
	"errors"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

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
	done.Existed = true
	if r := row.Value; r.SignIn != 0 && !r.Ended {
		held, err := r.decrypt(s.Keys)
		if done.Unrevoked = err; err == nil {
			done.Unrevoked = s.revoke(ctx, id.MCP, r.Terms, held.Grant)
		}
	}
	return done, nil
}

// revoke goes on if its caller leaves.
func (s *Service) revoke(ctx context.Context, mcp string, terms catalog.AccountTerms, grant *oauthclient.Grant) error {
	if grant.Terms.RevocationURL == "" {
		return errors.New("its provider names no address at which to revoke them")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeWait)
	defer cancel()
	// A grant knows its own provider. Only a configured client needs more, and only while it is the same one.
	server := &oauthclient.Server{Name: mcp, OAuth: &catalog.OAuth{}, Memory: memory{Service: s, mcp: mcp}}
	if now := s.Current(); now.AccountTerms[mcp].SignIn == terms.SignIn {
		server = s.server(now.Catalog, mcp, filled{})
	}
	return server.Revoke(ctx, grant)
}
