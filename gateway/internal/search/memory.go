package search

import (
	"cmp"
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
)

const maxMemoryCounts = 1 << 18

// Memory holds everyone's lessons for one toolset. The zero value is empty. It is safe for concurrent use.
//
// It holds at most 262,144 counts. Up to there, what it advises does not depend on the order of Sets. Beyond, it drops the
// people who were Set longest ago, until they are Set again.
type Memory struct {
	mu      sync.RWMutex
	people  map[personKey]*list.Element
	recent  list.List // of *person, the latest first
	size    int
	tallies map[term][]tally // sorted by tool
	totals  map[toolKey]int  // the sum of each tool's counts
}

type personKey uint64

func keyOfPerson(user string) personKey {
	sum := sha256.Sum256([]byte(user))
	return personKey(binary.BigEndian.Uint64(sum[:]))
}

type person struct {
	key     personKey
	lessons []lesson // sorted
}

type lesson struct {
	tool toolKey
	count
}

func compareLessons(a, b lesson) int {
	if a.term != b.term {
		return cmp.Compare(a.term, b.term)
	}
	return cmp.Compare(a.tool, b.tool)
}

// tally is everyone's counts of one term for one tool. Sums are whole numbers, so that their order cannot show.
type tally struct {
	tool   toolKey
	people []personKey // sorted
	sum    int
	// The evidence of the sum, and of the sum without one person's share.
	full, firm float32
}

// Set replaces a person's lessons with a copy of l; nil removes them.
func (m *Memory) Set(user string, l *Lessons) {
	p := &person{key: keyOfPerson(user)}
	if l != nil {
		p.lessons = make([]lesson, 0, l.size())
		for _, t := range l.tools {
			for _, c := range t.counts {
				p.lessons = append(p.lessons, lesson{t.tool, count{c.term, min(c.n, maxCount)}})
			}
		}
		slices.SortFunc(p.lessons, compareLessons)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.people == nil {
		m.people, m.tallies, m.totals = map[personKey]*list.Element{}, map[term][]tally{}, map[toolKey]int{}
	}
	m.replace(p)
	for m.size > maxMemoryCounts {
		m.replace(&person{key: m.recent.Back().Value.(*person).key})
	}
}

// replace touches only the tallies in which the person's counts changed.
func (m *Memory) replace(p *person) {
	var old []lesson
	if e := m.people[p.key]; e != nil {
		old = m.recent.Remove(e).(*person).lessons
		delete(m.people, p.key)
	}
	if len(p.lessons) > 0 {
		m.people[p.key] = m.recent.PushFront(p)
	}
	m.size += len(p.lessons) - len(old)
	for fresh := p.lessons; len(old)+len(fresh) > 0; {
		switch {
		case len(old) > 0 && len(fresh) > 0 && old[0] == fresh[0]:
			old, fresh = old[1:], fresh[1:]
		case len(fresh) == 0 || len(old) > 0 && compareLessons(old[0], fresh[0]) <= 0:
			m.change(p.key, old[0], -int(old[0].n))
			old = old[1:]
		default:
			m.change(p.key, fresh[0], int(fresh[0].n))
			fresh = fresh[1:]
		}
	}
}

// change adds a person's count to its tally, or with a negative n takes it out.
func (m *Memory) change(who personKey, l lesson, n int) {
	tallies := m.tallies[l.term]
	at, found := findTally(tallies, l.tool)
	if !found {
		tallies = slices.Insert(tallies, at, tally{tool: l.tool})
	}
	t := &tallies[at]
	if place, _ := slices.BinarySearch(t.people, who); n > 0 {
		t.people = slices.Insert(t.people, place, who)
	} else {
		t.people = remove(t.people, place)
	}
	if t.sum += n; t.sum > 0 {
		t.full, t.firm = evidence(t.sum), evidence(t.sum-t.sum/len(t.people))
	} else {
		tallies = remove(tallies, at)
	}
	if m.tallies[l.term] = tallies; len(tallies) == 0 {
		delete(m.tallies, l.term)
	}
	if m.totals[l.tool] += n; m.totals[l.tool] == 0 {
		delete(m.totals, l.tool)
	}
}

func findTally(tallies []tally, tool toolKey) (int, bool) {
	return slices.BinarySearchFunc(tallies, tool, func(t tally, tool toolKey) int { return cmp.Compare(t.tool, tool) })
}

// remove gives back the room of a slice that was once much longer, which the bound on counts would not see.
func remove[T any](s []T, at int) []T {
	if s = slices.Delete(s, at, at+1); len(s) < cap(s)/4 {
		return slices.Clone(s)
	}
	return s
}

// For returns what counts for one person's searches. It follows later Sets.
func (m *Memory) For(user string) Advice { return Advice{m, keyOfPerson(user)} }
