package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

func whole(mcp string, readOnly bool) catalog.Include {
	all := []string{"*"}
	return catalog.Include{MCP: mcp, Tools: all, Resources: all, Prompts: all, ReadOnly: readOnly}
}

func lockOf(tools ...string) catalog.LockedMCP {
	locked := catalog.LockedMCP{Complete: true, Tools: map[string]catalog.LockedTool{}}
	for _, tool := range tools {
		locked.Tools[tool] = catalog.LockedTool{Digest: "d"}
	}
	return locked
}

// coding is team with a toolset, and with a lock for tracker.
func coding() *catalog.Catalog {
	cat := team()
	cat.Lock = map[string]catalog.LockedMCP{"tracker": lockOf("get_issue", "create_issue", "get_page")}
	cat.Toolsets["coding"] = &catalog.Toolset{Includes: []catalog.Include{whole("g*", false), {MCP: "tracker", Tools: []string{"*_issue"}}}}
	return cat
}

func planOfCoding(t *testing.T, edit func(*catalog.Catalog)) *Plan {
	t.Helper()
	next := coding()
	edit(next)
	p, err := Between(coding().Seal(), next.Seal(), World{Devices: []Device{studio}})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAToolsetAndAToolBlockTouchNoAccessAndNoDevice(t *testing.T) {
	p := planOfCoding(t, func(cat *catalog.Catalog) {
		cat.MCPs["files"].Tools = map[string]catalog.Tool{"read_*": {Description: "Read \x1b[2J```", Examples: []string{"open it, please", "show"}, Pos: catalog.Pos{File: "a", Line: 1}}}
		cat.Toolsets["docs"] = &catalog.Toolset{
			Description: "Prose", MaxNameLength: 50, Search: &catalog.Search{Always: []string{"files__read_file"}},
			Includes: []catalog.Include{whole("files", true), whole("git", false), {MCP: "tracker", Tools: []string{"get_*"}, ReadOnly: true}},
		}
	})
	p.FromVersion = new(int64(7))
	const want = `Catalog 7 → 8

Declarations
  ~ mcp.files      tools.read_*.description: (unset) → "Read \u001b[2J` + "```" + `"
                   tools.read_*.examples: + "open it, please", "show"
  + toolset.docs   + include "files" { read_only = true }
                   + include "git" {}
                   + include "tracker" { tools = ["get_*"], read_only = true }
                   max_name_length: 50
                   search: {…}
                   search.always: + files__read_file

Toolsets
  + docs   files     prompt *, resource *
  + docs   files     *, when it says readOnlyHint
  + docs   git       everything
  + docs   tracker   get_issue, get_page, when it says readOnlyHint
    A toolset grants nothing: people, and their keys and tokens for it, get only the part that policy allows them.
`
	if got := p.Text(nil); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := p.Markdown(); !strings.Contains(got, "#### Declarations\n\n``````diff\n") || !strings.Contains(got, "#### Toolsets") {
		t.Errorf("got\n%s", got)
	}
	got, err := json.Marshal(p.Toolsets[2])
	if want := `{"toolset":"docs","mcp":"tracker","gained":["get_issue, when it says readOnlyHint","get_page, when it says readOnlyHint"],"lost":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s (%v)", got, err)
	}
}

func TestWhatAToolsetShowsFollowsItsIncludesItsMCPsAndTheLock(t *testing.T) {
	includes := func(cat *catalog.Catalog) []catalog.Include { return cat.Toolsets["coding"].Includes }
	for want, edit := range map[string]func(*catalog.Catalog){
		"- coding tracker create_issue|+ coding tracker get_page":      func(cat *catalog.Catalog) { includes(cat)[1].Tools = []string{"get_*"} },
		"- coding git * except log":                                    func(cat *catalog.Catalog) { includes(cat)[0].Tools = []string{"log"} },
		"- coding git *|+ coding git *, when it says readOnlyHint":     func(cat *catalog.Catalog) { includes(cat)[0].ReadOnly = true },
		"+ coding gitlab everything":                                   func(cat *catalog.Catalog) { cat.MCPs["gitlab"] = server() },
		"- coding git everything":                                      func(cat *catalog.Catalog) { delete(cat.MCPs, "git") },
		"- coding tracker create_issue|+ coding tracker destroy_issue": func(cat *catalog.Catalog) { cat.Lock["tracker"] = lockOf("get_issue", "destroy_issue") },
		"- coding tracker create_issue, get_issue":                     func(cat *catalog.Catalog) { delete(cat.MCPs, "tracker"); cat.Lock = nil },
		"+ coding files everything|+ coding tracker get_page, resource *": func(cat *catalog.Catalog) {
			includes(cat)[0].MCP, cat.EdgeControl.Enabled = "*", true
		},
		"": func(cat *catalog.Catalog) {
			includes(cat)[1].Tools, cat.Lock["git"] = []string{"create_issue", "get_i*"}, lockOf("log")
		},
	} {
		var got []string
		for _, line := range planOfCoding(t, edit).toolsetSection().Lines {
			if line.Sign != "" {
				got = append(got, line.Sign+" "+strings.Join(line.Cells, " "))
			}
		}
		if strings.Join(got, "|") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatChangesUnderClientsHasANotice(t *testing.T) {
	for want, edit := range map[string]func(*catalog.Catalog){
		"breaks_clients toolset.coding /mcp/coding goes away":                         func(cat *catalog.Catalog) { delete(cat.Toolsets, "coding") },
		"breaks_clients toolset.coding Names on /mcp/coding have at most 50":          func(cat *catalog.Catalog) { cat.Toolsets["coding"].MaxNameLength = 50 },
		"breaks_clients toolset.coding /mcp/coding lists its search":                  func(cat *catalog.Catalog) { cat.Toolsets["coding"].Search = &catalog.Search{} },
		"breaks_clients gateway Names on /mcp have|breaks_clients toolset.coding Nam": func(cat *catalog.Catalog) { cat.Gateway.MaxNameLength = 50 },
		"breaks_clients gateway Names on /mcp have at most 128 characters, not 64": func(cat *catalog.Catalog) {
			cat.Gateway.MaxNameLength, cat.Toolsets["coding"].MaxNameLength = 128, 64
		},
		"reuses_endpoint toolset.coding /mcp/coding passes from a toolset to an MCP": func(cat *catalog.Catalog) {
			delete(cat.Toolsets, "coding")
			cat.MCPs["coding"] = server()
		},
		`reuses_endpoint toolset.git /mcp/git passes from an MCP to a toolset: its clients, keys and tokens will reach what it includes of "files"`: func(cat *catalog.Catalog) {
			delete(cat.MCPs, "git")
			cat.Toolsets["git"] = &catalog.Toolset{Includes: []catalog.Include{whole("files", false)}}
		},
	} {
		got := planOfCoding(t, edit).Notices
		if !slices.EqualFunc(got, strings.Split(want, "|"), func(n Notice, start string) bool {
			return strings.HasPrefix(string(n.Kind)+" "+n.Address+" "+n.Message, start)
		}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	searching := coding()
	searching.Toolsets["coding"].Search = &catalog.Search{Learn: true}
	p, err := Between(searching.Seal(), coding().Seal(), World{})
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, p, "~ toolset.coding search: {…} → (unset)", "! /mcp/coding lists all its tools again, and no longer has search_tools, call_tool or call_read_only_tool.")
}

func TestReplayJudgesACallWithinItsToolset(t *testing.T) {
	was, next := coding(), coding()
	for _, cat := range []*catalog.Catalog{was, next} {
		cat.MCPs["tracker"].UserValues = []string{"token"}
		cat.Toolsets["reading"] = &catalog.Toolset{Includes: []catalog.Include{whole("git", true)}}
	}
	was.Toolsets["old"] = &catalog.Toolset{Includes: []catalog.Include{whole("git", false)}}
	next.Toolsets["coding"].Includes = []catalog.Include{whole("git", true), {MCP: "tracker", Tools: []string{"get_*"}}}
	replayer, err := NewReplayer(was.Seal(), next.Seal(), World{}, time.Unix(0, 0))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"", "tracker", "create_issue"}, {"coding", "tracker", "create_issue"}, {"coding", "tracker", "get_issue"}, {"coding", "tracker", catalog.ConnectTool},
		{"coding", "git", "log"}, {"reading", "git", "log"}, {"old", "git", "log"},
	} {
		replayer.Add(Call{User: "alice", Toolset: c[0], Target: "cloud", Request: policy.Request{MCP: c[1], Name: c[2], ArgsUnknown: true}})
	}
	wantLines(t, &Plan{Replay: replayer.Result()},
		`- user:alice tracker create_issue 1 call denied: /mcp/coding does not have it`, `- user:alice git log 1 call denied: /mcp/old does not have it`,
		"user:alice git log 1 call not judged: /mcp/coding has it only if it says readOnlyHint",
		"Of 7 allowed calls since 1970-01-01T00:00:00Z, 2 would be denied and 0 moved; 1 could not be judged without arguments or hints.")
}
