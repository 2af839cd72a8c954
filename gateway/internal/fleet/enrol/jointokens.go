package enrol

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	joinPrefix       = "fej_"
	joinIDLength     = 12
	maxTokenUses     = 100_000
	maxTokenLifetime = 365 * 24 * time.Hour
	// These bound the join tokens that a user who is no admin makes, and has at once.
	maxTokensPerHour, maxOpenTokens = 100, 1000
)

// joinToken is an approval in advance. Its key is the hash of the token.
type joinToken struct {
	Approval approval  `json:"approval"`
	Uses     int       `json:"uses"`
	Expires  time.Time `json:"expires"`
}

func (t joinToken) Expiry() time.Time { return t.Expires }

// JoinTokenID returns the public name of a join token: the start of its record's key.
func JoinTokenID(token string) string { return hashOf(token)[:joinIDLength] }

// CreateJoinToken returns a token that enrols so many devices under a grant.
func (s *Service) CreateJoinToken(ctx context.Context, who auth.Principal, grant Grant, uses int, life time.Duration) (string, error) {
	approved, err := s.newApproval(who, grant)
	if err != nil {
		return "", err
	}
	if uses < 1 || uses > maxTokenUses || life <= 0 || life > maxTokenLifetime {
		return "", fault.New(fault.InputInvalid, "a join token has 1 to %d uses and lasts at most 365 days.", maxTokenUses)
	}
	if err := s.admitJoinToken(ctx, who); err != nil {
		return "", err
	}
	token := joinPrefix + rand.Text()
	if err := s.joinTokens.Create(ctx, hashOf(token), joinToken{Approval: approved, Uses: uses, Expires: time.Now().Add(life)}); err != nil {
		return "", err
	}
	s.options.Audit(who, "device.token", "", fmt.Sprintf("%s, uses %d, for %s, id %s", approved.Grant.describe(), uses, life, JoinTokenID(token)))
	return token, nil
}

func (s *Service) admitJoinToken(ctx context.Context, who auth.Principal) error {
	if who.IsAdmin() {
		return nil
	}
	full, err := s.options.DB.Admit(ctx, store.Quota{Key: "join_tokens/" + who.User, Limit: maxTokensPerHour, Per: time.Hour})
	if err != nil {
		return err
	} else if full != nil {
		return fault.New(fault.RateLimited, "the limit is %d join tokens an hour: make one with more --uses.", maxTokensPerHour)
	}
	open, err := s.joinTokensOf(ctx, who, "")
	if len(open) >= maxOpenTokens {
		return fault.New(fault.RateLimited, "a user has at most %d join tokens: end some with `fentaris edge token revoke`.", maxOpenTokens)
	}
	return err
}

// joinTokensOf returns the tokens whose id starts with prefix: all for an admin, and otherwise those by or for the caller.
func (s *Service) joinTokensOf(ctx context.Context, who auth.Principal, prefix string) ([]records.Row[joinToken], error) {
	rows, err := s.joinTokens.List(ctx, prefix)
	return slices.DeleteFunc(rows, func(row records.Row[joinToken]) bool { return !who.IsAdmin() && !row.Value.Approval.involves(who.User) }), err
}

// JoinTokens lists those that the caller may revoke, the soonest to expire first.
func (s *Service) JoinTokens(ctx context.Context, who auth.Principal) ([]adminapi.JoinTokenInfo, error) {
	rows, err := s.joinTokensOf(ctx, who, "")
	listed := make([]adminapi.JoinTokenInfo, len(rows))
	for i, row := range rows {
		listed[i] = s.describeJoinToken(row)
	}
	slices.SortStableFunc(listed, func(a, b adminapi.JoinTokenInfo) int { return a.ExpiresAt.Compare(b.ExpiresAt) })
	return listed, err
}

var errNoSuchJoinToken = errors.New("there is no such join token among yours: `fentaris edge token list` shows the ids")

// RevokeJoinToken ends a token, and leaves the devices that it enrolled. It takes the id, or the whole token: whoever
// finds a leaked one has only that.
func (s *Service) RevokeJoinToken(ctx context.Context, who auth.Principal, id string) (none adminapi.JoinTokenInfo, _ error) {
	id = strings.TrimSpace(id)
	if strings.HasPrefix(id, joinPrefix) {
		id = JoinTokenID(id)
	}
	if len(id) != joinIDLength {
		return none, errNoSuchJoinToken
	}
	rows, err := s.joinTokensOf(ctx, who, id)
	if len(rows) == 0 {
		return none, cmp.Or(err, errNoSuchJoinToken)
	}
	if err := s.joinTokens.Delete(ctx, rows[0].Key); err != nil {
		return none, err
	}
	s.options.Audit(who, "device.token_revoke", "", fmt.Sprintf("%s, id %s", rows[0].Value.Approval.Grant.describe(), id))
	return s.describeJoinToken(rows[0]), nil
}

func (s *Service) describeJoinToken(row records.Row[joinToken]) adminapi.JoinTokenInfo {
	approved := row.Value.Approval
	described := adminapi.JoinTokenInfo{
		ID: row.Key[:joinIDLength], Owner: approved.Grant.Owner, Pools: approved.Grant.Pools, Uses: row.Value.Uses,
		CreatedBy: approved.By, CreatedAt: approved.Made, ExpiresAt: row.Value.Expires.UTC(),
	}
	if _, err := s.recheck(approved); err != nil {
		described.Problem = err.Error()
	}
	return described
}
