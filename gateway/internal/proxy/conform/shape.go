// Package conform makes what a server says valid for its client. The official clients refuse a whole list or result
// over one wrong member, so what has one meaning is mended and the rest is left out. What is valid keeps its bytes. It is
// pure, and takes only JSON that has been validated.
package conform

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// shape reads the value that data starts with, in one pass, and returns its length. Fitted is the value itself if it has
// the shape, a new one if it could be mended, and otherwise nil.
type shape func(data []byte, r *Report) (fitted jsontext.Value, length int)

func (s shape) fit(value jsontext.Value, r *Report) jsontext.Value {
	fitted, _ := s(value, r)
	return fitted
}

// leaf is the shape of a value that is judged as a whole.
func leaf(fit func(jsontext.Value) jsontext.Value) shape {
	return func(data []byte, r *Report) (jsontext.Value, int) {
		length := r.outline().Len(data)
		return fit(data[:length]), length
	}
}

// field is a member of an object. One that does not fit is left out, unless it is needed.
type field struct {
	name  string
	shape shape
	// fallback gives what stands in for a needed member. If that is nil too, the object does not fit.
	fallback func(object jsontext.Value) jsontext.Value
}

func optional(name string, s shape) field { return field{name: name, shape: s} }
func needed(name string, s shape) field   { return defaulted(name, s, nil) }

func defaulted(name string, s shape, value jsontext.Value) field {
	return field{name, s, func(jsontext.Value) jsontext.Value { return value }}
}

// object is the shape of an object with some known members. Others pass as they are.
func object(fields ...field) shape {
	var self shape
	self = func(data []byte, r *Report) (jsontext.Value, int) {
		if jsontext.Value(data).Kind() != '{' {
			length := r.outline().Len(data)
			if isEmptyArray(data[:length]) {
				return self.fit(mcpwire.Object(), r), length
			}
			return nil, length
		}
		var changes []mcpwire.Member
		var usable uint
		at := next(data, 1)
		for at < len(data) && data[at] != '}' {
			key := data[at : at+mcpwire.Len(data[at:])]
			at = next(data, at+len(key))
			i := slices.IndexFunc(fields, func(f field) bool { return isString(key, f.name) })
			if i < 0 {
				at = next(data, at+r.outline().Len(data[at:]))
				continue
			}
			mark := r.mark()
			fitted, length := fields[i].shape(data[at:], r)
			if fitted != nil {
				usable |= 1 << i
			}
			if value := data[at : at+length]; !same(fitted, value) && (fitted != nil || fields[i].fallback == nil) {
				changes = append(changes, mcpwire.Member{Name: fields[i].name, Value: fitted})
				r.changed(mark, fields[i].name, value, fitted)
			}
			at = next(data, at+length)
		}
		whole := jsontext.Value(data[:min(at+1, len(data))])
		for i, f := range fields {
			if f.fallback == nil || usable&(1<<i) != 0 {
				continue
			}
			stand := f.fallback(whole)
			if stand == nil {
				r.refuse(f.name)
				return nil, len(whole)
			}
			changes = append(changes, mcpwire.Member{Name: f.name, Value: stand})
			r.changed(r.mark(), f.name, mcpwire.Get(whole, f.name), stand)
		}
		if changes == nil {
			return whole, len(whole)
		}
		return r.outline().AppendEdit(nil, whole, changes...), len(whole)
	}
	return self
}

// array is the shape of a list, less the elements that do not fit. A lone element stands for a list of one.
func array(element shape) shape {
	return func(data []byte, r *Report) (jsontext.Value, int) {
		if kind := jsontext.Value(data).Kind(); kind != '[' {
			length := r.outline().Len(data)
			if kind == 'n' {
				return nil, length
			}
			if lone := element.fit(data[:length], nil); lone != nil {
				return mcpwire.Array(lone), length
			}
			return nil, length
		}
		kept, changed := make([]jsontext.Value, 0, 8), false
		at := next(data, 1)
		for at < len(data) && data[at] != ']' {
			fitted, length := element(data[at:], r)
			if fitted != nil {
				kept = append(kept, fitted)
			}
			changed, at = changed || !same(fitted, data[at:at+length]), next(data, at+length)
		}
		whole := jsontext.Value(data[:min(at+1, len(data))])
		if !changed {
			return whole, len(whole)
		}
		return mcpwire.Array(kept...), len(whole)
	}
}

// next returns where the next value, name or closing bracket starts.
func next(data []byte, at int) int {
	for at < len(data) && (data[at] <= ' ' || data[at] == ',' || data[at] == ':') {
		at++
	}
	return at
}

// same reports whether fitted is the value itself, and not a new one.
func same(fitted, value []byte) bool {
	return len(fitted) == len(value) && (len(value) == 0 || &fitted[0] == &value[0])
}

func isString(value jsontext.Value, text string) bool {
	if slices.Contains(value, '\\') {
		return mcpwire.String(value) == text
	}
	return len(value) == len(text)+2 && value[0] == '"' && string(value[1:len(value)-1]) == text
}

// isEmptyArray finds what PHP and Lua write for an empty object.
func isEmptyArray(value jsontext.Value) bool {
	return value.Kind() == '[' && next(value, 1) == len(value)-1
}
