package account

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// Stored returns the accounts that a user has connected, or with no user everyone's.
func (s *Service) Stored(user string) (ids []ID) {
	for _, r := range s.byUser.Of(user) {
		ids = append(ids, r.id())
	}
	return ids
}

// List describes the stored accounts of a user, or of everyone, and those that a viewer has yet to connect.
func (s *Service) List(v live.Viewer, user string) []adminapi.Account {
	ids := s.Stored(user)
	for mcp := range maps.Keys(v.AccountTerms) {
		if v.Rights != nil && Offered(v, mcp) {
			ids = append(ids, ID{v.Subject.ID, mcp})
		}
	}
	slices.SortFunc(ids, func(a, b ID) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.MCP, b.MCP)) })
	var list []adminapi.Account
	for _, id := range slices.Compact(ids) {
		list = append(list, s.Describe(v.Snapshot, id))
	}
	return list
}

// Describe says how one account stands, and holds nothing secret.
func (s *Service) Describe(snapshot *live.Snapshot, id ID) adminapi.Account {
	r, _ := s.accounts.Lookup(id.key())
	described := adminapi.Account{MCP: id.MCP, User: id.User, Status: adminapi.AccountConnected, URL: s.Link(id)}
	found := s.judge(snapshot, id, &r)
	if found != nil {
		described.Status, described.Problem = found.status, found.why
	}
	if found == undeclared {
		described.URL = ""
	}
	if described.Status != adminapi.AccountRequired {
		described.Scopes, described.ConnectedAt = r.Scopes, &r.ConnectedAt
	}
	return described
}

// ForPlan returns the accounts that would hold under their own terms.
func (s *Service) ForPlan() (accounts []plan.Account) {
	for _, r := range s.accounts.All() {
		if s.Keys.Has(r.Encrypted) {
			accounts = append(accounts, plan.Account{User: r.User, MCP: r.MCP, Terms: r.Terms, SignedIn: r.SignIn != 0, Values: r.Fields})
		}
	}
	return accounts
}

// Held names the values that a person need not give again.
type Held struct {
	Fields []string
	// Complete is set if they are all that is needed.
	Complete bool
}

// Held returns the values of an account that still hold.
func (s *Service) Held(snapshot *live.Snapshot, id ID) (held Held) {
	r, _ := s.accounts.Lookup(id.key())
	if r.Terms.Address == snapshot.AccountTerms[id.MCP].Address && s.Keys.Has(r.Encrypted) {
		held.Fields = r.Fields
	}
	held.Complete = missing(snapshot.Catalog.MCPs[id.MCP], held.Fields) == ""
	return held
}
