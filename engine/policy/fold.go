package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/fentaris/fentaris-go/engine/meter"
)

// folder writes an expression in canonical form, with each part that does not depend on the call replaced by its value.
type folder struct {
	meter   *meter.Meter
	context *hcl.EvalContext
	// open holds the names that have no value yet: the call's, and those of the enclosing for expressions.
	open []string
	// tried is set inside try() and can(), where a constant may fail.
	tried bool
	// knowsGroups is set when user.groups has a value.
	knowsGroups bool
	// pruned is set when a part that depends on the call was dropped, which may have left a constant around it.
	pruned bool
	diags  hcl.Diagnostics
	// refusal is the meter's first. It leaves values unknown, so other mistakes may only follow from it.
	refusal *hcl.Diagnostic
}

// code is canonical text, and how tightly it binds.
type code struct {
	text       string
	precedence int
}

const (
	bindsConditional = iota
	bindsOr
	bindsAnd
	bindsEquality
	bindsComparison
	bindsSum
	bindsProduct
	bindsUnary
	// bindsSplat is below a term because a step after a splat would apply to each element.
	bindsSplat
	bindsTerm
)

// atLeast returns the text, in parentheses if it binds less tightly than needed.
func (c code) atLeast(precedence int) string {
	if c.precedence < precedence {
		return "(" + c.text + ")"
	}
	return c.text
}

// isTest reports whether the code is a comparison or a logical operation, and so needs no conversion to a boolean.
func (c code) isTest() bool {
	return c.precedence >= bindsOr && c.precedence <= bindsComparison || c.text == "true" || c.text == "false"
}

var operators = map[*hclsyntax.Operation]code{
	hclsyntax.OpLogicalOr:          {"||", bindsOr},
	hclsyntax.OpLogicalAnd:         {"&&", bindsAnd},
	hclsyntax.OpEqual:              {"==", bindsEquality},
	hclsyntax.OpNotEqual:           {"!=", bindsEquality},
	hclsyntax.OpGreaterThan:        {">", bindsComparison},
	hclsyntax.OpGreaterThanOrEqual: {">=", bindsComparison},
	hclsyntax.OpLessThan:           {"<", bindsComparison},
	hclsyntax.OpLessThanOrEqual:    {"<=", bindsComparison},
	hclsyntax.OpAdd:                {"+", bindsSum},
	hclsyntax.OpSubtract:           {"-", bindsSum},
	hclsyntax.OpMultiply:           {"*", bindsProduct},
	hclsyntax.OpDivide:             {"/", bindsProduct},
	hclsyntax.OpModulo:             {"%", bindsProduct},
	hclsyntax.OpLogicalNot:         {"!", bindsUnary},
	hclsyntax.OpNegate:             {"-", bindsUnary},
}

// failing stands for a constant that fails inside try() or can().
var failing = code{"[][0]", bindsTerm}

// dependsOnCall is false of everything once the budget is spent, which ends the folding.
func (f *folder) dependsOnCall(expr hclsyntax.Expression) bool {
	at := expr.Range()
	return f.meter.Spend(meter.Budget{Work: 1 + (at.End.Byte-at.Start.Byte)/16}, at) && slices.ContainsFunc(expr.Variables(), func(variable hcl.Traversal) bool {
		return slices.Contains(f.open, variable.RootName()) && (!f.knowsGroups || !isUser(variable, "groups"))
	})
}

// fold writes the expression until nothing more folds.
func (f *folder) fold(expr hclsyntax.Expression) string {
	text := f.write(expr).text
	if f.pruned && !f.diags.HasErrors() && len(text) <= maxWhenLength && f.meter.Spend(meter.Budget{Work: 2 * len(text)}, expr.Range()) {
		again := &folder{meter: f.meter, context: f.context, open: f.open, knowsGroups: f.knowsGroups}
		if expr, diags := hclsyntax.ParseExpression([]byte(text), "when", hcl.InitialPos); !diags.HasErrors() {
			if shorter := again.fold(expr); !again.diags.HasErrors() && !f.meter.Spent() {
				return shorter
			}
		}
	}
	return text
}

func (f *folder) write(expr hclsyntax.Expression) code {
	if !f.dependsOnCall(expr) {
		return f.constant(expr)
	}
	switch e := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return f.write(e.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return f.write(e.Wrapped)
	case *hclsyntax.ObjectConsKeyExpr:
		return code{"(" + f.write(e.Wrapped).text + ")", bindsTerm}
	case *hclsyntax.ScopeTraversalExpr:
		return code{e.Traversal.RootName() + f.steps(e.Traversal[1:]), bindsTerm}
	case *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr, *hclsyntax.SplatExpr:
		return f.chain(expr, nil)
	case *hclsyntax.UnaryOpExpr:
		return code{operators[e.Op].text + f.write(e.Val).atLeast(bindsSplat), bindsUnary}
	case *hclsyntax.BinaryOpExpr:
		return f.binary(e)
	case *hclsyntax.ConditionalExpr:
		return f.conditional(e)
	case *hclsyntax.FunctionCallExpr:
		return f.call(e)
	case *hclsyntax.ForExpr:
		return f.loop(e)
	case *hclsyntax.TemplateExpr:
		return f.template(e)
	case *hclsyntax.TemplateJoinExpr:
		return code{`join("", ` + f.write(e.Tuple).text + ")", bindsTerm}
	case *hclsyntax.TupleConsExpr:
		return code{"[" + f.list(e.Exprs, f.write) + "]", bindsTerm}
	case *hclsyntax.ObjectConsExpr:
		items := make([]string, len(e.Items))
		for i, item := range e.Items {
			items[i] = f.write(item.KeyExpr).text + " = " + f.write(item.ValueExpr).text
		}
		return code{"{" + strings.Join(items, ", ") + "}", bindsTerm}
	}
	f.report(problem(expr.Range(), "Unsupported condition", "This kind of expression cannot be used in a condition."))
	return failing
}

