package search

import (
	"iter"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// Lessons store terms, so a change to how text becomes terms makes them forget the words that it touches.

const (
	maxWordLength = 32 // characters; the rest of a word is ignored
	pieceLength   = 4
)

// term is the hash of a stem, or of a part of a word.
type term uint32

// The kinds of term. Equal texts of different kinds do not match.
const (
	kindStem   = 's'
	kindPiece  = 'p'
	kindPrefix = 'b'
	kindPhrase = 'n'
)

// hash is FNV-1a, with a last mix so that its high bits are even.
func hash(kind byte, text string) term {
	const offset, prime = 2166136261, 16777619
	h := (offset ^ uint32(kind)) * prime
	for i := range len(text) {
		h = (h ^ uint32(text[i])) * prime
	}
	return term((h ^ h>>15) * 0x9e3779b1)
}

// word is in lower case and has no accents. In a script without spaces it is two neighbouring characters.
type word struct {
	text     string
	unspaced bool
	joined   bool // it is the words before it in one
	opaque   bool // it comes from something like a key or an ID
}

func (w word) stop() bool {
	if w.unspaced {
		return strings.Trim(w.text, stopCharacters) == ""
	}
	return stopWords()[w.text]
}

// stopCharacters are Chinese pronouns, particles and the like. A pair of two of them is a stop word.
const stopCharacters = "的了吗呢吧啊我你您他她它们这那哪个些一是在和与或及把被给请帮就都也还很要想能可以"

// root is the word without its English ending.
func (w word) root() string {
	if !ascii(w.text) {
		return w.text
	}
	env := snowballstem.NewEnv(w.text)
	english.Stem(env)
	return env.Current()
}

// pieces returns the word's overlapping runs of four characters, with its two ends marked. They match what a stem
// cannot: run-together words, misspellings, and the endings of other languages.
func (w word) pieces() []term {
	var pieces []term
	if w.unspaced {
		for _, r := range w.text {
			if unicode.Is(unicode.Han, r) { // only these mean something alone
				pieces = append(pieces, hash(kindPiece, string(r)))
			}
		}
		return pieces
	}
	marked := "<" + w.text + ">"
	for i := range marked {
		if piece, whole := head(marked[i:], pieceLength); whole {
			pieces = append(pieces, hash(kindPiece, piece))
		}
	}
	return pieces
}

// phraseOf returns one term for all of a short text's stems, in any order. By it "create an issue" prefers create_issue to
// create_issue_comment.
func phraseOf(text string) (phrase term, ok bool) {
	const longest = 128 // bytes
	if len(text) > longest {
		return 0, false
	}
	for w := range words(text, longest) {
		if !w.joined && !w.stop() {
			phrase, ok = phrase+hash(kindPhrase, w.root()), true
		}
	}
	return phrase, ok
}

// head returns the first n characters of a text, and whether it has so many.
func head(text string, n int) (string, bool) {
	for i := range text {
		if n == 0 {
			return text[:i], true
		}
		n--
	}
	return text, n == 0
}

func ascii(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// fold removes differences of width and accent, and invisible characters. It keeps case, which splits names.
func fold(text string) string {
	if ascii(text) {
		return text
	}
	bare := strings.Map(func(r rune) rune {
		if unicode.In(r, optionalMarks, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, norm.NFKD.String(strings.ToValidUTF8(text, " ")))
	return norm.NFC.String(strings.ReplaceAll(bare, "ß", "ss"))
}

// optionalMarks are those that writers leave out: accents, Hebrew points, and Arabic's vowels and stretching. The marks
// of other scripts are part of the spelling.
var optionalMarks = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x0300, Hi: 0x036f, Stride: 1}, {Lo: 0x0591, Hi: 0x05bd, Stride: 1}, {Lo: 0x05c1, Hi: 0x05c2, Stride: 1},
	{Lo: 0x0640, Hi: 0x0640, Stride: 1}, {Lo: 0x064b, Hi: 0x065f, Stride: 1}, {Lo: 0x0670, Hi: 0x0670, Stride: 1},
}}

// lower goes by way of upper case, which joins the two sigmas and the Turkish i's.
func lower(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}

type script int

const (
	noScript script = iota
	spaced
	unspaced
)

// scriptOf classifies a character, given the class of the one before. Korean has spaces, but joins particles to its words.
func scriptOf(r rune, before script) script {
	const firstUnspaced, longVowel = 0x0e00, 'ー'
	switch {
	case r >= utf8.RuneSelf && unicode.IsMark(r):
		return before
	case !unicode.IsLetter(r) && !unicode.IsDigit(r):
		return noScript
	case r >= firstUnspaced && (r == longVowel ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)):
		return unspaced
	}
	return spaced
}

