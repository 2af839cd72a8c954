package hclspec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/meter"
)

// variables returns the object that `var` names.
func (d *decoder) variables(input Input, blocks []*hclsyntax.Block, scope *hcl.EvalContext) cty.Value {
	assigned := d.assignments(input.VarFiles)
	values := map[string]cty.Value{}
	for _, syntax := range blocks {
		if !d.checkLabels(syntax, 1) {
			continue
		}
		name := syntax.Labels[0]
		d.declare("variable", name, syntax.DefRange(), false)
		d.decode(syntax, scope, func(b *block) { values[name] = b.variable(name, input, assigned[name]) })
	}
	if d.broken || input.SpareValues {
		return cty.ObjectVal(values)
	}
	advice := func(name string) string {
		return d.suggest(name, maps.Keys(values), fmt.Sprintf(roots["var"].declare, name))
	}
	for name, assignment := range assigned {
		if _, ok := values[name]; !ok {
			d.errorAt(assignment.NameRange, fmt.Sprintf("Unknown variable %q", name), "%s", advice(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(input.Vars)) {
		if _, ok := values[name]; !ok {
			d.add(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: fmt.Sprintf("Unknown variable %q in --var", name), Detail: advice(name)})
		}
	}
	return cty.ObjectVal(values)
}

// assignments reads the files of values. A later file wins.
func (d *decoder) assignments(files []File) hclsyntax.Attributes {
	all := hclsyntax.Attributes{}
	for _, file := range files {
		own := hclsyntax.Attributes{}
		for _, piece := range parseFiles([]File{file}) {
			d.add(piece.diagnostics...)
			if piece.body == nil {
				d.broken = true
				continue
			}
			for _, stray := range piece.body.Blocks {
				d.errorAt(stray.TypeRange, "Block in a file of variables", `Such a file holds only lines like env = "prod".`)
			}
			for name, assignment := range piece.body.Attributes {
				if first := own[name]; first != nil {
					d.duplicate(fmt.Sprintf("value for %q", name), assignment.NameRange, first.NameRange)
				}
				own[name] = assignment
			}
		}
		maps.Copy(all, own)
	}
	return all
}

// variable returns a variable's value, which is unknown after a mistake.
func (b *block) variable(name string, input Input, assigned *hclsyntax.Attribute) cty.Value {
	b.checkIdentifier(name)
	b.text("description")
	want, defaults := cty.DynamicPseudoType, (*typeexpr.Defaults)(nil)
	if expr := b.expression("type"); expr != nil {
		b.meterOptionalDefaults(expr)
		var problems hcl.Diagnostics
		if want, defaults, problems = typeexpr.TypeConstraintWithDefaults(expr); problems.HasErrors() {
			b.add(problems...)
			want, defaults = cty.DynamicPseudoType, nil
		}
	}
	fit := func(value cty.Value, at hcl.Range, origin string) cty.Value {
		if defaults != nil && b.affordsDefaults(value, defaults, at) {
			value = defaults.Apply(value)
		}
		value, err := b.meter.Convert(value, want, at)
		if err != nil {
			b.errorAt(at, fmt.Sprintf("Invalid value for variable %q", name), "%s is not of type %s: %v.", origin, typeexpr.TypeString(want), err)
			return cty.DynamicVal
		}
		return value
	}

	value, hasDefault := cty.DynamicVal, b.expression("default") != nil
	if hasDefault {
		value, _ = b.value("default")
		value = fit(value, b.place("default"), "Its default")
	}
	text, origin := "", ""
	if typed, ok := input.Vars[name]; ok {
		text, origin = typed, "--var "+name
	} else if assigned != nil {
		value, _ = b.evaluate(assigned, b.scope)
		return fit(value, assigned.Expr.Range(), "This value")
	} else if typed, ok := input.EnvVars[name]; ok {
		text, origin = typed, "FENTARIS_VAR_"+name
	}
	switch {
	case origin != "":
		return fit(b.typedIn(text, origin, want), b.place(""), "The value of "+origin)
	case !hasDefault && !b.broken:
		b.fail("", fmt.Sprintf("Variable %q has no value", name), "Set it with --var %s=VALUE, --var-file or FENTARIS_VAR_%[1]s, or give it a default.", name)
	}
	return value
}

// meterOptionalDefaults brings the defaults in optional(TYPE, DEFAULT) under the budget.
func (b *block) meterOptionalDefaults(constraint hclsyntax.Expression) {
	for _, call := range slices.Backward(callsIn(constraint)) { // The inner ones come first.
		if call.Name == "optional" && len(call.Args) > 1 {
			value, _ := b.evaluate(&hclsyntax.Attribute{Expr: call.Args[1]}, b.scope)
			want, _, problems := typeexpr.TypeConstraintWithDefaults(call.Args[0])
			if b.spend(call.Args[0].Range().End.Byte-call.Args[0].Range().Start.Byte, call.Range()); !problems.HasErrors() {
				if converted, err := b.meter.Convert(value, want, call.Range()); err == nil && !converted.IsKnown() {
					value = converted
				}
			}
			call.Args[1] = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: call.Args[1].Range()}
		}
	}
}

// affordsDefaults pays for filling a value in with the defaults of its type.
func (b *block) affordsDefaults(value cty.Value, defaults *typeexpr.Defaults, at hcl.Range) bool {
	if defaults == nil || !value.IsKnown() || value.IsNull() || !value.CanIterateElements() {
		return true
	}
	if count := value.LengthInt(); value.Type().IsCollectionType() { // The library then compares the types of every pair.
		const pairsPerStep = 8
		members := 1
		if item := defaults.Children[""]; item != nil && item.Type.IsObjectType() {
			members = len(item.Type.AttributeTypes())
		}
		if !b.meter.Spend(meter.Budget{Work: count * count / pairsPerStep * members}, at) {
			return false
		}
	}
	for name, fallback := range defaults.DefaultValues {
		if b.meter.Weigh(fallback, at).Refused || !b.affordsDefaults(fallback, defaults.Children[name], at) {
			return false
		}
	}
	for key, item := range value.Elements() {
		inner := defaults.Children[""]
		if !defaults.Type.IsCollectionType() && !value.Type().IsSetType() {
			inner = defaults.Children[b.stringOf("type", key)]
		}
		if !b.affordsDefaults(item, inner, at) {
			return false
		}
	}
	return !b.meter.Spent()
}

// typedIn reads a value from a command line: plain text for a simple type, and HCL for a list or a map.
func (b *block) typedIn(text, origin string, want cty.Type) cty.Value {
	if want.IsPrimitiveType() || want == cty.DynamicPseudoType {
		return cty.StringVal(text)
	}
	pieces := parseFiles([]File{{Name: origin, Text: "value = " + text}})
	if body := pieces[0].body; len(pieces) == 1 && body != nil && len(body.Attributes) == 1 && len(body.Blocks) == 0 {
		value, _ := b.evaluate(body.Attributes["value"], b.scope)
		return value
	}
	b.fail("", "Invalid value in "+origin, `A %s is written as in a file, such as ["a", "b"] or { a = 1 }. Mind the shell's quoting.`, typeexpr.TypeString(want))
	return cty.DynamicVal
}
