package upstream

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func (c *call) mirrorsArguments() bool {
	return c.era == mcpwire.Stateless && c.Method == mcpwire.MethodCallTool
}

// mirrorArguments adds the Mcp-Param headers of a tool call, from a list of tools that it reads when first needed.
func (h *streamable) mirrorArguments(ctx context.Context, header http.Header, params jsontext.Value, outline mcpwire.Outline) {
	byTool := h.headerParams.Load()
	if byTool == nil {
		byTool = &map[string][]mcpwire.HeaderParam{}
		tools, err := readList(ctx, func(ctx context.Context, r Request) (Reply, error) {
			reply, err := h.conn.request(ctx, r.Method, r.Params)
			return h.conn.asList(reply), err
		}, ownClient, mcpwire.MethodListTools)
		if err != nil {
			tools = &listing{}
		}
		for _, tool := range tools.items {
			if mirrored := mcpwire.HeaderParams(tool.Definition); mirrored != nil {
				(*byTool)[tool.Name] = mirrored
			}
		}
		h.headerParams.Store(byTool)
	}
	for _, param := range (*byTool)[mcpwire.String(outline.Get(params, "name"))] {
		if value, ok := param.Value(outline.Get(params, "arguments")); ok {
			header.Set(param.Header, mcpwire.EncodeHeader(value))
		}
	}
}

// needsOtherHeaders reads the tools again, and reports whether the call would now be sent with other headers.
func (h *streamable) needsOtherHeaders(ctx context.Context, sent http.Header, body []byte, c *call) bool {
	if !c.mirrorsArguments() {
		return false
	}
	h.headerParams.Store(nil)
	needed := http.Header{}
	h.mirrorArguments(ctx, needed, mcpwire.Get(body, "params"), mcpwire.Outline{})
	sent = maps.Clone(sent)
	maps.DeleteFunc(sent, func(name string, _ []string) bool { return !strings.HasPrefix(name, "Mcp-Param-") })
	return !maps.EqualFunc(needed, sent, slices.Equal)
}
