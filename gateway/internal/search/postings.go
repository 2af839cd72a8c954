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
	starts []uint32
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

// probe is a term that may be in the table, and the first posting of its bucket.
type probe struct {
	asked uint8 // its position in the query
	first term
	at    uint32
}

// probe returns those of the terms that pass the filter, in room that has one for each. The tables of a large corpus do
// not fit in the processor's cache, so no branch here waits for a load.
func (t *postings) probe(room []probe, terms []queryTerm) []probe {
	filter, shift, n := t.filter, t.shift%32, 0
	for i := range terms {
		slot := terms[i].term >> shift
		room[n] = probe{asked: uint8(i), at: uint32(slot / 32)}
		n += int(filter[slot/32] >> (slot % 32) & 1)
	}
	for i := range room[:n] {
		p := &room[i]
		p.at = t.starts[p.at]
		p.first = t.all[p.at].term()
	}
	return room[:n]
}

// of returns the postings of a probed term.
func (t *postings) of(wanted term, p probe) []posting {
	rest := t.all[p.at:]
	if p.first < wanted {
		for len(rest) > 0 && rest[0].term() < wanted {
			rest = rest[1:]
		}
	}
	n := 0
	for n < len(rest) && rest[n].term() == wanted {
		n++
	}
	return rest[:n]
}
