package policy

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// listOf writes a JSON list, with each item's number in place of # in the form.
func listOf(count int, form string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(form, "#", fmt.Sprint(i+1))
	}
	return "[" + strings.Join(items, ",") + "]"
}

func quotedRun(text string, count int) string { return `"` + strings.Repeat(text, count) + `"` }

// climbing writes a path that leaves its folder, and goes on with names whose case is slow to fold.
func climbing(climbs, names int) string {
	return `"` + strings.Repeat("../", climbs) + strings.Repeat("É/", names) + `"`
}

// collidingStrings lists strings that cty files under one hash. CRC-32 is linear, so two blocks with one sum can stand
// in for each other anywhere.
func collidingStrings(count int) string {
	var twins [2]string
	seen := map[uint32]string{}
	for i := uint64(1); twins[0] == ""; i++ {
		block := fmt.Sprintf("%016x", i*0x9e3779b97f4a7c15)
		sum := crc32.ChecksumIEEE([]byte(block))
		twins, seen[sum] = [2]string{seen[sum], block}, block
	}
	items := make([]string, count)
	for i := range items {
		for bit := 1; bit < count; bit *= 2 {
			items[i] += twins[min(i&bit, 1)]
		}
	}
	return `["` + strings.Join(items, `","`) + `"]`
}

// costlyCalls maps a name to a condition and a value of args.a, which together would hold a core for long.
func costlyCalls() map[string][2]string {
	closeFloats, nested := listOf(1000, "1.00000000000000#1"), strings.Repeat("toset([", 28)+"args.a"+strings.Repeat("])", 28)
	return map[string][2]string{
		"setsubtract":        {`length(setsubtract(args.a, [1])) == 0`, closeFloats},
		"toset":              {`length(toset(args.a)) == 0`, closeFloats},
		"distinct":           {`length(distinct(args.a)) == 0`, closeFloats},
		"setunion":           {`length(setunion(args.a, ["a"])) == 0`, listOf(5000, "1700000000#")},
		"20 fractions":       {`length(toset(args.a)) == 0`, listOf(20, "#.1")},
		"one hash":           {`length(toset(args.a)) == 0`, collidingStrings(2048)},
		"sets in sets":       {nested + " != " + nested, `1`},
		"a set by a branch":  {`length(tool == "" ? toset([0.5]) : args.a) == 0`, closeFloats},
		"mixed types":        {`length(tolist(args.a)) == 0`, listOf(4900, `#,"#"`)},
		"tiny fractions":     {`args.a != args.a`, listOf(9000, "#e-300")},
		"printing":           {`jsonencode(args.a) == ""`, listOf(9000, "#e-300")},
		"nested loops":       {`length([for x in args.a : [for y in args.a : x]]) == 0`, listOf(300, "#")},
		"loops hidden":       {`try(length([for x in args.a : [for y in args.a : y.b]]) == 0, false)`, listOf(9000, "#")},
		"search in a loop":   {`!alltrue([for x in args.a : contains(args.a, x)])`, listOf(9000, `"#"`)},
		"regex":              {`can(regex("(a|aa){1,300}b", args.a))`, quotedRun("a", 1<<20)},
		"regexall":           {`length(regexall("a*b|a", args.a)) == 0`, quotedRun("a", 5000)},
		"replace":            {`replace(args.a, "/a*b|a/", "x") == ""`, quotedRun("a", 50_000)},
		"a caller's regex":   {`can(regex(args.a, "b"))`, quotedRun(`(?i)[B-\\x{1e942}]`, 2000)},
		"growth":             {`replace(args.a, "a", args.a) == ""`, quotedRun("a", 100_000)},
		"split":              {`length(split("", args.a)) == 0`, quotedRun("a", 100_000)},
		"strrev":             {`strrev(args.a) == ""`, quotedRun("a", 4<<20)},
		"a caller's pattern": {`path_matches("` + strings.Repeat("a", 40) + `b", args.a)`, quotedRun("{a,a}", 40)},
		"a long path":        {`path_matches(args.a, "**/*` + strings.Repeat("a", 200) + `b")`, quotedRun("a", 4<<20)},
		"climbs to a folder": {`path_within(args.a, "private")`, climbing(64, 50_000)},
		"climbs to a match":  {`path_matches(args.a, "**/.env")`, climbing(64, 15_000)},
		"setproduct":         {`length(setproduct(args.a, args.a)) == 0`, listOf(316, `"#"`)},
		"range":              {`length([for x in args.a : range(0, 1, x)]) == 0`, listOf(500, "0.001")},
	}
}

