package mcpwire

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions of this file take JSON that Parse or Validate has accepted, and so can leap over strings. On other
// input they give no useful answer, but they end and do not panic.

// Members yields the unescaped name and the value of each member of an object, and nothing for any other value.
func Members(object jsontext.Value) iter.Seq2[[]byte, jsontext.Value] {
	return Outline{}.Members(object)
}

// Members is the function [Members].
func (o Outline) Members(object jsontext.Value) iter.Seq2[[]byte, jsontext.Value] {
	return func(yield func([]byte, jsontext.Value) bool) {
		for i := open(object, '{'); ; {
			key, value, next := o.member(object, i)
			if key == nil || !yield(unquote(key), value) {
				return
			}
			i = next
		}
	}
}

// Elements yields each element of an array, and nothing for any other value.
func Elements(array jsontext.Value) iter.Seq[jsontext.Value] { return Outline{}.Elements(array) }

// Elements is the function [Elements].
func (o Outline) Elements(array jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		for i := open(array, '['); i < len(array) && array[i] != ']'; {
			end := o.skip(array, i)
			if !yield(array[i:end:end]) {
				return
			}
			i = afterSeparator(array, end)
		}
	}
}

// Len returns the length of the value that data starts with. It is for a reader that goes into some values and leaps
// over others, and would pass each byte only once.
func Len(data []byte) int { return Outline{}.Len(data) }

// Len is the function [Len].
func (o Outline) Len(data []byte) int {
	if len(data) == 0 {
		return 0
	}
	return o.skip(data, 0)
}

// Get follows a path of member names. It returns nil if one is missing.
func Get(value jsontext.Value, path ...string) jsontext.Value { return Outline{}.Get(value, path...) }

// Get is the function [Get].
func (o Outline) Get(value jsontext.Value, path ...string) jsontext.Value {
	for _, name := range path {
		object := value
		for i := open(object, '{'); ; {
			var key []byte
			if key, value, i = o.member(object, i); key == nil {
				return nil
			}
			if string(unquote(key)) == name {
				break
			}
		}
	}
	return value
}

// GetString is Get for a string. It returns "" for anything else.
func GetString(value jsontext.Value, path ...string) string { return String(Get(value, path...)) }

// String returns the text of a JSON string, and "" for any other value.
func String(value jsontext.Value) string {
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	return string(unquote(value))
}

// unquote returns the text of a JSON string, without a copy if it has no escape.
func unquote(quoted []byte) []byte {
	if len(quoted) < 2 {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	// The one error left is half a surrogate pair, which comes out as U+FFFD.
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// open returns where the first item of an object or array starts, or the end if data does not start with bracket.
func open(data []byte, bracket byte) int {
	if i := skipSpace(data, 0); i < len(data) && data[i] == bracket {
		return skipSpace(data, i+1)
	}
	return len(data)
}

// member reads the member that starts at i. The key keeps its quotes, and is nil at the end of the object.
func (o Outline) member(data []byte, i int) (key []byte, value jsontext.Value, next int) {
	if i >= len(data) || data[i] != '"' {
		return nil, nil, i
	}
	keyEnd := skipString(data, i)
	start := afterSeparator(data, keyEnd)
	if start == len(data) {
		return nil, nil, start
	}
	end := o.skip(data, start)
	return data[i:keyEnd], data[start:end:end], afterSeparator(data, end)
}

func afterSeparator(data []byte, i int) int {
	if i = skipSpace(data, i); i < len(data) && (data[i] == ',' || data[i] == ':') {
		return skipSpace(data, i+1)
	}
	return i
}

func skipValue(data []byte, i int) int {
	switch data[i] {
	case '"':
		return skipString(data, i)
	case '{', '[':
		return skipNested(data, i)
	}
	for i++; i < len(data) && data[i] > ' ' && data[i] != ',' && data[i] != '}' && data[i] != ']'; {
		i++
	}
	return i
}

func skipNested(data []byte, i int) int {
	for depth := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = skipString(data, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return i
}

func skipString(data []byte, i int) int {
	for {
		offset := bytes.IndexByte(data[i+1:], '"')
		if offset < 0 {
			return len(data)
		}
		i += offset + 1
		backslashes := 0
		for data[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
		i = skipEscapedQuotes(data, i)
	}
}

// skipEscapedQuotes takes the place of an escaped quote, and returns a later one up to which the string goes on. In a
// string that holds JSON they are so dense that a search for each would cost more than reading a word at a time.
func skipEscapedQuotes(data []byte, i int) int {
	const sparse = 16 // So many words with no quote end the run.
	for quiet := 0; quiet < sparse && i+9 <= len(data); i += 8 {
		window := data[i-1 : i+9]
		quotes := equalBytes(binary.LittleEndian.Uint64(window[2:]), '"')
		escaped := equalBytes(binary.LittleEndian.Uint64(window[1:]), '\\') &^ equalBytes(binary.LittleEndian.Uint64(window), '\\')
		if quotes&^escaped != 0 {
			break
		}
		if quiet++; quotes != 0 {
			quiet = 0
		}
	}
	return i
}

// equalBytes returns the high bit of each byte of a word that is c.
func equalBytes(word uint64, c byte) uint64 {
	word ^= lowBits * uint64(c)
	return ^(word&^highBits + ^uint64(highBits) | word) & highBits
}
