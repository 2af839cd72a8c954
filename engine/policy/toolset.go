package policy

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/internal/glob"
)

// toolset holds its include blocks as allow rules, so that they match names and URIs exactly as rules do.
type toolset struct {
	// all has every block, and writable those that do not ask for readOnlyHint.
	all, writable *View
}

func (s *Set) compileToolset(includes []catalog.Include) *toolset {
	var all, writable []*Rule
	for order, include := range includes {
		rule := &Rule{order: order, Rule: &catalog.Rule{
			Effect: catalog.Allow, MCP: include.MCP, Tools: include.Tools, Resources: include.Resources, Prompts: include.Prompts,
		}}
		if all = append(all, rule); !include.ReadOnly {
			writable = append(writable, rule)
		}
	}
	made := layers{policies: [][]*Rule{all, writable}, made: map[string]*layer{}}
	return &toolset{all: &View{set: s, layers: []*layer{made.of([]int{0})}}, writable: &View{set: s, layers: []*layer{made.of([]int{1})}}}
}

// Within returns the view on a toolset's endpoint, where all that the toolset leaves out is hidden. An unknown toolset
// includes nothing.
func (v *View) Within(name string) *View {
	narrowed := *v
	if narrowed.within = v.set.toolsets[name]; narrowed.within == nil {
		narrowed.within = v.set.compileToolset(nil)
	}
	return &narrowed
}

// OnlyIfReadOnly reports whether the view's toolset has a tool only for as long as it says readOnlyHint. No other
// method knows of that hint: whoever has the tool's definition must check it.
func (v *View) OnlyIfReadOnly(mcp, tool string) bool {
	return v.within != nil && !v.within.writable.Visible(mcp, Tool, tool)
}

func (v *View) includes(mcp string, kind Kind, name string) bool {
	return v.within == nil || v.within.all.Visible(mcp, kind, name)
}

// includesSome reports whether the toolset has a name that matches the pattern of an allow, and that no deny hides.
func (v *View) includesSome(mcp string, kind Kind, allowed string) bool {
	return v.within == nil || slices.ContainsFunc(v.within.all.Rules(mcp), func(include *Rule) bool {
		return slices.ContainsFunc(include.Patterns(kind), func(pattern string) bool {
			return glob.Overlap(allowed, pattern) && !slices.ContainsFunc(v.matching(nil, mcp, kind, pattern), hides)
		})
	})
}
