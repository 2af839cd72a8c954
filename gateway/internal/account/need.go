package account

import (
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// need is why a person must connect.
type need struct {
	status adminapi.AccountStatus
	// reason is for programs, and why completes a sentence for people.
	reason, why string
	// usable is set if calls are tried all the same.
	usable bool
}

var (
	notConnected = &need{adminapi.AccountRequired, "not_connected", "you have not connected one yet", false}
	moved        = &need{adminapi.AccountRequired, "address_changed", "its address has changed since you connected", false}
	termsChanged = &need{adminapi.AccountRequired, "sign_in_changed", "what it asks of its provider has changed since you signed in", false}
	lacksValues  = &need{adminapi.AccountRequired, "values_missing", "it asks for a value that you have not given", false}
	keyLost      = &need{adminapi.AccountExpired, "key_lost", "the gateway no longer has the encryption key under which yours was stored, so you must connect again", false}
	ended        = &need{adminapi.AccountExpired, "expired", "your sign-in has expired or was revoked", false}
	refused      = &need{adminapi.AccountExpired, "refused", "it no longer accepts what you connected with", true}
	lacksScopes  = &need{adminapi.AccountConnected, "scopes", "some of its tools need more permissions than you have given", true}
	doubted      = &need{adminapi.AccountConnected, "values_doubted", "it does not start, perhaps because of a value that you gave", true}
	undeclared   = &need{adminapi.AccountExpired, "undeclared", "the gateway no longer uses it", false}
)

func (s *Service) judge(snapshot *live.Snapshot, id ID, r *record) *need {
	terms, takesAccounts := snapshot.AccountTerms[id.MCP]
	if !takesAccounts {
		return undeclared
	}
	return r.need(snapshot.Catalog.MCPs[id.MCP], terms, s.Keys.Has(r.Encrypted), time.Now())
}

// need is nil for an account that lacks nothing. The zero record is no account.
func (r *record) need(mcp *catalog.MCP, terms catalog.AccountTerms, readable bool, now time.Time) *need {
	signsIn := terms.SignIn != ""
	switch {
	case r.Generation == 0:
		return notConnected
	case r.Terms.Address != terms.Address:
		return moved
	case !readable:
		return keyLost
	case signsIn && r.SignIn == 0:
		return notConnected
	case signsIn && r.Terms.SignIn != terms.SignIn:
		return termsChanged
	case signsIn && (r.Ended || !r.Lapses.IsZero() && now.After(r.Lapses)):
		return ended
	case missing(mcp, r.Fields) != "":
		return lacksValues
	case r.Refused:
		return refused
	case signsIn && r.NeedsScopes:
		return lacksScopes
	}
	return nil
}

// missing returns a field that a person must fill and that is not among the given ones, or "".
func missing(mcp *catalog.MCP, given []string) string {
	for _, name := range mcp.UserValues {
		if mcp.Recipe.Setup[name].Default == nil && !slices.Contains(given, name) {
			return name
		}
	}
	return ""
}
