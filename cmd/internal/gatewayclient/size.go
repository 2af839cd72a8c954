package gatewayclient

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// BytesPerToken holds for English definitions and for Chinese ones, whose characters take three bytes each.
const BytesPerToken = 4

// Size is what some tools' definitions cost a model.
type Size struct {
	Tools  int `json:"tools"`
	Bytes  int `json:"bytes"`
	Tokens int `json:"tokens"`
}

// Share is one MCP's part of a list. That of a toolset's search has no MCP.
type Share struct {
	MCP string `json:"mcp"`
	Size
}

// Sizes is what an endpoint's list of tools costs.
type Sizes struct {
	// MCPs has the largest first.
	MCPs  []Share `json:"mcps"`
	Total Size    `json:"total"`
}

// HowToShorten says what would make the list shorter.
func (o Offer) HowToShorten() string {
	switch {
	case o.Searches():
		return "Have an operator name fewer tools in the `always` of this toolset's search block."
	case o.Toolset:
		return "Have an operator add `search {}` to this toolset, which then lists three tools in place of all, or include fewer."
	}
	return "Have an operator declare a toolset, and use its name: it lists only the tools that it includes, or with `search {}` three in place of all."
}

// Sizes measures each definition as compact JSON with no needless escape: a client parses it before a model sees it.
func (o Offer) Sizes() (sizes Sizes) {
	byMCP := map[string]Size{}
	for _, tool := range o.Tools {
		definition := tool.Definition.Clone()
		_ = definition.Format(jsontext.AllowInvalidUTF8(true)) // If it fails, the value stays as it was.
		byMCP[tool.MCP] = Size{Tools: byMCP[tool.MCP].Tools + 1, Bytes: byMCP[tool.MCP].Bytes + len(definition)}
	}
	for mcp, size := range byMCP {
		size.Tokens = (size.Bytes + BytesPerToken - 1) / BytesPerToken
		sizes.MCPs = append(sizes.MCPs, Share{mcp, size})
		sizes.Total = Size{sizes.Total.Tools + size.Tools, sizes.Total.Bytes + size.Bytes, sizes.Total.Tokens + size.Tokens}
	}
	slices.SortFunc(sizes.MCPs, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.MCP, b.MCP)) })
	return sizes
}
