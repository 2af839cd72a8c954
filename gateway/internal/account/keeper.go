package account

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"weak"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

var errReplaced = errors.New("the account has been connected anew")

// keeper is the oauthclient.Keeper of one connection. It exists only while it is in use, so that an idle account's
// tokens are in memory only as ciphertext.
type keeper struct {
	service *Service
	connection
	// signIn is the record's. New values begin a new connection, and leave the sign-in as it is.
	signIn int64
	server *oauthclient.Server
	source upstream.TokenSource
	last   atomic.Pointer[decrypted]
}

type decrypted struct {
	from  []byte
	grant *oauthclient.Grant
}

// keeperOf returns the one that all of a connection's servers on this gateway share.
func (s *Service) keeperOf(c connection, cat *catalog.Catalog, launch filled) *keeper {
	r, _ := s.accounts.Lookup(c.key())
	s.mu.Lock()
	defer s.mu.Unlock()
	if k := s.keepers[c].Value(); k != nil {
		return k
	}
	k := &keeper{service: s, connection: c, signIn: r.SignIn, server: s.server(cat, c.MCP, launch)}
	k.source, s.keepers[c] = k.server.Source(k), weak.Make(k)
	runtime.AddCleanup(k, func(c connection) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.keepers[c].Value() == nil {
			delete(s.keepers, c)
		}
	}, c)
	return k
}

func (k *keeper) Load() (*oauthclient.Grant, error) {
	r, found := k.service.accounts.Lookup(k.key())
	if !found || r.Generation != k.generation {
		return nil, k.service.superseded(k.ID)
	}
	if last := k.last.Load(); last != nil && bytes.Equal(last.from, r.Encrypted.Data) {
		return last.grant, nil
	}
	return k.decrypt(r)
}

func (k *keeper) decrypt(r record) (*oauthclient.Grant, error) {
	held, err := r.decrypt(k.service.Keys)
	if err != nil || held.Grant == nil {
		return nil, k.service.failure(k.ID, keyLost)
	}
	k.last.Store(&decrypted{r.Encrypted.Data, held.Grant})
	return held.Grant, nil
}

func (k *keeper) Lock(ctx context.Context) (newest *oauthclient.Grant, unlock func(), err error) {
	// A holder that lives is done by then. The caller is better told to come back than kept until a dead one's lease ends.
	waiting, cancel := context.WithTimeout(ctx, oauthclient.MaxRefresh)
	defer cancel()
	if unlock, err = k.service.leases.take(waiting, k.ID); errors.Is(err, records.ErrConflict) {
		return nil, nil, fault.New(fault.UpstreamUnavailable,
			"another gateway is renewing your token for %s, or stopped while it did, so the call was not sent: try again within a minute.", k.MCP).
			With(fault.Details{MCP: k.MCP, Reason: "busy"})
	} else if err != nil {
		return nil, nil, k.unstored(err)
	}
	if newest, err = k.newest(ctx); err != nil {
		unlock()
		return nil, nil, err
	}
	return newest, unlock, nil
}

// newest also serves a connection that new values have replaced, which may have a refreshed grant left to save.
func (k *keeper) newest(ctx context.Context) (*oauthclient.Grant, error) {
	if err := k.service.DB.Sync(ctx); err != nil {
		return nil, k.unstored(err)
	}
	if r, found := k.service.accounts.Lookup(k.key()); found && r.SignIn == k.signIn {
		return k.decrypt(r)
	}
	return nil, k.service.superseded(k.ID)
}

func (k *keeper) Save(ctx context.Context, grant *oauthclient.Grant) error {
	s, hadEnded := k.service, false
	_, err := s.accounts.Update(ctx, k.key(), func(r *record) error {
		held, err := r.decrypt(s.Keys)
		if err != nil || r.SignIn != k.signIn {
			return errReplaced
		}
		held.Grant, hadEnded = grant, r.Ended
		return r.encrypt(s.Keys, held)
	})
	switch {
	case errors.Is(err, records.ErrNotFound): // It was disconnected during a refresh, and no one knows of these tokens.
		_ = k.server.Revoke(ctx, grant)
		return s.failure(k.ID, notConnected)
	case errors.Is(err, errReplaced):
		return k.Required("it has just been connected anew")
	case err != nil:
		return k.unstored(err)
	case grant.Ended && !hadEnded:
		s.note(auth.Principal{}, "account.expire", k.ID, "the provider has ended the sign-in")
	}
	return nil
}

func (k *keeper) unstored(cause error) error {
	k.service.Observer.Warn("account.not_stored", slog.String("user", k.User), slog.String("mcp", k.MCP), slog.Any("error", cause))
	return fault.New(fault.UpstreamUnavailable,
		"your token for %s must be renewed, and the gateway could not do that in its database, so the call was not sent: try again.", k.MCP).
		With(fault.Details{MCP: k.MCP, Reason: "busy"})
}

func (k *keeper) Required(why string) *fault.Error {
	reason := "sign_in"
	if r := k.service.current(k.connection); r != nil {
		if found := k.service.judge(k.service.Current(), k.ID, r); found != nil {
			reason = found.reason
		}
	}
	return k.service.failure(k.ID, &need{reason: reason, why: why})
}

func (k *keeper) Go(task func()) bool { return k.service.run(task) }
