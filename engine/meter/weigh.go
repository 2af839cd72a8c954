package meter

import (
	"math"
	"math/bits"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

const (
	bytesPerValue   = 16
	valuesPerNumber = 4
	// bytesPerScan is how much text one step compares, copies or searches.
	bytesPerScan = 512
)

// Weight is what Weigh found in a value.
type Weight struct {
	Hole, Unknown, Refused bool

	sets bool
	// bytes counts its text, and wide the part of that which is not ASCII.
	bytes, wide float64
	// The work to walk it, to compare it with another value, and to write its numbers as text.
	walk, compare, print float64
	// digest is the work to write its numbers to ten digits, as their hashes need.
	digest float64
}

func (w *Weight) add(other Weight) {
	w.Hole, w.Unknown, w.Refused, w.sets = w.Hole || other.Hole, w.Unknown || other.Unknown, w.Refused || other.Refused, w.sets || other.sets
	w.bytes, w.wide = w.bytes+other.bytes, w.wide+other.wide
	w.walk, w.compare, w.print = w.walk+other.walk, w.compare+other.compare, w.print+other.print
	w.digest += other.digest
}

// rewrite is the work to make new text of the value's, which cty then normalises.
func (w Weight) rewrite() float64 { return w.bytes/24 + w.wide/2 }

// hash is the work to file the value in a set.
func (w Weight) hash() float64 { return 2*w.walk + w.bytes/16 + w.wide/8 + w.digest }

// Weigh pays for a walk over a value, and refuses one that is too deep or holds a number out of range.
func (m *Meter) Weigh(value cty.Value, at hcl.Range) Weight { return m.weigh(value, 0, &at) }

// Print pays for writing a value as text, and reports whether it may be.
func (m *Meter) Print(value cty.Value, at hcl.Range) bool {
	w := m.weigh(value, 0, &at)
	return !w.Refused && m.payFor(0, w.walk+w.print+w.rewrite(), &at)
}

func (m *Meter) weigh(value cty.Value, depth int, at *hcl.Range) (w Weight) {
	value, _ = value.Unmark()
	values, work, kind := 1, 1.0, value.Type()
	switch {
	case depth > MaxDepth:
		m.Refused(ErrDepth, *at, "")
		return Weight{Refused: true}
	case !value.IsKnown() || value.IsNull():
		work = typeSize(kind)
		w.Unknown, w.walk, w.compare = !value.IsKnown(), work, work
	case kind == cty.String:
		text := value.AsString()
		values, work = 1+len(text)/bytesPerValue, 1+float64(len(text))/bytesPerScan
		w.Hole = m.Hole != "" && strings.Contains(text, m.Hole)
		w.bytes, w.wide, w.walk, w.compare = float64(len(text)), float64(wideBytes(text)), 0.5, work
	case kind == cty.Number:
		number := value.AsBigFloat()
		if !inRange(number) {
			m.Refused(ErrNumber, *at, "")
			return Weight{Refused: true}
		}
		values, w.walk, w.compare, w.print = valuesPerNumber, 0.5, 2, printWork(number)
		if w.digest = 2 + float64(max(number.MantExp(nil), 0))/32; !number.IsInt() {
			w.digest += w.print / 3
			w.compare += 2 * w.print // cty compares fractions by their text.
		}
	case value.CanIterateElements():
		w, values, work = m.weighItems(value, depth, at)
	default:
		w.walk, w.compare = 0.5, 1
	}
	w.Refused = !m.payFor(float64(values), work, at) || w.Refused
	return w
}

// weighItems also returns what the collection costs beyond its items.
func (m *Meter) weighItems(collection cty.Value, depth int, at *hcl.Range) (w Weight, values int, work float64) {
	kind, count := collection.Type(), collection.LengthInt()
	values, work = 1, 2
	if count == 0 {
		work += typeSize(kind)
	}
	keyed := isMap(kind)
	for items := collection.ElementIterator(); !w.Refused && items.Next(); {
		key, item := items.Element()
		if keyed {
			name := key.AsString()
			values += 1 + len(name)/bytesPerValue
			work += 1 + log2(count)/4 + float64(len(name))/64 + float64(wideBytes(name))/8
			w.bytes += float64(len(name))
		}
		w.add(m.weigh(item, depth+1, at))
	}
	w.walk += work
	w.compare += w.walk // cty walks what is left at each level.
	if kind.IsSetType() {
		sorting := sortWork(w, count, kind.ElementType())
		work, w.sets = work+sorting, true
		w.walk, w.compare = w.walk+sorting, 2*(w.compare+w.hash()+2*sorting)
	}
	return w, values, work
}

// sortWork prices the sort with which every walk over a set begins.
func sortWork(items Weight, count int, item cty.Type) float64 {
	once := items.compare / 2
	if !item.IsPrimitiveType() {
		once += 2 * items.hash()
	}
	return once * 1.5 * log2(count)
}

func log2(count int) float64 { return float64(bits.Len(uint(max(count, 1) - 1))) }

// typeSize counts the parts of a type.
func typeSize(kind cty.Type) float64 {
	size := 1.0
	for _, part := range partsOf(kind) {
		size += typeSize(part)
	}
	return size
}

func isMap(kind cty.Type) bool { return kind.IsObjectType() || kind.IsMapType() }

func isList(kind cty.Type) bool { return kind.IsTupleType() || kind.IsListType() || kind.IsSetType() }

// isPlain reports whether a value is there to be looked into.
func isPlain(value cty.Value) bool { return !value.IsMarked() && value.IsKnown() && !value.IsNull() }

// textOf is a string's text, and empty for any other value.
func textOf(value cty.Value) string {
	if isPlain(value) && value.Type() == cty.String {
		return value.AsString()
	}
	return ""
}

// size is the length of a string or a collection.
func size(value cty.Value) float64 {
	if isPlain(value) && value.CanIterateElements() {
		return float64(value.LengthInt())
	}
	return float64(len(textOf(value)))
}

// wideBytes counts the bytes that are not ASCII, eight at a time.
func wideBytes(text string) (count int) {
	for ; len(text) >= 8; text = text[8:] {
		word := uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
			uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
		count += bits.OnesCount64(word & (math.MaxUint64 / 0xff * 0x80))
	}
	for i := range len(text) {
		count += int(text[i] >> 7)
	}
	return count
}
