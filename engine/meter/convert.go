package meter

import (
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	// longCollection is the length from which a branch of a ? b : c is spared the search for a common type.
	longCollection = 200
	// pairsPerStep is how many pairs of types cty compares in a step.
	pairsPerStep = 12
)

// Convert gives what convert.Convert would, or something unknown after a refusal.
func (m *Meter) Convert(value cty.Value, want cty.Type, at hcl.Range) (cty.Value, error) {
	w := m.weigh(value, 0, &at)
	if w.Refused {
		return cty.DynamicVal, nil
	}
	return convert.Convert(m.ready(value, w, want, &at), want)
}

// ready pays for converting a value to a type, and takes the first steps where cty's own would be slow.
func (m *Meter) ready(value cty.Value, w Weight, want cty.Type, at *hcl.Range) cty.Value {
	switch kind := value.Type(); {
	case want == cty.DynamicPseudoType || !isPlain(value):
		return value
	case want == cty.Number:
		return m.number(value, at)
	case want == cty.String && kind == cty.String:
		return value
	case (want.IsListType() || want.IsSetType()) && kind.IsTupleType(), want.IsMapType() && kind.IsObjectType():
		value = collected(value)
	}
	if want == cty.List(cty.Number) && isList(value.Type()) && w.bytes > 0 {
		items := value.AsValueSlice()
		for i, item := range items {
			items[i] = m.number(item, at)
		}
		value = collected(cty.TupleVal(items))
	}
	if !m.payFor(0, w.walk, at) || !m.payForConversion(value, want, at) {
		return cty.DynamicVal
	}
	return value
}

// collected makes a list of a tuple, or a map of an object, whose items are all of one type. To find that type, cty
// would compare every pair.
func collected(value cty.Value) cty.Value {
	kind := value.Type()
	if !kind.IsTupleType() && !kind.IsObjectType() || !isPlain(value) || value.LengthInt() == 0 {
		return value
	}
	parts := partsOf(kind)
	if !allEqual(parts) || parts[0].HasDynamicTypes() && len(parts) < longCollection {
		return value
	}
	if kind.IsTupleType() {
		return cty.ListVal(value.AsValueSlice())
	}
	return cty.MapVal(value.AsValueMap())
}

func (m *Meter) payForConversion(value cty.Value, want cty.Type, at *hcl.Range) bool {
	kind := value.Type()
	switch {
	case want == cty.DynamicPseudoType || !isPlain(value) || kind.Equals(want):
		return m.pay(0, 1, at)
	case want == cty.Number:
		return m.number(value, at).IsKnown()
	case want.IsPrimitiveType() || !value.CanIterateElements():
		w := m.weigh(value, 0, at)
		return m.payFor(0, w.print+w.rewrite(), at)
	case !want.IsCollectionType():
		return m.payForMembers(value, want, at)
	}
	item, mixed := want.ElementType(), !kind.IsCollectionType()
	if mixed {
		work := unifyWork(partsOf(kind), 0)
		if !item.HasDynamicTypes() { // The items are converted first, and then compared all the same.
			work = size(value) * size(value) * typeSize(item) / pairsPerStep / 2
		}
		if !m.payFor(0, 2*work, at) {
			return false
		}
	}
	items := value.AsValueSlice()
	for _, each := range items {
		if !m.payForConversion(each, item, at) {
			return false
		}
	}
	converts := mixed || item != cty.DynamicPseudoType && !item.Equals(kind.ElementType())
	if mixed && item.HasDynamicTypes() {
		w := m.weigh(value, 0, at)
		m.payFor(0, w.print+w.walk+implicitSetWork(value, w), at)
	}
	if want.IsSetType() && (converts || !kind.IsSetType()) {
		return m.payForSet(items, converts, setDepth(item), at)
	}
	return !m.spent
}

func (m *Meter) payForMembers(value cty.Value, want cty.Type, at *hcl.Range) bool {
	for key, item := range value.Elements() {
		member := cty.DynamicPseudoType
		if name := textOf(key); want.IsObjectType() && want.HasAttribute(name) {
			member = want.AttributeType(name)
		} else if want.IsTupleType() && value.Type().IsTupleType() && value.LengthInt() == want.Length() {
			index, _ := key.AsBigFloat().Int64()
			member = want.TupleElementType(int(index))
		}
		if !m.payForConversion(item, member, at) {
			return false
		}
	}
	return m.payFor(0, 2*typeSize(want), at)
}

