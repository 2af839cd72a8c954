package policy

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/fentaris/fentaris-go/engine/meter"
)

// Never is the canonical form of a condition that is false whatever the call.
const Never = "false"

// maxWhenLength bounds a condition with its variables and locals folded in.
const maxWhenLength = 256 << 10

const (
	// maxFoldingWork bounds the folding of a condition that stands alone.
	maxFoldingWork = 16_000_000
	// maxFoldingValues is twice a configuration's, since most parts are evaluated once to check and once to fold.
	maxFoldingValues = 4_000_000
	// maxMistakes bounds those that one condition reports.
	maxMistakes = 100
)

// callVariables are the names that only a call gives a value.
var callVariables = map[string]cty.Value{
	"args":   cty.DynamicVal,
	"client": cty.UnknownVal(cty.String),
	"tool":   cty.UnknownVal(cty.String),
	"mcp":    cty.UnknownVal(cty.String),
	"now":    cty.UnknownVal(cty.String),
	"user":   cty.ObjectVal(map[string]cty.Value{"id": cty.UnknownVal(cty.String), "groups": cty.UnknownVal(cty.List(cty.String))}),
}

// CheckWhen checks a condition and returns its canonical text, with all that constants gives a value folded in. The
// text is empty for a condition that always holds, and Never for one that never does.
func CheckWhen(when hcl.Expression, constants *hcl.EvalContext) (string, hcl.Diagnostics) {
	return CheckWhenWithin(&meter.Meter{Budget: meter.Budget{Work: maxFoldingWork}}, when, constants)
}

// CheckWhenWithin is CheckWhen for one condition of many, which together may do the work that is left on a meter.
func CheckWhenWithin(shared *meter.Meter, when hcl.Expression, constants *hcl.EvalContext) (string, hcl.Diagnostics) {
	expr, ok := when.(hclsyntax.Expression)
	if !ok {
		return "", hcl.Diagnostics{problem(when.Range(), "Unsupported condition", "Write the condition in HCL's native syntax.")}
	}
	context := constants.NewChild()
	context.Variables = callVariables
	if constants == nil || !hasFunctions(constants) {
		context.Functions = functions()
	}

	var diags hcl.Diagnostics
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && len(diags) < maxMistakes {
			diags = append(diags, checkCall(call)...)
		}
		return nil
	})
	for _, variable := range expr.Variables() {
		if len(diags) >= maxMistakes {
			break
		}
		// Deeper steps may be meant to fail, inside try().
		_, more := variable[:min(len(variable), 2)].TraverseAbs(context)
		diags = append(diags, more...)
	}
	if diags.HasErrors() {
		return "", diags
	}

	f := newFolder(context, shared.Work)
	f.meter.Done = shared.Done
	defer func() { shared.Work = f.meter.Work }()
	value := f.check(expr)
	if converted, err := convert.Convert(value, cty.Bool); err != nil || converted.IsNull() || value.Type() == cty.String && !value.IsKnown() {
		f.report(problem(expr.Range(), "Condition is not true or false",
			fmt.Sprintf("This gives %s. Compare it with something, such as `== \"value\"`.", friendlyName(value))))
	}
	text := f.fold(expr)
	if f.refusal != nil {
		return "", hcl.Diagnostics{f.refusal}
	}
	if len(text) > maxWhenLength {
		f.report(problem(expr.Range(), "Condition is too large",
			fmt.Sprintf("With its variables and locals filled in, a condition may have at most %d KiB.", maxWhenLength>>10)))
	}
	if f.diags.HasErrors() || text == "true" {
		return "", f.diags
	}
	return text, f.diags
}

// newFolder makes a folder for a context in which the call's names are unknown.
func newFolder(context *hcl.EvalContext, work int) *folder {
	f := &folder{context: context, open: slices.Collect(maps.Keys(callVariables))}
	f.meter = &meter.Meter{Budget: meter.Budget{Values: maxFoldingValues, Work: work}, Refused: func(cause error, at hcl.Range, _ string) {
		switch {
		case f.refusal != nil:
		case errors.Is(cause, meter.ErrNumber):
			f.refusal = problem(at, "Number out of range", "A number must be zero, or between about 1e-308 and 1e308 in size.")
		case errors.Is(cause, meter.ErrDepth):
			f.refusal = problem(at, "Nested too deeply", fmt.Sprintf("A value may nest %d deep.", meter.MaxDepth))
		default:
			f.refusal = problem(at, "The configuration computes too much",
				"Working out the parts of this condition that do not depend on the call passes the limit of computation. Look for nested `for` loops, or sets inside sets.")
		}
	}}
	return f
}

