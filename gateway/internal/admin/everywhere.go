package admin

import (
	"context"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// syncTimeout keeps status quick while the database is down.
const syncTimeout = time.Second

// everywhere makes several gateways look like one to an operator: an operation sees what earlier ones did on any
// gateway, and what it changes binds on all of them when it returns.
func everywhere[In, Out any](s *Server, serve func(context.Context, auth.Principal, In) (Out, error)) func(context.Context, auth.Principal, In) (Out, error) {
	return func(ctx context.Context, who auth.Principal, in In) (Out, error) {
		if !s.DB.Shared() {
			return serve(ctx, who, in)
		}
		syncing, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		_ = s.DB.Sync(syncing) // An operation that needs the database reports its loss.
		before := s.DB.Revision()
		out, err := serve(ctx, who, in)
		if s.DB.Revision() != before {
			s.Spread(ctx)
		}
		return out, err
	}
}
