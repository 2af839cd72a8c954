package hclspec

import (
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// groupTest finds the group that a condition in canonical form asks about.
var groupTest = regexp.MustCompile(`\bcontains\(user\.groups, "([^"\\$%]+)"\)`)

// decodeCondition returns the canonical form of `when`, with variables, locals and `each` folded in.
func decodeCondition(b *block) string {
	expr := b.expression("when")
	if expr == nil {
		return ""
	}
	at := expr.Range()
	usable := b.spend(at.End.Byte-at.Start.Byte, at)
	constants := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for _, traversal := range expr.Variables() {
		root := traversal.RootName()
		member, _ := stepName(traversal, 1)
		// Any other `path` here is most likely meant as args.path, and is reported as an unknown name. `user` is the call's.
		if _, ours := roots[root]; !ours || root == "user" || root == "path" && member != string(catalog.PathData) {
			continue
		}
		late := root == "setup" || root == "secret" || root == "install" || root == "path"
		if !late && b.checkTraversal(traversal, b.scope) {
			constants.Variables[root], _ = lookup(b.scope, root)
			value, problems := b.meter.Value(&hclsyntax.ScopeTraversalExpr{Traversal: traversal, SrcRange: traversal.SourceRange()}, b.scope)
			if problems.HasErrors() { // It may stand inside try(); the whole is judged below.
				continue
			}
			w := b.meter.Weigh(value, traversal.SourceRange())
			late, usable = w.Hole, usable && !w.Unknown && !w.Refused
		} else {
			usable = false
		}
		if late {
			b.errorAt(traversal.SourceRange(), "A value that is filled in later is used too early",
				"setup.X, secret.X, install.X.Y, path.data and a local that holds user.id have no value until a server starts, so a condition cannot take one.")
			usable = false
		}
	}
	if !usable {
		b.unknowns++
		return ""
	}
	canonical, problems := policy.CheckWhenWithin(&b.meter, expr, constants)
	if b.meter.Work >= 0 || b.spend(0, at) { // A budget that is spent is reported once.
		b.add(problems...)
	}
	for _, match := range groupTest.FindAllStringSubmatch(canonical, -1) {
		b.refer("group", match[1], at) // No one is in a mistyped group, so a deny would bind no one.
	}
	return canonical
}
