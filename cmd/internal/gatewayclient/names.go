package gatewayclient

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Separator stands between an MCP's name and its tool's, on /mcp and on a toolset.
const Separator = "__"

// OwnName is what /mcp and a toolset call themselves.
const OwnName = "fentaris"

// attribute says whether the endpoint of that name is a toolset, and whose each tool is. MCP has no word for either,
// so it goes by names: one MCP's endpoint has its server's own.
func (o *Offer) attribute(endpoint string) {
	o.Toolset = endpoint != "" && o.Server == OwnName && len(o.Tools) > 0 && !slices.ContainsFunc(o.Tools, func(tool Tool) bool {
		return !strings.Contains(tool.Name, Separator) && !slices.Contains([]string{catalog.SearchTool, catalog.CallTool, catalog.CallReadOnlyTool}, tool.Name)
	})
	// An MCP's name may be whole in its short tool names, and cut and tagged in its long ones.
	byTag := map[string]string{}
	for i, tool := range o.Tools {
		if prefix, _, prefixed := strings.Cut(tool.Name, Separator); endpoint != "" && !o.Toolset {
			o.Tools[i].MCP = endpoint
		} else if prefixed {
			sum := sha256.Sum256([]byte(prefix))
			o.Tools[i].MCP, byTag[fmt.Sprintf("%x", sum[:4])] = prefix, prefix
		}
	}
	for i, tool := range o.Tools {
		o.Tools[i].MCP = cmp.Or(byTag[tool.MCP[strings.LastIndex(tool.MCP, "-")+1:]], tool.MCP)
	}
}