// checked is write for an expression whose errors its parent may drop.
func (f *folder) checked(expr hclsyntax.Expression) code {
	if f.dependsOnCall(expr) {
		f.check(expr)
	}
	return f.write(expr)
}

func (f *folder) constant(expr hclsyntax.Expression) code {
	value, diags := f.meter.Value(expr, f.context)
	if diags.HasErrors() {
		if !f.tried {
			f.report(diags...)
		}
		return failing
	}
	return f.literal(value, expr.Range())
}

func (f *folder) literal(value cty.Value, at hcl.Range) code {
	var b strings.Builder
	if !f.meter.Print(value, at) {
		return failing
	}
	if err := writeValue(&b, value); err != nil {
		f.report(problem(at, "Invalid value in a condition", err.Error()))
		return failing
	}
	if value.Type() == cty.Number {
		return code{b.String(), bindsUnary}
	}
	return code{b.String(), bindsTerm}
}

func (f *folder) list(exprs []hclsyntax.Expression, write func(hclsyntax.Expression) code) string {
	items := make([]string, len(exprs))
	for i, expr := range exprs {
		items[i] = write(expr).text
	}
	return strings.Join(items, ", ")
}

func (f *folder) steps(steps hcl.Traversal) string {
	var b strings.Builder
	for _, step := range steps {
		if key, ok := stepKey(step); ok && hclsyntax.ValidIdentifier(key) {
			b.WriteString("." + key)
		} else if index, ok := step.(hcl.TraverseIndex); ok {
			b.WriteString("[" + f.literal(index.Key, index.SrcRange).text + "]")
		}
	}
	return b.String()
}

// chain writes a value and the steps taken from it. Inside a splat, item stands for each element and is written as nothing.
func (f *folder) chain(expr hclsyntax.Expression, item *hclsyntax.AnonSymbolExpr) code {
	source := func(expr hclsyntax.Expression) string {
		if item != nil {
			return f.chain(expr, item).text
		}
		return f.write(expr).atLeast(bindsTerm)
	}
	switch e := expr.(type) {
	case *hclsyntax.RelativeTraversalExpr:
		return code{source(e.Source) + f.steps(e.Traversal), bindsTerm}
	case *hclsyntax.IndexExpr:
		if !f.dependsOnCall(e.Key) {
			if key, diags := f.meter.Value(e.Key, f.context); !diags.HasErrors() && key.IsKnown() && !key.IsMarked() {
				return code{source(e.Collection) + f.steps(hcl.Traversal{hcl.TraverseIndex{Key: key, SrcRange: e.Key.Range()}}), bindsTerm}
			}
		}
		return code{source(e.Collection) + "[" + f.write(e.Key).text + "]", bindsTerm}
	case *hclsyntax.SplatExpr:
		if _, nested := e.Source.(*hclsyntax.SplatExpr); nested && item != nil {
			f.report(problem(e.Range(), "Unsupported condition", "Write [*] in place of .* inside another splat."))
		}
		return code{source(e.Source) + "[*]" + f.chain(e.Each, e.Item).text, bindsSplat}
	}
	return code{"", bindsTerm}
}

func (f *folder) binary(e *hclsyntax.BinaryOpExpr) code {
	operator, operand := operators[e.Op], f.write
	switch operator.precedence {
	case bindsOr, bindsAnd:
		operand = func(expr hclsyntax.Expression) code {
			if inner, ok := expr.(*hclsyntax.BinaryOpExpr); ok && inner.Op == e.Op {
				return f.write(expr) // Its own operands are checked, which keeps a long chain cheap.
			}
			if _, err := convert.Convert(f.check(expr), cty.Bool); err != nil {
				f.report(problem(expr.Range(), "Invalid operand", fmt.Sprintf("Each side of %s must be true or false.", operator.text)))
			}
			return f.write(expr)
		}
	case bindsEquality:
		f.checkComparison(e)
	}
	left, right := operand(e.LHS), operand(e.RHS)
	// A constant that settles && or || does so even if the other side fails.
	if settled := map[int]string{bindsOr: "true", bindsAnd: "false"}[operator.precedence]; settled != "" && (left.text == settled || right.text == settled) {
		f.pruned = true
		return code{settled, bindsTerm}
	}
	// A constant that settles nothing drops out.
	if neutral := map[int]string{bindsOr: "false", bindsAnd: "true"}[operator.precedence]; left.text == neutral && right.isTest() {
		return right
	} else if right.text == neutral && left.isTest() {
		return left
	}
	return code{left.atLeast(operator.precedence) + " " + operator.text + " " + right.atLeast(operator.precedence+1), operator.precedence}
}

