package mcpwire

import (
	"encoding/binary"
	"math/bits"
)

// fewEscapes is how many escapes of a string are taken one by one, before the automaton gets the rest.
const fewEscapes = 4

// text checks the string that starts at i, but not that it is UTF-8.
func (s *scanner) text(i int) int {
	for escapes := 0; ; escapes++ {
		switch i = plainRun(s.data, i+1); s.at(i) {
		case '"':
			return i + 1
		case '\\':
			if escapes < fewEscapes && inEscape.next(s.at(i+1)).is(inText) {
				i++
				continue
			}
			end, closed := escapedRun(s.data, i)
			if !closed {
				return s.malformed(end)
			}
			return end + 1
		default:
			return s.malformed(i)
		}
	}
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

// plainRun returns the first place from i that ends the string or needs a closer look.
func plainRun(data []byte, i int) int {
	for ; i+16 <= len(data); i += 16 {
		pair := data[i : i+16 : i+16]
		if first := special(binary.LittleEndian.Uint64(pair)); first != 0 {
			return i + bits.TrailingZeros64(first)/8
		}
		if second := special(binary.LittleEndian.Uint64(pair[8:])); second != 0 {
			return i + 8 + bits.TrailingZeros64(second)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// state is where an automaton stands within a string. In one that holds JSON or code, escapes are so dense that a
// branch for each costs more than a step for every byte.
//
// A state is also a place in a word: steps has a word for each byte, with the next state at the place of each state.
// So a step is one shift. Only the low six bits of a state count.
type state uint64

const (
	broken state = iota * 6
	ended
	inText
	inEscape
	needs4Digits
	needs3Digits
	needs2Digits
	needs1Digit
)

func (s state) next(c byte) state { return steps[c] >> (s & 63) }

func (s state) is(other state) bool { return s&63 == other }

var steps = func() (steps [256]state) {
	allow := func(from state, on string, to state) {
		for i := range len(on) {
			steps[on[i]] = steps[on[i]]&^(63<<from) | to<<from
		}
	}
	for c := int(' '); c < len(steps); c++ {
		steps[c] = inText << inText
	}
	const hex = "0123456789abcdefABCDEF"
	allow(inText, `"`, ended)
	allow(inText, `\`, inEscape)
	allow(inEscape, `"\/bfnrt`, inText)
	allow(inEscape, "u", needs4Digits)
	allow(needs4Digits, hex, needs3Digits)
	allow(needs3Digits, hex, needs2Digits)
	allow(needs2Digits, hex, needs1Digit)
	allow(needs1Digit, hex, inText)
	return steps
}()

// escapedRun returns where the string that goes on at i stops, and whether that is at its closing quote.
func escapedRun(data []byte, i int) (end int, closed bool) {
	now := inText
	for ; i+8 <= len(data); i += 8 {
		b := data[i : i+8 : i+8]
		after := now.next(b[0]).next(b[1]).next(b[2]).next(b[3]).next(b[4]).next(b[5]).next(b[6]).next(b[7])
		if after&63 <= ended {
			break // Nothing leads back from there.
		}
		now = after
	}
	for ; i < len(data); i++ {
		if now = now.next(data[i]); now&63 <= ended {
			return i, now.is(ended)
		}
	}
	return i, false
}
