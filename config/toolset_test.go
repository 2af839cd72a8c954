package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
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

func TestWhatSaysNothingChangesNoDigest(t *testing.T) {
	const mcp = "mcp \"m\" {\n stdio { command = \"m\" }\n %s\n}\n"
	plain := valid(t, compileWith(fmt.Sprintf(mcp, "")))
	spelt := valid(t, compileWith(fmt.Sprintf(mcp, `tool "a" { examples = [] }`)+"gateway { max_name_length = 64 }"))
	if plain.Digest() != spelt.Digest() {
		t.Errorf("%s\nis not\n%s", spelt.Encode(), plain.Encode())
	}
}

func TestToolBlocksAreBounded(t *testing.T) {
	blocks := func(count int, format string) *Result {
		return compileWith("policy \"p\" {\n allow \"m\" {}\n}\nmcp \"m\" {\n stdio { command = \"m\" }\n" + numbered(count, format) + "}")
	}
	valid(t, blocks(1000, `tool "t%d" { description = "%d" }`))
	wantOnly(t, blocks(1002, `tool "t%d" { description = "%d" }`), Error, "Too many tool blocks")
	valid(t, blocks(100, `tool "t%d_*" { description = "%d" }`))
	wantOnly(t, blocks(102, `tool "t%d_*" { description = "%d" }`), Error, "Too many patterns")
}

// compileLocked compiles a text beside an MCP "big" whose lock has get_0 to get_128, and search_code.
func compileLocked(t *testing.T, inMCP, text string) *Result {
	tools := map[string]catalog.LockedTool{"search_code": {}}
	for i := range maxListedTools + 1 {
		tools[fmt.Sprint("get_", i)] = catalog.LockedTool{}
	}
	lock, err := EncodeLock(map[string]catalog.LockedMCP{"big": {Complete: true, Tools: tools}})
	must(t, err)
	text += "\nmcp \"big\" {\n stdio { command = \"big\" }\n" + inMCP + "\n}\n"
	return Compile(&Sources{Files: map[string]string{"base.hcl": base, "case.hcl": text}, Lock: new(string(lock))})
}

func TestToolsetsAndToolBlocksAreHeldAgainstTheLock(t *testing.T) {
	const leads = "policy \"leads\" {\n groups = [\"leads\"]\n allow \"big\" {}\n}\n"
	toolset := func(body string) string { return "toolset \"t\" {\n" + body + "\n}\n" }
	wantOnly(t, compileLocked(t, `tool "searchcode" { description = "D" }`, leads), Warning, "case.hcl:8", `Did you mean "search_code"?`)
	wantOnly(t, compileLocked(t, `tool "put_*" { examples = ["e"] }`, leads), Warning, "run `fentaris lock`")
	wantOnly(t, compileLocked(t, "", leads+toolset(`include "big" { tools = ["serch_code"] }`)), Warning, "case.hcl:6", `Did you mean "search_code"?`)
	wantOnly(t, compileLocked(t, "", leads+toolset("include \"big\" {}\nsearch { always = [\"big__serch_code\"] }")), Warning, "in always", `Did you mean "search_code"?`)
	wantOnly(t, compileLocked(t, "", leads+toolset(`include "*" { tools = ["get_*"] }`)), Warning, "more than 128 tools", "at least 129", "alice", "search {}")
	wantOnly(t, compileLocked(t, "", leads+toolset("include \"big\" {}\nsearch { always = [\"big__get_*\"] }")), Warning, "at least 132", "less in always")
	for _, quiet := range []string{
		leads + toolset("include \"big\" {}\nsearch { always = [\"big__search_*\", \"*__log\"] }\ninclude \"git\" {}"),
		leads + toolset(`include "big" { read_only = true }`),
		leads + toolset(`include "big" { tools = ["get_*"] }`) + "policy \"less\" {\n deny \"big\" { tools = [\"get_0\"] }\n}",
	} {
		if got := compileLocked(t, `tool "get_*" { description = "D" }`, quiet).Diagnostics; len(got) > 0 {
			t.Errorf("%s\n%v", quiet, got)
		}
	}
}

func TestAToolsetIsUsableByOneUserAmongTheirLikes(t *testing.T) {
	const text = `
mcp "wiki" {
  stdio { command = "wiki" }
}
group "readers" { members = ["carol", "dave", "erin"] }
policy "p" {
  groups = ["readers"]
  allow "wiki" {}
}
policy "q" {
  users = %s
  deny "wiki" { tools = ["write"] }
}
toolset "t" {
  include "wiki" { tools = ["write"] }
}`
	if got := compileWith(fmt.Sprintf(text, `["carol", "erin"]`)).Diagnostics; len(got) > 0 {
		t.Error(got)
	}
	wantOnly(t, compileWith(fmt.Sprintf(text, `["carol", "dave", "erin"]`)), Warning, "No one can use")
}

const toolsets = `
mcp "wiki" {
  http {
    url = "https://wiki.example/mcp"
    oauth {}
  }
}
policy "wiki" {
  groups = ["developers"]
  allow "wiki" {}
  deny "wiki" { tools = ["purge"] }
  deny "wiki" { when = try(args.force, false) }
  approve "wiki" { tools = ["export"] }
}
toolset "coding" {
  include "git" { tools = ["log"] }
  include "wiki" { read_only = true }
  include "wiki" { tools = ["comment"] }
}
toolset "found" {
  include "wiki" { tools = ["get*", "export", "comment"] }
  search {}
}
gateway { cloud_sandbox = true }
`

