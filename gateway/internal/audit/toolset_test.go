package audit

import (
	"reflect"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func TestMergedRefusalsKeepTheirToolsetsApart(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	for i := range 4 * singleBurst {
		r.Record(store.AuditEntry{Action: store.ActionCall, User: "alice", Toolset: []string{"coding", ""}[i%2], MCP: "web", Name: "read", Outcome: "POLICY_DENIED"})
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	calls := map[string]int{}
	for _, entry := range stored(t, s, "") {
		calls[entry.Toolset] += max(entry.Count, 1)
	}
	if calls["coding"] != 2*singleBurst || calls[""] != 2*singleBurst {
		t.Errorf("the log counts %v", calls)
	}
}

func TestWhatAToolsetHidLooksLikeWhatDoesNotExist(t *testing.T) {
	cat := catalog.New()
	cat.MCPs["web"] = &catalog.MCP{}
	cat.Policies["all"] = &catalog.Policy{Audience: catalog.Audience{Everyone: true}, Rules: []catalog.Rule{{Effect: catalog.Allow, MCP: "*", Resources: []string{"*"}}}}
	cat.Toolsets["docs"] = &catalog.Toolset{Includes: []catalog.Include{{MCP: "web", Resources: []string{"doc://*"}}}}
	set, err := policy.Compile(cat.Seal())
	if err != nil {
		t.Fatal(err)
	}
	own := func(toolset, mcp, uri string) store.AuditEntry {
		entry := store.AuditEntry{Action: store.ActionCall, Toolset: toolset, MCP: mcp, Kind: "resource", Name: uri, Decision: "deny", Duration: 5}
		return Own(entry, set.For(catalog.Subject{ID: "alice"}))
	}
	for toolset, shown := range map[string]string{"docs": "docs", "deleted": ""} { // One that she cannot know of goes unnamed.
		if hidden, absent := own(toolset, "web", "db://1"), own(toolset, "", "fentaris://none/db://1"); !reflect.DeepEqual(hidden, absent) || hidden.Toolset != shown {
			t.Errorf("%+v is unlike %+v", hidden, absent)
		}
	}
	if included, direct := own("docs", "web", "doc://1"), own("", "web", "db://1"); included.MCP != "web" || direct.MCP != "web" {
		t.Errorf("a user cannot see %+v or %+v", included, direct)
	}
}
