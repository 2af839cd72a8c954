package hclspec

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// maxAlways leaves room for the search's own three tools in a list of 128, the most that some clients take.
const maxAlways = 125

func decodeToolset(name string, b *block) {
	b.checkEndpointName("A toolset's", name)
	if mcp, taken := b.declared["mcp"][name]; taken {
		b.errorAt(b.labelPlace(), fmt.Sprintf("An MCP is named %q too", name),
			"It is declared at %s:%d, and only one of them can be served at /mcp/%s. Rename the toolset.", mcp.Filename, mcp.Start.Line, name)
	}
	toolset := &catalog.Toolset{Description: b.boundedText("description", maxDescriptionBytes), MaxNameLength: b.nameLength(), Pos: b.pos()}
	before := b.errors + b.unknowns
	b.children("include", func(mcp string, b *block) { toolset.Includes = append(toolset.Includes, decodeInclude(mcp, b)) })
	whole := b.errors+b.unknowns == before
	if whole && len(toolset.Includes) == 0 {
		whole = false
		b.fail("", fmt.Sprintf("Toolset %q includes nothing", name), `Add a block such as include "MCP" {}, or include "*" {} for every MCP.`)
	}
	b.child("search", func(b *block) {
		toolset.Search = &catalog.Search{Always: b.boundedTexts("always", maxAlways, 2*maxNameBytes), Learn: b.flag("learn", false)}
		for i, entry := range toolset.Search.Always {
			if at := b.itemPlace("always", i); b.checkAlways(entry, at) && whole && !mayInclude(toolset.Includes, entry) {
				b.errorAt(at, fmt.Sprintf("%q is not in the toolset", entry), "No include block takes such a tool, and always lists only what is included. Add it to an include, or take it out.")
			}
		}
	})
	b.Catalog.Toolsets[name] = toolset
}

func decodeInclude(mcp string, b *block) catalog.Include {
	b.checkMCPLabel(mcp)
	include := catalog.Include{MCP: mcp, ReadOnly: b.flag("read_only", false), Pos: b.pos()}
	if b.expression("read_only") != nil && !b.has("read_only") {
		b.invalid("read_only", "It is null, which here would take the tools that write too. Give it true or false.")
	}
	include.Tools, include.Resources, include.Prompts = decodeLists(b)
	if include.ReadOnly && len(include.Tools) == 0 && len(include.Resources)+len(include.Prompts) > 0 && !b.ask("tools").failed {
		b.warnAt(b.place("read_only"), "read_only does nothing here", `It chooses among tools, and this include has none. Add tools = ["*"], or take it out.`)
	}
	return include
}

// checkAlways reports whether an entry of always is well formed, and about MCPs that exist.
func (b *block) checkAlways(entry string, at hcl.Range) bool {
	mcp, tool, _ := strings.Cut(entry, "__")
	if nameProblem(mcp) != "" || tool == "" {
		b.errorAt(at, fmt.Sprintf("%q is not a tool's full name", entry), `Write the MCP's name, two underscores and the tool's, as in files__read_file. Each part may be a pattern, as in "*__search".`)
		return false
	}
	if _, declared := b.declared["mcp"][mcp]; !declared && mcp != catalog.Edge && !strings.Contains(mcp, "*") {
		b.refer("mcp", mcp, at)
		return false
	}
	return true
}

// mayInclude reports whether some tool could match both an include and an entry of always.
func mayInclude(includes []catalog.Include, entry string) bool {
	mcp, tool, _ := strings.Cut(entry, "__")
	return slices.ContainsFunc(includes, func(include catalog.Include) bool {
		return (mcp != catalog.Edge || include.MCP == catalog.Edge) && policy.Overlap(include.MCP, mcp) &&
			slices.ContainsFunc(include.Tools, func(pattern string) bool { return policy.Overlap(pattern, tool) })
	})
}

// otherEndpoint advises on a toolset that is named for an MCP, or the other way round. To declare it would be a clash.
func (d *decoder) otherEndpoint(r reference) string {
	if _, ok := d.declared["toolset"][r.name]; ok && r.kind == "mcp" {
		return fmt.Sprintf("%q is a toolset. Name the MCPs that it includes.", r.name)
	}
	if _, ok := d.declared["mcp"][r.name]; ok && r.kind == "toolset" {
		return fmt.Sprintf("%q is an MCP, and its calls are judged as on /mcp. Leave toolset out.", r.name)
	}
	return ""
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
