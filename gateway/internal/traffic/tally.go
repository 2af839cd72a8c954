package traffic

import (
	"cmp"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Span is a stretch of time that ends now, in equal steps.
type Span struct {
	Step  time.Duration
	Steps int
}

// The spans that are counted.
var (
	Hour = Span{time.Minute, 60}
	Day  = Span{30 * time.Minute, 48}
	Week = Span{3 * time.Hour, 56}
)

// Start returns when the span's first step begins.
func (s Span) Start(now time.Time) time.Time {
	return now.Truncate(s.Step).Add(-time.Duration(s.Steps-1) * s.Step)
}

// Latencies fall into bins that grow by a third of a doubling, from the shortest to over an hour.
const (
	shortest    = 50 * time.Microsecond
	perDoubling = 3
	bins        = 27 * perDoubling
)

// Step counts the calls that began in one step of a span.
type Step struct {
	// Calls counts all. Failed are those that the server or its device failed, and Errors those that the server answered
	// with an error of its own. Refused are those that got no answer for any other reason, such as policy.
	Calls, Failed, Errors, Refused int
	latencies                      [bins]uint32
}

func (s *Step) count(entry *store.AuditEntry) {
	calls := cmp.Or(entry.Count, 1)
	s.Calls += calls
	switch {
	case entry.Reason != "":
		s.Failed += calls
		return
	case entry.Outcome == observe.Errored:
		s.Errors += calls
	case entry.Outcome != observe.OK && entry.Outcome != mcpwire.ResultInputRequired:
		s.Refused += calls
		return
	}
	if !audit.AskedForApproval(entry) { // That wait is a person's.
		s.latencies[min(int(perDoubling*math.Log2(float64(max(entry.Duration, shortest))/float64(shortest))), bins-1)]++
	}
}

// Add counts the calls of another step too.
func (s *Step) Add(other Step) {
	s.Calls, s.Failed, s.Errors, s.Refused = s.Calls+other.Calls, s.Failed+other.Failed, s.Errors+other.Errors, s.Refused+other.Refused
	for bin, count := range other.latencies {
		s.latencies[bin] += count
	}
}

// Latency returns the time within which a share of the answers came, to about 12%. It is 0 if there were none.
func (s Step) Latency(share float64) time.Duration {
	var answers, seen float64
	for _, count := range s.latencies {
		answers += float64(count)
	}
	for bin, count := range s.latencies {
		seen += float64(count)
		if count > 0 && seen >= share*answers {
			return time.Duration(float64(shortest) * math.Exp2((float64(bin)+0.5)/perDoubling))
		}
	}
	return 0
}

// tally holds the steps in which there were calls.
type tally map[slot]*Step

type slot struct {
	mcp   string
	span  Span
	start int64
}

func (t tally) count(entry *store.AuditEntry, now time.Time) {
	for _, span := range [...]Span{Week, Day, Hour} {
		if entry.Time.Before(span.Start(now)) {
			return
		}
		at := slot{entry.MCP, span, entry.Time.Truncate(span.Step).Unix()}
		if t[at] == nil {
			at.mcp = strings.Clone(at.mcp) // It shares its bytes with the whole entry.
			t[at] = &Step{}
		}
		t[at].count(entry)
	}
}

func (t tally) prune(now time.Time) {
	maps.DeleteFunc(t, func(at slot, _ *Step) bool { return at.start < at.span.Start(now).Unix() })
}

func (t tally) steps(mcp string, span Span, now time.Time) []Step {
	steps := make([]Step, span.Steps)
	for i := range steps {
		if counted := t[slot{mcp, span, span.Start(now).Add(time.Duration(i) * span.Step).Unix()}]; counted != nil {
			steps[i] = *counted
		}
	}
	return steps
}
