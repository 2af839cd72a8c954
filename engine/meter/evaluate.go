package meter

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	valuesPerOperand = 8
	valuesPerMistake = 20
	operatorWork     = 8
	iterationWork    = 4
	mistakeWork      = 6
)

// operand is an expression that has been evaluated.
type operand struct {
	hclsyntax.Expression
	value    cty.Value
	problems hcl.Diagnostics
	weight   Weight
}

func (o *operand) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return o.value, o.problems }

// sound reports whether the operand has a value that can be looked into.
func (o *operand) sound() bool { return o.problems == nil && isPlain(o.value) }

// repeated is an expression that HCL evaluates once for each item.
type repeated struct {
	hclsyntax.Expression
	evaluate func(hclsyntax.Expression, *hcl.EvalContext) (cty.Value, hcl.Diagnostics)
}

func (r *repeated) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return r.evaluate(r.Expression, scope)
}

// Value gives what expr.Value would, or something unknown after a refusal. It does not change expr.
func (m *Meter) Value(expr hclsyntax.Expression, scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	at := expr.Range()
	if !m.pay(0, 1, &at) {
		return cty.DynamicVal, nil
	}
	if constant := m.Constants[expr]; constant != nil {
		return constant.value, nil
	}
	value, problems := m.node(expr, scope, &at)
	if !m.pay(1+valuesPerMistake*len(problems), mistakeWork*len(problems), &at) {
		return cty.DynamicVal, nil
	}
	return value, problems
}

func (m *Meter) node(expr hclsyntax.Expression, scope *hcl.EvalContext, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	switch e := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return m.Value(e.Expression, scope)
	case *hclsyntax.TemplateWrapExpr:
		return m.Value(e.Wrapped, scope)
	case *hclsyntax.ScopeTraversalExpr:
		root, problems := e.Traversal[:1].TraverseAbs(scope)
		return m.traverse(root, problems, e.Traversal[1:], at)
	case *hclsyntax.RelativeTraversalExpr:
		source, problems := m.Value(e.Source, scope)
		return m.traverse(source, problems, e.Traversal, at)
	case *hclsyntax.IndexExpr:
		collection, problems := m.Value(e.Collection, scope)
		key := m.read(e.Key, scope, "an index")
		value, more := hcl.Index(collection, m.key(collection, key.value, key.weight, at), &e.BracketRange)
		return value, slices.Concat(problems, key.problems, more)
	case *hclsyntax.FunctionCallExpr:
		return m.call(e, scope, at)
	case *hclsyntax.BinaryOpExpr:
		return m.binary(e, scope, at)
	case *hclsyntax.UnaryOpExpr:
		return m.unary(e, scope, at)
	case *hclsyntax.ConditionalExpr:
		return m.conditional(e, scope, at)
	case *hclsyntax.TupleConsExpr:
		return m.tuple(e, scope)
	case *hclsyntax.ObjectConsExpr:
		object := *e
		object.Items = make([]hclsyntax.ObjectConsItem, len(e.Items))
		for i, item := range e.Items {
			object.Items[i] = hclsyntax.ObjectConsItem{KeyExpr: m.text(item.KeyExpr, scope, "a key"), ValueExpr: &repeated{item.ValueExpr, m.Value}}
		}
		return object.Value(scope)
	case *hclsyntax.ObjectConsKeyExpr:
		if _, named := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); e.ForceNonLiteral || !named && hcl.ExprAsKeyword(e.Wrapped) == "" {
			return m.Value(e.Wrapped, scope)
		}
	case *hclsyntax.TemplateExpr:
		if e.IsStringLiteral() {
			return e.Parts[0].Value(scope)
		}
		template := *e
		template.Parts = make([]hclsyntax.Expression, len(e.Parts))
		for i, part := range e.Parts {
			template.Parts[i] = m.text(part, scope, "")
		}
		return template.Value(scope)
	case *hclsyntax.TemplateJoinExpr:
		return (&hclsyntax.TemplateJoinExpr{Tuple: m.text(e.Tuple, scope, "")}).Value(scope)
	case *hclsyntax.ForExpr:
		return m.loop(e, scope, at)
	case *hclsyntax.SplatExpr:
		splat, source := *e, m.read(e.Source, scope, "")
		m.afford(source, source.weight.walk+iterationWork*size(source.value))
		splat.Source, splat.Each = source, &repeated{e.Each, m.Value}
		return splat.Value(scope)
	}
	return expr.Value(scope) // It has no parts.
}

