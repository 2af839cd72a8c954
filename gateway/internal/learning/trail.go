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

// Search is one that no call has followed yet.
type Search struct {
	toolset string
	query   search.Query
	shown   []search.ToolID
	at      time.Time
}

// Trail holds one session's latest searches, in memory only. The zero value is ready.
type Trail struct {
	mu       sync.Mutex
	searches []Search
}

// Add notes a search, and the tools that it showed.
func (t *Trail) Add(toolset string, query search.Query, shown []search.ToolID, now time.Time) {
	if query.Empty() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.searches) == maxTrail {
		t.searches = slices.Delete(t.searches, 0, 1)
	}
	t.searches = append(t.searches, Search{toolset, query, shown, now})
}

// Take returns the searches on a toolset that came shortly before a call began, and forgets all that came before.
func (t *Trail) Take(toolset string, began time.Time) (recent []Search) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := func(s Search) bool { return s.toolset == toolset && !s.at.After(began) }
	for _, s := range t.searches {
		if before(s) && began.Sub(s.at) <= maxTrailAge {
			recent = append(recent, s)
		}
	}
	t.searches = slices.DeleteFunc(t.searches, before)
	return recent
}
