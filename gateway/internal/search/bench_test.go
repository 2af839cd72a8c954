package search

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// writer makes up text in which, as in a language, a few words are common. Queries and tools draw on the same ones.
type writer struct{ *rand.Zipf }

func newWriter() writer { return writer{rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 20, 20000)} }

func (w writer) text(length int) string {
	words := make([]string, length)
	for i := range words {
		letters := rand.New(rand.NewPCG(w.Uint64(), 0))
		for range 4 + letters.IntN(6) {
			words[i] += string(rune('a' + letters.IntN(26)))
		}
	}
	return strings.Join(words, " ")
}

func (w writer) tools(n int) []Tool {
	tools := make([]Tool, n)
	for i := range tools {
		tools[i] = Tool{Name: w.text(3), Description: w.text(16), InputSchema: jsontext.Value(`{"description":"` + w.text(24) + `"}`)}
	}
	return tools
}

// servers returns 5,000 tools in 667 indexes.
func (w writer) servers() catalog {
	var indexes []*Index
	for i := range 667 {
		indexes = append(indexes, NewIndex(Server{Name: fmt.Sprint("server", i)}, w.tools(7+i%2)))
	}
	return catalogOf(indexes...)
}

// lessons returns those of 100 searches.
func (w writer) lessons(c catalog) *Lessons {
	var l Lessons
	for i := range 100 {
		x := c.parts[w.Uint64()%667].Index
		l.Teach(Parse(w.text(10)), ToolID{x.server, x.tools[i%7].name}, i%3 == 0)
	}
	return &l
}

func BenchmarkSearch(b *testing.B) {
	w := newWriter()
	c := w.servers()
	for _, people := range []int{0, 20, 200} {
		var m Memory
		for i := range people {
			m.Set(fmt.Sprint(i), w.lessons(c))
		}
		for _, length := range []int{3, 10, 500} {
			queries := make([]string, 100)
			for i := range queries {
				queries[i] = w.text(length)
			}
			b.Run(fmt.Sprintf("people=%d/words=%d", people, length), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					c.Search(Parse(queries[i%len(queries)]), Options{Limit: 5, Learned: m.For("0")})
				}
			})
		}
	}
}

func BenchmarkNewIndex(b *testing.B) {
	tools := newWriter().tools(8)
	for b.Loop() {
		NewIndex(Server{Name: "server"}, tools)
	}
}

func BenchmarkNewCorpus(b *testing.B) {
	parts := newWriter().servers().parts
	for b.Loop() {
		NewCorpus(parts)
	}
}

// BenchmarkSet adds one search to one of 200 people's lessons.
func BenchmarkSet(b *testing.B) {
	w := newWriter()
	c, m, l := w.servers(), new(Memory), new(Lessons)
	for i := range 200 {
		l = w.lessons(c)
		m.Set(fmt.Sprint(i), l)
	}
	for b.Loop() {
		l.Teach(Parse(w.text(10)), createIssue, false)
		m.Set("199", l)
	}
}