func (f *folder) conditional(e *hclsyntax.ConditionalExpr) code {
	condition := f.checked(e.Condition)
	f.pruned = f.pruned || condition.text == "true" || condition.text == "false"
	switch condition.text {
	case "true":
		return f.checked(e.TrueResult)
	case "false":
		return f.checked(e.FalseResult)
	}
	return code{condition.atLeast(bindsOr) + " ? " + f.checked(e.TrueResult).atLeast(bindsOr) + " : " + f.checked(e.FalseResult).text, bindsConditional}
}

func (f *folder) call(e *hclsyntax.FunctionCallExpr) code {
	write := f.write
	if e.Name == "try" || e.Name == "can" {
		defer func(tried bool) { f.tried = tried }(f.tried)
		f.tried, write = true, f.checked
	}
	args := f.list(e.Args, write)
	if e.ExpandFinal {
		args += "..."
	} else {
		f.checkArguments(e)
	}
	return code{e.Name + "(" + args + ")", bindsTerm}
}

// checkArguments finds a bad constant beside an argument of unknown type, which makes HCL skip the function's own checks.
func (f *folder) checkArguments(e *hclsyntax.FunctionCallExpr) {
	called := functions()[e.Name]
	params := called.Params()
	if len(params) != len(e.Args) || slices.ContainsFunc(params, func(p function.Parameter) bool { return p.Type != cty.String }) {
		return
	}
	args := make([]cty.Value, len(params))
	for i, arg := range e.Args {
		var err error
		if args[i], err = f.meter.Convert(f.check(arg), cty.String, arg.Range()); err != nil {
			return
		}
		if !args[i].IsKnown() {
			args[i] = cty.UnknownVal(cty.String)
		}
	}
	if f.meter.Spent() {
		return
	}
	// This pays for the checks.
	probe := &hclsyntax.FunctionCallExpr{Name: e.Name, NameRange: e.NameRange, CloseParenRange: e.CloseParenRange}
	for i, arg := range args {
		probe.Args = append(probe.Args, &hclsyntax.LiteralValueExpr{Val: arg, SrcRange: e.Args[i].Range()})
	}
	if _, _ = f.meter.Value(probe, f.context); f.meter.Spent() {
		return
	}
	if _, err := called.ReturnTypeForValues(args); err != nil {
		f.report(problem(e.Range(), "Invalid function argument", fmt.Sprintf("Call to function %q failed: %v.", e.Name, err)))
	} else if advice := mistakenPath(e.Name, knownString(args[len(args)-1])); advice != "" {
		warning := problem(e.Args[1].Range(), "This is not likely to match a path", advice)
		warning.Severity = hcl.DiagWarning
		f.report(warning)
	}
}

func (f *folder) loop(e *hclsyntax.ForExpr) code {
	names := []string{e.ValVar}
	if e.KeyVar != "" {
		names = []string{e.KeyVar, e.ValVar}
	}
	text := "for " + strings.Join(names, ", ") + " in " + f.write(e.CollExpr).atLeast(bindsOr) + " : "

	defer func(context *hcl.EvalContext, open []string) { f.context, f.open = context, open }(f.context, f.open)
	f.context, f.open = f.context.NewChild(), slices.Concat(f.open, names)
	f.context.Variables = map[string]cty.Value{}
	for _, name := range names {
		f.context.Variables[name] = cty.DynamicVal
	}
	if e.KeyExpr != nil {
		text += f.checked(e.KeyExpr).text + " => "
	}
	if value := f.checked(e.ValExpr); e.Group {
		text += value.atLeast(bindsTerm) + "..."
	} else {
		text += value.text
	}
	if e.CondExpr != nil {
		text += " if " + f.checked(e.CondExpr).text
	}
	if e.KeyExpr != nil {
		return code{"{" + text + "}", bindsTerm}
	}
	return code{"[" + text + "]", bindsTerm}
}

func (f *folder) template(e *hclsyntax.TemplateExpr) code {
	var (
		parts   []string
		pending strings.Builder
	)
	flush := func() {
		if pending.Len() > 0 {
			parts = append(parts, escape(pending.String(), true))
			pending.Reset()
		}
	}
	for _, part := range e.Parts {
		if !f.dependsOnCall(part) {
			if text, err := f.meter.Convert(f.check(part), cty.String, part.Range()); err == nil && text.IsKnown() && !text.IsNull() && f.constant(part) != failing {
				pending.WriteString(text.AsString())
				continue
			}
		}
		flush()
		parts = append(parts, "${"+f.write(part).text+"}")
	}
	if flush(); len(parts) == 1 {
		parts = append(parts, `${""}`) // Alone, an interpolation would keep its type.
	}
	return code{`"` + strings.Join(parts, "") + `"`, bindsTerm}
}
