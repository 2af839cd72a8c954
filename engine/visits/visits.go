// Package visits counts confined servers' tries at hosts, in either role, and says when the counts should be passed on.
// A server may try millions of names, so there is a bound on how many are told apart. Every try is counted.
package visits

import (
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	// firstWait is how long a source's first counts are gathered. Each further wait is twice as long.
	firstWait = time.Second
	// Between two takes, one source may name so many hosts. Neither kind can take the other's room.
	maxAllowed, maxRefused = 256, 64
	// All sources together may name maxNamed of each kind. Those beyond maxSources are counted for their MCP alone.
	maxNamed, maxSources = 50_000, 50_000
)

// Source is whose tries are counted together.
type Source struct{ MCP, User, Device string }

// Count is a number of tries.
type Count struct {
	Source
	// Host is "" for all that there was no room to name.
	Host    string
	Allowed bool
	Tries   int
}

// Tally is safe for concurrent use.
type Tally struct {
	longest time.Duration
	due     syncs.Signal

	mu      sync.Mutex
	sources map[Source]*source
	ripe    map[Source]bool
	// named counts the hosts that are held, by whether they were allowed.
	named map[bool]int
}

type source struct {
	// tries is by whether the host was allowed, and then by host. It is nil after a take.
	tries map[bool]map[string]int
	takes int
	// timer ends the wait for company or, with no tries, the memory of the source.
	timer *time.Timer
}

// NewTally returns a Tally in which no count waits for longer than longest to be due.
func NewTally(longest time.Duration) *Tally {
	return &Tally{longest: longest, due: syncs.NewSignal(), sources: map[Source]*source{}, ripe: map[Source]bool{}, named: map[bool]int{}}
}

// Add never blocks.
func (t *Tally) Add(c Count) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sources[c.Source] == nil && len(t.sources) >= maxSources {
		c.Source = Source{MCP: c.MCP}
	}
	s := t.sources[c.Source]
	if s == nil {
		s = &source{}
		s.timer = time.AfterFunc(t.longest, func() { t.ripen(c.Source, s) })
		t.sources[c.Source] = s
	}
	if s.tries == nil {
		s.tries = map[bool]map[string]int{true: {}, false: {}}
		s.timer.Reset(syncs.Backoff(firstWait, t.longest, s.takes))
	}
	tries, room := s.tries[c.Allowed], maxRefused
	if c.Allowed {
		room = maxAllowed
	}
	if _, known := tries[c.Host]; !known && (len(tries) >= room || t.named[c.Allowed] >= maxNamed) {
		c.Host = ""
	}
	if _, known := tries[c.Host]; !known {
		t.named[c.Allowed]++
	}
	tries[strings.Clone(c.Host)] += c.Tries // It may be a slice of a whole request.
}

func (t *Tally) ripen(of Source, s *source) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.sources[of] != s:
	case s.tries == nil:
		delete(t.sources, of)
	default:
		t.ripe[of] = true
		t.due.Raise()
	}
}

// Due is raised when Take has something to return.
func (t *Tally) Due() syncs.Signal { return t.due }

// Take returns and forgets the counts that are due, or with all every count, in no fixed order.
func (t *Tally) Take(all bool) (counts []Count) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if all {
		for of, s := range t.sources {
			t.ripe[of] = s.tries != nil
		}
	}
	for of, ripe := range t.ripe {
		if !ripe {
			continue
		}
		s := t.sources[of]
		for allowed, hosts := range s.tries {
			t.named[allowed] -= len(hosts)
			for host, tries := range hosts {
				counts = append(counts, Count{of, host, allowed, tries})
			}
		}
		s.tries, s.takes = nil, s.takes+1
		s.timer.Reset(t.longest)
	}
	clear(t.ripe)
	return counts
}
