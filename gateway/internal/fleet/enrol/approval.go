package enrol

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Grant says whose a device is: a user's, some pools', or both.
type Grant struct {
	Owner string   `json:"owner,omitzero"`
	Pools []string `json:"pools,omitempty"`
}

func (g Grant) describe() string { return fmt.Sprintf("owner %q, pools %q", g.Owner, g.Pools) }

// approval is someone's decision to let devices in.
type approval struct {
	Grant Grant `json:"grant"`
	// By, Credential and Client say whose decision it was.
	By         string `json:"by"`
	Credential string `json:"credential"`
	Client     string `json:"client,omitzero"`
	// Authorization is what they held, if that was not Credential itself but rested on it.
	Authorization string `json:"authorization,omitzero"`
	// Made is zero in what an earlier release stored.
	Made time.Time `json:"made,omitzero"`
}

func (a *approval) involves(user string) bool {
	return a != nil && (a.Grant.Owner == user || a.By == user)
}

// newApproval checks that the caller may make a grant. An empty one is for the caller's own user.
func (s *Service) newApproval(who auth.Principal, grant Grant) (approval, error) {
	if grant.Owner == "" && len(grant.Pools) == 0 {
		if who.Method == auth.ByOperator {
			return approval{}, errors.New("say whose device it is: pass --subject USER or --pool POOL")
		}
		grant.Owner = who.User
	}
	switch {
	case !who.ActsAsUser(), !who.IsAdmin() && grant.Owner != "" && grant.Owner != who.User:
		return approval{}, fault.New(fault.UnauthorizedTarget, "only an admin can enrol a device for someone else: leave out --subject.")
	case s.catalog().Users[grant.Owner].Disabled:
		return approval{}, fmt.Errorf("the user %s is disabled: enable them first", grant.Owner)
	case s.options.Blocked(grant.Owner):
		return approval{}, fmt.Errorf("the user %s is blocked, and gets no device until `fentaris user unblock`", grant.Owner)
	case grant.Owner != "":
		if err := username.Check(grant.Owner); err != nil {
			return approval{}, err
		}
	}
	var err error
	if len(grant.Pools) > 0 {
		grant.Pools, err = s.checkPools(who, grant.Pools)
	}
	approved := approval{Grant: grant, By: who.User, Credential: who.Decider(), Client: who.Client, Made: time.Now().UTC()}
	if who.Method == auth.ByAuthorization {
		approved.Authorization = who.Credential
	}
	return approved, err
}

// recheck says why an approval could not be made today by whoever made it, or else whether they are an admin.
func (s *Service) recheck(a approval) (byAdmin bool, _ error) {
	role, err := s.options.Standing(a.By, a.Credential, a.Made)
	byAdmin = role == catalog.RoleAdmin
	cat := s.catalog()
	switch {
	case err != nil:
		return false, fmt.Errorf("its maker's credential no longer works: %w", err)
	case !byAdmin && (a.Grant.Owner != a.By || len(a.Grant.Pools) > 0):
		return false, fmt.Errorf("its maker, %s, is no longer an admin", a.By)
	case cat.Users[a.Grant.Owner].Disabled:
		return false, fmt.Errorf("the user %s is disabled", a.Grant.Owner)
	case s.options.Blocked(a.Grant.Owner):
		return false, fmt.Errorf("the user %s is blocked", a.Grant.Owner)
	}
	for _, pool := range a.Grant.Pools {
		if _, declared := cat.Pools[pool]; !declared {
			return false, fmt.Errorf("there is no longer a pool %q", pool)
		}
	}
	return byAdmin, nil
}

// checkPools returns the pools as a sorted set, if the caller may put a device into them.
func (s *Service) checkPools(who auth.Principal, pools []string) ([]string, error) {
	if !who.IsAdmin() {
		return nil, fault.New(fault.UnauthorizedTarget, "only an admin can set a device's pools: leave out --pool, or ask one.")
	}
	for _, pool := range pools {
		if _, declared := s.catalog().Pools[pool]; !declared {
			return nil, fault.New(fault.InputInvalid, "there is no pool %.70q: declare it with a `pool` block and apply that first.", pool).
				With(fault.Details{Field: "pool"})
		}
	}
	return sortedSet(pools), nil
}

// Owners counts the devices of each user who has one, or for whom a join token waits.
func (s *Service) Owners(ctx context.Context) (map[string]int, error) {
	tokens, err := s.joinTokens.List(ctx, "")
	owners := map[string]int{}
	for _, token := range tokens {
		owners[token.Value.Approval.Grant.Owner] = 0
	}
	for _, device := range s.records.All() {
		if !device.Revoked() {
			owners[device.Owner]++
		}
	}
	delete(owners, "")
	return owners, err
}

// RevokeApprovals ends the join tokens and approvals that are for a user or by them.
func (s *Service) RevokeApprovals(ctx context.Context, user string) error {
	return s.revokeWhere(ctx, func(a *approval) bool { return a.involves(user) })
}

// RevokeApprovalsOf ends the join tokens and approved codes that were made with an authorization.
func (s *Service) RevokeApprovalsOf(ctx context.Context, credential string) error {
	return s.revokeWhere(ctx, func(a *approval) bool { return a != nil && a.Authorization == credential })
}

func (s *Service) revokeWhere(ctx context.Context, match func(*approval) bool) error {
	return errors.Join(
		deleteWhere(ctx, s.joinTokens, func(token joinToken) bool { return match(&token.Approval) }),
		deleteWhere(ctx, s.requests, func(waiting joinRequest) bool { return match(waiting.Approval) }),
	)
}

func deleteWhere[T any](ctx context.Context, table *records.Table[T], match func(T) bool) error {
	rows, err := table.List(ctx, "")
	for _, row := range rows {
		if match(row.Value) {
			err = errors.Join(err, table.Delete(ctx, row.Key))
		}
	}
	return err
}
