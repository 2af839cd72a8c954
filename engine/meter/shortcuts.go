package meter

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// The library walks each argument several times, and sorts a set for each walk. These shortcuts give its answers for
// simple values, so that honest calls of some size fit a budget.

// contains looks for a simple value among simple ones, where the library would walk the collection four times.
func (m *Meter) contains(call *hclsyntax.FunctionCallExpr, args []*operand, at *hcl.Range) (cty.Value, bool) {
	if call.Name != "contains" || call.ExpandFinal || len(args) != 2 || !args[0].sound() || !args[1].sound() {
		return cty.NilVal, false
	}
	collection, sought := args[0].value, args[1].value
	if m.Hole != "" { // Only a walk finds a hole.
		if m.inspect(args[0], "a function"); args[0].weight.Refused || args[0].weight.Unknown {
			return cty.NilVal, false
		}
	}
	m.inspect(args[1], "a function")
	constant := m.Constants[args[0].Expression]
	switch w, kind := args[1].weight, collection.Type(); {
	case w.Refused:
		return cty.DynamicVal, true
	case constant != nil && constant.texts != nil && sought.Type() == cty.String:
		return cty.BoolVal(constant.texts[sought.AsString()]), true
	case kind.IsSetType() && m.Hole == "" || !isList(kind):
		return cty.NilVal, false
	case !m.payFor(0, size(collection)*(0.75+w.bytes/bytesPerScan/4)+args[0].weight.walk, at):
		return cty.DynamicVal, true
	}
	for _, item := range collection.Elements() {
		if same, ok := equal(sought, item); same || !ok {
			return cty.True, ok
		}
	}
	return cty.False, true
}

// shortcut answers for arguments that have been weighed.
func (m *Meter) shortcut(call *hclsyntax.FunctionCallExpr, args []*operand, at *hcl.Range) (cty.Value, bool) {
	for _, arg := range args {
		if call.ExpandFinal || !arg.sound() || arg.weight.Unknown || !isList(arg.value.Type()) {
			return cty.NilVal, false
		}
	}
	switch name := call.Name; {
	case name == "length" && len(args) == 1:
		return cty.NumberIntVal(int64(args[0].value.LengthInt())), true
	case name == "toset" && len(args) == 1, name == "setunion" && len(args) > 0:
		return m.combine(args, func(int, bool) bool { return true }, at)
	case name == "setintersection" && len(args) > 0:
		return m.combine(args, func(holders int, _ bool) bool { return holders == len(args) }, at)
	case name == "setsubtract" && len(args) == 2:
		return m.combine(args, func(holders int, first bool) bool { return first && holders == 1 }, at)
	}
	return cty.NilVal, false
}

// combine makes a set of strings, or of integers. Keeps is told how many of the arguments hold an item, and whether the
// first does.
func (m *Meter) combine(args []*operand, keeps func(holders int, first bool) bool, at *hcl.Range) (cty.Value, bool) {
	type member struct {
		value                cty.Value
		holders, first, last int
	}
	var members []*member
	kind, byKey := cty.NilType, map[string]*member{}
	for number, arg := range args {
		if !m.payFor(0, arg.weight.walk+arg.weight.digest+2*size(arg.value), at) {
			return cty.DynamicVal, true
		}
		if arg.value.LengthInt() == 0 && !arg.value.Type().IsTupleType() { // Its type may still have a say.
			return cty.NilVal, false
		}
		for _, item := range arg.value.Elements() {
			key, simple := keyOf(item)
			if !simple || kind != cty.NilType && kind != item.Type() {
				return cty.NilVal, false
			}
			if kind = item.Type(); byKey[key] == nil {
				byKey[key] = &member{value: item, first: number, last: -1}
				members = append(members, byKey[key])
			}
			if seen := byKey[key]; seen.last != number {
				seen.holders, seen.last = seen.holders+1, number
			}
		}
	}
	var items []cty.Value
	for _, each := range members {
		if keeps(each.holders, each.first == 0) {
			items = append(items, each.value)
		}
	}
	switch {
	case kind == cty.NilType:
		return cty.NilVal, false
	case len(items) == 0:
		return cty.SetValEmpty(kind), true
	case !m.payForSet(items, false, 0, at):
		return cty.DynamicVal, true
	}
	return cty.SetVal(items), true
}

func keyOf(item cty.Value) (key string, simple bool) {
	switch {
	case !isPlain(item):
	case item.Type() == cty.String:
		return item.AsString(), true
	case item.Type() == cty.Number:
		number := item.AsBigFloat()
		whole, _ := number.Int(nil)
		return whole.Text(16), number.IsInt() && (number.Sign() != 0 || !number.Signbit()) // cty files -0 apart from 0.
	}
	return "", false
}
