package hclspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// expand decodes a block once for each item of its for_each.
func (d *decoder) expand(syntax *hclsyntax.Block, kind blockKind, scope *hcl.EvalContext) {
	if len(syntax.Labels) > 1 {
		d.checkLabels(syntax, 1)
	}
	items, ok := (&block{decoder: d, syntax: syntax, scope: scope}).items()
	if !ok {
		d.unsure[syntax.Type] = true
	}
	for _, each := range items {
		if d.meter.Spent() {
			return
		}
		d.decode(syntax, with(scope, "each", each), func(b *block) {
			name := b.textOr("name", each.GetAttr("key").AsString())
			if b.ask("name").failed {
				b.unsure[syntax.Type] = true
				b.dryRun(kind)
				return
			}
			b.instance(kind, name)
		})
	}
	if len(items) == 0 {
		unknown := cty.ObjectVal(map[string]cty.Value{"key": cty.DynamicVal, "value": cty.DynamicVal})
		d.decode(syntax, with(scope, "each", unknown), func(b *block) { b.dryRun(kind) })
	}
}

// dryRun decodes a block that declares nothing, to find its mistakes all the same.
func (b *block) dryRun(kind blockKind) {
	kept := b.findings
	b.findings = newFindings()
	b.text("name")
	b.instance(kind, "each")
	b.findings = kept
}

// items returns the values of `each`.
func (b *block) items() ([]cty.Value, bool) {
	collection, ok := b.value("for_each")
	if !ok || !isList(collection) && !isMap(collection) {
		b.invalid("for_each", "It must be a map, or a list or set of strings, not %s.", kindOf(collection))
		return nil, false
	}
	if !b.countBlocks(b.syntax, collection.LengthInt(), b.place("for_each")) {
		return nil, false
	}
	items := make([]cty.Value, 0, collection.LengthInt())
	for key, value := range collection.Elements() {
		if isList(collection) {
			if value.IsNull() || !value.Type().IsPrimitiveType() {
				b.invalid("for_each", "A list must hold strings, not %s. Make a map of it: { for x in LIST : x.name => x }.", kindOf(value))
				return nil, false
			}
			key = cty.StringVal(b.plain("for_each", value))
		}
		items = append(items, cty.ObjectVal(map[string]cty.Value{"key": key, "value": value}))
	}
	if b.ask("for_each").failed {
		return nil, false
	}
	return items, true
}
