package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// listingTimeout is how long servers get to list their definitions for a review.
const listingTimeout = time.Minute

// reviewTools asks the servers again only for an admin: a plan key starts nothing.
func (s *Server) reviewTools(ctx context.Context, who auth.Principal, request adminapi.ToolReviewRequest) (adminapi.ToolReview, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	asker := ""
	if who.IsAdmin() {
		asker = cmp.Or(who.User, "operator")
	}
	mcps := slices.Collect(maps.Keys(s.Catalog.Current().Catalog.MCPs))
	return govern.Review(request.Lock, s.Proxy.ToolSets(ctx, mcps, asker), who.IsAdmin()), nil
}

// withheldTools lists the definitions that the lock is keeping from clients.
func (s *Server) withheldTools(ctx context.Context) []adminapi.ToolChange {
	lock := s.Catalog.Current().Catalog.Lock
	return govern.Withheld(lock, s.Proxy.ToolSets(ctx, slices.Collect(maps.Keys(lock)), ""))
}
