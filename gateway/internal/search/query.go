package search

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxQueryBytes = 4 << 10
	maxWords      = 64 // the size of a wordSet
	maxStopWords  = 12 // of those
	maxPieces     = 72 // later words match by their stems alone, which bounds the time of a long query
	maxTerms      = maxWords + maxPieces + 1
)

// What a term weighs, against the stem of a word that the query holds once.
const (
	piecesWeight    = 1.5 // all the pieces of a word together
	loneStemWeight  = 2   // a stem whose pieces have no room, so that a query's end counts like its beginning
	characterWeight = 0.4 // the characters of a pair together
	phraseWeight    = 2
	repeatWeight    = 1.5
	stopWeight      = 0.2

	prefixCueWeight = 0.3
	stopCueWeight   = 0.4
)

// Query is a parsed search. It is immutable.
type Query struct {
	text    string
	terms   []queryTerm // for descriptions; those of one word are neighbours
	cues    []cue       // for lessons
	telling wordSet     // the words that make a match: all but stop words, unless there are no others
}

type queryTerm struct {
	term   term
	weight float32
	word   uint8
	// A tool holds the word once it has enough of its pieces, and this term is worth so many.
	pieces, enough uint8
}

// cue is a term that lessons may hold: a word's stem, or the stem's beginning. Other pieces are left out, since a chain
// of them would spell the word.
type cue struct {
	term   term
	weight float32
	word   uint8
	whole  bool
}

// Parse reads the first 64 different words of a text.
func Parse(text string) Query {
	type entry struct {
		word
		root           string
		stop, repeated bool
	}
	var entries []entry
	stops := 0
	text = text[:min(len(text), maxQueryBytes)]
	for w := range words(implied(text)+text, math.MaxInt) {
		e := entry{word: w, root: w.root(), stop: w.stop()}
		if at := slices.IndexFunc(entries, func(old entry) bool { return old.root == e.root }); at >= 0 {
			if entries[at].stop && !e.stop { // "own" and "owned"
				entries[at], stops = e, stops-1
			} else {
				entries[at].repeated = true
			}
			continue
		}
		if e.stop {
			if stops == maxStopWords {
				continue
			}
			stops++
		}
		if entries = append(entries, e); len(entries) == maxWords {
			break
		}
	}

	q, room := Query{text: strings.Trim(text, " \t\r\n`\"'")}, maxPieces
	for i, e := range entries {
		at, stem := uint8(i), hash(kindStem, e.root)
		if e.stop && stops < len(entries) {
			q.terms = append(q.terms, queryTerm{term: stem, weight: stopWeight, word: at})
			q.addCue(e.word, cue{stem, stopCueWeight, at, true})
			continue
		}
		q.telling |= 1 << i
		weight, pieces := float32(1), e.pieces()
		if e.repeated {
			weight = repeatWeight
		}
		if len(pieces) > room {
			if pieces = nil; !e.unspaced {
				weight *= loneStemWeight
			}
		}
		room -= len(pieces)
		q.terms = append(q.terms, queryTerm{term: stem, weight: weight, word: at})
		q.addPieces(e.word, at, pieces, weight)
		q.addCue(e.word, cue{stem, 1, at, true})
		if prefix, _ := head(e.root, pieceLength); !e.unspaced {
			q.addCue(e.word, cue{hash(kindPrefix, prefix), prefixCueWeight, at, false})
		}
	}
	if phrase, ok := phraseOf(text); ok {
		q.terms = append(q.terms, queryTerm{term: phrase, weight: phraseWeight, enough: math.MaxUint8, word: q.terms[len(q.terms)-1].word})
	}
	return q
}

// implied returns words for the kinds of value in a text: people give an address or a path where a tool says "URL" or
// "file". A path needs an extension, which /v1/users and "and/or" lack.
func implied(text string) string {
	var url, file string
	for value := range strings.FieldsSeq(text) {
		if strings.Contains(value, "://") {
			url = "url "
		} else if at := strings.LastIndexAny(value, `/\`); at >= 0 && hasExtension(value[at:]) {
			file = "file "
		}
	}
	return url + file
}

func hasExtension(name string) bool {
	_, extension, _ := strings.Cut(name, ".")
	return strings.ContainsFunc(extension, unicode.IsLetter)
}

// addPieces lets most of a word's pieces stand for it. Of a short word's few, the first counts twice. A pair of characters
// needs both.
func (q *Query) addPieces(w word, at uint8, pieces []term, weight float32) {
	const fewPieces = 4
	for i, piece := range pieces {
		t := queryTerm{piece, weight * piecesWeight / float32(len(pieces)), at, 1, uint8(len(pieces)/2 + 1)}
		if w.unspaced {
			t.weight, t.enough = weight*characterWeight/float32(len(pieces)), uint8(utf8.RuneCountInString(w.text))
		} else if i == 0 && len(pieces) <= fewPieces {
			t.pieces = 2
		}
		q.terms = append(q.terms, t)
	}
}

func (q *Query) addCue(w word, c cue) {
	if !w.opaque && !slices.ContainsFunc(q.cues, func(old cue) bool { return old.term == c.term }) {
		q.cues = append(q.cues, c)
	}
}

// Empty reports whether the query has no word to search for.
func (q Query) Empty() bool { return len(q.terms) == 0 }
