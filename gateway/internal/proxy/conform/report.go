package conform

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// These bound what is said of one definition or result.
const (
	maxChanges   = 4
	maxNameBytes = 40
)

// Report says what was wrong with one value. It names members, and quotes none of their content. A nil Report keeps nothing.
type Report struct {
	// of is the outline of that value, if it has one.
	of      mcpwire.Outline
	changes []change
	// lacks is the last needed member that was not usable, and cause the part that is to blame for the next one left out.
	lacks, cause string
}

type change struct{ path, what string }

func (r *Report) outline() mcpwire.Outline {
	if r == nil {
		return mcpwire.Outline{}
	}
	return r.of
}

func (r *Report) mark() int {
	if r == nil {
		return 0
	}
	return len(r.changes)
}

// changed notes that a member was replaced or left out. What has been noted since the mark lies within it.
func (r *Report) changed(mark int, name string, was, now jsontext.Value) {
	switch {
	case r == nil:
	case len(r.changes) > mark && now != nil:
		for i := mark; i < len(r.changes); i++ {
			r.changes[i].path = strings.TrimSuffix(redact.Clip(name, maxNameBytes)+"."+r.changes[i].path, ".")
		}
	case was == nil:
		r.say(mark, name, "was missing")
	case was.Kind() == 'n':
		r.say(mark, name, "was null")
	case now == nil && r.cause != "":
		r.say(mark, name, "is left out, since clients may fail on its "+r.cause)
		r.cause = ""
	case now == nil:
		r.say(mark, name, "is left out, since clients would refuse it")
	default:
		r.say(mark, name, "had the wrong form")
	}
}

// say puts one change in the place of those since the mark.
func (r *Report) say(mark int, path, what string) {
	if r != nil && mark < maxChanges {
		r.changes = append(r.changes[:mark], change{redact.Clip(path, maxNameBytes), what})
	}
}

func (r *Report) rewind(mark int) {
	if r != nil {
		r.changes = r.changes[:mark]
	}
}

func (r *Report) blame(part string) {
	if r != nil {
		r.cause = part
	}
}

func (r *Report) refuse(name string) {
	if r != nil {
		r.lacks = name
	}
}

// Changes says what was mended or left out, or is "".
func (r *Report) Changes() string {
	var said []string
	for _, c := range r.changes {
		if text := strings.TrimSpace(c.path + " " + c.what); !slices.Contains(said, text) {
			said = append(said, text)
		}
	}
	return strings.Join(said, "; ")
}

// Refusal says why a definition could not be mended.
func (r *Report) Refusal() string {
	if r.lacks == "" {
		return "its definition is not an object"
	}
	return "its " + r.lacks + " is not valid, and has no one meaning"
}
