package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func quotedProse(size int) string {
	const sentence = "The quick brown fox, 42 times, jumps over a lazy dog in Zürich. "
	return quotedRun(sentence, max(size/len(sentence), 1))
}

// everydayPatterns is honestCalls for regular expressions.
func everydayPatterns() map[string][2]string {
	matches := func(pattern string) string { return fmt.Sprintf(`can(regex(%q, args.a))`, pattern) }
	each := func(pattern string) string {
		return fmt.Sprintf(`alltrue([for x in args.a : can(regex(%q, x))])`, pattern)
	}
	calls := map[string][2]string{
		"accents in a group":        {matches(`^(?:[A-Za-zÀ-ÖØ-öø-ÿ .])+$`), `"The quick "`},
		"accents in any case":       {matches(`(?i)^[A-Za-zÀ-ÖØ-öø-ÿ .]+$`), `"The quick "`},
		"scripts in any case":       {matches(`(?i)^[а-яα-ω\x{3040}-\x{30ff}\x{4e00}-\x{9fff}]+$`), `"Да日本"`},
		"wide ranges, case kept":    {matches(`^(?s-i:` + strings.Repeat(`[b-\x{1e900}]?`, 20) + `)$`), `"é"`},
		"1,000 names in any case":   {each(`(?i)^[a-zà-ÿ ]+$`), listOf(1000, `"José"`)},
		"1,000 file names":          {each(`^[a-z0-9._/-]{1,255}$`), listOf(1000, `"src/components/app/file#.tsx"`)},
		"1,000 words":               {each(`^[\p{L}\p{N} ]+$`), listOf(1000, `"José #"`)},
		"1,000 addresses":           {each(`^[a-z0-9.]{1,64}@[a-z.]{1,255}$`), listOf(1000, `"user#@example.com"`)},
		"1,000 UUIDs":               {each(`(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`), listOf(1000, `"123e4567-e89b-12d3-a456-426614174000"`)},
		"1,000 replacements":        {`alltrue([for x in args.a : replace(x, "/[^\\p{L}\\p{N}]/", "") != x])`, listOf(1000, `"José #"`)},
		"a length":                  {matches(`^.{1,1000}$`), quotedRun("a", 1000)},
		"100 KB redacted":           {`replace(args.a, "/[0-9]+/", "[a number that was left out of the text]") != ""`, quotedProse(100_000)},
		"100 KB of words counted":   {`length(regexall("\\S+", args.a)) > 10000`, quotedProse(100_000)},
		"100 KB of letters checked": {matches(`^[\p{L}\p{N}\p{P}\s]*$`), quotedProse(100_000)},
		"100 KB of base64":          {matches(`^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`), quotedRun("QUJD", 25_000)},
	}
	for name, pattern := range absentFromProse {
		calls["100 KB for "+name] = [2]string{fmt.Sprintf(`length(regexall(%q, args.a)) == 0`, pattern), quotedProse(100_000)}
	}
	return calls
}

var absentFromProse = map[string]string{
	"base64":        `[A-Za-z0-9+/]{100,}`,
	"an address":    `[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}`,
	"a UUID":        `(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	"a URL":         `(https?|ftp)://([^\s/]+)(/\S*)?`,
	"SQL":           `(?i)\b(drop|delete|truncate|alter|insert|update|grant)\b`,
	"a bare DELETE": `(?is)\bdelete\s+from\s+\w+\s*(;|$)`,
	"an AWS key":    `AKIA[0-9A-Z]{16}`,
	"a token":       `\bgh[pousr]_[A-Za-z0-9]{36,255}\b`,
	"a JWT":         `eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}`,
	"a private key": `-----BEGIN .{1,100}KEY`,
	"a password":    `(?i)(password|secret|api[_-]?key)\s*[:=]\s*\S{8,}`,
	"a card":        `\b(?:\d[ -]?){13,19}\b`,
	"an IP address": `\b(\d{1,3}\.){3}\d{1,3}\b`,
	"a word inside": `(?i).*password.*`,
}

