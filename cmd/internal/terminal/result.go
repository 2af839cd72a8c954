package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// ToolResult writes the text of a tool's result, and names whatever else it holds.
func ToolResult(w io.Writer, result jsontext.Value) {
	var parts []string
	for content := range mcpwire.Elements(mcpwire.Get(result, "content")) {
		kind := mcpwire.GetString(content, "type")
		if kind == "resource" {
			content = mcpwire.Get(content, "resource")
		}
		if text := mcpwire.Get(content, "text"); text != nil {
			parts = append(parts, mcpwire.String(text))
			continue
		}
		about := cmp.Or(mcpwire.GetString(content, "uri"), mcpwire.GetString(content, "mimeType"))
		parts = append(parts, fmt.Sprintf("[%s %s: --json shows it]", kind, about))
	}
	if structured := mcpwire.Get(result, "structuredContent"); parts == nil && structured != nil {
		parts = append(parts, string(structured))
	}
	for _, part := range parts {
		// A pipe gets the text as it is, so that a file can be saved.
		if Is(w) {
			part = redact.Text(strings.ReplaceAll(part, "\r\n", "\n"))
		}
		fmt.Fprintln(w, strings.TrimSuffix(part, "\n"))
	}
}
