package manifest

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// NewConnectIndex returns what stands in for the manifest of an MCP that awaits a person's account. The server's own lists count as unread.
func NewConnectIndex(mcp string) *Index {
	description := fmt.Sprintf("Connect the user's own account at %[1]s. Call this when they want to use %[1]s: it gives a link for them to open "+
		"in their browser. The tools of %[1]s are listed once they have connected.", mcp)
	index := NewIndex(mcp, &upstream.Manifest{Tools: []upstream.Item{{Name: catalog.ConnectTool, Definition: mcpwire.Object(
		mcpwire.Member{Name: "name", Value: mcpwire.Quote(catalog.ConnectTool)},
		mcpwire.Member{Name: "title", Value: mcpwire.Quote("Connect your " + mcp + " account")},
		mcpwire.Member{Name: "description", Value: mcpwire.Quote(description)},
		mcpwire.Member{Name: "inputSchema", Value: jsontext.Value(`{"type":"object","properties":{}}`)},
		mcpwire.Member{Name: "annotations", Value: jsontext.Value(`{"readOnlyHint":true,"openWorldHint":false}`)},
	)}}})
	index.Tables[Tools].Items[0].Builtin = true
	for _, t := range index.Tables {
		t.Unread = true
	}
	return index
}
