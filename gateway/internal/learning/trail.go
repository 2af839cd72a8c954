package learning

import (
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

// A call teaches at most so many searches, and none that is older.
const (
	maxTrail    = 8
	maxTrailAge = 15 * time.Minute
)

// Change is what one call does to its caller's lessons.
type Change struct {
	taught, retracted search.Lessons
	made              bool
}

// step is one search.
type step struct {
	toolset string
	query   search.Query
	shown   []search.ToolID
	at      time.Time
	// led is the tool that it has been taught to, once a call has followed.
	led search.ToolID
}

func (s *step) shows(tool search.ToolID) bool { return slices.Contains(s.shown, tool) }

// rank is greatest for a tool that was not shown.
func (s *step) rank(tool search.ToolID) uint { return uint(slices.Index(s.shown, tool)) }

func (s *step) followed() bool { return s.led != search.ToolID{} }

// Trail holds one session's latest searches, in memory only. The zero value is ready.
type Trail struct {
	mu    sync.Mutex
	steps []step
}

// Add notes a search, and the tools that it showed. What earlier searches have taught then stands.
func (t *Trail) Add(toolset string, query search.Query, shown []search.ToolID, now time.Time) {
	if query.Empty() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.steps = slices.DeleteFunc(t.steps, func(s step) bool { return s.toolset == toolset && s.followed() }); len(t.steps) == maxTrail {
		t.steps = slices.Delete(t.steps, 0, 1)
	}
	t.steps = append(t.steps, step{toolset: toolset, query: query, shown: shown, at: now})
}

// Follow takes a call that has worked. It teaches the searches between the last call and its own beginning.
//
// A model may search for each step of a task, and only then call. So a search that a later call suits better is taught
// anew, and so are the misses that led up to it.
func (t *Trail) Follow(toolset string, called search.ToolID, began time.Time) (change Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leadsUp := false
	for i := range slices.Backward(t.steps) {
		s := &t.steps[i]
		if s.toolset != toolset || s.at.After(began) || began.Sub(s.at) > maxTrailAge {
			continue
		}
		if s.followed() {
			if leadsUp = t.suitsBetter(s, called) || leadsUp && !s.shows(s.led); !leadsUp || s.led == called {
				continue
			}
			change.retracted.Teach(s.query, s.led, !s.shows(s.led))
		}
		change.taught.Teach(s.query, called, !s.shows(called))
		s.led, change.made = called, true
	}
	return change
}

// suitsBetter reports whether a search showed a tool above the one that it led to, and is not what found that one.
func (t *Trail) suitsBetter(s *step, called search.ToolID) bool {
	return s.rank(called) < s.rank(s.led) && (!s.shows(s.led) || slices.ContainsFunc(t.steps, func(other step) bool {
		return other.toolset == s.toolset && other.led == s.led && other.rank(s.led) < s.rank(s.led)
	}))
}
