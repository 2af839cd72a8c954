package hclspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/fentaris/fentaris-go/engine/policy"
)

// Evaluation has a budget, so that a short text cannot ask for endless work. A step is about one value handled. The
// budget grows with the text and its blocks: a large honest configuration never meets it.
const (
	baseSteps      = 2_000_000
	stepsPerByte   = 4
	stepsPerBlock  = 100
	stepsPerCall   = 8
	stepsPerNumber = 4
	bytesPerStep   = 16

	maxDigits   = 400
	maxExponent = 1024
	outOfRange  = "A number must be zero, or between about 1e-308 and 1e308 in size."
)

// evaluator evaluates attributes within the budget.
type evaluator struct {
	functions map[string]function.Function
	budget    int
	exhausted bool
	// current is the expression that is being evaluated.
	current hcl.Range
	// unknowns counts the values that were lost to a mistake reported elsewhere.
	unknowns int
	// prepared says of each attribute that was met whether all its names are known.
	prepared map[*hclsyntax.Attribute]bool
}

func (d *decoder) startEvaluator(input Input) {
	d.evaluator = evaluator{functions: policy.Functions(), budget: baseSteps, prepared: map[*hclsyntax.Attribute]bool{}}
	maps.Copy(d.functions, selectorFunctions)
	for name, price := range growth {
		d.functions[name] = d.priced(d.functions[name], price)
	}
	for _, file := range slices.Concat(input.Files, input.VarFiles) {
		d.budget += stepsPerByte * len(file.Text)
	}
}

// evaluate returns an attribute's value. It reports false after a mistake, here or in something that it uses.
func (d *decoder) evaluate(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) (value cty.Value, ok bool) {
	at := attribute.Expr.Range()
	d.current = at
	defer func() {
		if failure := recover(); failure != nil { // cty panics on some mixtures of types.
			d.errorAt(at, "Cannot evaluate this expression", "%v.", failure)
			value, ok = cty.DynamicVal, false
		}
	}()
	value, ok = constant(attribute.Expr)
	if !ok {
		before := d.errors
		if d.exhausted || !d.prepare(attribute, scope) {
			d.unknowns++
			return cty.DynamicVal, false
		}
		var problems hcl.Diagnostics
		if value, problems = attribute.Expr.Value(scope); d.errors == before {
			d.add(problems...)
		}
		if d.errors > before {
			return cty.DynamicVal, false
		}
	}
	if w := d.weigh(value, at); w.unknown || w.refused {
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

// prepare checks an attribute's names, also in branches that are never taken, and puts gauges into it.
func (d *decoder) prepare(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) bool {
	if ok, done := d.prepared[attribute]; done {
		return ok
	}
	ok := true
	for _, traversal := range attribute.Expr.Variables() {
		ok = d.checkTraversal(traversal, scope) && ok
	}
	nodes := nodesOf(attribute.Expr)
	for _, node := range nodes {
		if call, isCall := node.(*hclsyntax.FunctionCallExpr); isCall {
			if _, known := d.functions[call.Name]; !known {
				d.errorAt(call.NameRange, fmt.Sprintf("Unknown function %q", call.Name), "%s",
					d.suggest(call.Name, maps.Keys(d.functions), "No function reads a file, the environment or the network."))
				ok = false
			}
		}
		d.fitGauges(node)
	}
	if len(nodes) > 1 {
		d.fit(&attribute.Expr, gauge{steps: len(nodes)})
	}
	d.prepared[attribute] = ok
	return ok
}

// spend takes steps from the budget, and reports whether they were there.
func (d *decoder) spend(steps int, at hcl.Range) bool {
	if d.budget -= steps; d.budget < 0 && !d.exhausted {
		d.exhausted, d.broken = true, true
		d.errorAt(at, "The configuration computes too much",
			"Its expressions may handle about two million values, beyond what is written out, and yield 100,000 blocks. Look for nested `for` loops, or values that double.")
	}
	return !d.exhausted
}

// weight is what weigh found in a value.
type weight struct {
	hole, unknown, refused bool
}

// weigh charges for a value's whole size, and refuses one that is too deep or holds a number out of range.
func (d *decoder) weigh(value cty.Value, at hcl.Range) weight {
	var w weight
	var visit func(value cty.Value, depth int)
	visit = func(value cty.Value, depth int) {
		steps := 1
		switch {
		case depth > maxDepth:
			d.errorAt(at, "Nested too deeply", "A value may nest %d deep.", maxDepth)
			w.refused = true
		case !value.IsKnown():
			w.unknown = true
		case value.IsNull():
		case value.Type() == cty.String:
			text := value.AsString()
			w.hole = w.hole || strings.Contains(text, holeMark)
			steps += len(text) / bytesPerStep
		case value.Type() == cty.Number && !inRange(value):
			d.errorAt(at, "Number out of range", outOfRange)
			w.refused = true
		case value.Type() == cty.Number:
			steps = stepsPerNumber
		case value.CanIterateElements():
			keyed := isMap(value)
			for items := value.ElementIterator(); !w.refused && items.Next(); {
				key, item := items.Element()
				if keyed {
					steps += 1 + len(key.AsString())/bytesPerStep
				}
				visit(item, depth+1)
			}
		}
		w.refused = !d.spend(steps, at) || w.refused
	}
	visit(value, 0)
	return w
}

// isWildNumber reports whether reading a text as a number would be slow, or give one that is out of range.
func isWildNumber(text string) bool {
	if len(text) > 2*maxDigits {
		return strings.Trim(text[:2*maxDigits], "+-.0123456789") == ""
	}
	number, err := cty.ParseNumberVal(text)
	return err == nil && !inRange(number)
}

func inRange(number cty.Value) bool {
	f := number.AsBigFloat()
	exponent := f.MantExp(nil)
	return !f.IsInf() && exponent <= maxExponent && exponent >= -maxExponent
}
