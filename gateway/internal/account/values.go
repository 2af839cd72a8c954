package account

import (
	"context"
	"net/http"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

// ownValues is the upstream.TokenSource of a server whose headers hold a person's values. When the server refuses
// them, it tells that person where to give new ones.
type ownValues struct {
	service *Service
	connection
	// shared gives the token of client credentials, and is nil without them.
	shared upstream.TokenSource
}

func (v ownValues) Token(ctx context.Context) (string, error) {
	switch {
	case v.service.current(v.connection) == nil:
		return "", v.service.superseded(v.ID)
	case v.shared != nil:
		return v.shared.Token(ctx)
	}
	return "", nil
}

func (v ownValues) Refused(ctx context.Context, refusal upstream.Refusal) (string, error) {
	// A new token is tried once. After that the values are to blame, and everyone's token is left alone.
	r := v.service.current(v.connection)
	switch unauthorized := refusal.Status == http.StatusUnauthorized; {
	case v.shared != nil && (!unauthorized || !refusal.Resent && r != nil && !r.Refused):
		return v.shared.Refused(ctx, refusal)
	case !unauthorized:
		return "", nil
	}
	v.service.mark(ctx, v.connection, true)
	return "", v.service.failure(v.ID, refused)
}

func (v ownValues) Accepted() {
	if r := v.service.current(v.connection); r != nil && r.Refused {
		v.service.mark(context.Background(), v.connection, false)
	}
}

// mark notes whether the server refuses a connection. That only informs its owner, so a failure to store it is no failure.
func (s *Service) mark(ctx context.Context, c connection, isRefused bool) {
	if r := s.current(c); r == nil || r.Refused == isRefused {
		return
	}
	_, _ = s.accounts.Update(ctx, c.key(), func(r *record) error {
		if r.Generation != c.generation {
			return errReplaced
		}
		r.Refused = isRefused
		return nil
	})
}
