package hclspec

import (
	"fmt"
	"math/big"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func decodeToolset(name string, b *block) {
	b.checkEndpointName("A toolset's", name)
	if mcp, taken := b.declared["mcp"][name]; taken {
		b.errorAt(b.labelPlace(), fmt.Sprintf("An MCP is named %q too", name),
			"It is declared at %s:%d, and only one of them can be served at /mcp/%s. Rename the toolset.", mcp.Filename, mcp.Start.Line, name)
	}
	toolset := &catalog.Toolset{Description: b.text("description"), MaxNameLength: b.nameLength(), Pos: b.pos()}
	b.children("include", func(mcp string, b *block) { toolset.Includes = append(toolset.Includes, decodeInclude(mcp, b)) })
	b.child("search", func(b *block) {
		toolset.Search = &catalog.Search{Always: b.texts("always"), Learn: b.flag("learn", false)}
	})
	b.Catalog.Toolsets[name] = toolset
}

func decodeInclude(mcp string, b *block) catalog.Include {
	b.checkMCPLabel(mcp)
	include := catalog.Include{MCP: mcp, ReadOnly: b.flag("read_only", false), Pos: b.pos()}
	include.Tools, include.Resources, include.Prompts = decodeLists(b)
	return include
}

// nameLength reads max_name_length. It is 0 when left out.
func (b *block) nameLength() int {
	const attribute = "max_name_length"
	number := b.number(attribute)
	if number == nil {
		return 0
	}
	length, accuracy := number.Int64()
	if accuracy != big.Exact || length < catalog.MinNameLength || length > catalog.MaxNameLength {
		b.invalid(attribute, "It must be a whole number from %d to %d: what the client takes, less any prefix that it adds.", catalog.MinNameLength, catalog.MaxNameLength)
		return 0
	}
	return int(length)
}

func decodeTools(b *block) (tools map[string]catalog.Tool) {
	b.uniqueChildren("tool", func(pattern string, b *block) {
		if tools == nil {
			tools = map[string]catalog.Tool{}
		}
		tools[pattern] = catalog.Tool{Description: b.text("description"), Examples: b.texts("examples"), Pos: b.pos()}
	})
	return tools
}
