// Package search ranks tools against a query, and learns from the calls that follow searches. It needs no model, does no
// I/O and reads no clock. docs/search.md describes the method.
//
// An Index holds one server's list, and a Corpus what one caller may see of several. Every statistic is taken from the
// corpus as it is searched, so a tool outside it has no effect on a result.
package search

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

const (
	// serverShare is the part of a tool's score that its server earns as a whole: a task's words spread over the tools of
	// the server that suits it.
	serverShare = 0.3
	// A server is scored like one long text. The more tools it has, the more of them must hold a word: among dozens, one
	// holds almost any by chance.
	serverSaturation, serverSlope = 0.1 * fullStrength, 0.75
)

// Options narrow and inform a search.
type Options struct {
	Limit   int
	Server  string // only this MCP, if set
	Learned Advice
}

// Hit is a position among the corpus's parts, and one in the list from which that part's index was made.
type Hit struct{ Part, Tool int }

// Search returns at most o.Limit tools that match, best first. Tools that tie keep the corpus's order.
func (c *Corpus) Search(q Query, o Options) []Hit {
	if o.Limit <= 0 {
		return nil
	}
	s := searches.Get().(*search)
	defer searches.Put(s)
	s.reset(c, q)
	o.Learned.recall(s, c, q)
	s.find(c, q)
	s.score(c, q)
	if len(s.learned) == 0 {
		return s.best(c, q, o.Server, o.Limit)
	}
	described := s.best(c, q, o.Server, 1)
	if o.Server != "" {
		s.keepOnly(c, o.Server)
	}
	s.addLessons(q)
	hits := s.best(c, q, o.Server, o.Limit)
	// Tools that are in use would crowd out one that is not, which could then never be found, called and taught.
	if len(described) > 0 && len(hits) > keptPlace && !slices.Contains(hits[:keptPlace+1], described[0]) {
		rest := slices.DeleteFunc(slices.Clone(hits), func(h Hit) bool { return h == described[0] })
		hits = slices.Insert(rest, keptPlace, described[0])[:len(hits)]
	}
	return hits
}

// keptPlace is the lowest position to which lessons can push the tool whose text matches best.
const keptPlace = 2

// search is the working memory of one search.
type search struct {
	tools   []standing // by a tool's number in the corpus
	learned []learned  // the same, or empty without lessons
	votes   []vote

	// These go by the position of a term in the query.
	holders []int32 // how many tools hold it
	weights []float32

	spreads [maxWords]float32 // by word: over how many tools lessons scatter it, or 0

	found []posting // of visible tools, by part and term
	runs  []run
	ends  []int // where each part's runs end
}

var searches = sync.Pool{New: func() any { return new(search) }}

// standing is how one tool answers the query.
type standing struct {
	words wordSet // those that it holds
	score float32
	// So many of the pieces of one word have been found in it.
	word, pieces uint8
}

// run is the postings of one term of the query in one part.
type run struct {
	term   uint8
	length int32
}

func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

func (s *search) reset(c *Corpus, q Query) {
	s.tools, s.holders, s.weights = zeroed(s.tools, c.listed), zeroed(s.holders, len(q.terms)), zeroed(s.weights, len(q.terms))
	s.learned, s.found, s.runs, s.ends = s.learned[:0], s.found[:0], s.runs[:0], s.ends[:0]
	clear(s.spreads[:])
}

// find looks the query's terms up in every part, and counts the tools that hold each.
func (s *search) find(c *Corpus, q Query) {
	var room [maxTerms]probe
	for _, p := range c.parts {
		table := &p.index.postings
		for _, probe := range table.probe(room[:], q.terms) {
			before := len(s.found)
			for _, posting := range table.of(q.terms[probe.asked].term, probe) {
				if !p.partial || c.shows(p.first+posting.tool()) {
					s.found = append(s.found, posting)
				}
			}
			if n := int32(len(s.found) - before); n > 0 {
				s.holders[probe.asked] += n
				s.runs = append(s.runs, run{probe.asked, n})
			}
		}
		s.ends = append(s.ends, len(s.runs))
	}
}

// score is BM25F over words and their pieces, for each tool and for its server.
func (s *search) score(c *Corpus, q Query) {
	for i, t := range q.terms {
		weight := float64(t.weight) * c.rarity(int(s.holders[i]))
		// A word with which people ask for all kinds of tools says little, however rare it is in descriptions.
		if spread := s.spreads[t.word]; spread > 1 {
			weight *= math.Pow(float64(spread), -spreadDiscount)
		}
		s.weights[i] = float32(weight / fullStrength)
	}
	from, found := 0, s.found
	for i, p := range c.parts {
		tools, server := s.tools[p.first:p.first+len(p.index.tools)], float32(0)
		for _, r := range s.runs[from:s.ends[i]] {
			t, weight, sum := &q.terms[r.term], s.weights[r.term], float32(0)
			for _, posting := range found[:r.length] {
				tool, strength := &tools[posting.tool()], posting.strength()
				tool.score += weight * strength
				sum += strength
				if tool.word != t.word {
					tool.word, tool.pieces = t.word, 0
				}
				if tool.pieces += t.pieces; tool.pieces >= t.enough {
					tool.words |= 1 << (t.word % maxWords)
				}
			}
			server, found = server+weight*fullStrength*sum/(sum+p.saturation), found[r.length:]
		}
		for j := range tools {
			tools[j].score += serverShare * (server - tools[j].score)
		}
		from = s.ends[i]
	}
}

// keepOnly forgets the other servers' tools, so that lessons need not beat a match that cannot be a hit.
func (s *search) keepOnly(c *Corpus, server string) {
	for _, p := range c.parts {
		if end := p.first + len(p.index.tools); p.index.server != server {
			clear(s.tools[p.first:end])
			clear(s.learned[p.first:end])
		}
	}
}

// best picks the hits. A tool matches if it is named, or holds a word of the query that is no stop word.
func (s *search) best(c *Corpus, q Query, server string, limit int) []Hit {
	type candidate struct {
		Hit
		score float32
	}
	var top []candidate
	for i, p := range c.parts {
		if server != "" && server != p.index.server {
			continue
		}
		short := p.index.unqualified(q.text)
		for j, tool := range s.tools[p.first : p.first+len(p.index.tools)] {
			switch name := p.index.tools[j].name; {
			case !c.shows(p.first + j):
				continue
			case name == q.text || name == short && short != "":
				tool.score += 2 * namedBonus
			case sameName(name, q.text) || sameName(name, short):
				tool.score += namedBonus
			case tool.words&q.telling == 0:
				continue
			}
			if len(top) == limit {
				if tool.score <= top[len(top)-1].score {
					continue
				}
				top = top[:len(top)-1]
			}
			at, _ := slices.BinarySearchFunc(top, tool.score, func(c candidate, score float32) int { return cmp.Or(cmp.Compare(score, c.score), -1) })
			top = slices.Insert(top, at, candidate{Hit{i, j}, tool.score})
		}
	}
	var hits []Hit
	for _, c := range top {
		hits = append(hits, c.Hit)
	}
	return hits
}

// namedBonus is more than any query can earn otherwise.
const namedBonus = 1 << 16

func sameName(a, b string) bool { return len(a) == len(b) && a != "" && strings.EqualFold(a, b) }

// wordSet holds words by their position in the query.
type wordSet uint64

func (w wordSet) count() int { return bits.OnesCount64(uint64(w)) }
