// Package endpoint says which MCPs an endpoint shows, and under what names and URIs. It is pure.
package endpoint

import (
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Endpoint is the URL that a client uses: All, or the NAME of /mcp/NAME, which is a toolset's or an MCP's. The rights
// that its methods take are those on it, which a toolset has narrowed.
type Endpoint string

// All is /mcp. It shows every MCP.
const All Endpoint = ""

// Merges reports whether the endpoint shows MCPs under exposed names and URIs. Any other shows one, under its own.
func (e Endpoint) Merges(cat *catalog.Catalog) bool {
	return e == All || cat.Toolsets[string(e)] != nil
}

// Search is nil unless the endpoint lists the search tools in place of all others.
func (e Endpoint) Search(cat *catalog.Catalog) *catalog.Search {
	if toolset := cat.Toolsets[string(e)]; toolset != nil {
		return toolset.Search
	}
	return nil
}

// Shows reports whether the endpoint shows an MCP to someone with these rights.
func (e Endpoint) Shows(cat *catalog.Catalog, rights *policy.View, mcp string) bool {
	return (string(e) == mcp || e.Merges(cat)) && rights.Reaches(mcp)
}

// Exists reports whether someone with these rights may know of the endpoint.
func (e Endpoint) Exists(cat *catalog.Catalog, rights *policy.View) bool {
	if e.Merges(cat) {
		return e == All || rights.ReachesAny()
	}
	return rights.Reaches(string(e))
}

// MCPs returns those that the endpoint shows to someone with these rights, sorted.
func (e Endpoint) MCPs(cat *catalog.Catalog, rights *policy.View) []string {
	switch {
	case e.Merges(cat):
		return rights.MCPs()
	case rights.Reaches(string(e)):
		return []string{string(e)}
	}
	return nil
}
