package govern

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// maxEditions bounds the earlier editions of one limit that a call is checked against.
const maxEditions = 16

// An edition is a limit with one value of calls and per. Each has counters of its own, under policy.Rule.Key, which is
// where gateways of every release count.
type edition struct {
	key string
	per time.Duration
	// replaced is zero while the served catalog has it.
	replaced time.Time
}

// mayBeOpen reports whether a window of the edition, cut to per, can still be open.
func (e edition) mayBeOpen(now time.Time, per time.Duration) bool {
	return e.replaced.IsZero() || now.Sub(e.replaced)-live.Lag < min(e.per, per)
}

// Editions remembers what limits were before they were edited, so that their counts still hold.
type Editions struct {
	mu      sync.Mutex
	byScope map[string][]edition
}

// scopeOf names what a limit counts, whatever its calls and per.
func scopeOf(rule *policy.Rule) string {
	matches := *rule.Rule
	matches.Calls, matches.Per = 0, 0
	return (&policy.Rule{Rule: &matches, Policy: rule.Policy}).Key()
}

// FollowEditions reads the limits of recent catalog versions, and then follows each change.
func FollowEditions(ctx context.Context, served *live.Catalog) (*Editions, error) {
	e := &Editions{byScope: map[string][]edition{}}
	served.OnChange(func(old, next *live.Snapshot) {
		e.add(old.Catalog, time.Now())
		e.add(next.Catalog, time.Time{})
	})
	current := served.Current()
	for past, err := range served.StillCounting(ctx, current) {
		if err != nil {
			return nil, err
		}
		e.add(past.Catalog, past.Replaced)
	}
	e.add(current.Catalog, time.Time{})
	return e, nil
}

// add takes in the limits of a catalog that is later than any before it.
func (e *Editions) add(cat *catalog.Catalog, replaced time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, written := range cat.Policies {
		for i := range written.Rules {
			rule := &policy.Rule{Rule: &written.Rules[i], Policy: name}
			if rule.Effect != catalog.Limit {
				continue
			}
			scope, latest := scopeOf(rule), edition{rule.Key(), time.Duration(rule.Per), replaced}
			e.byScope[scope] = append(slices.DeleteFunc(e.byScope[scope], func(known edition) bool { return known.key == latest.key }), latest)
		}
	}
	now := time.Now()
	for scope, editions := range e.byScope {
		e.byScope[scope] = slices.DeleteFunc(editions, func(known edition) bool { return !known.mayBeOpen(now, known.per) })
		if len(e.byScope[scope]) == 0 {
			delete(e.byScope, scope)
		}
	}
}

// earlier returns the editions of a limit that are not among those in force, and may have a window open. Nil
// Editions know of none.
func (e *Editions) earlier(rule *policy.Rule, inForce []string, now time.Time) (found []edition) {
	if e == nil {
		return nil
	}
	scope := scopeOf(rule)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, known := range e.byScope[scope] {
		if known.mayBeOpen(now, time.Duration(rule.Per)) && !slices.Contains(inForce, known.key) {
			found = append(found, known)
		}
	}
	return found[max(0, len(found)-maxEditions):]
}
