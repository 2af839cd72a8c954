package account

import (
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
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
