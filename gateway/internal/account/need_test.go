package account

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func TestWhatAnAccountNeeds(t *testing.T) {
	now, terms := time.Now(), catalog.AccountTerms{Address: "here", SignIn: "these"}
	mcp := &catalog.MCP{UserValues: []string{"team", "depth"}, Recipe: catalog.Recipe{Setup: map[string]catalog.Field{"team": {}, "depth": {Default: new("3")}}}}
	for name, test := range map[string]struct {
		change func(*record)
		want   *need
	}{
		"nothing":                    {func(*record) {}, nil},
		"no record":                  {func(r *record) { *r = record{} }, notConnected},
		"only values":                {func(r *record) { r.SignIn = 0 }, notConnected},
		"only a sign-in":             {func(r *record) { r.Fields = nil }, lacksValues},
		"another address":            {func(r *record) { r.Terms.Address = "there" }, moved},
		"other scopes":               {func(r *record) { r.Terms.SignIn = "those" }, termsChanged},
		"invalid_grant":              {func(r *record) { r.Ended = true }, ended},
		"a last token that is good":  {func(r *record) { r.Lapses = now.Add(time.Second) }, nil},
		"a last token that has gone": {func(r *record) { r.Lapses = now.Add(-time.Second) }, ended},
		"a refusal":                  {func(r *record) { r.Refused, r.NeedsScopes = true, true }, refused},
		"a tool that needs more":     {func(r *record) { r.NeedsScopes = true }, lacksScopes},
	} {
		r := record{Terms: terms, Generation: 1, SignIn: 1, Fields: []string{"team"}}
		if test.change(&r); r.need(mcp, terms, true, now) != test.want {
			t.Errorf("%s: got %+v", name, r.need(mcp, terms, true, now))
		}
	}
	endedOnce := record{Terms: terms, Generation: 1, SignIn: 1, Fields: []string{"team"}, standing: standing{Ended: true}}
	if got := endedOnce.need(mcp, catalog.AccountTerms{Address: "here"}, true, now); got != nil {
		t.Errorf("values must outlast a sign-in that is no longer asked for: %+v", got)
	}
}

type sharedStore struct{ store.Store }

func (sharedStore) Describe() store.Description {
	return store.Description{Tenant: "default", Shared: true}
}

func TestALeaseHasOneHolderAndOutlivesADeadOneByAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored, err := sqlite.Open(t.Context(), t.TempDir(), "default")
		if err != nil {
			t.Fatal(err)
		}
		defer stored.Close()
		db, err := records.Open(t.Context(), sharedStore{stored}, records.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		// take reports how long a gateway of its own waited, or gave up after.
		take := func(user string, patience time.Duration) (release func(), waited time.Duration) {
			gateway, began := &leases{db: db, table: records.NewTable[lease](db, "account_lease"), held: map[ID]chan struct{}{}}, time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			release, _ = gateway.take(ctx, ID{user, "web"})
			return release, time.Since(began).Round(time.Second)
		}

		dead, _ := take("alice", time.Hour)
		if _, waited := take("bob", time.Hour); waited != 0 {
			t.Errorf("another account waited %s", waited)
		}
		next, waited := take("alice", time.Hour)
		if waited != time.Minute {
			t.Errorf("the next holder waited %s", waited)
		}
		dead()
		if third, _ := take("alice", time.Second); third != nil {
			t.Error("a late release ended the next holder's lease")
		}
		next()
		if _, waited := take("alice", time.Hour); waited != 0 {
			t.Errorf("after a release, it waited %s", waited)
		}
	})
}
