package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// listingTimeout is how long servers get to list their definitions for a review.
const listingTimeout = time.Minute

// reviewTools asks the servers again only for an admin: a plan key starts nothing.
func (s *Server) reviewTools(ctx context.Context, who auth.Principal, request adminapi.ToolReviewRequest) (adminapi.ToolReview, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	asker, snapshot := "", s.Catalog.Current()
	if who.IsAdmin() {
		asker = cmp.Or(request.As, s.Auth.UserOf(who), who.User, "operator")
	}
	if request.As != "" {
		if _, err := confine(who, request.As); err != nil {
			return adminapi.ToolReview{}, err
		} else if err := cmp.Or(username.Check(request.As), s.Auth.ShutOut(request.As)); err != nil {
			return adminapi.ToolReview{}, err
		}
		s.record(who, "lock.review", request.As, "with that user's accounts")
	}
	sets := s.Proxy.DefinitionSets(ctx, slices.Collect(maps.Keys(snapshot.Catalog.MCPs)), asker)
	review := govern.Review(request.Lock, sets, who.IsAdmin())
	for _, mcp := range slices.Sorted(maps.Keys(review.Unknown)) {
		// The caller has no list of their own to lock. A check still fails for what is withheld from others.
		if snapshot.Personal[mcp] && !slices.ContainsFunc(sets[mcp], func(set govern.DefinitionSet) bool { return !set.Partial }) {
			review.Unknown[mcp] = "it lists its tools to each person, and has listed none to you: as an admin, " + howToList(snapshot, mcp)
			review.Changes = append(review.Changes, govern.Withheld(request.Lock, s.Proxy.DefinitionSets(ctx, []string{mcp}, ""))...)
		}
	}
	return review, nil
}

func howToList(snapshot *live.Snapshot, mcp string) string {
	if _, takesAccounts := snapshot.AccountTerms[mcp]; takesAccounts {
		return fmt.Sprintf("see `fentaris servers %s`, run `fentaris account connect %[1]s`, or pass --as user:NAME", mcp)
	}
	return fmt.Sprintf("see `fentaris servers %s`, and run `fentaris lock`", mcp)
}

// withheldTools lists the definitions that the lock is keeping from clients.
func (s *Server) withheldTools(ctx context.Context) []adminapi.ToolChange {
	lock := s.Catalog.Current().Catalog.Lock
	return govern.Withheld(lock, s.Proxy.DefinitionSets(ctx, slices.Collect(maps.Keys(lock)), ""))
}
