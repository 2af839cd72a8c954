package config

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestToolsetsAndToolBlocksReachTheCatalog(t *testing.T) {
	cat, err := catalog.Decode(valid(t, compileWith(`
gateway { max_name_length = 60 }
mcp "wiki" {
  stdio { command = "wiki" }
  tool "find*" { examples = ["b", "a"] }
  tool "find_page" { description = "Find a page." }
}
toolset {
  for_each        = { coding = 50, plain = null }
  description     = "For ${each.key}"
  max_name_length = each.value
  include "wiki" { read_only = true }
  include "git" { tools = ["log", "*issue*"] }
  search {
    always = ["git__log"]
    learn  = true
  }
}`)).Encode())
	must(t, err)
	toolset := *cat.Toolsets["coding"]
	toolset.Pos, toolset.Includes[0].Pos, toolset.Includes[1].Pos = catalog.Pos{}, catalog.Pos{}, catalog.Pos{}
	got, err := json.Marshal(toolset)
	must(t, err)
	want := `{"description":"For coding","max_name_length":50,"includes":[{"mcp":"git","tools":["*issue*","log"]},` +
		`{"mcp":"wiki","tools":["*"],"resources":["*"],"prompts":["*"],"read_only":true}],"search":{"always":["git__log"],"learn":true}}`
	if got := strings.ReplaceAll(string(got), `,"pos":{"file":"","line":0}`, ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if said := cat.MCPs["wiki"].Tool("find_page"); said.Description != "Find a page." || len(said.Examples) != 2 || cat.NameLength("plain") != 60 {
		t.Errorf("got %+v and the length %d", said, cat.NameLength("plain"))
	}
}
