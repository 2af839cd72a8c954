package config

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// numbered repeats a format with the numbers i and i+1.
func numbered(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format+"\n", i, i+1)
	}
	return b.String()
}

// hostileInputs maps a name to a text and a phrase of its error.
func hostileInputs() map[string][2]string {
	const million, deep, long, costly = 1_000_000, "Nested too deeply", "expression is too long", "computes too much"
	local := func(parts ...string) string { return "locals {\n  a = " + strings.Join(parts, "") + "\n}\n" }
	many := strings.Repeat
	when := func(expr string) string { return "policy \"p\" {\n  deny \"*\" { when = " + expr + " }\n}\n" }
	forEach := func(expr string) string { return "group \"g\" {\n  for_each = " + expr + "\n}\n" }
	sets, braces := many("toset([", 28)+"1"+many("])", 28), `"`+many("{a,a}", 40)+`"`
	closeFloats := "[for i in range(1000) : 1 + i / 3e15]"
	typed := func(kind, value string) string {
		return "variable \"v\" {\n type = " + kind + "\n default = " + value + "\n}\n"
	}
	return map[string][2]string{
		"sets in sets":                {local(sets, " == ", sets), costly},
		"sets in sets in a condition": {when("args.a && " + sets + " == " + sets), costly},
		"sets in sets behind try":     {when("try(args.a, " + sets + " == " + sets + ")"), costly},
		"sets in sets by a type":      {typed(many("set(", 28)+"number"+many(")", 28), many("[", 28)+"1"+many("]", 28)), costly},
		"sets in sets by a default":   {typed("object({ a = optional("+many("set(", 28)+"number"+many(")", 28)+", "+many("[", 28)+"1"+many("]", 28)+") })", "{}"), costly},
		"a long list with defaults":   {typed("list(object({ a = optional(bool, true) }))", `tolist([for a in split("", "`+many("a", 50_000)+`") : {}])`), costly},
		"close floats in a set":       {local("toset(", closeFloats, ")"), costly},
		"close floats by a type":      {typed("set(number)", closeFloats), costly},
		"braces":                      {local(`path_matches("`, many("a", 40), `b", `, braces, ")"), costly},
		"braces in a condition":       {when("path_matches(args.path, " + braces + ")"), "limit of 10000 patterns"},
		"regular expression":          {local(`regexall("a*b|a", "`, many("a", 500_000), `")`), costly},
		"huge number as a key":        {local("{ a = 1 }[1e300000000]"), "out of range"},
		"huge number as an index":     {local(`[1]["1e300000000"]`), "out of range"},
		"costly tests": {base + when("length([for x in args.a : [for y in args.a : 1]]) > 0") +
			"test \"t\" {\n for_each = range(1000)\n user = \"a\"\n call \"git__b\" {\n args = { a = split(\"\", \"" + many("a", 300) + "\") }\n expect = \"deny\"\n }\n}", "tests compute too much"},
		"a long chain of locals":     {"locals {\n" + numbered(10_001, "a%d = local.a%d") + "a10001 = 1\n}", "At most 10000 locals"},
		"a long name":                {`user "` + many("a", 257) + `" {}`, "at most 256 bytes"},
		"a long condition":           {when(`args.a == "` + many("a", 256<<10) + `"`), "at most 256 KiB"},
		"no declaration":             {"# Nothing yet.\nlocals { a = 1 }", "is empty"},
		"half a file":                {base[:40], "Unterminated template string"},
		"half a block":               {`mcp "git" {`, "Unclosed configuration block"},
		"cycle":                      {"locals {\n" + numbered(5000, "a%d = local.a%d") + "a5000 = local.a0\n}", "Cycle in locals"},
		"brackets":                   {local(many("[", million), many("]", million)), deep},
		"parentheses":                {local(many("(", million), "1", many(")", million)), deep},
		"blocks":                     {many("a {\n", million), deep},
		"strings":                    {local(many(`"${`, million)), deep},
		"negations":                  {local(many("!", million), "true"), long},
		"negations by line":          {local("{ for x in [] : x => ", many("!\n", million), "true }"), long},
		"sums":                       {local(many("1+", million), "1"), long},
		"conditions":                 {local(many("true ? 1 : ", million), "1"), long},
		"splats":                     {local("[]", many("[*]", million)), long},
		"directives":                 {local(`"`, many("%{if true}", million), `"`), long},
		"unclosed comments":          {many("/* ", 100_000), "Unclosed comment"},
		"one huge block":             {local("[", many("1,", 3*million), "]"), "too large"},
		"too many blocks":            {numbered(100_001, `user "%d-%d" {}`), "100,000 blocks"},
		"too many instances":         {forEach(`split(",", "` + many("a,", 100_001) + `")`), "100,000 blocks"},
		"range":                      {forEach("range(10000000)"), "1024"},
		"nested loops":               {forEach(`flatten([for a in range(1000) : [for b in range(1000) : [for c in range(10) : "${a}-${b}-${c}"]]])`), costly},
		"loops inside try":           {local(`try([for a in range(1000) : [for b in range(1000) : [for c in range(1000) : c]]], [])`), costly},
		"product":                    {forEach("setproduct(range(1000), range(1000), range(10))"), costly},
		"doubling text":              {"locals {\na0 = \"x\"\n" + numbered(60, `a%[2]d = "${local.a%[1]d}${local.a%[1]d}"`) + "}", costly},
		"doubling lists":             {"locals {\na0 = 1\n" + numbered(60, `a%[2]d = [local.a%[1]d, local.a%[1]d]`) + "}", costly},
		"deepening lists":            {"locals {\na0 = 1\n" + numbered(200, `a%[2]d = [local.a%[1]d]`) + "}", deep},
		"replace":                    {local(`replace("`, many("a", 100_000), `", "a", "`, many("b", 100_000), `")`), costly},
		"join":                       {local(`join("`, many("a", 100_000), `", split("", "`, many("b", 100_000), `"))`), costly},
		"format":                     {local(`format("`, many("%[1]s", 2000), `", "`, many("b", 100_000), `")`), costly},
		"huge number":                {local(`"${1e300000000}!"`), "out of range"},
		"huge number as text":        {local(`"1e300000000" % 7`), "out of range"},
		"huge number to a function":  {local(`ceil("1e300000000")`), "out of range"},
		"huge number in a test":      {"test \"t\" {\n user = \"a\"\n call \"a__b\" { args = { a = 1e300000000 } }\n}", "out of range"},
		"huge number to format":      {local(`format("%d", "1e300000000")`), costly},
		"too many rules":             {"policy \"p\" {\n for_each = range(1000)\n" + many("allow \"*\" {}\n", 1000) + "}", "500,000"},
		"loops in a condition":       {when(`anytrue([for x in args.list : length([for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1]]]) > x])`), costly},
		"huge number in a condition": {when(`args.a == "${1e30000000}!"`), "out of range"},
		"endless heredoc":            {local("<<END\n", many("a\n", million), "END"), "string is too long"},
		"infinity":                   {local("1 / 0"), "out of range"},
		"endless mistakes":           {numbered(5000, `pool "%d" { groups = ["%d"] }`), "Only the first 1000"},
		"too large":                  {many("#", maxBytes+1), "64 MiB"},
		"UTF-16":                     {"\xff\xfem\x00c\x00p\x00", "not UTF-8"},
	}
}

