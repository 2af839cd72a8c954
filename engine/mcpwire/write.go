package mcpwire

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Member is a change to an object. An empty Value removes the member.
type Member struct {
	Name  string
	Value jsontext.Value
}

// Object returns an object of those members that have a value.
func Object(members ...Member) jsontext.Value { return AppendEdit(nil, nil, members...) }

// Edit returns a copy of a valid object with members replaced, added or removed. All others keep their bytes and
// their order. What is not an object counts as an empty one.
func Edit(object jsontext.Value, changes ...Member) jsontext.Value {
	return AppendEdit(nil, object, changes...)
}

// EditMeta is Edit within the object's _meta.
func EditMeta(object jsontext.Value, changes ...Member) jsontext.Value {
	return Edit(object, MetaWith(Get(object, Meta), changes...))
}

// MetaWith returns the change that gives an object an edited copy of meta, or removes its _meta if nothing is left.
func MetaWith(meta jsontext.Value, changes ...Member) Member {
	if meta = Edit(meta, changes...); len(meta) == len("{}") {
		meta = nil
	}
	return Member{Meta, meta}
}

// AppendEdit appends what Edit returns. It takes at most 64 changes, each with its own name.
func AppendEdit(dst []byte, object jsontext.Value, changes ...Member) []byte {
	return Outline{}.AppendEdit(dst, object, changes...)
}

// AppendEdit is the function [AppendEdit].
func (o Outline) AppendEdit(dst []byte, object jsontext.Value, changes ...Member) []byte {
	dst, _ = o.appendEdit(dst, object, changes, false)
	return dst
}

// Edit is the function [Edit], and also returns an outline of the copy's members.
func (o Outline) Edit(object jsontext.Value, changes ...Member) (jsontext.Value, Outline) {
	return o.appendEdit(nil, object, changes, len(object) >= outlinedBytes)
}

func (o Outline) appendEdit(dst []byte, object jsontext.Value, changes []Member, outlined bool) (_ []byte, copied Outline) {
	size := len(object) + len("{}")
	for _, change := range changes {
		size += len(change.Name) + len(change.Value) + len(`"":,`)
	}
	dst = append(grow(dst, size), '{')
	var applied uint64
	for key, value, next := o.member(object, open(object, '{')); key != nil; key, value, next = o.member(object, next) {
		name := unquote(key)
		for i, change := range changes {
			if change.Name == string(name) {
				value = change.Value
				applied |= 1 << i
			}
		}
		if len(value) > 0 {
			dst = append(append(append(append(dst, key...), ':'), value...), ',')
		}
		if outlined && len(value) >= outlinedBytes {
			copied.note(dst[len(dst)-1-len(value) : len(dst)-1])
		}
	}
	for i, change := range changes {
		if applied&(1<<i) == 0 && len(change.Value) > 0 {
			dst = append(append(append(AppendQuote(dst, change.Name), ':'), change.Value...), ',')
		}
	}
	if dst = append(bytes.TrimSuffix(dst, []byte(",")), '}'); outlined {
		copied.note(dst)
	}
	return dst, copied
}

// Array returns an array of the values.
func Array(values ...jsontext.Value) jsontext.Value {
	size := len("[]")
	for _, value := range values {
		size += len(value) + 1
	}
	array := append(make([]byte, 0, size), '[')
	for _, value := range values {
		array = append(append(array, value...), ',')
	}
	return append(bytes.TrimSuffix(array, []byte(",")), ']')
}

// Quote returns s as a JSON string.
func Quote(s string) jsontext.Value { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendQuote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// Flatten puts valid JSON on one line, in place, as stdio and event streams need it.
func Flatten(data []byte) {
	for _, lineEnd := range []byte{'\n', '\r'} {
		for rest := data; ; {
			i := bytes.IndexByte(rest, lineEnd)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}

// grow leaves a little more room than asked, so that closing an envelope does not copy a large payload again.
func grow(dst []byte, size int) []byte { return slices.Grow(dst, size+4) }
