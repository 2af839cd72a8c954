package search

import (
	"math"
	"sync"
)

// Part is what one caller may see of an index: the ascending positions of its tools.
type Part struct {
	Index *Index
	Tools []int
}

// Corpus is all that one caller may see. It is immutable, and shares its indexes with other corpora.
//
// It numbers the tools of all its indexes in a row, seen or not.
type Corpus struct {
	parts         []part
	visible       []uint64 // a bit for each number
	listed, shown int

	byKey func() keyedTools // made by the first search that has lessons
}

type part struct {
	index   *Index
	first   int // the number of its first tool
	partial bool
	// A server holds a term at half strength if its visible tools' strengths add up to this.
	saturation float32
}

// keyedTools finds the visible tools that lessons name.
type keyedTools struct {
	numbers map[toolKey]int32
	twins   [][2]int32 // a tool, and an earlier one with the same key
}

// NewCorpus joins parts. It keeps none of their slices.
func NewCorpus(parts []Part) *Corpus {
	c := &Corpus{parts: make([]part, len(parts))}
	for i, p := range parts {
		c.parts[i] = part{index: p.Index, first: c.listed}
		c.listed += len(p.Index.tools)
	}
	c.visible = make([]uint64, c.listed/64+1)
	for i, p := range parts {
		before := c.shown
		for _, tool := range p.Tools {
			if n := c.parts[i].first + tool; tool >= 0 && tool < len(p.Index.tools) && !c.shows(n) {
				c.visible[n/64] |= 1 << (n % 64)
				c.shown++
			}
		}
		shown := c.shown - before
		c.parts[i].partial = shown < len(p.Index.tools)
		c.parts[i].saturation = float32(serverSaturation * math.Pow(float64(shown), serverSlope))
	}
	c.byKey = sync.OnceValue(c.keyTools)
	return c
}

func (c *Corpus) shows(number int) bool { return c.visible[uint(number)/64]>>(uint(number)%64)&1 != 0 }

// rarity is BM25's inverse document frequency of a term that so many tools hold.
func (c *Corpus) rarity(holders int) float64 {
	return math.Log(float64(c.shown+1) / (float64(holders) + 0.5))
}

func (c *Corpus) keyTools() keyedTools {
	k := keyedTools{numbers: make(map[toolKey]int32, c.shown)}
	for _, p := range c.parts {
		for i, tool := range p.index.tools {
			if !c.shows(p.first + i) {
				continue
			}
			if earlier, ok := k.numbers[tool.key]; ok {
				k.twins = append(k.twins, [2]int32{int32(p.first + i), earlier})
			} else {
				k.numbers[tool.key] = int32(p.first + i)
			}
		}
	}
	return k
}
