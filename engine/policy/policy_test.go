package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func tools(effect catalog.Effect, when string, patterns ...string) catalog.Rule {
	return catalog.Rule{Effect: effect, MCP: "files", Tools: patterns, When: when}
}

func compiled(t testing.TB, cat *catalog.Catalog) *Set {
	t.Helper()
	set, err := Compile(cat.Seal())
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func withRules(rules ...catalog.Rule) *catalog.Catalog {
	cat := catalog.New()
	cat.MCPs["files"], cat.MCPs["git"] = &catalog.MCP{}, &catalog.MCP{}
	cat.Groups["dev"] = &catalog.Group{Members: []string{"alice"}, Claims: []string{"eng"}}
	cat.Policies["all"] = &catalog.Policy{Audience: catalog.Audience{Everyone: true}, Rules: rules}
	return cat
}

func aliceUnder(t testing.TB, rules ...catalog.Rule) *View {
	set := compiled(t, withRules(rules...))
	return set.For(set.Subject("alice", nil))
}

func call(view *View, tool, args string) Decision {
	return view.Decide(Request{MCP: "files", Name: tool, Args: []byte(args), Now: time.Date(2030, 1, 7, 9, 0, 0, 0, time.UTC)})
}

func TestEffects(t *testing.T) {
	view := aliceUnder(t,
		tools(catalog.Allow, "", "read_*", "write_file", "delete_file"),
		tools(catalog.Allow, "args.amount < 100", "pay"),
		tools(catalog.Deny, "", "delete_*"),
		tools(catalog.Deny, `path_matches(args.path, "**/.env")`, "read_file"),
		tools(catalog.Approve, "args.size > 10", "write_file", "unlisted"),
		tools(catalog.Limit, "args.bulk", "write_file"),
	)
	for _, c := range []struct {
		tool, args string
		effect     catalog.Effect
		hidden     bool
		limits     int
	}{
		{"read_dir", ``, catalog.Allow, false, 0},
		{"other", ``, catalog.Deny, true, 0},
		{"unlisted", `{"size":11}`, catalog.Deny, true, 0},
		{"delete_file", ``, catalog.Deny, true, 0},
		{"read_file", `{"path":"notes.md"}`, catalog.Allow, false, 0},
		{"read_file", `{"path":"a/../.env/."}`, catalog.Deny, false, 0},
		{"read_file", `{}`, catalog.Deny, false, 0},
		{"read_file", `{"path":null}`, catalog.Deny, false, 0},
		{"pay", `{"amount":99.99}`, catalog.Allow, false, 0},
		{"pay", `{"amount":100}`, catalog.Deny, false, 0},
		{"pay", `{"amount":[]}`, catalog.Deny, false, 0},
		{"pay", `{"amount":-1e3000000}`, catalog.Deny, false, 0},
		{"write_file", `{"size":1,"bulk":false}`, catalog.Allow, false, 0},
		{"write_file", `{"size":11,"bulk":true}`, catalog.Approve, false, 1},
		{"write_file", `{}`, catalog.Approve, false, 1},
	} {
		d := call(view, c.tool, c.args)
		if d.Effect != c.effect || d.Hidden != c.hidden || len(d.Limits) != c.limits || (d.Message == "") != (c.effect != catalog.Deny) {
			t.Errorf("%s %s: got %+v", c.tool, c.args, d)
		}
		if view.Visible("files", Tool, c.tool) == c.hidden {
			t.Errorf("%s: listing disagrees with the decision", c.tool)
		}
	}
}

func TestAudiences(t *testing.T) {
	cat := withRules()
	cat.Users["gone"] = catalog.User{Disabled: true}
	allow := []catalog.Rule{tools(catalog.Allow, "", "*")}
	cat.Policies["dev"] = &catalog.Policy{Audience: catalog.Audience{Groups: []string{"dev"}, Users: []string{"alice", "bob", "gone"}}, Rules: allow}
	cat.Policies["nobody"] = &catalog.Policy{Rules: allow}
	set := compiled(t, cat)
	for _, c := range []struct {
		user, claim string
		rules       int
	}{{"alice", "eng", 1}, {"bob", "", 1}, {"carol", "eng", 1}, {"carol", "dev", 0}, {"gone", "eng", 0}} {
		view := set.For(set.Subject(c.user, []string{c.claim}))
		if d := call(view, "x", ""); len(d.Rules) != c.rules || view.Reaches("files") != (c.rules > 0) {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
}

func TestEdgeControlIsAllowedOnlyByNameAndWhenEnabled(t *testing.T) {
	for _, c := range []struct {
		label   string
		enabled bool
		want    []string
	}{{"*", true, []string{"files", "git"}}, {"e*", true, nil}, {"edge", false, nil}, {"edge", true, []string{"edge"}}} {
		cat := withRules(catalog.Rule{Effect: catalog.Allow, MCP: c.label, Tools: []string{"*"}})
		cat.EdgeControl.Enabled = c.enabled
		view := compiled(t, cat).For(catalog.Subject{ID: "alice"})
		if got := view.MCPs(); !slices.Equal(got, c.want) || view.Visible("edge", Tool, "list") != slices.Contains(got, "edge") {
			t.Errorf("%+v: reaches %q", c, got)
		}
	}
}

func TestAnMCPIsOutOfReachWhenAllItsAllowsAreDenied(t *testing.T) {
	if aliceUnder(t, tools(catalog.Allow, "", "read_*"), tools(catalog.Deny, "", "r*")).Reaches("files") {
		t.Error("a covered allow reaches")
	}
	if !aliceUnder(t, tools(catalog.Allow, "", "read_*"), tools(catalog.Deny, "", "read_a*")).Reaches("files") {
		t.Error("a partly covered allow does not reach")
	}
}

func TestArgumentsThatAServerMayReadOtherwiseAreRefused(t *testing.T) {
	for _, c := range []struct{ when, args, refusal string }{
		{`try(args.path, "") == "x"`, `{"path":"a","Other":1,"other":2}`, ""},
		{`try(args.path, "") == "x"`, `{"path":"a","PATH":"x"}`, "letter case"},
		{`try(args.path, "") == "x"`, `{"Path":"x"}`, "letter case"},
		{`try(args.path, "") == "x"`, `{"path":"a","path":"x"}`, "repeat a key"},
		{`try(args.key, "") == "x"`, `{"\u212aey":"x"}`, "letter case"},
		{`try(args.a.b, "") == "x"`, `{"a":{"B":"x"}}`, "letter case"},
		{`try(args.a.b, "") == "x"`, `{"a":{"b":"y"},"B":"x"}`, ""},
		{`lookup(args, "path", "") == "x"`, `{"Path":"x"}`, "letter case"},
		{`anytrue([for k in ["from", "to"] : try(args[k], "") == "x"])`, `{"from":"a","To":"x"}`, "letter case"},
		{`anytrue([for k, v in args : k == "force"])`, `{"Force":true}`, "letter case"},
		{`contains(keys(args), "force")`, `{"FORCE":true}`, "letter case"},
		{`anytrue([for f in args.files : try(f.path, "") == "x"])`, `{"files":[{"Path":"x"}]}`, "letter case"},
		{`try(args.path, "") == "x"`, `["x"]`, "JSON object"},
		{`length(args.list) == 0`, `{"list":[` + strings.Repeat("1,", maxValuesRead) + `1]}`, "at most"},
		{`args.path == "x"`, `{"path":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`, ""},
		{`args.path == "x"`, `{"path":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + `}`, "nested 64 deep"},
		{`args.n == 1`, `{"n":0.` + strings.Repeat("1", 98) + `}`, ""},
		{`args.n == 1`, `{"n":0.` + strings.Repeat("1", 99) + `}`, "out of range"},
		{`args.n == 1`, `{"n":1e999}`, "out of range"},
		{`args.path == "x"`, `{"path":"a","list":[` + strings.Repeat("1,", maxValuesRead) + `1]}`, ""},
	} {
		d := call(aliceUnder(t, tools(catalog.Allow, "", "*"), tools(catalog.Deny, c.when, "*")), "t", c.args)
		if (d.Effect == catalog.Allow) != (c.refusal == "") || !strings.Contains(d.Message, c.refusal) {
			t.Errorf("%s with %.60s: got %s %q", c.when, c.args, d.Effect, d.Message)
		}
	}
}

func TestAResourceIsJudgedAsTheServerWouldReadIt(t *testing.T) {
	view := aliceUnder(t,
		catalog.Rule{Effect: catalog.Allow, MCP: "files", Resources: []string{"file:///docs/*"}},
		catalog.Rule{Effect: catalog.Deny, MCP: "files", Resources: []string{"file:///docs/hr/*"}},
	)
	for uri, want := range map[string]bool{
		"file:///docs/a%20b.md": true, "file:///docs/x/../a.md": true,
		"file:///docs/../etc/passwd": false, "file:///docs/%2e%2E%2fetc": false, "file:///docs//hr/pay": false, "file:///docs/%68r/pay": false,
	} {
		if d := view.Decide(Request{MCP: "files", Kind: Resource, Name: uri}); (d.Effect == catalog.Allow) != want {
			t.Errorf("%s: got %s", uri, d.Effect)
		}
	}
	for template, want := range map[string]bool{"file:///{path}": true, "file:///docs/hr/{name}": false, "db://{table}": false} {
		if view.VisibleTemplate("files", template) != want {
			t.Errorf("%s: want visible %v", template, want)
		}
	}
}

func TestUnknownArgumentsLeaveOnlyWhatDependsOnThemUndecided(t *testing.T) {
	view := aliceUnder(t, tools(catalog.Allow, "", "*"), tools(catalog.Deny, `tool == "a" && try(args.x, 0) > 1 || tool == "b"`, "*"))
	for tool, want := range map[string]string{"a": "allow true", "b": "deny false", "c": "allow false"} {
		d := view.Decide(Request{MCP: "files", Name: tool, ArgsUnknown: true})
		if got := fmt.Sprint(d.Effect, " ", d.Undecided); got != want {
			t.Errorf("%s: got %s, want %s", tool, got, want)
		}
	}
}

func TestALimitKeepsItsCounterWhenItIsMovedOrReworded(t *testing.T) {
	key := func(change func(*catalog.Rule)) string {
		limit := tools(catalog.Limit, "", "*")
		change(&limit)
		return call(aliceUnder(t, tools(catalog.Allow, "", "*"), limit), "t", "").Limits[0].Key()
	}
	plain := key(func(*catalog.Rule) {})
	if key(func(r *catalog.Rule) { r.Message, r.Pos.Line = "Slow down.", 9 }) != plain || key(func(r *catalog.Rule) { r.Per = 1 }) == plain {
		t.Error("the key does not follow the rule's meaning")
	}
}

// Counters and approvals are stored under these keys, and gateways of different versions share them.
func TestARulesKeyNeverChanges(t *testing.T) {
	for want, rule := range map[string]catalog.Rule{
		"949a72c8e342c5cc90320eed": {
			Effect: catalog.Limit, MCP: "files", Tools: []string{"read_*", "write_file"}, Resources: []string{"file:///**"}, Prompts: []string{"greet"},
			When: "args.bulk", Message: "Slow down.", Calls: 5, Per: catalog.Duration(time.Minute),
		},
		"f6406efd396f7dfce5e20ec0": {Effect: catalog.Approve, MCP: "*", By: []string{"dev"}, Timeout: catalog.Duration(time.Hour)},
	} {
		if got := (&Rule{Rule: &rule, Policy: "all"}).Key(); got != want {
			t.Errorf("the %s rule has the key %s, want %s", rule.Effect, got, want)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, size := range []int{10, 1000, 10_000} {
		cat := catalog.New()
		everyone := &catalog.Policy{Audience: catalog.Audience{Everyone: true}}
		for i := range size {
			mcp, group := fmt.Sprint("mcp", i), fmt.Sprint("group", i)
			cat.MCPs[mcp] = &catalog.MCP{}
			cat.Groups[group] = &catalog.Group{Members: []string{fmt.Sprint("user", i/3)}}
			cat.Policies[group] = &catalog.Policy{Audience: catalog.Audience{Groups: []string{group}}, Rules: []catalog.Rule{
				{Effect: catalog.Allow, MCP: mcp, Tools: []string{"read_*", "write_file"}},
				{Effect: catalog.Deny, MCP: mcp, Tools: []string{"write_file"}, When: `path_matches(args.path, "**/.env")`},
			}}
			everyone.Rules = append(everyone.Rules,
				catalog.Rule{Effect: catalog.Deny, MCP: mcp, Tools: []string{"delete_*"}},
				catalog.Rule{Effect: catalog.Deny, MCP: "*", Tools: []string{fmt.Sprint("tool", i, "_*")}},
				catalog.Rule{Effect: catalog.Deny, MCP: mcp + "-*", Tools: []string{"*"}})
		}
		cat.Policies["everyone"] = everyone
		set := compiled(b, cat)
		for _, c := range [][2]string{{"plain", "read_file"}, {"when", "write_file"}} {
			b.Run(fmt.Sprintf("%s/rules=%d", c[0], 5*size), func(b *testing.B) {
				request := Request{MCP: "mcp4", Name: c[1], Args: []byte(`{"path":"notes.md","content":"hello"}`)}
				set.For(set.Subject("user1", nil)).Decide(request) // The first one builds the index.
				b.ReportAllocs()
				for b.Loop() {
					if set.For(set.Subject("user1", nil)).Decide(request).Effect != catalog.Allow {
						b.Fatal("denied")
					}
				}
			})
		}
	}
}
