package search

import (
	"math/bits"
	"slices"
)

// posting says how strongly one tool holds one term. From the top, its bits are the term, the tool and the strength.
type posting uint64

const (
	strengthBits = 10
	fullStrength = 1<<strengthBits - 1
	maxTools     = 1 << (32 - strengthBits)
)

// newPosting takes a strength between 0 and 1.
func newPosting(t term, tool int, strength float32) posting {
	return posting(t)<<32 | posting(tool)<<strengthBits | posting(max(1, strength*fullStrength))
}

func (p posting) term() term        { return term(p >> 32) }
func (p posting) tool() int         { return int(uint32(p) >> strengthBits) }
func (p posting) strength() float32 { return float32(int32(p & fullStrength)) }

// postings is a table by term. A search asks hundreds of tables for each term and most lack it, so it is built to say no
// quickly.
type postings struct {
	all []posting // sorted
	// A term's top bits choose a bit of the filter. Each word of that is a bucket, whose postings begin at its start.
	filter []uint32
	starts []uint32 // and one more for the end
	shift  uint8
}

func newPostings(all []posting) postings {
	slices.Sort(all)
	terms := 0
	for i, p := range all {
		if i == 0 || p.term() != all[i-1].term() {
			terms++
		}
	}
	width := min(bits.Len(uint(terms/2)), 24)
	t := postings{all: slices.Clone(all), filter: make([]uint32, 1<<width), starts: make([]uint32, 1<<width+1), shift: uint8(32 - 5 - width)}
	for _, p := range all {
		slot := p.term() >> t.shift
		t.filter[slot/32] |= 1 << (slot % 32)
		t.starts[slot/32+1]++
	}
	for i := range t.filter {
		t.starts[i+1] += t.starts[i]
	}
	return t
}

// find appends the runs of those terms that the table holds, in their order.
func (t *postings) find(runs []run, terms []queryTerm) []run {
	// Which terms pass the filter cannot be predicted, so this loop has no branch on it.
	first := len(runs)
	runs = slices.Grow(runs, len(terms))
	passed, n := runs[first:first+len(terms)], 0
	filter, shift := t.filter, t.shift%32
	for i := range terms {
		slot := terms[i].term >> shift
		passed[n].term = uint32(i)
		n += int(filter[slot/32] >> (slot % 32) & 1)
	}
	for _, r := range passed[:n] {
		wanted := terms[r.term].term
		at := wanted >> shift / 32
		from, end := t.starts[at], t.starts[at+1]
		for from < end && t.all[from].term() < wanted {
			from++
		}
		to := from
		for to < end && t.all[to].term() == wanted {
			to++
		}
		if to > from {
			runs = append(runs, run{r.term, from, to})
		}
	}
	return runs
}
