package meter_test

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/meter"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Every run draws the same cases. Pass -rapid.seed=0 for new ones.
var _ = flag.Set("rapid.seed", "1")

var (
	scope = &hcl.EvalContext{Functions: policy.Functions(), Variables: map[string]cty.Value{"unknown": cty.DynamicVal, "x": cty.StringVal("x")}}

	leaves = []string{
		`1`, `2`, `-0`, `0.1`, `"a"`, `"1"`, `"é"`, `true`, `false`, `null`, `x`, `unknown`, `[]`, `{}`, `[1, 2, 2]`, `[2, 3]`, `["a", "b", "a"]`, `["b"]`,
		`[true, false]`, `[1, "a"]`, `[null]`, `{ a = 1, b = 2 }`, `[{ a = 1 }, { a = 2 }]`, `toset(["a", "c"])`, `toset([1, 3])`, `tolist([1])`, `length("ab")`, `[][0]`,
	}
	forms = []string{
		`(@ == @)`, `(@ != @)`, `(@ <= @)`, `(@ > @)`, `(@ && @)`, `(@ || @)`, `(@ + @)`, `(@ % @)`, `(!@)`, `(-@)`, `(@ ? @ : @)`, `(true ? @ : @)`, `(@)[@]`, `(@)["0"]`, `(@).a`,
		`(@)[*].a`, `[@, @]`, `{ a = @, (@) = 1 }`, `"${@}-${@}"`, `"%{for x in @}${x}%{endfor}"`, `[for x in @ : @]`, `{ for k, x in @ : k => @... if @ }`,
		`try(@, @)`, `can(@)`, `contains(@, @)`, `length(@)`, `toset(@)`, `setsubtract(@, @)`, `setunion(@, @)`, `setintersection(@, @)`, `max(@...)`, `concat(@, @)`,
	}
)

func expression(t *rapid.T, depth int) string {
	if depth == 0 {
		return rapid.SampledFrom(leaves).Draw(t, "leaf")
	}
	form := rapid.SampledFrom(forms).Draw(t, "form")
	if rapid.Bool().Draw(t, "any function") {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(scope.Functions))).Draw(t, "function")
		count := len(scope.Functions[name].Params())
		if scope.Functions[name].VarParam() != nil {
			count += rapid.IntRange(0, 2).Draw(t, "more")
		}
		form = name + "(" + strings.TrimSuffix(strings.Repeat("@, ", count), ", ") + ")"
	}
	parts := strings.Split(form, "@")
	for i := 1; i < len(parts); i++ {
		parts[i] = expression(t, rapid.IntRange(0, depth-1).Draw(t, "depth")) + parts[i]
	}
	return strings.Join(parts, "")
}

// outcome is what an evaluation gave. A panic, of which cty has some, counts as a failure.
func outcome(evaluate func() (cty.Value, hcl.Diagnostics)) (value cty.Value, failed bool) {
	defer func() { failed = recover() != nil || failed }()
	value, problems := evaluate()
	return value, problems.HasErrors()
}

// checkAgainstLibrary fails if the meter lets an expression through with another result than HCL's own.
func checkAgainstLibrary(t rapid.TB, text string) {
	expr, problems := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if problems.HasErrors() {
		return
	}
	refused := false
	m := &meter.Meter{Budget: meter.Budget{Values: 100_000, Work: 200_000}, Refused: func(error, hcl.Range, string) { refused = true }}
	got, failed := outcome(func() (cty.Value, hcl.Diagnostics) { return m.Value(expr, scope) })
	if refused || m.Weigh(got, expr.Range()).Refused || strings.Count(text, "try") > 8 {
		return
	}
	want, shouldFail := outcome(func() (cty.Value, hcl.Diagnostics) { return expr.Value(scope) })
	if failed != shouldFail || !failed && want.IsWhollyKnown() && !got.RawEquals(want) || !failed && got.IsWhollyKnown() != want.IsWhollyKnown() {
		t.Fatalf("%s\n got %#v, failed %v\nwant %#v, failed %v", text, got, failed, want, shouldFail)
	}
}

func TestTheMeterChangesNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			checkAgainstLibrary(t, expression(t, 2))
		}
	})
}

func TestTryCannotHideARefusal(t *testing.T) {
	for text, want := range map[string]error{
		`try("1e999999999" + 1, 0)`:                                 meter.ErrNumber,
		`can(upper("a\u0000"))`:                                     meter.ErrHole,
		`try([for a in range(999) : [for b in range(999) : 1]], 0)`: meter.ErrSpent,
	} {
		expr, _ := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
		var got error
		m := &meter.Meter{Budget: meter.Budget{Values: 100_000, Work: 100_000}, Hole: "\x00", Refused: func(cause error, _ hcl.Range, _ string) { got = cause }}
		if value, _ := m.Value(expr, scope); value.IsKnown() || !errors.Is(got, want) {
			t.Errorf("%s: got %#v and %v", text, value, got)
		}
	}
}

func FuzzValue(f *testing.F) {
	for i, form := range forms {
		f.Add(strings.ReplaceAll(form, "@", leaves[i%len(leaves)]))
	}
	for _, name := range slices.Sorted(maps.Keys(scope.Functions)) {
		f.Add(name + `("%v(a*)", [1, 0.5])`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) < 400 { // Nesting is for the reader of a file to bound.
			checkAgainstLibrary(t, text)
		}
	})
}
