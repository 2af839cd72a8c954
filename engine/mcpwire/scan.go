package mcpwire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// Validate checks that data is one JSON value in UTF-8, within the limits, with no key twice in any object. Half of a
// surrogate pair is let through, since JavaScript writes one whenever it cuts a string badly. The error is an *Error.
func Validate(data []byte) error {
	_, err := scan(data)
	return err
}

// scanner checks JSON. It exists beside jsontext because it reads strings a word at a time, and most of a large
// message is one string.
type scanner struct {
	data []byte
	err  *Error
	// root receives the members of the outermost object.
	root envelope
}

const failed = -1

func scan(data []byte) (envelope, error) {
	if len(data) > MaxMessageBytes {
		return envelope{}, TooLarge()
	}
	s := scanner{data: data}
	if end := s.value(skipSpace(data, 0), 0); end != failed && skipSpace(data, end) != len(data) {
		s.malformed(end)
	}
	if s.err != nil {
		return s.root, s.err
	}
	return s.root, nil
}

// TooLarge returns the refusal of a message that is over MaxMessageBytes.
func TooLarge() *Error {
	return Errorf(CodeInvalidRequest, "the message is larger than the limit of %d MiB", MaxMessageBytes>>20)
}

func (s *scanner) malformed(at int) int {
	s.err = Errorf(CodeParse, "malformed JSON at byte %d", at)
	return failed
}

// at returns the byte at i, or past the end a byte that no rule accepts.
func (s *scanner) at(i int) byte {
	if i < len(s.data) {
		return s.data[i]
	}
	return 0
}

// value checks the value that starts at i and returns where it ends. So do the methods below, each for its kind.
func (s *scanner) value(i, depth int) int {
	switch c := s.at(i); c {
	case '"':
		return s.text(i)
	case '{', '[':
		if depth == MaxDepth {
			s.err = Errorf(CodeInvalidRequest, "the message is nested deeper than the limit of %d", MaxDepth)
			return failed
		}
		if c == '{' {
			return s.object(i, depth+1)
		}
		return s.array(i, depth+1)
	case 't':
		return s.literal(i, "true")
	case 'f':
		return s.literal(i, "false")
	case 'n':
		return s.literal(i, "null")
	}
	return s.number(i)
}

func (s *scanner) literal(i int, word string) int {
	if end := i + len(word); end <= len(s.data) && string(s.data[i:end]) == word {
		return end
	}
	return s.malformed(i)
}

func (s *scanner) number(i int) int {
	if s.at(i) == '-' {
		i++
	}
	if s.at(i) == '0' {
		i++
	} else if i = s.digits(i); i == failed {
		return failed
	}
	if s.at(i) == '.' {
		if i = s.digits(i + 1); i == failed {
			return failed
		}
	}
	if s.at(i)|0x20 != 'e' {
		return i
	}
	if i++; s.at(i) == '+' || s.at(i) == '-' {
		i++
	}
	return s.digits(i)
}

func (s *scanner) digits(start int) int {
	i := start
	for s.at(i)-'0' < 10 {
		i++
	}
	if i == start {
		return s.malformed(i)
	}
	return i
}

func (s *scanner) array(i, depth int) int {
	if i = skipSpace(s.data, i+1); s.at(i) == ']' {
		return i + 1
	}
	for {
		if i = s.value(i, depth); i == failed {
			return failed
		}
		switch i = skipSpace(s.data, i); s.at(i) {
		case ',':
			i = skipSpace(s.data, i+1)
		case ']':
			return i + 1
		default:
			return s.malformed(i)
		}
	}
}

func (s *scanner) object(i, depth int) int {
	if i = skipSpace(s.data, i+1); s.at(i) == '}' {
		return i + 1
	}
	var seen keySet
	for {
		if s.at(i) != '"' {
			return s.malformed(i)
		}
		end := s.text(i)
		if end == failed {
			return failed
		}
		name := unquote(s.data[i:end])
		if !seen.add(name) {
			s.err = Errorf(CodeInvalidRequest, "the key %.64q appears twice in one object", name)
			return failed
		}
		if i = skipSpace(s.data, end); s.at(i) != ':' {
			return s.malformed(i)
		}
		i = skipSpace(s.data, i+1)
		if end = s.value(i, depth); end == failed {
			return failed
		}
		if depth == 1 {
			s.root.set(name, s.data[i:end:end])
		}
		switch i = skipSpace(s.data, end); s.at(i) {
		case ',':
			i = skipSpace(s.data, i+1)
		case '}':
			return i + 1
		default:
			return s.malformed(i)
		}
	}
}

// keySet holds the keys of one object. Most objects are small enough to need no allocation.
type keySet struct {
	few   [12][]byte
	count int
	many  map[string]struct{}
}

// add reports whether name is new.
func (k *keySet) add(name []byte) bool {
	for _, known := range k.few[:k.count] {
		if bytes.Equal(known, name) {
			return false
		}
	}
	if k.count < len(k.few) {
		k.few[k.count] = name
		k.count++
		return true
	}
	if k.many == nil {
		k.many = map[string]struct{}{}
	}
	before := len(k.many)
	k.many[string(name)] = struct{}{}
	return len(k.many) > before
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// special marks the bytes of a word that are a quote, a backslash or a control character. Only the lowest mark is exact.
func special(word uint64) uint64 {
	// Flipping bit 1 moves the quote (0x22) to 0x20, next to the control characters, so one comparison finds both.
	return (((word ^ lowBits*0x02) - lowBits*0x21) | ((word ^ lowBits*'\\') - lowBits)) &^ word & highBits
}

// plainRun returns the first place from i that ends the string or needs a closer look, and the bytes before it
// folded together, which show whether any of them was outside ASCII.
func plainRun(data []byte, i int) (end int, folded uint64) {
	for rest := data[i:]; len(rest) >= 16; rest = rest[16:] {
		a, b := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		folded |= a | b
		if first, second := special(a), special(b); first|second != 0 {
			if first != 0 {
				return i + bits.TrailingZeros64(first)/8, folded
			}
			return i + 8 + bits.TrailingZeros64(second)/8, folded
		}
		i += 16
	}
	for ; i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\'; i++ {
		folded |= uint64(data[i])
	}
	return i, folded
}

func (s *scanner) text(start int) int {
	var all uint64
	for i := start + 1; ; {
		end, folded := plainRun(s.data, i)
		all |= folded
		switch s.at(end) {
		case '"':
			if all&highBits != 0 && !utf8.Valid(s.data[start:end]) {
				s.err = Errorf(CodeParse, "the string at byte %d is not UTF-8", start)
				return failed
			}
			return end + 1
		case '\\':
			if i = s.escape(end); i == failed {
				return failed
			}
		default:
			return s.malformed(end)
		}
	}
}

func (s *scanner) escape(i int) int {
	switch s.at(i + 1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for j := i + 2; j < i+6; j++ {
			if c := s.at(j); c-'0' >= 10 && (c|0x20)-'a' >= 6 {
				return s.malformed(j)
			}
		}
		return i + 6
	}
	return s.malformed(i)
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\r' || data[i] == '\t') {
		i++
	}
	return i
}
