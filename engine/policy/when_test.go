package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var constants = &hcl.EvalContext{Functions: Functions(), Variables: map[string]cty.Value{
	"var": cty.ObjectVal(map[string]cty.Value{
		"max": cty.NumberIntVal(100), "key": cty.StringVal("path"), "strict": cty.False,
		"teams": cty.SetVal([]cty.Value{cty.StringVal("b"), cty.StringVal("a")}),
	}),
}}

func parse(t rapid.TB, text string) hclsyntax.Expression {
	expr, diags := hclsyntax.ParseExpression([]byte(text), "main.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", text, diags)
	}
	return expr
}

func TestCanonicalText(t *testing.T) {
	for text, want := range map[string]string{
		"((args.n)   <  var.max /* why */ * 2)":          `args.n < 200`,
		`args["path"] == "${var.key}/x"`:                 `args.path == "path/x"`,
		`args[var.key] == args["a b"]`:                   `args.path == args["a b"]`,
		`contains(var.teams, args.team)`:                 `contains(toset(["a", "b"]), args.team)`,
		`(args.a || args.b) && !(args.c == 1)`:           `(args.a || args.b) && !(args.c == 1)`,
		`args.a - (args.b - 1.50) > -1`:                  `args.a - (args.b - 1.5) > -1`,
		`path_within(args.p, "/${var.key}/${user.id}")`:  `path_within(args.p, "/path/${user.id}")`,
		`alltrue([for f in args.l[*].p : f != var.key])`: `alltrue([for f in args.l[*].p : f != "path"])`,
		`var.strict ? args.a : args.b`:                   `args.b`,
		`var.strict && args.a`:                           Never,
		`!var.strict && args.n > 1`:                      `args.n > 1`,
		`var.max > 1`:                                    ``,
	} {
		got, diags := CheckWhen(parse(t, text), constants)
		if got != want || diags.HasErrors() {
			t.Errorf("%s\n got %s %v\nwant %s", text, got, diags, want)
		}
	}
}

func TestMistakesAreFoundWhenCompiled(t *testing.T) {
	for text, want := range map[string]string{
		`arg.path == "x"`:                          `Did you mean "args"`,
		`tool == "x" && user.nam == "y"`:           `"nam"`,
		`true || user.id.x`:                        `attribute`,
		`args.a ? lower(user.groups) == "" : true`: `string required`,
		`try(lowr(args.a), "") == ""`:              `Did you mean "lower"`,
		`can(lower(args.a, args.b))`:               `takes 1, not 2`,
		`try(var.nope, args.a)`:                    `"nope"`,
		`user.groups == "dev"`:                     `never equal`,
		`length(tool) == "1"`:                      `never equal`,
		`user.groups`:                              `not true or false`,
		`length(tool)`:                             `not true or false`,
		`tool`:                                     `not true or false`,
		`path_matches(args.path, "[a")`:            `not closed`,
		`can(regex("(", args.a))`:                  `regexp`,
		`args.n < 1 / 0`:                           `out of range`,
		`args.n < 1e3000000`:                       `out of range`,
		`format("%99999999d", 1) == args.a`:        `at most 999`,
		`[for x in args.l : user.nam] == args.l`:   `"nam"`,
	} {
		if _, diags := CheckWhen(parse(t, text), constants); !strings.Contains(fmt.Sprint(diags.Errs()), want) {
			t.Errorf("%s: got %v, want %s", text, diags, want)
		}
	}
}

