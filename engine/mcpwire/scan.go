package mcpwire

import (
	"sync"
	"unicode/utf8"

	simdutf8 "github.com/segmentio/asm/utf8"
)

// Validate checks that data is one JSON value in UTF-8, within the limits, with no key twice in any object. Half of a
// surrogate pair is let through, since JavaScript writes one whenever it cuts a string badly. The error is an *Error.
func Validate(data []byte) error {
	_, err := Scan(data)
	return err
}

// scanner checks JSON. It exists beside jsontext because every byte of every message passes it, and on large ones it
// is about two to four times as fast.
type scanner struct {
	data []byte
	err  *Error
	// cutShort is set if the error is that data has ended.
	cutShort bool
	// root receives the members of the outermost object, and outline the values that are at least large.
	root    envelope
	outline Outline
	large   int
	// keys has a set for each depth that has been reached.
	keys []*keySet
}

// scanners are kept for their sets of keys.
var scanners = sync.Pool{New: func() any { return new(scanner) }}

func (s *scanner) release() {
	for _, set := range s.keys {
		set.distinct, set.names = set.distinct[:0], nil
	}
	*s = scanner{keys: s.keys}
	scanners.Put(s)
}

const failed = -1

func scan(data []byte) (envelope, Outline, error) {
	if len(data) > MaxMessageBytes {
		return envelope{}, Outline{}, TooLarge()
	}
	text := utf8Prefix(data)
	s := scanners.Get().(*scanner)
	defer s.release()
	s.data, s.large = text, max(outlinedBytes, len(data)/outlinedValues)
	if end := s.value(skipSpace(text, 0), 0); end != failed && skipSpace(text, end) != len(text) {
		s.malformed(end)
	}
	switch {
	case len(text) < len(data) && (s.err == nil || s.cutShort):
		return s.root, Outline{}, Errorf(CodeParse, "the text at byte %d is not UTF-8", len(text))
	case s.err != nil:
		return s.root, Outline{}, s.err
	}
	return s.root, s.outline, nil
}

// utf8Prefix returns data up to the first byte that is not UTF-8.
func utf8Prefix(data []byte) []byte {
	if simdutf8.Valid(data) { // With accents in each row, the standard library takes as long as the rest of the scan.
		return data
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size <= 1 {
			return data[:i]
		}
		i += size
	}
}

// TooLarge returns the refusal of a message that is over MaxMessageBytes.
func TooLarge() *Error {
	return Errorf(CodeInvalidRequest, "the message is larger than the limit of %d MiB", MaxMessageBytes>>20)
}

func (s *scanner) malformed(at int) int {
	s.err, s.cutShort = Errorf(CodeParse, "malformed JSON at byte %d", at), at == len(s.data)
	return failed
}

// at returns the byte at i, or past the end a byte that no rule accepts.
func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.data)) {
		return s.data[i]
	}
	return 0
}

// value checks the value that starts at i and returns where it ends. So do the methods below, each for its kind.
func (s *scanner) value(i, depth int) (end int) {
	switch s.at(i) {
	case '"':
		end = s.text(i)
	case '{':
		end = s.object(i, depth+1)
	case '[':
		end = s.array(i, depth+1)
	case 't':
		end = literal(s.data, i, "true")
	case 'f':
		end = literal(s.data, i, "false")
	case 'n':
		end = literal(s.data, i, "null")
	default:
		return s.number(i)
	}
	if end == i {
		return s.malformed(i)
	}
	if end-i >= s.large && depth <= outlineDepth {
		s.outline.note(s.data[i:end])
	}
	return end
}

func (s *scanner) tooDeep() int {
	s.err = Errorf(CodeInvalidRequest, "the message is nested deeper than the limit of %d", MaxDepth)
	return failed
}

// literal returns where word ends if it stands at i, and otherwise i.
func literal(data []byte, i int, word string) int {
	if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
		return end
	}
	return i
}

func (s *scanner) number(i int) int {
	if s.at(i) == '-' {
		i++
	}
	end := i + 1
	if s.at(i) != '0' {
		end = skipDigits(s.data, i)
	}
	if end > i && s.at(end) == '.' {
		i, end = end+1, skipDigits(s.data, end+1)
	}
	if end > i && s.at(end)|0x20 == 'e' {
		if i = end + 1; s.at(i) == '+' || s.at(i) == '-' {
			i++
		}
		end = skipDigits(s.data, i)
	}
	if end == i {
		return s.malformed(i)
	}
	return end
}

func skipDigits(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i]-'0' < 10 {
		i++
	}
	return i
}

func (s *scanner) array(i, depth int) int {
	if depth > MaxDepth {
		return s.tooDeep()
	}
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
	if depth > MaxDepth {
		return s.tooDeep()
	}
	if i = skipSpace(s.data, i+1); s.at(i) == '}' {
		return i + 1
	}
	for len(s.keys) < depth {
		s.keys = append(s.keys, new(keySet))
	}
	keys := s.keys[depth-1]
	keys.count, keys.names = 0, nil
	for {
		keyStart, keyEnd := i, keys.repeats(s.data, i)
		if keyEnd == 0 {
			if keyEnd = s.key(i, keys); keyEnd == failed {
				return failed
			}
		}
		if i = skipSpace(s.data, keyEnd); s.at(i) != ':' {
			return s.malformed(i)
		}
		i = skipSpace(s.data, i+1)
		end := s.value(i, depth)
		if end == failed {
			return failed
		}
		if depth == 1 {
			s.root.set(unquote(s.data[keyStart:keyEnd]), s.data[i:end:end])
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

func (s *scanner) key(i int, keys *keySet) int {
	if s.at(i) != '"' {
		return s.malformed(i)
	}
	end := s.text(i)
	if end != failed && !keys.add(s.data, i, end) {
		s.err = Errorf(CodeInvalidRequest, "the key %.64q appears twice in one object", unquote(s.data[i:end]))
		return failed
	}
	return end
}

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\r' || data[i] == '\t') {
		i++
	}
	return i
}
