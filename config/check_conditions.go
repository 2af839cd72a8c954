package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// mentions is what a condition asks about.
type mentions struct {
	// names lists, for "tool", "mcp" and "client", the strings that it compares that variable with, sorted.
	names     map[string][]string
	arguments bool
}

// mentionsIn reads a condition in canonical form, in which constants are written out.
func mentionsIn(when string) mentions {
	m := mentions{names: map[string][]string{}}
	expr, diags := hclsyntax.ParseExpression([]byte(when), "when", hcl.InitialPos)
	if diags.HasErrors() {
		return m
	}
	variables := map[hcl.Range]string{}
	for _, variable := range expr.Variables() { // These leave out the variables of loops.
		variables[variable.SourceRange()] = variable.RootName()
		m.arguments = m.arguments || variable.RootName() == "args" && len(variable) > 1
	}
	compares := func(subject hclsyntax.Expression, others ...hclsyntax.Expression) {
		if variable := variables[subject.Range()]; variable == "tool" || variable == "mcp" || variable == "client" {
			for _, other := range others {
				if name := literalString(other); name != "" && !strings.Contains(name, "*") {
					m.names[variable] = append(m.names[variable], name)
				}
			}
		}
	}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch e := node.(type) {
		case *hclsyntax.BinaryOpExpr:
			if e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual {
				compares(e.LHS, e.RHS)
				compares(e.RHS, e.LHS)
			}
		case *hclsyntax.IndexExpr:
			compares(e.Key, membersOf(e.Collection)...)
		case *hclsyntax.FunctionCallExpr:
			if len(e.Args) >= 2 && (e.Name == "contains" || e.Name == "index" || e.Name == "lookup") {
				compares(e.Args[1], membersOf(e.Args[0])...)
			}
		}
		return nil
	})
	for variable, names := range m.names {
		slices.Sort(names)
		m.names[variable] = slices.Compact(names)
	}
	return m
}

// membersOf lists the items of a list that is written out, or the keys of such a map.
func membersOf(collection hclsyntax.Expression) (members []hclsyntax.Expression) {
	switch e := collection.(type) {
	case *hclsyntax.ParenthesesExpr:
		return membersOf(e.Expression)
	case *hclsyntax.TupleConsExpr:
		return e.Exprs
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			members = append(members, item.KeyExpr)
		}
	case *hclsyntax.FunctionCallExpr:
		if len(e.Args) == 1 && (e.Name == "tolist" || e.Name == "toset" || e.Name == "tomap") {
			return membersOf(e.Args[0])
		}
	}
	return members
}

func literalString(expr hclsyntax.Expression) string {
	switch e := expr.(type) {
	case *hclsyntax.ObjectConsKeyExpr:
		return literalString(e.Wrapped)
	case *hclsyntax.TemplateExpr:
		if e.IsStringLiteral() {
			return literalString(e.Parts[0])
		}
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String {
			return e.Val.AsString()
		}
	}
	return ""
}
