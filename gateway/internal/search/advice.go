package search

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

const (
	// quorum is how many people must have used a term, for any visible tool, before it counts for others.
	quorum = 3

	lessonWeight   = 0.57 // against descriptions
	spreadDiscount = 1.0 / 3
	countUnit      = 2.7 // what one search of twenty words is worth
	// usualTotal is the sum of a tool's counts at which they have their weight. No tool's is taken for less than leastTotal.
	usualTotal, leastTotal = 800.0, 20

	// describedShare is how much of a query a tool must hold to describe itself so.
	describedShare = 0.6
	// loneShare is the most that one person's word adds, as a part of the best score.
	loneShare = 0.9
)

// evidence grows ever more slowly with a count.
func evidence(n int) float32 { return float32(math.Log1p(float64(n) / countUnit)) }

// Advice is a memory as one person sees it. The zero value advises nothing.
type Advice struct {
	memory *Memory
	person personKey
}

// learned is what lessons say of one tool for one query. The firm part leaves out one person for each term, unless the
// asker taught it too.
type learned struct {
	full, firm       float32
	words, firmWords wordSet
	tool             toolKey
}

// vote is what lessons say of one visible tool for one term.
type vote struct {
	number     int32
	full, firm float32
	tool       toolKey
}

// recall fills in s.learned and s.spreads.
func (a Advice) recall(s *search, c *Corpus, q Query) {
	m := a.memory
	if m == nil {
		return
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.size == 0 {
		return
	}
	var own []lesson
	if e := m.people[a.person]; e != nil {
		own = e.Value.(*person).lessons
	}
	keyed := c.byKey()
	s.learned = zeroed(s.learned, c.listed)
	for _, cue := range q.cues {
		tallies := m.tallies[cue.term]
		spread := s.poll(tallies, keyed)
		s.count(cue, spread)
		if cue.whole {
			s.spreads[cue.word] = float32(spread)
		}
		if spread == 0 {
			tallies = nil
		}
		s.pollOwn(own, cue.term, tallies, keyed)
		s.count(cue, max(spread, len(s.votes)))
	}
	// Lessons keep pace with descriptions, whose scores grow with the corpus.
	weight := lessonWeight * c.rarity(1)
	for i := range s.learned {
		if l := &s.learned[i]; l.full > 0 {
			// A tool that is called often gathers every word, as a long description does.
			scale := float32(weight * math.Sqrt(math.Sqrt(usualTotal/float64(leastTotal+m.totals[l.tool]))))
			l.full, l.firm = l.full*scale, l.firm*scale
		}
	}
	for _, twins := range keyed.twins {
		s.learned[twins[0]] = s.learned[twins[1]]
	}
}

// poll sets s.votes to a term's tallies for visible tools, and returns over how many tools they spread. All the tools for
// which only one and the same person used it count as one, so that nobody can make a word worthless. Without a quorum there
// are no votes, and the spread is 0.
func (s *search) poll(tallies []tally, keyed keyedTools) (spread int) {
	s.votes = s.votes[:0]
	var loners [16]uint64 // a bit for each, by key; in a crowd a few share one
	people := make([]personKey, 0, quorum)
	for i := range tallies {
		t := &tallies[i]
		number, visible := keyed.numbers[t.tool]
		if !visible {
			continue
		}
		s.votes = append(s.votes, vote{number, t.full, t.firm, t.tool})
		if len(t.people) > 1 {
			spread++
		} else {
			loners[t.people[0]/64%16] |= 1 << (t.people[0] % 64)
		}
		for j := 0; len(people) < quorum && j < len(t.people); j++ {
			if !slices.Contains(people, t.people[j]) {
				people = append(people, t.people[j])
			}
		}
	}
	if len(people) < quorum {
		s.votes = s.votes[:0]
		return 0
	}
	for _, set := range loners {
		spread += bits.OnesCount64(set)
	}
	return spread
}

// pollOwn sets s.votes to what the asker's own lessons add to the tallies that were counted. They need no quorum and are
// firm, but do not count twice: one person's few searches are a poorer guide than everyone's, even for that person.
func (s *search) pollOwn(own []lesson, t term, counted []tally, keyed keyedTools) {
	s.votes = s.votes[:0]
	at, _ := slices.BinarySearchFunc(own, t, func(l lesson, t term) int { return cmp.Compare(l.term, t) })
	for ; at < len(own) && own[at].term == t; at++ {
		l := own[at]
		number, visible := keyed.numbers[l.tool]
		if !visible {
			continue
		}
		if i, found := findTally(counted, l.tool); found {
			s.votes = append(s.votes, vote{number, 0, counted[i].full - counted[i].firm, l.tool})
		} else {
			s.votes = append(s.votes, vote{number, evidence(int(l.n)), evidence(int(l.n)), l.tool})
		}
	}
}

// count adds s.votes to s.learned. A term that spreads over many tools says little of each.
func (s *search) count(c cue, spread int) {
	var word wordSet
	if c.whole {
		word = 1 << c.word
	}
	weight := c.weight / float32(math.Sqrt(float64(max(spread, 1))))
	for _, v := range s.votes {
		l := &s.learned[v.number]
		l.tool, l.full, l.firm, l.words = v.tool, l.full+weight*v.full, l.firm+weight*v.firm, l.words|word
		if v.firm > 0 {
			l.firmWords |= word
		}
	}
}

// addLessons adds what was learned to the scores.
//
// Where a tool describes itself as the query does, only firm lessons count, and only for a tool that was taught as many of
// the words. So one person cannot displace that tool for others, and "delete issue" does not bring the much used
// create_issue first. Elsewhere one person's word counts too, but for less than the best score.
func (s *search) addLessons(q Query) {
	most, best := 0, float32(0)
	for i := range s.tools {
		if tool, l := &s.tools[i], &s.learned[i]; (tool.words|l.firmWords)&q.telling != 0 {
			most, best = max(most, (tool.words&q.telling).count()), max(best, tool.score+l.firm)
		}
	}
	described := float64(most) > describedShare*float64(q.telling.count())
	for i := range s.tools {
		switch tool, l := &s.tools[i], &s.learned[i]; {
		case l.full == 0:
		case !described:
			lone := l.full - l.firm
			if best > 0 {
				lone = min(lone, loneShare*best)
			}
			tool.words |= l.words
			tool.score += l.firm + lone
		case (l.firmWords & q.telling).count() >= most:
			tool.words |= l.firmWords
			tool.score += l.firm
		}
	}
}
