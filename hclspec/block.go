package hclspec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// block reads one block's body. Its schema is whatever its decoder asks for: when the decoder is done, any other
// attribute or block is reported, with the nearest name that was asked for.
type block struct {
	*decoder
	syntax *hclsyntax.Block
	scope  *hcl.EvalContext

	attributes []attribute
	blockTypes []string
}

// attribute is one that was asked for. It has a value only if it is written, not null and free of mistakes.
type attribute struct {
	name   string
	value  cty.Value
	read   bool
	failed bool
}

// decode runs a decoder over a block's body, and reports what it did not ask for.
func (d *decoder) decode(syntax *hclsyntax.Block, scope *hcl.EvalContext, decode func(*block)) {
	b := &block{decoder: d, syntax: syntax, scope: scope, attributes: make([]attribute, 0, 8)}
	decode(b)
	for name, written := range syntax.Body.Attributes {
		switch {
		case b.asked(name) != nil:
		case slices.Contains(b.blockTypes, name):
			b.errorAt(written.NameRange, fmt.Sprintf("%q is a block", name), "Write it without the equals sign: %s { … }.", name)
		default:
			b.errorAt(written.NameRange, fmt.Sprintf("Unknown attribute %q in %s", name, syntax.Type), "%s", b.hint(name))
		}
	}
	for _, child := range syntax.Body.Blocks {
		switch {
		case slices.Contains(b.blockTypes, child.Type):
		case b.asked(child.Type) != nil:
			b.errorAt(child.TypeRange, fmt.Sprintf("%q is an attribute", child.Type), "Write it with an equals sign: %s = ….", child.Type)
		default:
			b.errorAt(child.TypeRange, fmt.Sprintf("Unknown block %q in %s", child.Type, syntax.Type), "%s", b.hint(child.Type))
		}
	}
}

