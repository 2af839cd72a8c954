package console

import (
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// toolset is one as a person is shown it.
type toolset struct {
	Name, Description, Address string
	MCPs                       []string
	Searches                   bool
}

// toolsetFor returns the zero value unless the name is that of a toolset of which the viewer may use something.
func (c *console) toolsetFor(v live.Viewer, name string) toolset {
	if mcps := v.MCPsIn(name); mcps != nil {
		return c.describeToolset(v.Snapshot, name, mcps)
	}
	return toolset{}
}

func (c *console) describeToolset(snapshot *live.Snapshot, name string, mcps []string) toolset {
	declared := snapshot.Catalog.Toolsets[name]
	return toolset{Name: name, Description: declared.Description, Address: c.Auth.Origin() + "/mcp/" + name, MCPs: mcps, Searches: declared.Search != nil}
}

func (c *console) ownToolsets(v live.Viewer) (own []toolset) {
	for _, name := range slices.Sorted(maps.Keys(v.Catalog.Toolsets)) {
		if t := c.toolsetFor(v, name); t.Name != "" {
			own = append(own, t)
		}
	}
	return own
}

// allToolsets gives each the labels of its include blocks. It is for someone with a role.
func (c *console) allToolsets() (all []toolset) {
	snapshot := c.Catalog.Current()
	for _, name := range slices.Sorted(maps.Keys(snapshot.Catalog.Toolsets)) {
		var labels []string
		for _, include := range snapshot.Catalog.Toolsets[name].Includes {
			labels = append(labels, include.MCP)
		}
		all = append(all, c.describeToolset(snapshot, name, slices.Compact(labels)))
	}
	return all
}
