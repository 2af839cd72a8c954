package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/profiler"
)

func (s *Server) takeProfile(ctx context.Context, who auth.Principal, request adminapi.ProfileRequest) (adminapi.Profile, error) {
	request, err := profiler.Complete(request)
	if err != nil {
		return adminapi.Profile{}, err
	}
	// An operation ends with its credential, which is better learnt before the wait.
	if left := time.Until(who.Expires); !who.Expires.IsZero() && left < time.Duration(request.Duration) {
		return adminapi.Profile{}, fmt.Errorf("the credential expires in %s, before the profile would end: ask for a shorter one, run `fentaris login` again, or use a key that lasts",
			left.Truncate(time.Second))
	}
	profile, err := s.Profiler.Take(ctx, request)
	switch {
	case err == nil && profile.Duration > 0:
		s.record(who, "profile", profile.Gateway, fmt.Sprintf("%s for %s", profile.Kind, profile.Duration))
	case err == nil:
		s.record(who, "profile", profile.Gateway, profile.Kind)
	case ctx.Err() != nil: // It has burdened the gateway all the same.
		s.record(who, "profile", cmp.Or(request.Gateway, s.Profiler.Gateway()), request.Kind+", abandoned")
	}
	return profile, err
}
