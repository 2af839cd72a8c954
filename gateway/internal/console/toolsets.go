package console

import (
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// toolset is one as a person is shown it.
type toolset struct {
	Name, Description string
	MCPs              []string
	Searches          bool
}

// toolsetFor returns the zero value unless the name is that of a toolset of which the viewer may use something.
func toolsetFor(v live.Viewer, name string) toolset {
	if mcps := v.MCPsIn(name); mcps != nil {
		return describeToolset(v, name, mcps)
	}
	return toolset{}
}

func describeToolset(v live.Viewer, name string, mcps []string) toolset {
	declared := v.Catalog.Toolsets[name]
	return toolset{Name: name, Description: declared.Description, MCPs: mcps, Searches: declared.Search != nil}
}

// toolsets lists every toolset with the labels of its include blocks for someone with a role, and otherwise the visitor's own.
func (c *console) toolsets(who auth.Principal) (shown []toolset) {
	v := c.viewerOf(who)
	for _, name := range slices.Sorted(maps.Keys(v.Catalog.Toolsets)) {
		if who.Role != "" {
			var labels []string
			for _, include := range v.Catalog.Toolsets[name].Includes {
				labels = append(labels, include.MCP)
			}
			shown = append(shown, describeToolset(v, name, slices.Compact(labels)))
		} else if own := toolsetFor(v, name); own.Name != "" {
			shown = append(shown, own)
		}
	}
	return shown
}
