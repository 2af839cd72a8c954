// Package search ranks tools against a query, and learns from the calls that follow searches. It does no I/O.
package search

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/go-json-experiment/json/jsontext"
)

// Server is an MCP's name and the operator's description of it.
type Server struct{ Name, Description string }

// Tool is what can be searched of a tool. Name is the server's own.
type Tool struct {
	Name, Title, Description string
	InputSchema              jsontext.Value
	Examples                 []string
}

// ToolID names a tool across lists.
type ToolID struct{ MCP, Name string }

func terms(text string) []uint32 {
	var out []uint32
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		env := snowballstem.NewEnv(word)
		english.Stem(env)
		h := fnv.New32a()
		_, _ = h.Write([]byte(env.Current()))
		out = append(out, h.Sum32())
	}
	return out
}

// Query is a parsed search.
type Query struct{ terms []uint32 }

// Parse reads a query.
func Parse(text string) Query {
	t := terms(text)
	t = t[:min(len(t), 64)]
	slices.Sort(t)
	return Query{slices.Compact(t)}
}

// Empty reports whether the query has nothing to search for.
func (q Query) Empty() bool { return len(q.terms) == 0 }

// Index holds one list of one server. It is immutable.
type Index struct {
	server  string
	names   []string
	counts  []map[uint32]float64
	lengths []float64
}

// NewIndex indexes a server's tools.
func NewIndex(server Server, tools []Tool) *Index {
	x := &Index{server: server.Name}
	for _, tool := range tools {
		all := terms(strings.Join(append([]string{server.Name, server.Description, tool.Name, tool.Title, tool.Description}, tool.Examples...), " "))
		counts := map[uint32]float64{}
		for _, t := range all {
			counts[t]++
		}
		x.names, x.counts, x.lengths = append(x.names, tool.Name), append(x.counts, counts), append(x.lengths, float64(len(all)))
	}
	return x
}

// Part is what one caller may see of an index: the ascending positions of its tools.
type Part struct {
	Index *Index
	Tools []int
}

// Corpus is all that one caller may see. It is immutable.
type Corpus struct{ parts []Part }

// NewCorpus joins parts.
func NewCorpus(parts []Part) *Corpus { return &Corpus{parts} }

// Options narrow and inform a search.
type Options struct {
	Limit   int
	Server  string // only this MCP, if set
	Learned Advice
}

// Hit is a position among the corpus's parts, and one in the list from which that part's index was made.
type Hit struct{ Part, Tool int }

// Search returns the tools that match, best first.
func (c *Corpus) Search(q Query, o Options) []Hit {
	var n, length float64
	holders := map[uint32]float64{}
	for _, p := range c.parts {
		for _, i := range p.Tools {
			n, length = n+1, length+p.Index.lengths[i]
			for _, t := range q.terms {
				holders[t] += min(1, p.Index.counts[i][t])
			}
		}
	}
	var hits []Hit
	scores := map[Hit]float64{}
	for at, p := range c.parts {
		if o.Server != "" && o.Server != p.Index.server {
			continue
		}
		for _, i := range p.Tools {
			score := 0.0
			for _, t := range q.terms {
				tf := p.Index.counts[i][t] + o.Learned.count(ToolID{p.Index.server, p.Index.names[i]}, t)
				score += math.Log(1+(n-holders[t]+0.5)/(holders[t]+0.5)) * tf / (tf + 0.3 + 0.9*p.Index.lengths[i]*n/length)
			}
			if score > 0 {
				hits, scores[Hit{at, i}] = append(hits, Hit{at, i}), score
			}
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(scores[b], scores[a]) })
	return hits[:min(len(hits), max(o.Limit, 0))]
}

// Lessons is what one person taught one toolset.
type Lessons struct {
	Counts map[string]map[uint32]float64 `json:"draft,omitempty"`
}

func (l *Lessons) add(tool string, term uint32, n float64) {
	if l.Counts == nil {
		l.Counts = map[string]map[uint32]float64{}
	}
	if l.Counts[tool] == nil {
		l.Counts[tool] = map[uint32]float64{}
	}
	l.Counts[tool][term] += n
}

// Teach records that a search led to a call of tool; missed says that it did not show the tool.
func (l *Lessons) Teach(q Query, tool ToolID, missed bool) {
	for _, t := range q.terms {
		l.add(tool.MCP+"__"+tool.Name, t, 1)
		if missed {
			l.add(tool.MCP+"__"+tool.Name, t, 1)
		}
	}
}

// Add merges newer lessons into l.
func (l *Lessons) Add(more *Lessons) {
	for tool, counts := range maps.All(more.Counts) {
		for t, n := range counts {
			l.add(tool, t, n)
		}
	}
}

// Memory holds everyone's lessons for one toolset. It is safe for concurrent use.
type Memory struct{ people sync.Map }

// Set replaces a person's lessons with a copy of l; nil removes them.
func (m *Memory) Set(user string, l *Lessons) {
	if l == nil {
		m.people.Delete(user)
		return
	}
	own := new(Lessons)
	own.Add(l)
	m.people.Store(user, own)
}

// For returns what counts for one person's searches.
func (m *Memory) For(user string) Advice {
	own, _ := m.people.Load(user)
	l, _ := own.(*Lessons)
	return Advice{l}
}

// Advice is a memory as one person sees it. The zero value advises nothing.
type Advice struct{ own *Lessons }

func (a Advice) count(tool ToolID, term uint32) float64 {
	if a.own == nil {
		return 0
	}
	return a.own.Counts[tool.MCP+"__"+tool.Name][term]
}