func TestAConditionPastItsBudgetFailsClosedAndNamesTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes up to a limit")
	}
	for name, c := range costlyCalls() {
		t.Run(name, func(t *testing.T) {
			args := `{"a":` + c[1] + `}`
			for _, effect := range []catalog.Effect{catalog.Deny, catalog.Approve} {
				d := call(aliceUnder(t, tools(catalog.Allow, "", "*"), tools(effect, c[0], "*")), "t", args)
				if d.Effect != effect || effect == catalog.Deny && !strings.Contains(d.Message, "limit of 200000 steps") {
					t.Errorf("%s: got %s %q after %d steps", effect, d.Effect, d.Message, d.Work)
				}
			}
			if d := call(aliceUnder(t, tools(catalog.Allow, "!("+c[0]+")", "*")), "t", args); d.Effect != catalog.Deny {
				t.Errorf("allow: got %s", d.Effect)
			}
		})
	}
}

func TestAPathThatClimbsFarIsRefusedByThatLimit(t *testing.T) {
	for _, when := range []string{`path_within(args.a, "private")`, `path_matches(args.a, "**/.env")`} {
		d := call(aliceUnder(t, tools(catalog.Allow, "", "*"), tools(catalog.Deny, when, "*")), "t", `{"a":`+climbing(5000, 5000)+`}`)
		if !strings.Contains(d.Message, "limit of 64 folders") {
			t.Errorf("%s: got %s %q after %d steps", when, d.Effect, d.Message, d.Work)
		}
	}
}

func TestAPathIsNotAskedAboutOnceTheBudgetIsSpent(t *testing.T) {
	test, asked := withinTest("private"), 0
	test.asks = func(string, string) (bool, error) {
		if asked++; asked > 3 {
			return false, errTooMuch
		}
		return false, nil
	}
	if _, err := test.agreed(strings.Repeat("../", 60) + strings.Repeat("É/", 60)); !errors.Is(err, errTooMuch) || asked != 4 {
		t.Errorf("got %v after %d questions", err, asked)
	}
}

// honestCalls is costlyCalls for what real rules and callers do. Each condition holds.
func honestCalls() map[string][2]string {
	prose := quotedRun("The quick brown fox, 42 times. ", 2000)
	return map[string][2]string{
		"5,000 paths":          {`alltrue([for p in args.a : path_within(p, "/srv")])`, listOf(5000, `"/srv/docs/file#.md"`)},
		"1,000 globbed paths":  {`!anytrue([for p in args.a : path_matches(p, "**/{.env,*.pem}")])`, listOf(1000, `"/srv/docs/File#.md"`)},
		"5,000 absolute paths": {`!anytrue([for p in args.a : path_within(p, "private")])`, listOf(5000, `"/srv/docs/file#.md"`)},
		"9,000 numbers":        {`alltrue([for n in args.a : n <= 10000])`, listOf(9000, "#")},
		"9,000 prices":         {`sum(args.a) > 0.5 && !contains(args.a, 0.1)`, listOf(9000, "#.99")},
		"1,000 ids in a set":   {`length(setsubtract(args.a, [1])) == 999`, listOf(1000, "#")},
		"1,000 distinct names": {`length(distinct(args.a)) == 1000`, listOf(1000, `"name#"`)},
		"2,000 objects":        {`alltrue([for o in args.a : try(o.kind, "file") == "file" && o.size < 5000])`, listOf(2000, `{"size":#}`)},
		"a long allow list":    {`alltrue([for n in args.a : contains(toset(` + listOf(10_000, `"user#"`) + `), n)])`, listOf(1000, `"user#"`)},
		"8 MiB searched":       {`!strcontains(args.a, "PRIVATE KEY") && length(args.a) > 0`, quotedRun("0123456789abcdef", 1<<19)},
		"2 MiB in lower case":  {`!strcontains(lower(args.a), "password")`, quotedRun("0123456789ABCDEF", 1<<17)},
		"2 MiB for a key":      {`!can(regex("AKIA[0-9A-Z]{16}", args.a)) && !can(regex("^\\s*(?i:drop)", args.a))`, quotedRun("0123456789ABCDEF", 1<<17)},
		"60 KB for words":      {`length(regexall("(?i)\\b(drop|delete|truncate)\\b", args.a)) == 0`, prose},
		"60 KB for numbers":    {`length(regexall("[0-9]+", args.a)) == 2000`, prose},
		"1 MiB of Japanese":    {`!strcontains(args.a, "秘密")`, quotedRun("日本語の文章です。", 40_000)},
	}
}

func TestLargeHonestCallsFitTheBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes up to a limit")
	}
	for name, c := range honestCalls() {
		if d := call(aliceUnder(t, tools(catalog.Allow, c[0], "*")), "t", `{"a":`+c[1]+`}`); d.Effect != catalog.Allow {
			t.Errorf("%s: after %d steps: %s", name, d.Work, d.Message)
		}
	}
}

func TestConditionsShareOneReserveInAnyOrder(t *testing.T) {
	const costly = `length([for x in args.a : [for y in args.a : x]]) == %d`
	rules := []catalog.Rule{tools(catalog.Allow, `length(args.b) == 1`, "*")}
	for i := range 50 {
		rules = append(rules, tools(catalog.Approve, fmt.Sprintf(costly, i), "*"))
	}
	args := `{"b":"x","a":` + listOf(100, "#") + `}`
	if d := call(aliceUnder(t, rules[:2]...), "t", args); d.Effect != catalog.Allow {
		t.Fatalf("one alone: %s", d.Effect)
	}
	d := call(aliceUnder(t, rules...), "t", args)
	failed := slices.DeleteFunc(d.Rules, func(o Outcome) bool { return !errors.Is(o.Err, errTooMuch) })
	if d.Effect != catalog.Approve || len(failed) != 50 || d.Work > 2*reserveWork {
		t.Errorf("got %s, with %d failures in %d steps", d.Effect, len(failed), d.Work)
	}
}

// BenchmarkBudget times calls that pass the budget, and large ones that do not.
func BenchmarkBudget(b *testing.B) { benchmarkCalls(b, costlyCalls(), honestCalls()) }

// benchmarkCalls times decisions, each given as a condition and its argument.
func benchmarkCalls(b *testing.B, refused, honest map[string][2]string) {
	for kind, calls := range map[string]map[string][2]string{"refused": refused, "honest": honest} {
		for _, name := range slices.Sorted(maps.Keys(calls)) {
			b.Run(kind+"/"+name, func(b *testing.B) {
				view := aliceUnder(b, tools(catalog.Allow, calls[name][0], "*"))
				request := Request{MCP: "files", Name: "t", Args: []byte(`{"a":` + calls[name][1] + `}`)}
				work := view.Decide(request).Work
				for b.Loop() {
					view.Decide(request)
				}
				b.ReportMetric(float64(work), "steps")
			})
		}
	}
}

// BenchmarkLongReadings times the paths and the URIs that have the most readings.
func BenchmarkLongReadings(b *testing.B) {
	guarded := resources(catalog.Deny, "*")
	guarded.When = `startswith(tool, "file:///private/")`
	view := aliceUnder(b, tools(catalog.Allow, `!path_within(args.a, "private")`, "*"), resources(catalog.Allow, "*"), resources(catalog.Deny, "*/.env"), guarded)
	uri := func(start, name, end string) Request {
		return Request{MCP: "files", Kind: Resource, Name: start + strings.Repeat(name, 8100/len(name)) + end}
	}
	for name, request := range map[string]Request{
		"climbs":  {MCP: "files", Name: "t", Args: []byte(`{"a":` + climbing(15_000, 15_000) + `}`)},
		"streams": {MCP: "files", Name: "t", Args: []byte(`{"a":` + quotedRun(`::::::::É:$./`, 25_000) + `}`)},
		"file":    uri("file://H/", `É:$a/É.//É\É%2fe%CC%81 /`, "a%00b/?É/./a#É/../b/"),
		"marks":   uri("file://H/a", "\u0301\u0323", `\.%2f./a%00b/?É/./a#É/../b/`),
		"dots":    uri("https://U@H/", `a/%2e%2e\`, "?a#b"),
		"user":    uri("https://", "É@", "h/?a#b"),
		"opaque":  uri("db://", "É", "/a"),
		"names":   uri("file://H/", "É./", "?a#b"),
		"address": uri("https://", "1.", "1/"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				view.Decide(request)
			}
		})
	}
}
