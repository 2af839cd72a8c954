package meter

import (
	"io"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

const (
	// threadsPerStep is how many states of a regular expression are advanced by one character in a step.
	threadsPerStep = 14
	// cheapSearch is the price below which a search is not worth a closer look.
	cheapSearch = 200
	matchWork   = 4
)

// isRegexp reports whether replace() reads a search as a regular expression.
func isRegexp(search string) bool {
	return len(search) > 1 && search[0] == '/' && search[len(search)-1] == '/'
}

func (m *Meter) replaceWork(text, search string, replacement Weight, grown float64, at *hcl.Range) float64 {
	growth := grown * (1 + 8*replacement.wide/(1+replacement.bytes))
	if isRegexp(search) {
		return growth + m.regexpWork(search[1:len(search)-1], text, true, at)
	}
	return growth + float64(strings.Count(text, search))/4
}

// wideRange finds the ranges of characters that take milliseconds to parse when letter case is ignored.
var wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\x7f])`)

// regexpWork prices a search for the first match, or for all. Each search may read to the end of the text, so the
// worst case of all is the square of its length. Since few come near that, a trial run counts what is really read.
func (m *Meter) regexpWork(pattern, text string, all bool, at *hcl.Range) float64 {
	parsing := 40 + 8*float64(len(pattern)) + 1500*float64(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if !m.payFor(0, parsing, at) || strings.Contains(pattern, "(?") && !m.payFor(0, 80_000*float64(len(wideRange.FindAllString(pattern, -1))), at) {
		return 0
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	var s states
	if s.count(tree, 1); !m.payFor(s.all, 6*s.all, at) {
		return 0
	}
	length, groups := float64(len(text)+1), float64(tree.MaxCap())
	perState := (1 + groups/16) / threadsPerStep // Each state carries the bounds of every group.
	worst := length * (4 + s.all) * perState
	if all {
		worst = length * (worst + matchWork*(1+groups))
	}
	if worst < cheapSearch {
		return worst
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return 0
	}
	prefix, _ := compiled.LiteralPrefix()
	trial := &trial{meter: m, at: at, states: &s, perState: perState, text: text}
	for start := 0; start <= len(text) && !m.spent; {
		skipped := strings.Index(text[start:], prefix)
		if skipped < 0 {
			break
		}
		trial.next = start + skipped
		match := compiled.FindReaderIndex(trial)
		if match == nil || !m.payFor(0, matchWork*(1+groups)+(1+groups)*float64(match[1]-match[0])/16+s.all/64, at) || !all {
			break
		}
		start += skipped + max(match[1], match[0]+1)
	}
	return trial.owed
}

// states counts those of a regular expression that can be alive at once.
type states struct {
	all float64
	// always counts those that read no character, and after those that each ASCII character lets through.
	always float64
	after  [utf8.RuneSelf]float64
}

func (s *states) count(tree *syntax.Regexp, copies float64) {
	switch tree.Op {
	case syntax.OpLiteral:
		for _, c := range tree.Rune {
			s.all += copies
			s.accept(c, c, copies)
			if other := unicode.SimpleFold(c); tree.Flags&syntax.FoldCase != 0 {
				s.accept(other, other, copies)
			}
		}
		return
	case syntax.OpCharClass:
		s.all += copies * (1 + log2(len(tree.Rune))/8)
		for i := 0; i < len(tree.Rune); i += 2 {
			s.accept(tree.Rune[i], tree.Rune[i+1], copies)
		}
		return
	case syntax.OpRepeat:
		optional := copies * float64(max(tree.Max-tree.Min, 1))
		s.all, s.always = s.all+optional, s.always+optional
		copies *= float64(max(tree.Min, tree.Max, 1))
	case syntax.OpConcat:
	default:
		own := copies * float64(1+len(tree.Sub))
		s.all, s.always = s.all+own, s.always+own
	}
	for _, sub := range tree.Sub {
		s.count(sub, copies)
	}
}

func (s *states) accept(from, to rune, copies float64) {
	for c := from; c <= min(to, utf8.RuneSelf-1); c++ {
		s.after[c] += copies
	}
}

// trial feeds a text to a search, and ends it early when the budget does.
type trial struct {
	meter    *Meter
	at       *hcl.Range
	states   *states
	perState float64
	text     string
	next     int
	owed     float64
}

// ReadRune pays for this search and for the real one that follows.
func (t *trial) ReadRune() (rune, int, error) {
	if t.owed > cheapSearch {
		t.meter.payFor(0, t.owed, t.at)
		t.owed = 0
	}
	if t.next == len(t.text) || t.meter.spent {
		return 0, 0, io.EOF
	}
	c, width := utf8.DecodeRuneInString(t.text[t.next:])
	alive := t.states.all
	if c < utf8.RuneSelf {
		alive = t.states.always + t.states.after[c]
	}
	t.next, t.owed = t.next+width, t.owed+2*(2+alive)*t.perState
	return c, width, nil
}