// read evaluates and weighs an operand. Reader names its user, if that looks into the value.
func (m *Meter) read(expr hclsyntax.Expression, scope *hcl.EvalContext, reader string) *operand {
	o := &operand{Expression: expr}
	o.value, o.problems = m.Value(expr, scope)
	m.inspect(o, reader)
	return o
}

func (m *Meter) inspect(o *operand, reader string) {
	at := o.Range()
	if o.weight = m.weigh(o.value, 0, &at); o.weight.Hole && reader != "" {
		m.Refused(ErrHole, at, reader)
		o.weight.Refused = true
	}
	if o.weight.Refused {
		o.value, o.problems = cty.DynamicVal, nil
	}
}

// afford pays for work on an operand, and makes it unknown if that is too much.
func (m *Meter) afford(o *operand, work float64) {
	if !m.payFor(0, work, new(o.Range())) {
		o.value = cty.DynamicVal
	}
}

// text is read for an operand that becomes part of a string.
func (m *Meter) text(expr hclsyntax.Expression, scope *hcl.EvalContext, reader string) *operand {
	o := m.read(expr, scope, reader)
	m.afford(o, 2*o.weight.walk+o.weight.print+o.weight.rewrite())
	return o
}

func (m *Meter) traverse(value cty.Value, problems hcl.Diagnostics, steps hcl.Traversal, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	for _, step := range steps {
		if index, ok := step.(hcl.TraverseIndex); ok {
			index.Key = m.key(value, index.Key, m.weigh(index.Key, 0, at), at)
			step = index
		}
		var more hcl.Diagnostics
		if value, more = step.TraversalStep(value); more.HasErrors() || !m.pay(0, 1, at) {
			return cty.DynamicVal, append(problems, more...)
		}
	}
	return value, problems
}

// key readies an index, which a sequence reads as a number and a map as a string.
func (m *Meter) key(collection, key cty.Value, w Weight, at *hcl.Range) cty.Value {
	if isList(collection.Type()) {
		key, w.print = m.number(key, at), 0
	}
	if w.Refused || !m.payFor(0, 2+w.print+w.rewrite(), at) {
		return cty.DynamicVal
	}
	return key
}

func (m *Meter) tuple(e *hclsyntax.TupleConsExpr, scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	var problems hcl.Diagnostics
	items := make([]cty.Value, len(e.Exprs))
	for i, item := range e.Exprs {
		var more hcl.Diagnostics
		items[i], more = m.Value(item, scope)
		problems = append(problems, more...)
	}
	return cty.TupleVal(items), problems
}

func (m *Meter) unary(e *hclsyntax.UnaryOpExpr, scope *hcl.EvalContext, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	unary, o := *e, m.read(e.Val, scope, "an operator")
	if e.Op == hclsyntax.OpNegate {
		o.value = m.number(o.value, at)
	} else if o.sound() && o.value.Type() == cty.Bool {
		return o.value.Not(), nil
	}
	m.afford(o, operatorWork+o.weight.rewrite())
	unary.Val = o
	return unary.Value(scope)
}

