package signin

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const signOutRetry = 5 * time.Second

// signOutDisabled deletes the sessions and authorizations of each user who is disabled. The catalog refuses them while
// it says so; this keeps them from coming back when it no longer does.
func (s *Service) signOutDisabled(ctx context.Context) (stop func()) {
	var due sync.Map // of users' names
	wake := syncs.NewSignal()
	note := func(before, after *catalog.Catalog) {
		for name, user := range after.Users {
			if user.Disabled && !before.Users[name].Disabled {
				due.Store(name, true)
				wake.Raise()
			}
		}
	}
	s.Catalog.OnChange(func(old, next *live.Snapshot) { note(old.Catalog, next.Catalog) })
	note(catalog.New(), s.Catalog.Current().Catalog)

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var working sync.WaitGroup
	working.Go(func() {
		wake.Serve(ctx, 0, func() {
			for name := range due.Range {
				due.Delete(name)
				if err := s.signOut(ctx, name.(string)); err != nil && ctx.Err() == nil {
					s.Observer.Warn("auth.sign_out_failed", slog.Any("user", name), slog.Any("error", err))
					due.Store(name, true)
					time.AfterFunc(signOutRetry, wake.Raise)
					return
				}
			}
		})
	})
	return func() {
		cancel()
		working.Wait()
	}
}

func (s *Service) signOut(ctx context.Context, user string) error {
	key := hash("user", user)
	_, err := s.sessions.Get(ctx, key) // Most have none, and then a start costs no write.
	if err == nil {
		err = s.sessions.Delete(ctx, key)
	}
	if err == nil || errors.Is(err, records.ErrNotFound) {
		_, err = s.Auth.EndAuthorizations(ctx, user)
	}
	return err
}