func hasFunctions(context *hcl.EvalContext) bool {
	return context != nil && (context.Functions != nil || hasFunctions(context.Parent()))
}

func friendlyName(value cty.Value) string {
	if value.IsNull() {
		return "null"
	}
	return "a " + value.Type().FriendlyName()
}

// checkCall finds the mistakes in a call that try() would otherwise hide.
func checkCall(call *hclsyntax.FunctionCallExpr) hcl.Diagnostics {
	called, known := functions()[call.Name]
	if !known {
		return hcl.Diagnostics{problem(call.NameRange, "Call to unknown function",
			fmt.Sprintf("There is no function named %q in a condition.%s", call.Name, didYouMean(call.Name, maps.Keys(functions()))))}
	}
	if want := len(called.Params()); !call.ExpandFinal && (len(call.Args) < want || len(call.Args) > want && called.VarParam() == nil) {
		return hcl.Diagnostics{problem(call.Range(), "Wrong number of function arguments",
			fmt.Sprintf("Function %q takes %d, not %d.", call.Name, want, len(call.Args)))}
	}
	return nil
}

// mistakenPath advises on a folder or a pattern that no cleaned path is likely to fit.
func mistakenPath(function, target string) string {
	switch cleaned := path.Clean(target); {
	case target == "":
	case function == "path_within" && strings.Contains(target, "*"):
		return "path_within takes a folder, in which * is a letter. Give the folder alone, or use path_matches."
	case function != "path_matches":
	case hasDrive(target) && target[2] == '\\':
		return fmt.Sprintf("In a pattern, a backslash takes the next character as it is. Did you mean %q?", cleanWindows(target))
	case cleaned != target && strings.HasSuffix(target, "/") && !hasDrive(target):
		return fmt.Sprintf("A path is cleaned first, and then does not end with a slash. Did you mean %q?", cleaned+"/**")
	case cleaned != target && !strings.Contains(target, "..") && !strings.Contains(target, "{") && !hasDrive(target):
		return fmt.Sprintf("A path is cleaned first, and then has no ./ or doubled slash. Did you mean %q?", cleaned)
	}
	return ""
}

func didYouMean(given string, names iter.Seq[string]) string {
	suggestion, nearest := "", 3
	for _, name := range slices.Sorted(names) {
		if distance := levenshtein.Distance(given, name, nil); distance < nearest {
			suggestion, nearest = fmt.Sprintf(" Did you mean %q?", name), distance
		}
	}
	return suggestion
}

func problem(at hcl.Range, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &at}
}

// check evaluates one expression with the call's values unknown. HCL drops the errors of operands and branches that
// it cannot tell are needed, so each of those is checked alone.
func (f *folder) check(expr hclsyntax.Expression) cty.Value {
	value, diags := f.meter.Value(expr, f.context)
	if diags.HasErrors() {
		if !f.tried || f.dependsOnCall(expr) {
			f.report(diags...)
		}
		return cty.DynamicVal
	}
	if f.meter.Weigh(value, expr.Range()).Refused {
		return cty.DynamicVal
	}
	value, _ = value.UnmarkDeep()
	return value
}

// checkComparison refuses == and != between types that are never equal.
func (f *folder) checkComparison(expr *hclsyntax.BinaryOpExpr) {
	left, right := f.check(expr.LHS), f.check(expr.RHS)
	a, b := left.Type(), right.Type()
	if a.HasDynamicTypes() || b.HasDynamicTypes() || left.IsNull() || right.IsNull() || a.Equals(b) {
		return
	}
	if a.IsPrimitiveType() || b.IsPrimitiveType() || a.IsCollectionType() != b.IsCollectionType() {
		f.report(problem(expr.Range(), "Comparison of different types", fmt.Sprintf(
			"This compares %s with %s, which are never equal. Convert one side, or use contains() to look in a list.",
			friendlyName(left), friendlyName(right))))
	}
}

func (f *folder) report(diags ...*hcl.Diagnostic) {
	for _, diag := range diags {
		if len(f.diags) < maxMistakes && !slices.ContainsFunc(f.diags, func(seen *hcl.Diagnostic) bool { return seen.Error() == diag.Error() }) {
			f.diags = append(f.diags, diag)
		}
	}
}
