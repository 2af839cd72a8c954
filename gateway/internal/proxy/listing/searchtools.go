package listing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// The input schemas of search_tools, and of the two tools that call another.
var (
	searchSchema = jsontext.Value(`{"type":"object","properties":{` +
		`"query":{"type":"string","description":"One thing that you want to do, in a few words, or a tool's name."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":20,"default":5},` +
		`"mcp":{"type":"string","description":"Search only this server, and get its instructions too. The query may then be empty."}},` +
		`"required":["query"],"additionalProperties":false}`)
	CallSchema = jsontext.Value(`{"type":"object","properties":{` +
		`"name":{"type":"string","description":"The tool's name, as search_tools gave it."},` +
		`"arguments":{"type":"object","description":"Its arguments, which must fit its inputSchema.","additionalProperties":true}},` +
		`"required":["name"],"additionalProperties":false}`)
)

// The description of search_tools says what each MCP is for while that is short, and else names as many as fit.
const maxDescribedBytes, maxNamedBytes = 700, 4 << 10

// searchTools returns the three tools, or none where there is no search.
func searchTools(v live.Viewer, search *catalog.Search, gathered []mcpSources) []*manifest.Form {
	if search == nil {
		return nil
	}
	var mcps []string
	for _, r := range gathered {
		if v.Rights.ReachesTools(r.mcp) {
			mcps = append(mcps, r.mcp)
		}
	}
	tool := func(name, title, description string, schema jsontext.Value, annotations string) *manifest.Form {
		return &manifest.Form{Name: name, Definition: mcpwire.Object(
			mcpwire.Member{Name: "name", Value: mcpwire.Quote(name)}, mcpwire.Member{Name: "title", Value: mcpwire.Quote(title)},
			mcpwire.Member{Name: "description", Value: mcpwire.Quote(description)},
			mcpwire.Member{Name: "inputSchema", Value: schema}, mcpwire.Member{Name: "annotations", Value: jsontext.Value(annotations)})}
	}
	return []*manifest.Form{
		tool(catalog.SearchTool, "Search tools",
			"Find tools for a task. Most tools are not listed, so search before you say that something cannot be done. It returns the best "+
				"matches with their input schemas: run one with call_tool or call_read_only_tool. It covers these servers: "+covered(v.Catalog, mcps)+".",
			searchSchema, `{"readOnlyHint":true,"openWorldHint":false}`),
		tool(catalog.CallTool, "Call a tool", "Run a tool that search_tools has found, and return its result.",
			CallSchema, `{"readOnlyHint":false,"destructiveHint":true,"openWorldHint":true}`),
		tool(catalog.CallReadOnlyTool, "Call a read-only tool", "Like call_tool, but only for tools whose annotations say readOnlyHint. Prefer it for those.",
			CallSchema, `{"readOnlyHint":true,"openWorldHint":true}`),
	}
}

func covered(cat *catalog.Catalog, mcps []string) string {
	described := slices.Clone(mcps)
	for i, mcp := range mcps {
		if declared := cat.MCPs[mcp]; declared != nil && declared.Description != "" {
			described[i] += " (" + strings.TrimSuffix(redact.Line(declared.Description), ".") + ")"
		}
	}
	if all := strings.Join(described, ", "); len(all) <= maxDescribedBytes && all != "" {
		return all
	}
	return named(mcps)
}

func named(mcps []string) string {
	if len(mcps) == 0 {
		return "none"
	}
	size := 0
	for i, mcp := range mcps {
		if size += len(mcp) + len(", "); size > maxNamedBytes {
			return fmt.Sprintf("%s and %d more", strings.Join(mcps[:i], ", "), len(mcps)-i)
		}
	}
	return strings.Join(mcps, ", ")
}

// searchOn is nil unless a list has the search tools in place of what the servers list.
func searchOn(cat *catalog.Catalog, e endpoint.Endpoint, list manifest.List) *catalog.Search {
	if list != manifest.Tools {
		return nil
	}
	return e.Search(cat)
}
