package search

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json"
)

const (
	maxPersonCounts = 4096
	maxToolCounts   = 256 // more than one query has cues
)

// A search is worth searchWorth to each of its terms if it has one word, and less if it has more. However often one
// person repeats it, a count weighs no more than maxCount. It is kept beyond that, so that a mistake can be taken back alone.
const (
	searchWorth = 12
	missedWorth = 2 // times as much
	maxCount    = 16
)

// Lessons is what one person taught one toolset: for each tool, counts of the terms with which they looked for it. It
// holds at most 4,096 counts. The zero value is empty. It is not safe for concurrent use.
type Lessons struct {
	tools []toolLessons // the one taught longest ago first
}

type toolLessons struct {
	tool   toolKey
	counts []count // by term, which is in no order of any query; never changed in place
}

type count struct {
	term term
	n    uint8
}

func byTerm(a, b count) int { return cmp.Compare(a.term, b.term) }

// Teach records that a search led to a call of a tool. One that missed the tool teaches more.
func (l *Lessons) Teach(q Query, tool ToolID, missed bool) {
	if len(q.cues) == 0 {
		return
	}
	worth := searchWorth / math.Sqrt(float64(q.telling.count()))
	if missed {
		worth *= missedWorth
	}
	counts := make([]count, len(q.cues))
	for i, c := range q.cues {
		counts[i] = count{c.term, min(uint8(math.Round(worth)), maxCount)}
	}
	slices.SortFunc(counts, byTerm)
	l.Add(&Lessons{[]toolLessons{{tool.key(), counts}}})
}

// Add merges newer lessons into l. At a tool's bound its weakest old counts give way, and at the person's the tools that
// were taught longest ago.
func (l *Lessons) Add(more *Lessons) {
	if more == nil {
		return
	}
	fresh, places := slices.Clone(more.tools), make(map[toolKey]int, len(more.tools))
	for i, t := range fresh {
		places[t.tool] = i
	}
	// A new slice, so that a copy of a Lessons stays as it was.
	tools := make([]toolLessons, 0, len(l.tools)+len(fresh))
	for _, t := range l.tools {
		if at, again := places[t.tool]; again {
			fresh[at].counts = mergeCounts(t.counts, fresh[at].counts)
		} else {
			tools = append(tools, t)
		}
	}
	tools = append(tools, fresh...)
	for i, total := len(tools)-1, 0; i >= 0; i-- {
		if total += len(tools[i].counts); total > maxPersonCounts {
			tools = slices.Delete(tools, 0, i+1)
			break
		}
	}
	l.tools = tools
}

func (l *Lessons) size() (n int) {
	for _, t := range l.tools {
		n += len(t.counts)
	}
	return n
}

// Subtract takes back what was taught by mistake. No count falls below nothing.
func (l *Lessons) Subtract(less *Lessons) {
	if len(less.tools) == 0 {
		return
	}
	wrong := make(map[toolKey][]count, len(less.tools))
	for _, t := range less.tools {
		wrong[t.tool] = t.counts
	}
	var tools []toolLessons
	for _, t := range l.tools {
		if counts := subtractCounts(t.counts, wrong[t.tool]); len(counts) > 0 {
			tools = append(tools, toolLessons{t.tool, counts})
		}
	}
	l.tools = tools
}

func subtractCounts(counts, less []count) (left []count) {
	for _, c := range counts {
		if at, found := slices.BinarySearchFunc(less, c, byTerm); found {
			c.n -= min(c.n, less[at].n)
		}
		if c.n > 0 {
			left = append(left, c)
		}
	}
	return left
}

func mergeCounts(old, fresh []count) []count {
	merged, others := slices.Clone(fresh), []count(nil)
	for _, c := range old {
		if at, found := slices.BinarySearchFunc(merged, c, byTerm); found {
			merged[at].n = uint8(min(int(merged[at].n)+int(c.n), math.MaxUint8))
		} else {
			others = append(others, c)
		}
	}
	if room := maxToolCounts - len(merged); len(others) > room {
		slices.SortStableFunc(others, func(a, b count) int { return cmp.Compare(b.n, a.n) })
		others = others[:room]
	}
	merged = append(merged, others...)
	slices.SortFunc(merged, byTerm)
	return merged
}

// storedLessons is the stored format. Each tool is its key in 8 bytes, then for each term 4 bytes and a count in 1, all
// big-endian.
type storedLessons struct {
	Version int      `json:"version"`
	Tools   [][]byte `json:"tools"`
}

const lessonsVersion, keyBytes, countBytes = 1, 8, 5

// MarshalJSON writes the stored format.
func (l Lessons) MarshalJSON() ([]byte, error) {
	stored := storedLessons{Version: lessonsVersion}
	for _, t := range l.tools {
		packed := binary.BigEndian.AppendUint64(nil, uint64(t.tool))
		for _, c := range t.counts {
			packed = append(binary.BigEndian.AppendUint32(packed, uint32(c.term)), c.n)
		}
		stored.Tools = append(stored.Tools, packed)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads the stored format, and holds what it reads to the bounds. It leaves l alone if it fails.
func (l *Lessons) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var stored storedLessons
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("read a search's lessons: %w", err)
	}
	if stored.Version != lessonsVersion {
		return fmt.Errorf("a search's lessons have version %d, and this build reads %d: upgrade Fentaris", stored.Version, lessonsVersion)
	}
	var read Lessons
	total, seen := 0, map[toolKey]bool{}
	for _, packed := range stored.Tools {
		t, ok := unpack(packed)
		if total += len(t.counts); !ok || seen[t.tool] || total > maxPersonCounts {
			return errors.New("a search's lessons are damaged")
		}
		read.tools, seen[t.tool] = append(read.tools, t), true
	}
	*l = read
	return nil
}

func unpack(packed []byte) (t toolLessons, ok bool) {
	if size := len(packed) - keyBytes; size <= 0 || size%countBytes != 0 || size > maxToolCounts*countBytes {
		return t, false
	}
	t.tool = toolKey(binary.BigEndian.Uint64(packed))
	for b := range slices.Chunk(packed[keyBytes:], countBytes) {
		c := count{term(binary.BigEndian.Uint32(b)), b[countBytes-1]}
		if c.n == 0 || len(t.counts) > 0 && c.term <= t.counts[len(t.counts)-1].term {
			return t, false
		}
		t.counts = append(t.counts, c)
	}
	return t, true
}
