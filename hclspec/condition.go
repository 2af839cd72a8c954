package hclspec

import (
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/policy"
)

// groupTest finds the group that a condition in canonical form asks about.
var groupTest = regexp.MustCompile(`\bcontains\(user\.groups, "([^"\\$%]+)"\)`)

// condition returns the canonical form of `when`, with variables, locals and `each` folded in.
func (b *block) condition() string {
	expr := b.expression("when")
	if expr == nil {
		return ""
	}
	at := expr.Range()
	usable := b.spend(at.End.Byte-at.Start.Byte, at)
	constants := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for _, traversal := range expr.Variables() {
		root := traversal.RootName()
		if _, ours := roots[root]; !ours {
			continue
		}
		late := root == "setup" || root == "secret" || root == "install"
		if !late && b.checkTraversal(traversal, b.scope) {
			constants.Variables[root], _ = lookup(b.scope, root)
			value, problems := traversal.TraverseAbs(b.scope)
			if problems.HasErrors() { // It may stand inside try(); the whole is judged below.
				continue
			}
			w := b.weigh(value, traversal.SourceRange())
			late, usable = w.hole, usable && !w.unknown && !w.refused
		} else {
			usable = false
		}
		if late {
			b.errorAt(traversal.SourceRange(), "A value that is filled in later is used too early",
				"setup.X, secret.X and install.X.Y have no value until a server starts, so a condition cannot take one.")
			usable = false
		}
	}
	if !usable || !b.affordable(expr) {
		b.unknowns++
		return ""
	}
	canonical, problems := policy.CheckWhen(expr, constants)
	b.add(problems...)
	for _, match := range groupTest.FindAllStringSubmatch(canonical, -1) {
		b.refer("group", match[1], at) // No one is in a mistyped group, so a deny would bind no one.
	}
	return canonical
}

// affordable runs a gauged copy of a condition for a call that is unknown, because folding it has no budget of its own.
func (b *block) affordable(condition hclsyntax.Expression) bool {
	at, before := condition.Range(), b.errors
	// The parentheses let it span lines.
	start := hcl.Pos{Line: at.Start.Line, Column: at.Start.Column - 1, Byte: at.Start.Byte - 1}
	text := b.sources[at.Filename]
	copied, problems := hclsyntax.ParseExpression([]byte("("+text[at.Start.Byte:min(at.End.Byte, len(text))]+"\n)"), at.Filename, start)
	if problems.HasErrors() {
		b.add(problems...)
		return false
	}
	unknowns := with(b.scope, "args", cty.DynamicVal)
	nodes := nodesOf(copied)
	for _, node := range nodes {
		if reference, ok := node.(*hclsyntax.ScopeTraversalExpr); ok {
			if _, known := lookup(b.scope, reference.Traversal.RootName()); !known {
				unknowns.Variables[reference.Traversal.RootName()] = cty.DynamicVal
			}
		}
		b.fitGauges(node)
	}
	// What repeats over something unknown is not run by its parent, yet its constants are folded.
	parts := []hclsyntax.Expression{copied}
	for _, node := range nodes {
		switch e := node.(type) {
		case *hclsyntax.ForExpr:
			parts = append(parts, e.KeyExpr, e.ValExpr, e.CondExpr)
		case *hclsyntax.SplatExpr:
			parts = append(parts, e.Each)
		}
	}
	b.current = at
	for _, part := range parts {
		if part != nil {
			value, _ := part.Value(unknowns) // CheckWhen reports its mistakes.
			b.weigh(value, at)
		}
	}
	return b.errors == before && !b.exhausted
}