func TestFunctions(t *testing.T) {
	for text, want := range map[string]string{
		`path_within("/srv/a/../b", "/srv/")`:                                  "true",
		`path_within("/srv", "/srv")`:                                          "true",
		`path_within("/srv2/a", "/srv")`:                                       "false",
		`path_within("/srv/../etc", "/srv")`:                                   "false",
		`path_within("/etc", "/")`:                                             "true",
		`path_within("a/../..", ".")`:                                          "false",
		`path_within("../../a", "..")`:                                         "false",
		`path_within("../etc/passwd", "/etc")`:                                 "error",
		`path_within("c:\\srv\\a", "C:/srv")`:                                  "true",
		`path_within("/srv/a\\b/../../etc", "/srv")`:                           "error",
		`path_matches(".env", "**/.env")`:                                      "true",
		`path_matches("/home/a/.env/", "**/.env")`:                             "true",
		`path_matches("../.env", "**/.env")`:                                   "true",
		`path_matches("a/b.env", "**/.env")`:                                   "false",
		`path_matches("a\\.env", "**/.env")`:                                   "error",
		`path_matches(".env\u0000x", "**/.env")`:                               "error",
		`length("héé") + length({a = 1}) == 4`:                                 "true",
		`replace("a1b22", "/[0-9]+/", "-") == "a-b-"`:                          "true",
		`coalesce("", null, "x") == "x"`:                                       "true",
		`index(distinct(["a", "a", "b"]), "b") == 1`:                           "true",
		`sum([1, 2.5]) == 3.5`:                                                 "true",
		`alltrue([]) && !anytrue([]) && !alltrue([true, null])`:                "true",
		`formatdate("EEE hh", now) == "Mon 09"`:                                "true",
		`timecmp(timeadd(now, "1h"), now) == 1`:                                "true",
		`args.big == 9007199254740993 && args.big != 9007199254740992`:         "true",
		`contains(user.groups, "dev") && user.id == "alice" && mcp == "files"`: "true",
		`jsondecode("1e3000000") > 0`:                                          "error",
		`length(setproduct(range(999), range(999))) > 0`:                       "error",
	} {
		outcome := call(aliceUnder(t, tools(catalog.Allow, text, "*")), "t", `{"big":9007199254740993}`).Rules[0]
		got := fmt.Sprint(outcome.Applies)
		if outcome.Err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s: got %s (%v), want %s", text, got, outcome.Err, want)
		}
	}
}

// expression draws from a small grammar with a rule for each type.
func expression(t *rapid.T, kind byte, depth int) string {
	forms := map[byte][]string{
		'B': {"args.yes", "args.no", "var.strict", "true", "(@B && @B)", "(@B || @B)", "(!@B)", "(@N < @N)", "(@S == @S)", "(@B == @B)",
			"(@B ? @B : @B)", "contains(@L, @S)", "can(args.missing)", "try(args.missing, @B)"},
		'N': {"args.n", "var.max", "0.1", "-2", "(@N - @N)", "(@N * @N)", "(-@N)", "length(@L)", "(@B ? @N : @N)", "max([@N, @N]...)"},
		'S': {"args.s", "var.key", "var.odd", "tool", `"${@S}${@S}"`, `"a\n${@N}"`, `"${@S}"`, `"%{if @B}x%{else}${@S}%{endif}"`,
			`"%{for v in @L}${v},%{endfor}"`, "{k = @S, (tool) = 1}.k", "(args.l[*].p)[0]", "args.l.*.p[1]", "join(@S, @L)"},
		'L': {"args.l[*].p", "user.groups", "var.teams", "[]", "[@S, @S]", "[for v in @L : upper(v) if @B]", "keys({for i, v in @L : v => i...})"},
	}[kind]
	if depth == 0 {
		forms = forms[:4]
	}
	parts := strings.Split(rapid.SampledFrom(forms).Draw(t, "form"), "@")
	for i := 1; i < len(parts); i++ {
		parts[i] = expression(t, parts[i][0], depth-1) + parts[i][1:]
	}
	return strings.Join(parts, "")
}