func (m *Meter) binary(e *hclsyntax.BinaryOpExpr, scope *hcl.EvalContext, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	logical, equality := e.Op.ShortCircuit != nil, e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual
	left := m.read(e.LHS, scope, "an operator")
	settles := cty.BoolVal(e.Op == hclsyntax.OpLogicalOr)
	if logical && m.Lazy && left.sound() && left.value.Type() == cty.Bool && left.value == settles {
		return settles, nil
	}
	right := m.read(e.RHS, scope, "an operator")
	if !logical && !equality {
		left.value, right.value = m.number(left.value, new(left.Range())), m.number(right.value, new(right.Range()))
	}
	m.pay(2*valuesPerOperand, 1, at)
	if left.sound() && right.sound() {
		if answer, ok := quickly(e.Op, left.value, right.value); ok {
			return cty.BoolVal(answer), nil
		}
	}
	for _, o := range []*operand{left, right} {
		work := operatorWork + 2*o.weight.walk
		switch {
		case logical:
			work += o.weight.rewrite()
		case equality && (left.value.IsNull() || right.value.IsNull()):
			work += o.weight.walk
		case e.Op.Type == cty.Bool:
			work += o.weight.compare
		}
		m.afford(o, work)
	}
	if m.spent {
		return cty.DynamicVal, nil
	}
	binary := *e
	binary.LHS, binary.RHS = left, right
	return binary.Value(scope)
}

// quickly answers the commonest operations without the library.
func quickly(op *hclsyntax.Operation, left, right cty.Value) (answer, ok bool) {
	switch {
	case op == hclsyntax.OpEqual || op == hclsyntax.OpNotEqual:
		answer, ok = equal(left, right)
		return answer == (op == hclsyntax.OpEqual), ok
	case left.Type() == cty.Number && right.Type() == cty.Number:
		return compare(op, left, right)
	case left.Type() != cty.Bool || right.Type() != cty.Bool:
		return false, false
	case op == hclsyntax.OpLogicalAnd:
		return left == cty.True && right == cty.True, true
	}
	return left == cty.True || right == cty.True, op == hclsyntax.OpLogicalOr
}

func (m *Meter) conditional(e *hclsyntax.ConditionalExpr, scope *hcl.EvalContext, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	yes, no := m.read(e.TrueResult, scope, ""), m.read(e.FalseResult, scope, "")
	condition := m.read(e.Condition, scope, "a condition")
	lists := m.LongBranches || differInShape(yes.value, no.value)
	for _, branch := range []*operand{yes, no} {
		if lists && size(branch.value) >= longCollection {
			branch.value = collected(branch.value)
		}
	}
	work := operatorWork + condition.weight.rewrite() + commonTypeWork(yes, no)
	if !condition.value.IsKnown() {
		work += 4 * (yes.weight.compare + no.weight.compare) // HCL works out a range for the result.
	}
	if !m.payFor(0, work, at) {
		return cty.DynamicVal, nil
	}
	conditional := *e
	conditional.Condition, conditional.TrueResult, conditional.FalseResult = condition, yes, no
	return conditional.Value(scope)
}

// differInShape reports whether two tuples or two objects can have only a list or a map as their common type.
func differInShape(a, b cty.Value) bool {
	same := a.Type().IsTupleType() && b.Type().IsTupleType() || a.Type().IsObjectType() && b.Type().IsObjectType()
	return same && isPlain(a) && isPlain(b) && a.LengthInt() != b.LengthInt()
}

func (m *Meter) loop(e *hclsyntax.ForExpr, scope *hcl.EvalContext, at *hcl.Range) (cty.Value, hcl.Diagnostics) {
	collection := &operand{Expression: e.CollExpr}
	collection.value, collection.problems = m.Value(e.CollExpr, scope)
	if kind := collection.value.Type(); !kind.IsTupleType() && !kind.IsListType() { // Anything else is sorted first.
		m.inspect(collection, "")
	}
	count := size(collection.value)
	if collection.value.Type() == cty.String {
		count = 0
	}
	if !m.payFor(valuesPerOperand*count, collection.weight.walk+iterationWork*count, at) {
		return cty.DynamicVal, nil
	}
	asText := func(expr hclsyntax.Expression, reader string) hclsyntax.Expression {
		if expr == nil {
			return nil
		}
		return &repeated{expr, func(expr hclsyntax.Expression, scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
			return m.text(expr, scope, reader).Value(scope)
		}}
	}
	loop := *e
	loop.CollExpr, loop.ValExpr = collection, &repeated{e.ValExpr, m.Value}
	loop.KeyExpr, loop.CondExpr = asText(e.KeyExpr, "a key"), asText(e.CondExpr, "a condition")
	return loop.Value(scope)
}
