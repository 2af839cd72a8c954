package policy

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var anyName = []string{"*"}

func allowAll(mcp string) catalog.Rule {
	return catalog.Rule{Effect: catalog.Allow, MCP: mcp, Tools: anyName, Resources: anyName, Prompts: anyName}
}

func underToolset(t testing.TB, rules []catalog.Rule, includes ...catalog.Include) (whole, narrowed *View) {
	cat := withRules(rules...)
	cat.EdgeControl.Enabled = true
	cat.Toolsets["coding"] = &catalog.Toolset{Includes: includes}
	set := compiled(t, cat)
	whole = set.For(set.Subject("alice", nil))
	return whole, whole.Within("coding")
}

func TestAToolsetHidesWhatItLeavesOut(t *testing.T) {
	whole, view := underToolset(t, []catalog.Rule{allowAll("*"), allowAll("edge"), tools(catalog.Deny, "", "read_secret")},
		catalog.Include{MCP: "f*", Tools: []string{"read_*"}, Resources: []string{"file:///public/*"}})
	if d := call(view, "read_file", ""); d.Effect != catalog.Allow {
		t.Errorf("read_file: %+v", d)
	}
	if d := call(view, "write_file", ""); d.Effect != catalog.Deny || !d.Hidden || !d.Excluded {
		t.Errorf("write_file: %+v", d)
	}
	if d := call(view, "read_secret", ""); !d.Hidden || d.Excluded {
		t.Errorf("read_secret is hidden by policy: %+v", d)
	}
	for uri, want := range map[string]bool{"file:///public/a": true, "file:///private/a": false, "file:///public/../private/a": false, "file:///public/%2e%2e/private/a": false} {
		if request := (Request{MCP: "files", Kind: Resource, Name: uri}); view.Visible("files", Resource, uri) != want || view.OpenTo(request) != want || view.Decide(request).Hidden == want {
			t.Errorf("%s: want visible = %t", uri, want)
		}
	}
	if !view.VisibleTemplate("files", "file:///public/{name}") || view.VisibleTemplate("files", "db://{row}") || view.TemplateOpenTo(Request{MCP: "files", Kind: Resource, Name: "db://{row}"}) {
		t.Error("only the template that can yield an included URI is visible")
	}
	if view.Visible("files", Prompt, "read_me") {
		t.Error("a prompt is visible though the block lists none")
	}
	if got := view.MCPs(); !slices.Equal(got, []string{"files"}) || len(whole.MCPs()) != 3 {
		t.Errorf("MCPs: %q within, %q without", got, whole.MCPs())
	}
	if got := whole.Within("unknown").MCPs(); len(got) > 0 {
		t.Errorf("an unknown toolset has %q", got)
	}
}

func TestAToolsetReachesAnMCPOnlyWherePolicyLeavesSomethingOfIt(t *testing.T) {
	for name, c := range map[string]struct {
		rules   []catalog.Rule
		include catalog.Include
		want    []string
	}{
		"other tools":        {[]catalog.Rule{tools(catalog.Allow, "", "read_*")}, catalog.Include{MCP: "files", Tools: []string{"write_*"}}, nil},
		"denied tools":       {[]catalog.Rule{allowAll("files"), tools(catalog.Deny, "", "write_*")}, catalog.Include{MCP: "files", Tools: []string{"write_f*"}}, nil},
		"some tools":         {[]catalog.Rule{tools(catalog.Allow, "", "read_*")}, catalog.Include{MCP: "*", Tools: []string{"*_file"}}, []string{"files"}},
		"only its resources": {[]catalog.Rule{allowAll("files")}, catalog.Include{MCP: "files", Resources: anyName}, []string{"files"}},
		"edge by a pattern":  {[]catalog.Rule{allowAll("edge")}, catalog.Include{MCP: "*", Tools: anyName}, nil},
		"edge by its name":   {[]catalog.Rule{allowAll("edge")}, catalog.Include{MCP: "edge", Tools: anyName}, []string{"edge"}},
	} {
		_, view := underToolset(t, c.rules, c.include)
		if got := view.MCPs(); !slices.Equal(got, c.want) || view.ReachesTools("files") != slices.Contains(c.want, "files") {
			t.Errorf("%s: reaches %q, and the tools of files: %t", name, got, view.ReachesTools("files"))
		}
	}
}

func TestABlockWithoutReadOnlyLiftsIt(t *testing.T) {
	whole, view := underToolset(t, []catalog.Rule{allowAll("*")},
		catalog.Include{MCP: "*", Tools: anyName, ReadOnly: true}, catalog.Include{MCP: "files", Tools: []string{"write_file"}})
	if !view.OnlyIfReadOnly("files", "move_file") || !view.OnlyIfReadOnly("git", "write_file") || view.OnlyIfReadOnly("files", "write_file") || whole.OnlyIfReadOnly("files", "move_file") {
		t.Error("only files__write_file needs no hint, and only in the toolset does any")
	}
}

func TestAToolsetNeverGrants(t *testing.T) {
	patterns := rapid.SliceOfN(rapid.StringMatching(`[ab*]{1,3}`), 0, 3)
	mcps := rapid.SampledFrom([]string{"files", "git", "*", "edge"})
	rapid.Check(t, func(r *rapid.T) {
		rules := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) catalog.Rule {
			effect := rapid.SampledFrom([]catalog.Effect{catalog.Allow, catalog.Allow, catalog.Deny, catalog.Approve, catalog.Limit}).Draw(r, "effect")
			return catalog.Rule{Effect: effect, MCP: mcps.Draw(r, "mcp"), Tools: patterns.Draw(r, "tools")}
		}), 0, 6).Draw(r, "rules")
		include := catalog.Include{MCP: mcps.Draw(r, "label"), Tools: patterns.Draw(r, "included")}
		whole, view := underToolset(t, rules, include)
		request := Request{MCP: rapid.SampledFrom([]string{"files", "git"}).Draw(r, "of"), Name: rapid.StringMatching(`[ab]{1,3}`).Draw(r, "name")}
		included := Match(include.MCP, request.MCP) && slices.ContainsFunc(include.Tools, func(p string) bool { return Match(p, request.Name) })
		before, after := whole.Decide(request), view.Decide(request)
		switch {
		case !included && (after.Effect != catalog.Deny || !after.Hidden):
			r.Fatalf("what is left out is %+v", after)
		case included && (after.Effect != before.Effect || after.Hidden != before.Hidden || len(after.Limits) != len(before.Limits) || len(after.Approvals) != len(before.Approvals)):
			r.Fatalf("what is included went from %+v to %+v", before, after)
		case !after.Hidden && !view.Reaches(request.MCP):
			r.Fatal("a visible tool's MCP is not reached")
		}
	})
}
