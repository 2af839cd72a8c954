package hclspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// longCollection is the length from which it pays to spare cty its search for a common type.
const longCollection = 200

// gauge stands between an expression and its user, and charges for what passes.
type gauge struct {
	*hclsyntax.ParenthesesExpr
	decoder *decoder
	// steps is the fixed price of an evaluation.
	steps int
	// weighs is set when the user's work grows with the value.
	weighs bool
	// reader names the user when it looks into the value, which a hole does not allow.
	reader string
	// numeric is set when the user takes a string for a number.
	numeric bool
	// unifies is set when the user makes a list, set or map of the value.
	unifies bool
}

func (d *decoder) fit(expr *hclsyntax.Expression, g gauge) {
	if *expr != nil {
		g.ParenthesesExpr, g.decoder = &hclsyntax.ParenthesesExpr{Expression: *expr, SrcRange: (*expr).Range()}, d
		*expr = &g
	}
}

func ungauged(expr hclsyntax.Expression) hclsyntax.Expression {
	if g, ok := expr.(*gauge); ok {
		return g.Expression
	}
	return expr
}

func (d *decoder) fitGauges(node hclsyntax.Node) {
	reading := func(reader string) gauge { return gauge{weighs: true, reader: reader} }
	switch e := node.(type) {
	case *hclsyntax.FunctionCallExpr:
		for i := range e.Args {
			want := d.parameterType(e.Name, i)
			d.fit(&e.Args[i], gauge{steps: stepsPerCall, weighs: true, reader: "a function", numeric: want == cty.Number, unifies: want.IsCollectionType()})
		}
	case *hclsyntax.BinaryOpExpr:
		operand := gauge{steps: stepsPerCall, weighs: true, reader: "an operator", numeric: e.Op.Impl.Params()[0].Type == cty.Number}
		d.fit(&e.LHS, operand)
		d.fit(&e.RHS, operand)
	case *hclsyntax.UnaryOpExpr:
		d.fit(&e.Val, reading("an operator"))
	case *hclsyntax.ConditionalExpr:
		d.fit(&e.Condition, reading("a condition"))
		d.fit(&e.TrueResult, gauge{weighs: true, unifies: true})
		d.fit(&e.FalseResult, gauge{weighs: true, unifies: true})
	case *hclsyntax.IndexExpr:
		d.fit(&e.Key, reading("an index"))
	case *hclsyntax.SplatExpr:
		d.fit(&e.Source, gauge{weighs: true})
	case *hclsyntax.ObjectConsExpr:
		for i := range e.Items {
			d.fit(&e.Items[i].KeyExpr, reading("a key"))
		}
	case *hclsyntax.TemplateExpr:
		for i := range e.Parts {
			d.fit(&e.Parts[i], gauge{weighs: true})
		}
	case *hclsyntax.ForExpr:
		d.fit(&e.CollExpr, gauge{weighs: true})
		d.fit(&e.CondExpr, gauge{steps: stepsPerCall + sizeOf(e.CondExpr), weighs: true, reader: "a condition"})
		d.fit(&e.KeyExpr, gauge{steps: sizeOf(e.KeyExpr), weighs: true, reader: "a key"})
		d.fit(&e.ValExpr, gauge{steps: stepsPerCall + sizeOf(e.ValExpr)})
	}
}

// parameterType is what a function makes of one of its arguments.
func (d *decoder) parameterType(name string, index int) cty.Type {
	f, ok := d.functions[name]
	switch {
	case !ok:
	case name == "tonumber" || name == "parseint":
		return cty.Number
	case name == "toset" || name == "tolist" || name == "tomap" || name == "setproduct":
		return cty.List(cty.DynamicPseudoType)
	case index < len(f.Params()):
		return f.Params()[index].Type
	case f.VarParam() != nil:
		return f.VarParam().Type
	}
	return cty.DynamicPseudoType
}

// sizeOf guesses from its text what one evaluation of an expression costs.
func sizeOf(expr hclsyntax.Expression) int {
	if expr == nil {
		return 0
	}
	return (expr.Range().End.Byte - expr.Range().Start.Byte) / 8
}

// Value implements hcl.Expression. It reports to the decoder, so that try() cannot swallow a refusal.
func (g *gauge) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	d := g.decoder
	if !d.spend(g.steps, g.SrcRange) {
		return cty.DynamicVal, nil
	}
	value, problems := g.Expression.Value(scope)
	if len(problems) > 0 && !d.spend(stepsPerBlock*len(problems), g.SrcRange) {
		return cty.DynamicVal, nil
	}
	if !g.weighs {
		return value, problems
	}
	w := d.weigh(value, g.SrcRange)
	if g.numeric && isWildNumber(known(value)) {
		d.errorAt(g.SrcRange, "Number out of range", outOfRange)
		w.refused = true
	}
	if w.hole && g.reader != "" {
		d.errorAt(g.SrcRange, "A value that is filled in later is used too early",
			"setup.X, secret.X and install.X.Y have no value until a server starts, so %s cannot take one. Let it stand alone or inside a string.", g.reader)
		w.refused = true
	}
	if w.refused {
		return cty.DynamicVal, nil
	}
	if g.unifies {
		value = d.unify(value, g.SrcRange)
	}
	return value, problems
}

func nodesOf(expr hclsyntax.Expression) (nodes []hclsyntax.Node) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, node)
		return nil
	})
	return nodes
}

// unify readies a value for becoming a list, set or map. cty finds the common type of a tuple's or an object's items by
// comparing every pair. Here that is skipped when they are all of one type, and paid for when they are not.
func (d *decoder) unify(value cty.Value, at hcl.Range) cty.Value {
	t := value.Type()
	if !t.IsTupleType() && !t.IsObjectType() || !value.IsKnown() || value.IsNull() || value.LengthInt() < longCollection {
		return value
	}
	items := value.AsValueSlice()
	for _, item := range items {
		if !item.Type().Equals(items[0].Type()) {
			if d.spend(len(items)*len(items)/longCollection*4, at) {
				return value
			}
			return cty.DynamicVal
		}
	}
	if t.IsTupleType() {
		return cty.ListVal(items)
	}
	return cty.MapVal(value.AsValueMap())
}
