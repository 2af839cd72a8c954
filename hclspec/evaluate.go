package hclspec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/fentaris/fentaris-go/engine/meter"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Evaluation has a budget, so that a short text cannot ask for endless work. The budget grows with the text and its
// blocks: a large honest configuration never meets it.
const (
	baseValues     = 2_000_000
	valuesPerByte  = 4
	valuesPerBlock = 100
	// The steps of work that come with each value of the first, and of the others.
	baseWork, grownWork = 8, 16

	outOfRange = "A number must be zero, or between about 1e-308 and 1e308 in size."
)

// evaluator evaluates attributes within the budget.
type evaluator struct {
	meter     meter.Meter
	functions map[string]function.Function
	// unknowns counts the values that were lost to a mistake reported elsewhere.
	unknowns int
	// checked says of each attribute that was met whether all its names are known.
	checked map[*hclsyntax.Attribute]bool
}

func (d *decoder) startEvaluator(ctx context.Context, input Input) {
	d.evaluator = evaluator{functions: policy.Functions(), checked: map[*hclsyntax.Attribute]bool{}, meter: meter.Meter{
		Budget:  meter.Budget{Values: baseValues, Work: baseValues * baseWork},
		Refused: d.refused, Done: ctx.Done(), Hole: holeMark, LongBranches: true,
	}}
	maps.Copy(d.functions, selectorFunctions)
	for _, file := range slices.Concat(input.Files, input.VarFiles) {
		d.grow(valuesPerByte * len(file.Text))
	}
}

// grow adds to the budget.
func (d *decoder) grow(values int) {
	d.meter.Values, d.meter.Work = d.meter.Values+values, d.meter.Work+values*grownWork
}

// spend takes values from the budget, and reports whether they were there.
func (d *decoder) spend(values int, at hcl.Range) bool {
	return d.meter.Spend(meter.Budget{Values: values, Work: values}, at)
}

func (d *decoder) refused(cause error, at hcl.Range, reader string) {
	switch {
	case errors.Is(cause, meter.ErrDepth):
		d.errorAt(at, "Nested too deeply", "A value may nest %d deep.", meter.MaxDepth)
	case errors.Is(cause, meter.ErrNumber):
		d.errorAt(at, "Number out of range", outOfRange)
	case errors.Is(cause, meter.ErrHole):
		d.errorAt(at, "A value that is filled in later is used too early",
			"setup.X, secret.X, install.X.Y, user.id and path.data have no value until a server starts, so %s cannot take one. Let it stand alone or inside a string.", reader)
	default:
		d.broken = true
		d.errorAt(at, "The configuration computes too much",
			"Its expressions may handle about two million values in 16 million steps, beyond what is written out, and yield 100,000 blocks. Look for nested `for` loops, values that double, or sets inside sets.")
	}
}

// evaluate returns an attribute's value. It reports false after a mistake, here or in something that it uses.
func (d *decoder) evaluate(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) (value cty.Value, ok bool) {
	at := attribute.Expr.Range()
	defer func() {
		if failure := recover(); failure != nil { // cty panics on some mixtures of types.
			d.errorAt(at, "Cannot evaluate this expression", "%v.", failure)
			value, ok = cty.DynamicVal, false
		}
	}()
	if d.meter.Spent() {
		d.unknowns++
		return cty.DynamicVal, false
	}
	value, ok = constant(attribute.Expr)
	if !ok {
		before := d.errors
		if !d.checkNames(attribute, scope) {
			d.unknowns++
			return cty.DynamicVal, false
		}
		var problems hcl.Diagnostics
		if value, problems = d.meter.Value(attribute.Expr, scope); d.errors == before {
			d.add(problems...)
		}
		if d.errors > before {
			return cty.DynamicVal, false
		}
	}
	if w := d.meter.Weigh(value, at); w.Unknown || w.Refused {
		d.unknowns++
		return cty.DynamicVal, false
	}
	return value, true
}

// constant is the short way for a plain literal or a list of them, which most attributes are.
func constant(expr hclsyntax.Expression) (cty.Value, bool) {
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return e.Val, true
	case *hclsyntax.TemplateExpr:
		if e.IsStringLiteral() {
			return constant(e.Parts[0])
		}
	case *hclsyntax.TupleConsExpr:
		items := make([]cty.Value, len(e.Exprs))
		for i, item := range e.Exprs {
			var ok bool
			if items[i], ok = constant(item); !ok {
				return cty.NilVal, false
			}
		}
		return cty.TupleVal(items), true
	}
	return cty.NilVal, false
}

// checkNames checks an attribute's names, also in branches that are never taken.
func (d *decoder) checkNames(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) bool {
	if ok, done := d.checked[attribute]; done {
		return ok
	}
	ok := true
	for _, traversal := range attribute.Expr.Variables() {
		ok = d.checkTraversal(traversal, scope) && ok
	}
	for _, call := range callsIn(attribute.Expr) {
		if _, known := d.functions[call.Name]; !known {
			d.errorAt(call.NameRange, fmt.Sprintf("Unknown function %q", call.Name), "%s",
				d.suggest(call.Name, maps.Keys(d.functions), "No function reads a file, the environment or the network."))
			ok = false
		}
	}
	d.checked[attribute] = ok
	return ok
}

func callsIn(expr hclsyntax.Expression) (calls []*hclsyntax.FunctionCallExpr) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			calls = append(calls, call)
		}
		return nil
	})
	return calls
}