func TestHostileInputGetsAnErrorThatNamesTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs into every limit")
	}
	for name, input := range hostileInputs() {
		t.Run(name, func(t *testing.T) {
			result := Compile(&Sources{Files: map[string]string{"a.hcl": input[0]}})
			if text := fmt.Sprint(result.Err()); result.Catalog != nil || !strings.Contains(text, input[1]) {
				t.Errorf("want an error with %q, got %.500s", input[1], text)
			}
		})
	}
}

func TestALargeFileIsReadWholeWithTrueLineNumbers(t *testing.T) {
	// What looks like the end of a block stands inside comments and heredocs, across many of the parser's windows.
	const entry = "/*\n}\nuser \"no%[1]d\" {}\n*/\nmcp \"m%[1]d\" {\n  description = <<END\n}\n/* %[2]d\nEND\n  stdio { command = \"*/\" } # {\n}"
	text := numbered(2000, entry)
	if cat := valid(t, compileWith(text)); len(cat.MCPs) != 2001 || len(cat.Users) != 0 || cat.MCPs["m1999"].Description != "}\n/* 2000\n" {
		t.Errorf("got %d MCPs and %d users", len(cat.MCPs), len(cat.Users))
	}
	wantOnly(t, compileWith(text+"usr {}"), Error, "case.hcl:22001: Unknown block")
}

func TestALargeForEachFitsTheBudget(t *testing.T) {
	cat := valid(t, compileWith(`
locals { teams = { for name in flatten([for a in range(100) : [for b in range(100) : "t${a}-${b}"]]) : name => "lead-of-${name}" } }
group "teams" {
  for_each = length(toset([for name in keys(local.teams) : name])) > 0 ? local.teams : {}
  members  = [local.teams[each.key], upper(each.value)]
}`))
	if len(cat.Groups) != 10_002 {
		t.Errorf("got %d groups", len(cat.Groups))
	}
}