func (b *block) hint(unknown string) string {
	names := slices.Clone(b.blockTypes)
	for _, a := range b.attributes {
		names = append(names, a.name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 0 {
		return "This block takes nothing."
	}
	return b.suggest(unknown, slices.Values(names), "This block takes "+strings.Join(names, ", ")+".")
}

func (b *block) asked(name string) *attribute {
	for i := range b.attributes {
		if b.attributes[i].name == name {
			return &b.attributes[i]
		}
	}
	return nil
}

func (b *block) ask(name string) *attribute {
	if a := b.asked(name); a != nil {
		return a
	}
	b.attributes = append(b.attributes, attribute{name: name})
	return &b.attributes[len(b.attributes)-1]
}

// expression returns an attribute as it is written, or nil.
func (b *block) expression(name string) hclsyntax.Expression {
	b.ask(name)
	if written := b.syntax.Body.Attributes[name]; written != nil {
		return written.Expr
	}
	return nil
}

// value evaluates an attribute, once. It reports false for one that is left out, null or in error.
func (b *block) value(name string) (cty.Value, bool) {
	a := b.ask(name)
	if written := b.syntax.Body.Attributes[name]; written != nil && !a.read {
		value, ok := b.evaluate(written, b.scope)
		a.value, a.read, a.failed = value, true, !ok
	}
	return a.value, a.read && !a.failed && !a.value.IsNull()
}

// has reports whether an attribute is given, be it rightly or wrongly. Null is as good as left out.
func (b *block) has(name string) bool {
	_, ok := b.value(name)
	return ok || b.ask(name).failed
}

// leftOut reports whether none of the attributes is given, where that means the most: everyone, or everything. A
// null is then a mistake, so that a variable or a lookup with no value never widens access.
func (b *block) leftOut(meaning string, names ...string) bool {
	if slices.ContainsFunc(names, b.has) {
		return false
	}
	for _, name := range names {
		if b.expression(name) != nil {
			b.invalid(name, "It is null, which here would mean %s. Give it a list, or leave it out if that is what you want.", meaning)
		}
	}
	return !slices.ContainsFunc(names, b.has)
}

// require reports each attribute that is left out, null or an empty string.
func (b *block) require(names ...string) {
	for _, name := range names {
		if !b.has(name) {
			b.fail(name, fmt.Sprintf("Missing attribute %q", name), "A %s block needs it.", b.syntax.Type)
		} else if value, ok := b.value(name); ok && value.Type() == cty.String && value.AsString() == "" {
			b.invalid(name, "It cannot be empty.")
		}
	}
}

// fail reports a mistake in an attribute, or in the block if name is empty. Only an attribute's first is reported, so
// a decoder may check a value without asking whether it could be read.
func (b *block) fail(name, summary, format string, args ...any) {
	if name != "" {
		a := b.ask(name)
		if a.failed {
			return
		}
		a.failed, a.read = true, true
	}
	b.errorAt(b.place(name), summary, format, args...)
}

// invalid is fail with the usual summary.
func (b *block) invalid(name, format string, args ...any) {
	b.fail(name, "Invalid "+name, format, args...)
}

// place is where an attribute's value stands, or else the head of the block.
func (b *block) place(name string) hcl.Range {
	if written := b.syntax.Body.Attributes[name]; written != nil {
		return written.Expr.Range()
	}
	return b.syntax.DefRange()
}

// itemPlace is where one item of a list stands, if the list is written out.
func (b *block) itemPlace(name string, index int) hcl.Range {
	if list, ok := b.expression(name).(*hclsyntax.TupleConsExpr); ok && index < len(list.Exprs) {
		return list.Exprs[index].Range()
	}
	return b.place(name)
}

// entryPlace is where one key of a map stands, if the map is written out.
func (b *block) entryPlace(name, key string) hcl.Range {
	if object, ok := b.expression(name).(*hclsyntax.ObjectConsExpr); ok && len(b.diagnostics) < maxDiagnostics {
		for _, item := range object.Items {
			if hcl.ExprAsKeyword(item.KeyExpr) == key {
				return item.KeyExpr.Range()
			}
		}
	}
	return b.place(name)
}

func (b *block) labelPlace() hcl.Range {
	if name := b.syntax.Body.Attributes["name"]; name != nil {
		return name.Expr.Range()
	}
	if len(b.syntax.LabelRanges) > 0 {
		return b.syntax.LabelRanges[0]
	}
	return b.syntax.TypeRange
}

func (b *block) pos() catalog.Pos {
	return catalog.Pos{File: b.syntax.TypeRange.Filename, Line: b.syntax.TypeRange.Start.Line}
}

// child decodes the nested block of a type that has no label and stands at most once. It reports whether there is one.
func (b *block) child(blockType string, decode func(*block)) bool {
	b.blockTypes = append(b.blockTypes, blockType)
	var first *hclsyntax.Block
	for _, child := range b.syntax.Body.Blocks {
		switch {
		case child.Type != blockType:
		case first != nil:
			b.duplicate(blockType+" block", child.DefRange(), first.DefRange())
		default:
			first = child
			b.checkLabels(child, 0)
			b.decode(child, b.scope, decode)
		}
	}
	return first != nil
}

// children decodes every nested block of a type that has one label, which may repeat.
func (b *block) children(blockType string, decode func(label string, child *block)) {
	b.blockTypes = append(b.blockTypes, blockType)
	for _, child := range b.syntax.Body.Blocks {
		if child.Type == blockType && b.checkLabels(child, 1) && !b.meter.Spent() {
			b.decode(child, b.scope, func(c *block) { decode(child.Labels[0], c) })
		}
	}
}

// uniqueChildren is children for labels that must not repeat.
func (b *block) uniqueChildren(blockType string, decode func(label string, child *block)) {
	seen := map[string]hcl.Range{}
	b.children(blockType, func(label string, child *block) {
		if first, ok := seen[label]; ok {
			b.duplicate(fmt.Sprintf("%s %q", blockType, label), child.place(""), first)
		}
		seen[label] = child.place("")
		decode(label, child)
	})
}

func (d *decoder) checkLabels(syntax *hclsyntax.Block, want int) bool {
	switch {
	case len(syntax.Labels) < want:
		d.errorAt(syntax.TypeRange, "Missing name", `Write %s "NAME" { … }.`, syntax.Type)
	case len(syntax.Labels) > want:
		d.errorAt(syntax.LabelRanges[want], "Extra label", "A %s block has %s.", syntax.Type, []string{"no label", "one label"}[want])
	}
	return len(syntax.Labels) == want
}

// checkIdentifier reports a name that a reference such as var.NAME could not spell.
func (b *block) checkIdentifier(name string) {
	if !hclsyntax.ValidIdentifier(name) {
		b.errorAt(b.labelPlace(), "Invalid name", "It starts with a letter or _, and goes on with letters, digits, _ and -.")
	}
}
