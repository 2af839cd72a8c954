package meter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/meter"
)

var (
	patternLeaves = []string{
		``, `a`, `b`, `ab`, `k`, `é`, `θ`, `.`, `\n`, `[ab]`, `[^a]`, `[à-ÿ]`, `[^\x00-\x{10ffff}]`, `\x{fffd}`, `\w`, `\s`, `\pL`, `^`, `$`, `\A`, `\z`, `\b`, `\B`,
	}
	patternForms = []string{
		`@@`, `@@`, `@@@`, `@|@`, `(?:@|@)`, `(@)`, `(@)`, `(?P<x>@)`, `(?P<y>@)`, `(?:@)*`, `(?:@)+`, `(?:@)?`, `(?:@)*?`, `(?:@)+?`, `(?:@)??`, `(@)*`, `(?:@){2}`,
		`(?:@){0}`, `(?:@){1,3}`, `(?:@){2,}?`, `(?i:@)`, `(?m:@)`, `(?s:@)`, `(?U:@)`, `^@$`, `@*`,
	}
	textParts    = []string{"a", "a", "b", "ab", "A", "k", "K", "é", "É", "ϑ", "\u0301", "\ufffd", "\xff", "😀", " ", "\n", "1"}
	replacements = []string{"", "-", "<$0>", "$1|$2", "${x}$y$$", "$", "\u0301"}
)

func pattern(t *rapid.T, depth int) string {
	if depth == 0 {
		return rapid.SampledFrom(patternLeaves).Draw(t, "leaf")
	}
	parts := strings.Split(rapid.SampledFrom(patternForms).Draw(t, "form"), "@")
	for i := 1; i < len(parts); i++ {
		parts[i] = pattern(t, rapid.IntRange(max(depth-2, 0), depth-1).Draw(t, "depth")) + parts[i]
	}
	return strings.Join(parts, "")
}

// checkSearch fails unless the functions that take a pattern give the library's values and errors.
func checkSearch(t rapid.TB, pattern, replacement string, texts ...cty.Value) {
	for _, call := range []string{`regex(p, s)`, `regexall(p, s)`, `replace(s, "/${p}/", r)`} {
		expr, _ := hclsyntax.ParseExpression([]byte(call), "", hcl.InitialPos)
		m := &meter.Meter{Budget: meter.Budget{Values: 1_000_000, Work: 1_000_000}, Refused: func(error, hcl.Range, string) {}}
		for _, text := range texts {
			inner := scope.NewChild()
			inner.Variables = map[string]cty.Value{"p": cty.StringVal(pattern), "s": text, "r": cty.StringVal(replacement)}
			got, problems := m.Value(expr, inner)
			if m.Spent() {
				t.Skip("past the budget")
			}
			if want, wanted := expr.Value(inner); !got.RawEquals(want) || fmt.Sprint(problems) != fmt.Sprint(wanted) {
				t.Fatalf("%s with %q, %#v and %q\n got %#v, %v\nwant %#v, %v", call, pattern, text, replacement, got, problems, want, wanted)
			}
		}
	}
}

func TestASearchGivesWhatTheLibraryDoes(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(textParts), 0, 12), func(parts []string) cty.Value { return cty.StringVal(strings.Join(parts, "")) })
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			checkSearch(t, pattern(t, rapid.IntRange(1, 4).Draw(t, "depth")), rapid.SampledFrom(replacements).Draw(t, "replacement"), rapid.SliceOfN(text, 4, 4).Draw(t, "texts")...)
		}
	})
}

func TestASearchOfWhatIsNoTextGivesWhatTheLibraryDoes(t *testing.T) {
	for _, pattern := range []string{`1`, `(1)(t)?`, `(?P<x>.)`, `(?P<x>.)(.)`, `(`, `a{1001}`} {
		checkSearch(t, pattern, "-", cty.NumberIntVal(212), cty.True, cty.NullVal(cty.String), cty.UnknownVal(cty.String), cty.DynamicVal, cty.EmptyTupleVal)
	}
}

func FuzzSearch(f *testing.F) {
	for i, form := range patternForms {
		f.Add(strings.ReplaceAll(form, "@", patternLeaves[i%len(patternLeaves)]), replacements[i%len(replacements)], strings.Join(textParts, ""))
	}
	f.Fuzz(func(t *testing.T, pattern, replacement, text string) {
		checkSearch(t, pattern, replacement, cty.StringVal(text))
	})
}
