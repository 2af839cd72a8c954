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
	// shared gives the token of client credentials, and has no source without them.
	shared machine
}

func (v ownValues) Token(ctx context.Context) (string, error) {
	switch {
	case v.service.current(v.connection) == nil:
		return "", v.service.superseded(v.ID)
	case v.shared.source != nil:
		return v.shared.source.Token(ctx)
	}
	return "", nil
}

func (v ownValues) Refused(ctx context.Context, refusal upstream.Refusal) (string, error) {
	switch unauthorized := refusal.Status == http.StatusUnauthorized; {
	case v.shared.source != nil && (!unauthorized || v.triesNewToken(refusal)):
		return v.shared.source.Refused(ctx, refusal)
	case !unauthorized:
		return "", nil
	}
	v.service.mark(ctx, v.connection, true)
	return "", v.service.failure(v.ID, refused)
}

// triesNewToken decides whether a 401 is worth one. If that is refused too, the values are to blame, and everyone's token
// is then seldom replaced for this person's sake.
func (v ownValues) triesNewToken(refusal upstream.Refusal) bool {
	r := v.service.current(v.connection)
	return !refusal.Resent && r != nil && (!r.Refused || v.shared.doubts.Allow())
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
