package search

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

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

// toolKey stands for a ToolID in lessons. It is a strong hash, so that no server can name a tool to inherit another's.
type toolKey uint64

func (id ToolID) key() toolKey {
	sum := sha256.Sum256([]byte(id.MCP + "\x00" + id.Name))
	return toolKey(binary.BigEndian.Uint64(sum[:]))
}

// field is a part of what is known of a tool, with its parameters in BM25F.
type field struct {
	weight float32
	// A field of the usual length has its weight, and a longer one less, by the slope. BM25 takes the average length in the
	// corpus. A fixed one lets a tool's strengths be worked out once, whoever may see which of the others.
	usual, slope float32
	limit        int   // words; the rest is not read
	repeats      uint8 // how often a term counts at most, so that repeating it gains little
	stops        bool  // whether stop words count
	pieces       bool  // whether parts of words match
}

var (
	nameField        = field{weight: 2.5, usual: 3, slope: 0.3, limit: 32, repeats: 1, stops: true, pieces: true}
	descriptionField = field{weight: 1, usual: 12, slope: 0.4, limit: 256, repeats: 2, pieces: true}
	parameterField   = field{weight: 0.4, usual: 24, slope: 0.75, limit: 256, repeats: 2}
	exampleField     = field{weight: 1.5, usual: 16, slope: 0.2, limit: 512, repeats: 3, pieces: true}
	serverNameField  = field{weight: 2.5, usual: 8, slope: 0.2, limit: 32, repeats: 1, stops: true, pieces: true}
	serverTextField  = field{weight: 1, usual: 8, slope: 0.2, limit: 64, repeats: 1, stops: true, pieces: true}
)

const saturation = 2 // BM25's k1

// bytesPerWord turns a field's limit into one for text that has few words.
const bytesPerWord = 32

// Index holds one list of one server. It is immutable.
type Index struct {
	server   string
	tools    []indexedTool
	postings postings
}

type indexedTool struct {
	name string
	key  toolKey
}

// NewIndex indexes a server's tools. Each tool's bounds are its own, so none takes room from another.
func NewIndex(server Server, tools []Tool) *Index {
	x, r := &Index{server: server.Name}, reader{known: map[string][]term{}, counts: map[term]uint8{}, frequencies: map[term]float32{}}
	var all []posting
	for i, tool := range tools[:min(len(tools), maxTools)] {
		x.tools = append(x.tools, indexedTool{strings.Clone(tool.Name), ToolID{server.Name, tool.Name}.key()})
		clear(r.frequencies)
		r.read(nameField, tool.Name, tool.Title)
		r.read(descriptionField, tool.Description)
		r.read(parameterField, parameters(tool.InputSchema)...)
		r.read(exampleField, tool.Examples...)
		r.read(serverNameField, server.Name)
		r.read(serverTextField, server.Description)
		if phrase, ok := phraseOf(tool.Name); ok {
			r.frequencies[phrase] = nameField.weight
		}
		for t, frequency := range r.frequencies {
			all = append(all, newPosting(t, i, frequency/(frequency+saturation)))
		}
	}
	x.postings = newPostings(all)
	return x
}

// unqualified returns the NAME of MCP__NAME, if MCP is this server.
func (x *Index) unqualified(name string) string {
	if n := len(x.server); len(name) > n && sameName(name[:n], x.server) && strings.HasPrefix(name[n:], "__") {
		return name[n+2:]
	}
	return ""
}

// reader sums the weighted frequencies of one tool's terms.
type reader struct {
	known       map[string][]term // a word's stem, then its pieces
	counts      map[term]uint8
	frequencies map[term]float32
}

func (r *reader) read(f field, texts ...string) {
	clear(r.counts)
	length, room := 0, f.limit*bytesPerWord
	for _, text := range texts {
		for w := range words(text, room) {
			if length == f.limit {
				break
			}
			if !f.stops && w.stop() {
				continue
			}
			length++
			terms := r.terms(w)
			if !f.pieces {
				terms = terms[:1]
			}
			for _, t := range terms {
				r.counts[t] = min(r.counts[t]+1, f.repeats)
			}
		}
		if room -= len(text); room <= 0 {
			break
		}
	}
	weight := f.weight / (1 - f.slope + f.slope*float32(length)/f.usual)
	for t, count := range r.counts {
		r.frequencies[t] += weight * float32(count)
	}
}

func (r *reader) terms(w word) []term {
	terms, ok := r.known[w.text]
	if !ok {
		terms = append([]term{hash(kindStem, w.root())}, w.pieces()...)
		r.known[w.text] = terms
	}
	return terms
}