func TestExplainDecidesWithinAToolset(t *testing.T) {
	cat := valid(t, compileWith(toolsets))
	set, err := policy.Compile(cat)
	must(t, err)
	yes, no := new(true), new(false)
	for _, c := range []struct {
		user, toolset, tool, args string
		readOnly                  *bool
		want, reason              string
	}{
		{"alice", "coding", "git__log", "", nil, "allow", `Policy "base" allows`},
		{"alice", "coding", "git__push", "", yes, "deny hidden excluded", `Toolset "coding" at case.hcl:15 does not include it.`},
		{"alice", "", "git__push", "", no, "allow", "allows"},
		{"alice", "coding", "wiki__get", "", nil, "allow if-read-only", "allows"},
		{"alice", "coding", "wiki__get", "", yes, "allow", "allows"},
		{"alice", "coding", "wiki__get", "", no, "deny hidden excluded", "only if it says readOnlyHint"},
		{"alice", "coding", "wiki__get", `{"force":true}`, nil, "deny", "denies"},
		{"alice", "coding", "wiki__get", `{"force":true}`, no, "deny hidden excluded", "readOnlyHint"},
		{"alice", "coding", "wiki__export", "", nil, "approve if-read-only", "approval"},
		{"alice", "coding", "wiki__comment", "", no, "allow", "allows"},
		{"alice", "coding", "wiki__purge", "", no, "deny hidden", "denies"},
		{"carol", "coding", "wiki__get", "", yes, "deny hidden", "No rule allows it."},
		{"alice", "coding", "wiki__connect_account", "", no, "allow", "gateway's own"},
		{"alice", "found", "wiki__connect_account", "", nil, "allow", "gateway's own"},
		{"alice", "gone", "git__log", "", nil, "deny hidden", `No toolset is named "gone".`},
		{"alice", "coding", "search_tools", "", nil, "deny hidden", "no search block"},
		{"alice", "", "search_tools", "", nil, "deny hidden", "Only a toolset"},
		{"alice", "found", "search_tools", "", nil, "allow", "gateway's own"},
		{"carol", "found", "search_tools", "", nil, "deny hidden", "No rule allows anything"},
		{"alice", "found", "wiki__get", "", nil, "allow", "allows"},
		{"alice", "found", "call_tool", `{"name":"wiki__get","arguments":null}`, no, "allow wiki__get", "allows"},
		{"alice", "found", "call_tool", `{"name":"wiki__get","force":true}`, nil, "deny", "takes a tool's full name"},
		{"alice", "found", "call_tool", `{"name":"wiki__get","arguments":{"force":true}}`, nil, "deny wiki__get", "denies"},
		{"alice", "found", "call_tool", `{"name":"wiki__export"}`, nil, "approve wiki__export", "approval"},
		{"alice", "found", "call_tool", `{"name":"git__log"}`, nil, "deny hidden excluded git__log", "does not include"},
		{"alice", "found", "call_tool", `{"name":"call_tool"}`, nil, "deny", "takes a tool's full name"},
		{"alice", "found", "call_tool", `{"name":"wiki__get","arguments":[]}`, nil, "deny", "takes a tool's full name"},
		{"alice", "found", "call_read_only_tool", `{"name":"wiki__get"}`, nil, "allow if-read-only wiki__get", "allows"},
		{"alice", "found", "call_read_only_tool", `{"name":"wiki__get"}`, yes, "allow wiki__get", "allows"},
		{"alice", "found", "call_read_only_tool", `{"name":"wiki__get"}`, no, "deny wiki__get", "must be called with call_tool"},
	} {
		e := Explain(cat, set, placement.Compile(cat), Question{Subject: set.Subject(c.user, nil), Toolset: c.toolset, Tool: c.tool, Args: []byte(c.args), ReadOnly: c.readOnly})
		got := string(e.Decision)
		for i, is := range []bool{e.Hidden, e.Excluded, e.IfReadOnly} {
			if is {
				got += []string{" hidden", " excluded", " if-read-only"}[i]
			}
		}
		if got = strings.TrimSpace(got + " " + e.Calls); got != c.want || !strings.Contains(e.Reason, c.reason) || e.Toolset != c.toolset {
			t.Errorf("%+v: got %s on %q: %s", c, got, e.Toolset, e.Reason)
		}
	}
}

func TestATestNamesItsToolsetAndTheHint(t *testing.T) {
	run := func(tool, body string) *Result {
		return compileWith(toolsets + "test \"t\" {\n user = \"alice\"\n toolset = \"coding\"\n call \"" + tool + "\" {\n" + strings.ReplaceAll(body, ";", "\n") + "\n}\n}")
	}
	valid(t, run("git__push", `expect = "deny"`))
	valid(t, run("git__push", `expect = "allow"; toolset = ""`))
	valid(t, run("wiki__get", `expect = "allow"; read_only = true`))
	valid(t, run("wiki__get", `expect = "deny"; read_only = false`))
	valid(t, run("wiki__get", `expect = "deny"; args = { force = true }`))
	valid(t, run("call_tool", `expect = "approve"; toolset = "found"; args = { name = "wiki__export" }`))
	valid(t, run("search_tools", `expect = "allow"; toolset = "found"`))
	wantOnly(t, run("git__push", `expect = "allow"`), Error, `on the toolset "coding", got deny`, "does not include it")
	wantOnly(t, run("wiki__get", `expect = "allow"`), Error, "Add read_only = true or read_only = false")
	wantOnly(t, run("wiki__get", `expect = "deny"`), Error, "Add read_only = true or read_only = false")
	// None of these may pass for a denial.
	wantOnly(t, run("search_tools", `expect = "deny"`), Error, "no search block")
	wantOnly(t, run("search_tools", `expect = "deny"; toolset = ""`), Error, "say which toolset")
	wantOnly(t, run("call_tool", `expect = "deny"; toolset = "found"; args = { tool = "git__log" }`), Error, "takes a tool's full name")
}
