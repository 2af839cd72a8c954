package mcpwire

import "github.com/go-json-experiment/json/jsontext"

const (
	// outlineDepth reaches the text of a resource within a result's content.
	outlineDepth = 5
	// An outline has only values of at least so many bytes, and at most so many of them at each depth.
	outlinedBytes, outlinedValues = 1 << 10, 1024
)

// Outline knows how long the large values of one message are, so that its readers leap over them and only the scan that
// checked the message passes every byte. Its methods read as the functions of the same names do. A value is known by
// its place in memory, so one that lies elsewhere, such as an edited copy, is simply read. The zero Outline knows none.
type Outline struct{ lengths map[*byte]int }

// Scan is Validate that also returns the outline of data.
func Scan(data []byte) (Outline, error) {
	_, outline, err := scan(data)
	return outline, err
}

// Of returns o if it knows a value at this place and of this length, and otherwise the zero Outline. It cannot tell that
// a value has been rewritten in place at the same length.
func (o Outline) Of(value jsontext.Value) Outline {
	if len(value) == 0 || o.lengths[&value[0]] != len(value) {
		return Outline{}
	}
	return o
}

func (o *Outline) note(value []byte) {
	if o.lengths == nil {
		o.lengths = map[*byte]int{}
	}
	o.lengths[&value[0]] = len(value)
}

// skip returns where the value that starts at i ends.
func (o Outline) skip(data []byte, i int) int {
	if o.lengths != nil {
		if length := o.lengths[&data[i]]; length > 0 && i+length <= len(data) {
			return i + length
		}
	}
	return skipValue(data, i)
}
