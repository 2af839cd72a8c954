package config

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// item is a block, or an attribute that holds a value or a set.
type item struct {
	head  string
	body  []item
	value string
	set   []string
}

var (
	someUsers  = []string{"alice", "bob", "carol"}
	someGroups = []string{"dev", "ops"}
	someMCPs   = []string{"git", "db"}
)

func subset(t *rapid.T, name string, from ...string) item {
	return item{head: name, set: rapid.SliceOfNDistinct(rapid.SampledFrom(from), 1, -1, rapid.ID).Draw(t, name)}
}

func drawConfiguration(t *rapid.T) []item {
	one := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
	audience := func() []item {
		return slices.DeleteFunc([]item{subset(t, "groups", someGroups...), subset(t, "users", someUsers...)},
			func(item) bool { return rapid.Bool().Draw(t, "left out") })
	}
	blocks := []item{
		{head: "locals", body: []item{{head: "most", value: "local.least + 5"}}},
		{head: "locals", body: []item{{head: "least", value: "var.least"}}},
		{head: `variable "least"`, body: []item{{head: "default", value: "1"}}},
		{head: `target "laptop"`, body: []item{{head: "device", value: "user_default_device()"}}},
		{head: `mcp "servers"`, body: []item{
			{head: "for_each", set: someMCPs},
			{head: "description", value: "<<END\ntwo\nlines\nEND"},
			{head: "stdio", body: []item{{head: "command", value: "each.key"}}},
		}},
	}
	for _, group := range someGroups {
		blocks = append(blocks, item{head: fmt.Sprintf("group %q", group), body: []item{subset(t, "members", someUsers...)}})
	}
	for _, mcp := range someMCPs {
		for _, whom := range [][]item{nil, {subset(t, "users", someUsers...)}, {{head: "groups", set: someGroups[:1]}}, {{head: "groups", set: someGroups[1:]}}} {
			if rapid.Bool().Draw(t, "placed") {
				body := append(whom, item{head: "target", value: one(`"cloud"`, `"laptop"`)}, subset(t, "alternatives", "cloud", "laptop"))
				blocks = append(blocks, item{head: fmt.Sprintf("placement %q", mcp), body: body})
			}
		}
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "policies") {
		body := audience()
		for range rapid.IntRange(1, 4).Draw(t, "rules") {
			rule := []item{subset(t, "tools", "read", "write", "r*", "*"), {head: "when", value: one("true", "args.n > local.most", "args.n < var.least")}}
			body = append(body, item{head: fmt.Sprintf("%s %q", one("allow", "allow", "deny", "approve"), one("git", "db", "*")), body: rule})
		}
		blocks = append(blocks, item{head: fmt.Sprintf(`policy "p%d"`, i), body: body})
	}
	return blocks
}

// drawText writes items in any order, with any spacing and comments.
func drawText(t *rapid.T, items []item) string {
	var b strings.Builder
	for _, it := range rapid.Permutation(items).Draw(t, "order") {
		b.WriteString(rapid.SampledFrom([]string{"", "\t", "\n\n  ", "# } note\n", "/* {\n */ "}).Draw(t, "gap"))
		switch {
		case it.body != nil:
			fmt.Fprintf(&b, "%s {\n%s}\n", it.head, drawText(t, it.body))
		case it.set != nil:
			fmt.Fprintf(&b, "%s = [\"%s\"]\n", it.head, strings.Join(rapid.Permutation(it.set).Draw(t, "order"), "\",\n\""))
		default:
			fmt.Fprintf(&b, "%s=%s\n", it.head, it.value)
		}
	}
	return b.String()
}

func drawLayout(t *rapid.T, blocks []item) *Sources {
	byFile := map[string][]item{}
	names := []string{"a.hcl", "z.hcl", "deep/m.hcl"}
	for _, block := range blocks {
		name := rapid.SampledFrom(names).Draw(t, "file")
		byFile[name] = append(byFile[name], block)
	}
	files := map[string]string{}
	for _, name := range names {
		if files[name] = drawText(t, byFile[name]); rapid.Bool().Draw(t, "saved on Windows") {
			files[name] = "\ufeff" + strings.ReplaceAll(strings.TrimSuffix(files[name], "\n"), "\n", "\r\n")
		}
	}
	return &Sources{Files: files}
}

// decisions lists what becomes of every call by every user.
func decisions(t *rapid.T, cat *catalog.Catalog) (all []string) {
	set, err := policy.Compile(cat)
	if err != nil {
		t.Fatal(err)
	}
	table := placement.Compile(cat)
	for _, user := range append([]string{"stranger"}, someUsers...) {
		for _, tool := range []string{"git__read", "git__write", "db__read", "db__drop"} {
			for _, args := range []string{`{}`, `{"n":0}`, `{"n":9}`} {
				e := Explain(cat, set, table, Question{Subject: set.Subject(user, nil), Tool: tool, Args: []byte(args)})
				all = append(all, fmt.Sprintln(user, tool, args, e.Decision, e.Hidden, e.Target, e.Code))
			}
		}
	}
	return all
}

func TestOrderAndLayoutChangeNoDigestAndNoDecision(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	drawn, compared := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		blocks := drawConfiguration(t)
		a, b := Compile(drawLayout(t, blocks)), Compile(drawLayout(t, blocks))
		drawn++
		if len(a.Diagnostics) != len(b.Diagnostics) || (a.Catalog == nil) != (b.Catalog == nil) {
			t.Fatalf("the findings differ:\n%v\n\n%v", a.Diagnostics, b.Diagnostics)
		}
		if a.Catalog == nil {
			if !strings.Contains(a.Err().Error(), "Ambiguous") {
				t.Fatal(a.Err())
			}
			return
		}
		compared++
		if a.Catalog.Digest() != b.Catalog.Digest() {
			t.Fatalf("the digests differ:\n%s\n%s", a.Catalog.Encode(), b.Catalog.Encode())
		}
		stored, err := catalog.Decode(b.Catalog.Encode())
		if err != nil || stored.Digest() != a.Catalog.Digest() {
			t.Fatalf("storing changes the digest: %v", err)
		}
		if x, y := decisions(t, a.Catalog), decisions(t, stored); !slices.Equal(x, y) {
			t.Fatalf("the decisions differ:\n%v\n%v", x, y)
		}
	})
	// A share, not a count: rapid draws fewer cases under -short.
	if compared == 0 || 2*compared < drawn {
		t.Errorf("only %d of %d configurations were valid", compared, drawn)
	}
}