func TestFoldingKeepsMeaningAndIsStable(t *testing.T) {
	args, err := (&argumentDecoder{limit: reserveWork}).document(`{"yes":true,"no":false,"n":3,"s":"path","l":[{"p":"a"},{"p":"b"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]cty.Value{"args": args, "tool": cty.StringVal("t"), "user": userValue(cty.StringVal("alice"), []string{"dev"})}
	rapid.Check(t, func(t *rapid.T) {
		vars := constants.Variables["var"].AsValueMap()
		vars["odd"] = cty.StringVal(rapid.StringMatching(`[$%{}"\\\n\x00é]{0,12}`).Draw(t, "odd"))
		given := &hcl.EvalContext{Functions: Functions(), Variables: map[string]cty.Value{"var": cty.ObjectVal(vars)}}
		part := expression(t, rapid.SampledFrom([]byte("BNSL")).Draw(t, "kind"), 3)
		full := given.NewChild()
		full.Variables = values
		want, diags := parse(t, "jsonencode("+part+")").Value(full)
		if diags.HasErrors() {
			t.Fatalf("%s: %v", part, diags)
		}

		canonical, diags := CheckWhen(parse(t, "args.want == jsonencode("+part+")"), given)
		again, _ := CheckWhen(parse(t, canonical), nil)
		if diags.HasErrors() || again != canonical {
			t.Fatalf("%s\nfolds to %s\nand then %s: %v", part, canonical, again, diags)
		}
		got, diags := parse(t, strings.TrimPrefix(canonical, "args.want == ")).Value(&hcl.EvalContext{Functions: Functions(), Variables: values})
		if !got.RawEquals(want) {
			t.Fatalf("%s gives %#v\n%s gives %#v: %v", part, want, canonical, got, diags)
		}
	})
}

func TestAHugeNumberInAStringFailsAtOnce(t *testing.T) {
	for _, when := range []string{
		`args.n <= 1`, `-args.n == 1`, `args.n % 2 == 0`, `tonumber(args.n) == 1`, `sum([args.n]) == 1`, `max(1, args.n) == 1`,
		`format("%d", args.n) == ""`, `[true][args.n]`, `try(ceil(args.n) == 1, [][0])`, `parseint(args.n, 10) == 1`,
	} {
		view := aliceUnder(t, tools(catalog.Allow, when, "*"))
		for _, number := range []string{"1e600000000", "-1p2000000000", "1e-600000000", "Inf", strings.Repeat("9", 1<<20)} {
			if outcome := call(view, "t", `{"n":"`+number+`"}`).Rules[0]; outcome.Err == nil {
				t.Errorf("%s with %.20s: got %+v", when, number, outcome)
			}
		}
	}
	view := aliceUnder(t, tools(catalog.Allow, `{"12e45678" = true}[args.commit] && format("%s", args.commit) != "" && args.n <= 5`, "*"))
	if d := call(view, "t", `{"commit":"12e45678","n":"5"}`); d.Effect != catalog.Allow {
		t.Errorf("text that only looks like a number: %+v", d.Rules)
	}
}

// FuzzCondition checks that a condition which compiles can be read back, and is judged alike for each effect.
func FuzzCondition(f *testing.F) {
	for _, seed := range []string{
		`path_matches(args.path, "**/{a,b}") || args.n % 2 >= var.max`, `alltrue([for k, v in args.l[*].p : try(v[k], "") != "${tool}$${"])`,
		`length(setsubtract(args.l, var.teams)) > 0 ? can(regex("a+", args.path)) : jsondecode(args.path).a`, `{ (mcp) = -args.n }[user.id] < 1e3`,
	} {
		f.Add(seed, `{"path":"C:/../a","n":99.99999999999999999999,"l":[{"p":["a"]},1e-300]}`)
	}
	f.Fuzz(func(t *testing.T, text, args string) {
		expr, diags := hclsyntax.ParseExpression([]byte(text[:min(len(text), 400)]), "", hcl.InitialPos)
		if diags.HasErrors() {
			return
		}
		canonical, diags := CheckWhen(expr, constants)
		if diags.HasErrors() || canonical == "" {
			return
		}
		if _, err := parseCondition(canonical); err != nil {
			t.Fatalf("%s folds to %s: %v", text, canonical, err)
		}
		allow := call(aliceUnder(t, tools(catalog.Allow, canonical, "*")), "t", args)
		deny := call(aliceUnder(t, tools(catalog.Allow, "", "*"), tools(catalog.Deny, canonical, "*")), "t", args)
		if allow.Effect == catalog.Allow && deny.Effect == catalog.Allow {
			t.Fatalf("%s with %s holds in an allow and not in a deny", canonical, args)
		}
	})
}
