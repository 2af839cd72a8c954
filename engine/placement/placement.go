// Package placement decides where an MCP runs for a subject: on which target, on which of its devices, and so what
// each device should hold. A placement grants no access. The package does no I/O and reads no clock.
package placement

import (
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// Table is the compiled placements of one catalog. It is safe for concurrent use.
type Table struct {
	catalog *catalog.Catalog
	byKey   map[key]*catalog.Placement
	byMCP   map[string][]*catalog.Placement
	// byTarget lists the placements that name each target.
	byTarget map[string][]*catalog.Placement
	// bySelector lists the targets that have a pool or name selector. Device names are in lower case.
	bySelector map[catalog.Selector][]string
}

type holder struct {
	scope catalog.Scope
	name  string
}

type key struct {
	mcp string
	holder
}

// Compile indexes the placements of a sealed catalog.
func Compile(cat *catalog.Catalog) *Table {
	t := &Table{
		catalog:    cat,
		byKey:      make(map[key]*catalog.Placement, len(cat.Placements)),
		byMCP:      map[string][]*catalog.Placement{},
		byTarget:   map[string][]*catalog.Placement{},
		bySelector: map[catalog.Selector][]string{},
	}
	for i := range cat.Placements {
		placement := &cat.Placements[i]
		t.byKey[key{placement.MCP, holder{placement.Scope, placement.Name}}] = placement
		t.byMCP[placement.MCP] = append(t.byMCP[placement.MCP], placement)
		for _, target := range choicesOf(placement) {
			t.byTarget[target] = append(t.byTarget[target], placement)
		}
	}
	for name, target := range cat.Targets {
		for _, selector := range target.Device {
			if selector.Kind == catalog.SelectNamed {
				selector.Name = strings.ToLower(selector.Name)
			}
			t.bySelector[selector] = append(t.bySelector[selector], name)
		}
	}
	return t
}

// Result is where an MCP runs for a subject.
type Result struct {
	Target string
	// Choices holds every target that the subject's session may choose, sorted.
	Choices []string
	// Chosen is set when the session's choice decided.
	Chosen bool
	// Scope, Name and Pos identify the placement that won. Scope is empty when there is none and the MCP falls to the cloud.
	Scope catalog.Scope
	Name  string
	Pos   catalog.Pos
}

// Resolve applies the precedence: the session's choice, if not empty, then user, group, global and the cloud. It
// fails with EDGE_UNAUTHORIZED_TARGET or EDGE_PLACEMENT_AMBIGUOUS, and fills in Choices even then.
func (t *Table) Resolve(subject catalog.Subject, mcp, choice string) (Result, error) {
	winners := t.Winners(subject, mcp)
	result := Result{Choices: choicesOf(winners...)}
	if choice != "" && !slices.Contains(result.Choices, choice) {
		return result, fault.New(fault.UnauthorizedTarget, "%q cannot run on target %q for you: choose %s.",
			mcp, choice, strings.Join(result.Choices, " or ")).With(fault.Details{MCP: mcp, Target: choice})
	}
	if len(winners) == 0 {
		result.Target = catalog.Cloud
		return result, nil
	}
	won := winners[0]
	for _, other := range winners[1:] {
		switch {
		case choice == "" && other.Target != won.Target:
			return result, fault.New(fault.PlacementAmbiguous,
				"group %q places %q on %q and group %q on %q: ask your operator for a placement for your user, or send the header `Fentaris-Target: %[2]s=%[3]s`.",
				won.Name, mcp, won.Target, other.Name, other.Target).With(fault.Details{MCP: mcp})
		case choice != "" && won.Target != choice && !slices.Contains(won.Alternatives, choice):
			won = other
		}
	}
	result.Target, result.Scope, result.Name, result.Pos = won.Target, won.Scope, won.Name, won.Pos
	if choice != "" {
		result.Target, result.Chosen = choice, true
	}
	return result, nil
}

// Winners returns the placements of the strongest scope that has any for the subject. Only groups give more than one.
func (t *Table) Winners(subject catalog.Subject, mcp string) []*catalog.Placement {
	if own := t.byKey[key{mcp, holder{catalog.ScopeUser, subject.ID}}]; own != nil {
		return []*catalog.Placement{own}
	}
	var winners []*catalog.Placement
	for _, group := range subject.Groups {
		if shared := t.byKey[key{mcp, holder{catalog.ScopeGroup, group}}]; shared != nil {
			winners = append(winners, shared)
		}
	}
	if global := t.byKey[key{mcp, holder{scope: catalog.ScopeGlobal}}]; global != nil && winners == nil {
		return []*catalog.Placement{global}
	}
	return winners
}

// Choices returns the targets that the subject's session may choose for an MCP, sorted.
func (t *Table) Choices(subject catalog.Subject, mcp string) []string {
	return choicesOf(t.Winners(subject, mcp)...)
}

func choicesOf(placements ...*catalog.Placement) []string {
	if len(placements) == 0 {
		return []string{catalog.Cloud}
	}
	var choices []string
	for _, placement := range placements {
		choices = append(append(choices, placement.Target), placement.Alternatives...)
	}
	slices.Sort(choices)
	return slices.Compact(choices)
}
