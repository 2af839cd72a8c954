package hclspec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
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
		b.gaugeOptionalDefaults(expr)
		var problems hcl.Diagnostics
		if want, defaults, problems = typeexpr.TypeConstraintWithDefaults(expr); problems.HasErrors() {
			b.add(problems...)
			want, defaults = cty.DynamicPseudoType, nil
		}
	}
	fit := func(value cty.Value, at hcl.Range, origin string) cty.Value {
		if defaults != nil {
			value = defaults.Apply(value)
		}
		if b.weigh(value, at).refused {
			return cty.DynamicVal
		}
		if want.IsCollectionType() {
			value = b.unify(value, at)
		}
		value, err := convert.Convert(value, want)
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

// gaugeOptionalDefaults brings the defaults in optional(TYPE, DEFAULT) under the budget.
func (b *block) gaugeOptionalDefaults(constraint hclsyntax.Expression) {
	for _, node := range nodesOf(constraint) {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && call.Name == "optional" && len(call.Args) > 1 {
			value, _ := b.evaluate(&hclsyntax.Attribute{Expr: call.Args[1]}, b.scope)
			call.Args[1] = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: call.Args[1].Range()}
		}
	}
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
