package console

import (
	"html/template"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/bidi"

	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	// maxMarks bounds the elements that one call's arguments add to a page.
	maxMarks = 2000
	// longGap is a run of spaces within a line that could push what follows out of sight, or onto a line of its own.
	longGap = 12
)

// marker draws a caller's texts so that what a reader sees is what the server gets.
type marker struct{ left int }

func newMarker() *marker { return &marker{maxMarks} }

// draw spells out and marks what would be unseen or taken for something else. The mark tells that from the same letters,
// typed. A text that needs too many is quoted whole instead, in ASCII.
func (m *marker) draw(text string) (_ template.HTML, marked bool) {
	var drawn strings.Builder
	plain, left := 0, m.left
	for at := 0; at < len(text); {
		length, special := specialAt(text, at)
		if special != "" {
			drawn.WriteString(template.HTMLEscapeString(text[plain:at]) + special)
			plain, left = at+length, left-1
		}
		if left < 0 {
			return template.HTML(template.HTMLEscapeString(strconv.QuoteToASCII(text))), false
		}
		at += length
	}
	m.left = left
	return template.HTML(strings.ReplaceAll(drawn.String(), "</mark><mark>", "") + template.HTMLEscapeString(text[plain:])), true
}

// specialAt returns the length of the next piece of a text, and its HTML unless it can stand as it is.
func specialAt(text string, at int) (length int, html string) {
	r, length := utf8.DecodeRuneInString(text[at:])
	switch {
	case r > ' ' && r <= '~', r == '\n' && at+1 < len(text):
		return 1, ""
	case r == ' ', r == '\t':
		length = len(text[at:]) - len(strings.TrimLeft(text[at:], " \t"))
		gap := text[at : at+length]
		indents := at > 0 && text[at-1] == '\n'
		if at == 0 || at+length == len(text) || !indents && length+7*strings.Count(gap, "\t") >= longGap {
			return length, "<mark>" + describeGap(gap) + "</mark>"
		}
		return length, ""
	case redact.Line(string(r)) != string(r), unicode.Is(unicode.Zs, r), r == '\u2800', passesForLatin(text, at, r), joinsNothing(text[:at], r):
		return length, "<mark>" + strings.Trim(strconv.QuoteRuneToASCII(r), "'") + "</mark>"
	case isRightToLeft(r): // Such a phrase stands alone, or it would swap places with the words and numbers beside it.
		length = phraseLength(text[at:])
		return length, "<bdi>" + text[at:at+length] + "</bdi>"
	}
	return length, ""
}

func describeGap(gap string) string {
	if !strings.Contains(gap, "\t") {
		return "⟨" + count(len(gap), "space") + "⟩"
	}
	return strings.ReplaceAll(gap, "\t", `\t`)
}

func isRightToLeft(r rune) bool {
	properties, _ := bidi.LookupRune(r)
	return properties.Class() == bidi.R || properties.Class() == bidi.AL || properties.Class() == bidi.AN
}

// phraseLength is that of the right-to-left words with which a text begins, and of the little that parts them.
func phraseLength(text string) (length int) {
	const longestPause = 3
	pause := 0
	for at, r := range text {
		switch {
		case redact.Line(string(r)) != string(r):
			return length
		case isRightToLeft(r), pause == 0 && unicode.Is(unicode.Mn, r) && !unicode.Is(unicode.Variation_Selector, r):
			length, pause = at+utf8.RuneLen(r), 0
		case pause < longestPause && strings.ContainsRune(" .,:;!?،\u200c", r):
			pause++
		default:
			return length
		}
	}
	return length
}

// joinsNothing reports whether a joiner or a selector follows something other than the emoji or the letters that take one.
func joinsNothing(before string, r rune) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	takesOne := last >= utf8.RuneSelf && last != utf8.RuneError && last != r && unicode.In(last, unicode.L, unicode.M, unicode.S)
	return unicode.In(r, unicode.Join_Control, unicode.Variation_Selector) && !takesOne
}

// passesForLatin reports whether a Greek or Cyrillic letter stands beside a Latin one.
func passesForLatin(text string, at int, r rune) bool {
	isLatin := func(at int) bool {
		return at >= 0 && at < len(text) && text[at] < utf8.RuneSelf && unicode.IsLetter(rune(text[at]))
	}
	return unicode.In(r, unicode.Greek, unicode.Cyrillic) && (isLatin(at-1) || isLatin(at+utf8.RuneLen(r)))
}
