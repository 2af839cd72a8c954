package catalog

import (
	"slices"
	"testing"
)

func TestTheNarrowestToolBlockDescribesAndAllGiveExamples(t *testing.T) {
	mcp := &MCP{Tools: map[string]Tool{
		"*":            {Description: "any", Examples: []string{"b"}},
		"create_*":     {Description: "makes", Examples: []string{"a", "b"}},
		"create_issue": {Description: "files a bug"},
		"*_page":       {Examples: []string{"c"}},
	}}
	for range 20 { // The order of a map must not matter.
		for name, want := range map[string]Tool{
			"create_issue": {Description: "files a bug", Examples: []string{"a", "b"}},
			"create_page":  {Description: "makes", Examples: []string{"a", "b", "c"}},
			"other":        {Description: "any", Examples: []string{"b"}},
		} {
			if got := mcp.Tool(name); got.Description != want.Description || !slices.Equal(got.Examples, want.Examples) {
				t.Fatalf("%s: %+v", name, got)
			}
		}
	}
}

func TestTheOrderOfAToolsetsBlocksIsNoPartOfTheDigest(t *testing.T) {
	digest := func(includes ...Include) string {
		cat := New()
		cat.Toolsets["coding"] = &Toolset{Includes: includes}
		return cat.Seal().Digest()
	}
	all, readOnly := Include{MCP: "git", Tools: []string{"*"}}, Include{MCP: "git", Tools: []string{"*"}, ReadOnly: true, Pos: Pos{Line: 3}}
	if digest(all, readOnly) != digest(readOnly, all, all) || digest(all) == digest(readOnly) {
		t.Error("the digest follows the order of the blocks, or not their meaning")
	}
}

func TestANameLengthIsTheToolsetsOrElseTheGateways(t *testing.T) {
	cat := New()
	cat.Toolsets["own"], cat.Toolsets["plain"] = &Toolset{MaxNameLength: 40}, &Toolset{}
	if got := cat.NameLength("plain"); got != 64 {
		t.Errorf("the default is %d", got)
	}
	cat.Gateway.MaxNameLength = 50
	if got := []int{cat.NameLength("own"), cat.NameLength("plain"), cat.NameLength("")}; !slices.Equal(got, []int{40, 50, 50}) {
		t.Errorf("got %d", got)
	}
}