// costlyPatterns is costlyCalls for regular expressions.
func costlyPatterns() map[string][2]string {
	quoted := func(text string) string { encoded, _ := json.Marshal(text); return string(encoded) }
	search := func(pattern string) string { return fmt.Sprintf(`length(regexall(%q, args.a)) == 0`, pattern) }
	const given, eachGiven = `can(regex(args.a, "b"))`, `anytrue([for p in args.a : can(regex(p, "b"))])`
	many, letters := strings.Repeat, quotedRun("a", 1<<20)
	return map[string][2]string{
		"live repeats":          {search(`[a-z]{1000}!`), letters},
		"live large classes":    {search(`\pL{1000}!`), quotedRun("ⴀ", 1<<16)},
		"live folded letters":   {search(`(?i)θ{1000}!`), quotedRun("ϑ", 1<<16)},
		"live assertions":       {search(`(?:\B|$){500}a!`), letters},
		"live groups":           {search(many(`(a?)`, 200) + `!`), letters},
		"one group":             {search(`(?:(a)|b){500}!`), letters},
		"one state":             {search(`[a-z]!`), quotedRun("a", 4<<20)},
		"rereading":             {search(`^a+$b|\Ba*b|a`), quotedRun("a", 20_000)},
		"empty matches":         {search(``), letters},
		"named matches":         {search(`(?P<a>a)(?P<b>b)?`), letters},
		"long groups":           {search(many("(", 100) + ".*" + many(")", 100)), quotedRun("é", 20_000)},
		"references":            {`replace(args.a, "/.+/", "` + many("$0", 5000) + `") == ""`, quotedRun("a", 50_000)},
		"folded letters":        {eachGiven, listOf(5000, `"(?i)#[Ā-ԯḀ-ῼ]"`)},
		"folded escapes":        {eachGiven, listOf(5000, `"(?si:#[\\0-\\777])"`)},
		"a quoted backslash":    {given, quoted(`(?i)` + many(`\Q\\E[B-\x{1e942}]`, 100))},
		"folded classes":        {given, quoted(`(?i)[` + many(`\p{Lu}\p{Ll}`, 500) + `]`)},
		"large classes":         {eachGiven, listOf(5000, `"#[\\pL\\pC]"`)},
		"large programs":        {eachGiven, listOf(5000, `"#.{1,1000}"`)},
		"many patterns":         {eachGiven, listOf(9000, `"^(a|b#)+$"`)},
		"many anchored choices": {eachGiven, listOf(200, quoted(`^#(?:\pL`+many(`\b`, 900)+`)$`))},
	}
}

func TestEverydayPatternsFitTheBudget(t *testing.T) {
	for name, c := range everydayPatterns() {
		if d := call(aliceUnder(t, tools(catalog.Allow, c[0], "*")), "t", `{"a":`+c[1]+`}`); d.Effect != catalog.Allow {
			t.Errorf("%s: after %d steps: %s", name, d.Work, d.Message)
		}
	}
}

func TestCostlyPatternsFailClosed(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes up to a limit")
	}
	for name, c := range costlyPatterns() {
		d := call(aliceUnder(t, tools(catalog.Allow, "", "*"), tools(catalog.Deny, c[0], "*")), "t", `{"a":`+c[1]+`}`)
		if d.Effect != catalog.Deny || !strings.Contains(d.Message, "limit of 200000 steps") {
			t.Errorf("%s: got %s %q after %d steps", name, d.Effect, d.Message, d.Work)
		}
	}
}

func TestAnEarlierCallDoesNotChangeThePriceOfAPattern(t *testing.T) {
	view := aliceUnder(t, tools(catalog.Allow, `can(regex("^\\pL{1,99}$", args.a))`, "*"))
	if first, second := call(view, "t", `{"a":"b"}`), call(view, "t", `{"a":"b"}`); first.Work != second.Work {
		t.Errorf("%d steps, then %d", first.Work, second.Work)
	}
}

func BenchmarkBudgetOfPatterns(b *testing.B) { benchmarkCalls(b, costlyPatterns(), everydayPatterns()) }