// The digests are those that the first release gave.
func TestLargeHonestExpressionsKeepTheirDigest(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes up to a limit")
	}
	users := func(count int) string {
		return "mcp \"m\" {\n stdio { command = \"m\" }\n}\nlocals { s = [" + numbered(count, `"user%[1]d@example.com",`) + "] }\n"
	}
	for _, c := range [][2]string{
		{users(10_000) + `group "g" { members = setunion(local.s, distinct(concat(local.s, ["a"]))) }`, "sha256:cfca6e72eb21"},
		{users(8000) + "policy \"p\" {\n deny \"m\" { when = !contains(toset(local.s), user.id) }\n}", "sha256:13cc9aeea528"},
		{users(600) + `group "g" {
			for_each = { for p in setproduct(toset(local.s), toset(["a", "b", "c", "d", "e"])) : "${p[0]}-${p[1]}" => p }
			members  = [each.value[0]]
		}`, "sha256:56a94b4f8fbf"},
	} {
		if got := valid(t, Compile(&Sources{Files: map[string]string{"a.hcl": c[0]}})).Digest(); !strings.HasPrefix(got, c[1]) {
			t.Errorf("got %s, want %s", got, c[1])
		}
	}
}

func TestWhatIsJustWithinALimitCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes up to a limit")
	}
	valid(t, compileWith(`
locals {
  range   = range(1024)
  nested  = `+strings.Repeat("[", 99)+strings.Repeat("]", 99)+`
  chained = `+strings.Repeat("1 + ", 1000)+`1
  product = length(setproduct(range(1000), range(100)))
}
user "`+strings.Repeat("a", 256)+`" {}
policy "p" {
  deny "git" { when = args.a == "`+strings.Repeat("a", 256<<10-12)+`" }
  deny "git" { when = path_matches(args.a, "`+strings.Repeat("{0,1,2,3,4,5,6,7,8,9}", 4)+`") }
}`))
}

func TestNestedTriesDoNotDouble(t *testing.T) {
	valid(t, compileWith("locals { a = "+strings.Repeat("try(", 90)+"1"+strings.Repeat(", 2)", 90)+" }"))
}

func TestChecksThatWouldNeverEndAreCutShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs into a limit")
	}
	result := compileWith(`
locals { names = flatten([for a in range(5) : [for b in range(1000) : "m${a}-${b}"]]) }
mcp "many" {
  for_each = local.names
  stdio { command = "m" }
}
policy "many" {
  for_each = local.names
  allow "*" { tools = [each.key] }
}
` + withSandbox("zz", "hosts = []"))
	// The budget is spent before the last MCP's turn, which must cost it only warnings.
	if found := result.Diagnostics; len(found) != 2 || !strings.Contains(found.Error(), "Not every rule was checked") || !strings.Contains(result.Err().Error(), "hosts would not hold") {
		t.Errorf("got:\n%v", found)
	}
}

func TestACompileEndsWhenItsCallerLeaves(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantOnly(t, CompileContext(ctx, &Sources{Files: map[string]string{"a.hcl": company(100)}}), Error, "It was stopped")
}

func BenchmarkRefuse(b *testing.B) {
	for name, input := range hostileInputs() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Compile(&Sources{Files: map[string]string{"a.hcl": input[0]}})
			}
		})
	}
}

// company declares size MCPs and groups, ten times as many users and five times as many rules. Half of the
// users have a block of their own.
func company(size int) string {
	var b strings.Builder
	b.WriteString(`target "laptop" { device = user_default_device() }` + "\n")
	for i := range size {
		var members []string
		for u := range 20 { // Each user is in two groups.
			members = append(members, fmt.Sprintf(`"user%d"`, (i*10+u)%(size*10)))
		}
		fmt.Fprintf(&b, `
mcp "mcp%[1]d" {
  stdio {
    command = "server"
    args    = ["--root", setup.root]
  }
  setup {
    folder "root" { access = "read" }
  }
}
placement "mcp%[1]d" {
  groups = ["group%[1]d", "group%[3]d"]
  target = "laptop"
}
group "group%[1]d" { members = [%[4]s] }
policy "policy%[1]d" {
  groups = ["group%[1]d"]
  allow "mcp%[1]d" { tools = ["read_*", "list_*"] }
  allow "mcp%[1]d" { tools = ["write_file"] }
  allow "mcp%[2]d" { tools = ["search"] }
  deny "mcp%[1]d" { tools = ["read_secret"] }
  deny "mcp%[1]d" {
    tools = ["write_file"]
    when  = path_matches(args.path, "**/.env%[1]d")
  }
}
`, i, (i+1)%size, (i+size-1)%size, strings.Join(members, ", "))
		for u := range 5 {
			fmt.Fprintf(&b, "user \"user%d\" { default_device = \"laptop %[1]d\" }\n", i*10+u)
		}
	}
	return b.String()
}

func BenchmarkValidate(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprintf("%d MCPs", size), func(b *testing.B) {
			dir := b.TempDir()
			write(b, dir, "company.hcl", company(size))
			for b.Loop() {
				if result := Load(dir, Options{}); len(result.Diagnostics) > 0 {
					b.Fatal(result.Diagnostics[0])
				}
			}
		})
	}
}