// words splits the first so many bytes of a text.
func words(text string, limit int) iter.Seq[word] {
	return func(yield func(word) bool) {
		text, start, current := fold(text[:min(len(text), limit)])+" ", 0, noScript
		for i, r := range text {
			next := scriptOf(r, current)
			if next == current {
				continue
			}
			if current == spaced && !splitName(text[start:i], yield) || current == unspaced && !splitPairs(text[start:i], yield) {
				return
			}
			start, current = i, next
		}
	}
}

// splitName yields the parts of a run such as getHTTPStatus2, and then the whole, which others may write as one word.
func splitName(run string, yield func(word) bool) bool {
	var buffer [8]string
	parts, start, before := buffer[:0], 0, rune(0)
	for i, r := range run {
		if i > 0 && beginsPart(before, r, run[i+utf8.RuneLen(r):]) {
			parts, start = append(parts, run[start:i]), i
		}
		before = r
	}
	const mostParts, longestCode = 4, 3 // s3 and k8s are words
	_, long := head(run, maxWordLength)
	opaque := long || len(parts) >= mostParts || len(run) > longestCode && strings.ContainsFunc(run, unicode.IsDigit)
	if len(parts) > 0 {
		parts = append(parts, run[start:])
	}
	for i, part := range append(parts, run) {
		if part, _ = head(part, maxWordLength); !yield(word{text: lower(part), joined: i > 0 && i == len(parts), opaque: opaque}) {
			return false
		}
	}
	return true
}

func beginsPart(before, r rune, rest string) bool {
	if unicode.IsDigit(before) != unicode.IsDigit(r) {
		return true
	}
	if !unicode.IsUpper(r) {
		return false
	}
	// After capitals, a part needs two small letters: HTTPStatus has two parts, and URLs one.
	next, size := utf8.DecodeRuneInString(rest)
	after, _ := utf8.DecodeRuneInString(rest[size:])
	return unicode.IsLower(before) || unicode.IsLower(next) && unicode.IsLower(after)
}

// splitPairs yields every two neighbouring characters, each with its marks, or the only one.
func splitPairs(run string, yield func(word) bool) bool {
	first, second := 0, 0
	for i, r := range run {
		if unicode.IsMark(r) {
			continue
		}
		if second > 0 && !yield(word{text: run[first:i], unspaced: true}) {
			return false
		}
		first, second = second, i
	}
	return yield(word{text: run[first:], unspaced: true})
}

// stopWords are English words of grammar and of asking. They count only in names, as in turn_on and zoom_in, and in lessons.
var stopWords = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsSeq(`
		a able about above actually after again against all already also always am among an and any anyone anything are aren around
		as assist at be because been before being below between both but by can cannot certain could couldn d did didn do does doesn
		doing don during each either else etc even ever every few for from further give going got had has have having he hello help
		her here hers hey hi him his how however i if in into is isn it its itself just kindly know let like ll look looking m many
		may maybe me might more most much must my myself need no nor not of often on once one only onto or other our ours over own
		particular perhaps please possible provide quite rather re really regarding s same several shall she should so some someone
		something specific still such sure t tell than thank thanks that the their theirs them then there these they thing things
		this those through to too try trying under until upon us use used using various ve very via want was wasn way we well were
		what when where whether which while who whom whose why will wish with within without won wondering would yes yet you your
		yours yourself`) {
		set[w] = true
	}
	return set
})
