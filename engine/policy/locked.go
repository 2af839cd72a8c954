package policy

import (
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// LockedNames lists the tools or prompts of an MCP that a catalog's lock lets through, in no order. It reports false
// when the lock does not say, and the MCP may have any.
func LockedNames(cat *catalog.Catalog, mcp string, kind Kind) (names []string, known bool) {
	locked, known := cat.Lock[mcp]
	if !known || kind == Resource || kind == Prompt && !locked.Complete {
		return nil, false
	}
	for _, version := range slices.AppendSeq([]catalog.LockedMCP{locked}, maps.Values(locked.Earlier)) {
		if kind == Tool {
			names = slices.AppendSeq(names, maps.Keys(version.Tools))
		} else {
			names = slices.AppendSeq(names, maps.Keys(version.Prompts))
		}
	}
	return names, true
}
