package hclspec

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// roots describes the names that a reference starts with.
var roots = map[string]struct{ member, declare, where string }{
	"var":     {"variable", `Declare it with variable %q { … }.`, "A variable's value cannot refer to anything."},
	"local":   {"local", `Set %q in a locals block.`, "A variable's value cannot refer to anything."},
	"secret":  {"secret", `Declare it with secret %q { … }.`, "A variable's value cannot refer to anything."},
	"install": {"install", `Declare it with install %q { … }.`, "A variable's value cannot refer to anything."},
	"path":    {"path", `There is path.data, but no %q.`, "A variable's value cannot refer to anything."},
	"user":    {"member of user", `There is user.id, but no %[1]q. Names of things are strings: write %[1]q.`, "A variable's value cannot refer to anything."},
	"setup":   {"setup field", `Declare %q in this MCP's setup block.`, "setup.X stands only in the stdio or http block of the MCP that declares X."},
	"each":    {"member of each", `There is each.key and each.value, but no %q.`, "It stands only in a block that has for_each."},
}

// globalScope evaluates what every block may refer to.
func (d *decoder) globalScope(input Input, byType map[string][]*hclsyntax.Block) *hcl.EvalContext {
	secrets, installs := map[string]cty.Value{}, map[string]cty.Value{}
	for name := range labelled(byType["secret"]) {
		secrets[name] = hole(catalog.Part{Secret: name})
	}
	for name, syntax := range labelled(byType["install"]) {
		outputs := map[string]cty.Value{}
		for output, child := range labelled(syntax.Body.Blocks) {
			if child.Type == "output" {
				outputs[output] = hole(catalog.Part{Install: name, Output: output})
			}
		}
		installs[name] = cty.ObjectVal(outputs)
	}
	bare := &hcl.EvalContext{Functions: d.functions}
	scope := with(bare, "var", d.variables(input, byType["variable"], bare))
	scope.Variables["secret"], scope.Variables["install"] = cty.ObjectVal(secrets), cty.ObjectVal(installs)
	scope.Variables["path"] = cty.ObjectVal(map[string]cty.Value{string(catalog.PathData): hole(catalog.Part{Path: catalog.PathData})})
	scope.Variables["user"] = cty.ObjectVal(map[string]cty.Value{string(catalog.UserID): hole(catalog.Part{User: catalog.UserID})})
	scope.Variables["local"] = d.locals(byType["locals"], scope)

	// Variables and locals alone declare nothing.
	delete(d.declared, "variable")
	delete(d.declared, "local")
	return scope
}

func labelled(blocks []*hclsyntax.Block) iter.Seq2[string, *hclsyntax.Block] {
	return func(yield func(string, *hclsyntax.Block) bool) {
		for _, syntax := range blocks {
			if len(syntax.Labels) > 0 && !yield(syntax.Labels[0], syntax) {
				return
			}
		}
	}
}

func with(scope *hcl.EvalContext, name string, value cty.Value) *hcl.EvalContext {
	child := scope.NewChild()
	child.Variables = map[string]cty.Value{name: value}
	return child
}

func lookup(scope *hcl.EvalContext, name string) (cty.Value, bool) {
	for ; scope != nil; scope = scope.Parent() {
		if value, ok := scope.Variables[name]; ok {
			return value, true
		}
	}
	return cty.NilVal, false
}

// stepName is the name that a step of a reference selects, as in .name or ["name"].
func stepName(traversal hcl.Traversal, index int) (string, bool) {
	if index >= len(traversal) {
		return "", false
	}
	switch step := traversal[index].(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString(), true
		}
	}
	return "", false
}

// checkTraversal reports a reference to something that is not declared.
func (d *decoder) checkTraversal(traversal hcl.Traversal, scope *hcl.EvalContext) bool {
	name, at := traversal.RootName(), traversal.SourceRange()
	root, isRoot := roots[name]
	value, inScope := lookup(scope, name)
	switch {
	case isRoot && !inScope:
		d.errorAt(at, fmt.Sprintf("%q cannot be used here", name), "%s", root.where)
		return false
	case !inScope && len(traversal) == 1:
		d.errorAt(at, fmt.Sprintf("Unknown name %q", name), "Names of things are strings: write %q, with the quotes.", name)
		return false
	case !inScope:
		advice := "A reference starts with var, local, each, setup, secret, install, path or user."
		if member, ok := stepName(traversal, 1); ok && slices.Contains([]string{"mcp", "target", "pool", "group"}, name) {
			advice = fmt.Sprintf("Names of things are strings: write %q.", member)
		}
		d.errorAt(at, fmt.Sprintf("Unknown name %q", name), "%s", d.suggest(name, maps.Keys(roots), advice))
		return false
	}
	member, ok := stepName(traversal, 1)
	if !ok {
		return true
	}
	if !d.checkMember(value, member, root.member, root.declare, at) {
		return false
	}
	output, ok := stepName(traversal, 2)
	return name != "install" || !ok || d.checkMember(value.GetAttr(member), output, "output", `Declare it with output %q { … } in the install block.`, at)
}

func (d *decoder) checkMember(object cty.Value, member, kind, advice string, at hcl.Range) bool {
	if object.Type().HasAttribute(member) {
		return true
	}
	if !d.broken {
		d.unknownMember(member, kind, advice, maps.Keys(object.Type().AttributeTypes()), at)
	}
	return false
}

func (d *decoder) unknownMember(member, kind, advice string, known iter.Seq[string], at hcl.Range) {
	d.errorAt(at, fmt.Sprintf("Unknown %s %q", kind, member), "%s", d.suggest(member, known, fmt.Sprintf(advice, member)))
}