// payForSet pays for making a set and for a first walk over it. Items with one hash are compared pair by pair, and
// numbers that share ten digits have one. If the items are yet to be converted, any two may come to share theirs.
func (m *Meter) payForSet(items []cty.Value, converts bool, nested int, at *hcl.Range) bool {
	var all Weight
	pairs, seen := 0.0, make(map[int]float64, len(items))
	for _, item := range items {
		w := m.weigh(item, 0, at)
		if w.Refused || !m.payFor(0, 3*w.hash(), at) {
			return false
		}
		all.add(w)
		hash := 0
		if item, _ = item.UnmarkDeep(); !converts || item.Type() == cty.String {
			hash = item.Hash()
		}
		pairs += seen[hash] * (1 + w.compare)
		seen[hash]++
	}
	if len(items) == 0 {
		return true
	}
	return m.payFor(0, (pairs+sortWork(all, len(items), items[0].Type())+all.compare)*math.Pow(3, float64(nested)), at)
}

// setDepth counts the sets that lie inside each other in a type.
func setDepth(kind cty.Type) (depth int) {
	for _, part := range partsOf(kind) {
		depth = max(depth, setDepth(part))
	}
	if kind.IsSetType() {
		depth++
	}
	return depth
}

// commonTypeWork prices the search for a type that all the operands can take, and their conversion to it.
func commonTypeWork(operands ...*operand) float64 {
	var (
		all    Weight
		kinds  []cty.Type
		values []cty.Value
	)
	for _, o := range operands {
		if kind := o.value.Type(); kind != cty.DynamicPseudoType {
			all.add(o.weight)
			kinds, values = append(kinds, kind), append(values, o.value)
		}
	}
	work := 2 * all.walk
	if len(kinds) > 1 {
		work += unifyWork(kinds, 0)
	}
	if !allEqual(kinds) {
		work += 2*unifyWork(kinds, 0) + 2*all.walk + implicitSetWork(cty.TupleVal(values), all)
		if all.bytes > 0 || slices.ContainsFunc(kinds, holdsString) {
			work += all.print
		}
	}
	return work
}

func holdsString(kind cty.Type) bool {
	return kind == cty.String || slices.ContainsFunc(partsOf(kind), holdsString)
}

// implicitSetWork prices the sets that tuples become when their common type with others is one. All their items may
// share a hash.
func implicitSetWork(values cty.Value, all Weight) (work float64) {
	depth := setDepth(values.Type())
	if depth == 0 {
		return 0
	}
	return (all.hash() + all.compare*longestTuple(values.Type(), true)) * math.Pow(3, float64(depth-1))
}

func longestTuple(kind cty.Type, outermost bool) (length float64) {
	for _, part := range partsOf(kind) {
		length = max(length, longestTuple(part, false))
	}
	if kind.IsTupleType() && !outermost {
		length = max(length, float64(kind.Length()))
	}
	return length
}

// unifyWork follows cty's search for a common type. It goes down column by column while the shapes agree, and through
// all the parts at once when they do not. At the bottom it compares every pair. A search that fails deep down is
// tried again in another way at each level above.
func unifyWork(kinds []cty.Type, depth int) float64 {
	const shallow = 6
	var parts []cty.Type
	total, sameShape, nested := 0.0, true, 0
	for _, kind := range kinds {
		own := partsOf(kind)
		parts, total = append(parts, own...), total+typeSize(kind)
		sameShape = sameShape && isSameShape(kind, kinds[0])
		if !kind.IsPrimitiveType() && kind != cty.DynamicPseudoType {
			nested++
		}
	}
	work := total / 2
	if nested < len(kinds) || !sameShape && slices.ContainsFunc(kinds, cty.Type.IsCollectionType) {
		work += float64(len(kinds)) * total / pairsPerStep
	}
	if len(parts) == 0 {
		return work
	}
	below := 0.0
	if width := len(parts) / len(kinds); sameShape {
		column := make([]cty.Type, len(kinds))
		for i := range width {
			for row := range column {
				column[row] = parts[row*width+i]
			}
			below += unifyWork(column, depth+1)
		}
	} else {
		below = unifyWork(parts, depth+1)
	}
	if depth >= shallow && !allEqual(kinds) {
		below *= 2
	}
	return work + below
}

func isSameShape(a, b cty.Type) bool {
	switch {
	case a.IsTupleType() && b.IsTupleType():
		return a.Length() == b.Length()
	case a.IsObjectType() && b.IsObjectType():
		return maps.EqualFunc(a.AttributeTypes(), b.AttributeTypes(), func(_, _ cty.Type) bool { return true })
	}
	return a.IsCollectionType() && b.IsCollectionType()
}

// partsOf lists the types of a type's items or members, in a fixed order.
func partsOf(kind cty.Type) (parts []cty.Type) {
	switch {
	case kind.IsTupleType():
		return kind.TupleElementTypes()
	case kind.IsCollectionType():
		return []cty.Type{kind.ElementType()}
	case kind.IsObjectType():
		for _, name := range slices.Sorted(maps.Keys(kind.AttributeTypes())) {
			parts = append(parts, kind.AttributeTypes()[name])
		}
	}
	return parts
}

func allEqual(kinds []cty.Type) bool {
	return !slices.ContainsFunc(kinds, func(kind cty.Type) bool { return !kind.Equals(kinds[0]) })
}
