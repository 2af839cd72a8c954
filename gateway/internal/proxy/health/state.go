package health

import (
	"slices"
	"time"
)

// Status is whether a server works.
type Status string

// Unknown is a server that has not been tried, or whose device is still preparing it.
const (
	OK      Status = "ok"
	Failing Status = "failing"
	Unknown Status = "unknown"
)

// State is what one gateway knows of one MCP in one place. Gateways send it to each other.
type State struct {
	MCP string `json:"mcp"`
	// DeviceID is empty in the cloud.
	DeviceID string   `json:"device_id,omitzero"`
	Tried    bool     `json:"tried,omitzero"`
	Failure  *Failure `json:"failure,omitzero"`
	// Since is when the Status last changed, and Recovered is set if it was Failing until then.
	Since     time.Time `json:"since"`
	Recovered bool      `json:"recovered,omitzero"`
	// Answered is when a call last was, and Probed when a probe last succeeded.
	Probed   time.Time `json:"probed,omitzero"`
	Answered time.Time `json:"answered,omitzero"`
}

// Status sums the State up.
func (s State) Status() Status {
	switch {
	case s.Failure == nil && s.Tried:
		return OK
	case s.Failure == nil || s.Failure.Kind == Starting:
		return Unknown
	}
	return Failing
}

// IsOutdatedBy reports whether the server has answered another gateway since this one met its failure.
func (s State) IsOutdatedBy(other State) bool {
	f := s.Failure
	if f == nil || f.IsReported() || other.Status() != OK {
		return false
	}
	return other.Answered.After(f.At) || f.Kind == AtStart && other.Probed.After(f.At)
}

// Merge makes one State of those that several gateways have of a place. A failure at any of them is one of the whole:
// it has the newest cause, and the oldest Since.
func Merge(states ...State) (merged State) {
	ranks := []Status{Unknown, OK, Failing}
	for i, s := range states {
		switch ahead := slices.Index(ranks, s.Status()) - slices.Index(ranks, merged.Status()); {
		case i == 0 || ahead > 0:
			merged = s
		case ahead < 0:
		case s.Status() == OK && (s.Recovered || merged.Recovered):
			if !merged.Recovered || s.Recovered && s.Since.After(merged.Since) {
				merged = s
			}
		default:
			if s.Since.Before(merged.Since) {
				merged.Since = s.Since
			}
			if s.Failure != nil && (merged.Failure == nil || s.Failure.At.After(merged.Failure.At)) {
				merged.Failure = s.Failure
			}
		}
	}
	if f := merged.Failure; f != nil && f.Kind == InCall && slices.ContainsFunc(states, func(s State) bool { return s.Probed.After(f.At) }) {
		relisted := *f
		relisted.Relisted, merged.Failure = true, &relisted
	}
	return merged
}

// Count is how many calls have ended at one target of an MCP, and how many of them its server or its device failed.
type Count struct {
	MCP    string `json:"mcp"`
	Target string `json:"target"`
	Calls  int64  `json:"calls"`
	Errors int64  `json:"errors"`
}

// States returns those of one MCP, or with none of all. Each MCP has one for the cloud, whether or not it runs there.
func (t *Tracker) States(mcp string) (states []State) {
	for name, r := range t.recipes() {
		if mcp != "" && name != mcp {
			continue
		}
		places := 1
		for range r.places.Range {
			places++
		}
		states = slices.Grow(states, places)
		if _, tried := r.places.Load(""); !tried {
			states = append(states, State{MCP: name, Since: r.since})
		}
		for _, known := range r.places.Range {
			p := known.(*place)
			p.mu.Lock()
			state := p.state
			p.mu.Unlock()
			if answered := p.answered.Load(); answered != 0 {
				state.Answered = time.Unix(0, answered)
			}
			states = append(states, state)
		}
	}
	return states
}

// Began returns when this gateway first had an MCP's recipe.
func (t *Tracker) Began(mcp string) (began time.Time) {
	if r := t.recipes()[mcp]; r != nil {
		began = r.since
	}
	return began
}

// Counts returns those of one user's calls, or with no user of everyone's.
func (t *Tracker) Counts(user string) (counts []Count) {
	for name, r := range t.recipes() {
		for key, known := range r.counters.Range {
			if key, c := key.(counterKey), known.(*counter); key.user == user {
				failed := c.errors.Load() // Read first, it is never more than the calls.
				counts = append(counts, Count{name, key.target, c.calls.Load(), failed})
			}
		}
	}
	return counts
}
