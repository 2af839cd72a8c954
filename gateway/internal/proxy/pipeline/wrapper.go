package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/arguments"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/listing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// A wrapper is call_tool or call_read_only_tool. Parse takes it off, so every stage sees the call that is inside.

// maxQuotedSchema bounds a schema in an answer. A larger one is left to search_tools.
const maxQuotedSchema = 8 << 10

// unwrap makes the call the one that its arguments name.
func (c *call) unwrap() error {
	if c.asked != catalog.CallTool && c.asked != catalog.CallReadOnlyTool || c.searchBlock() == nil {
		return nil
	}
	c.wrapper = c.asked
	mistakes, name := arguments.Mistakes(listing.CallSchema, c.arguments), mcpwire.GetString(c.arguments, "name")
	switch {
	case len(mistakes) > 0:
	case name == "" || len(name) > upstream.MaxNameBytes:
		mistakes = []string{`"name" must be a tool's name`}
	case catalog.IsSearchTool(name):
		return fault.New(fault.InvalidArguments, "%s is in your list of tools: call it directly.", name)
	default:
		if c.asked, c.arguments = name, mcpwire.Get(c.arguments, "arguments"); c.arguments.Kind() != '{' {
			c.arguments = nil
		}
		return nil
	}
	return fault.New(fault.InvalidArguments, `%s. Nothing has run. %s takes {"name": "SERVER__TOOL", "arguments": {...}}, with all of the tool's own arguments in that object.`,
		strings.Join(mistakes, "; "), c.wrapper)
}

// checkWrapped does for a wrapped call what a client does for a tool that it has listed. The lock has passed the tool.
func (c *call) checkWrapped(tool *manifest.Item) error {
	if tool.AppOnly {
		return c.unknown()
	}
	if c.wrapper == catalog.CallReadOnlyTool && !tool.ReadOnly {
		return fault.New(fault.NotReadOnly, "%.200s does not say that it is read-only, so nothing has run. Use %s for it.", c.asked, catalog.CallTool)
	}
	schema := mcpwire.Get(tool.Own.Definition, "inputSchema")
	if bytes.Equal(schema, c.fits) {
		return nil
	}
	if mistakes := arguments.Mistakes(schema, c.arguments); len(mistakes) > 0 {
		return fault.New(fault.InvalidArguments, "%s. Nothing has run. %s", strings.Join(mistakes, "; "), c.schemaHint(schema))
	}
	c.fits = schema
	return nil
}

func (c *call) schemaHint(schema jsontext.Value) string {
	if schema == nil || len(schema) > maxQuotedSchema {
		return fmt.Sprintf("Search for %.200s with %s to read its inputSchema, and call it again.", c.asked, catalog.SearchTool)
	}
	schema = schema.Clone()
	_ = schema.Compact(jsontext.AllowInvalidUTF8(true)) // It is valid.
	return fmt.Sprintf("Call %.200s again with arguments that fit its inputSchema: %s", c.asked, schema)
}

// explainToModel turns the protocol's errors for a wrong name and for wrong arguments into results. Many clients show a
// model no error, and here it was the model that chose both.
func (c *call) explainToModel(ctx context.Context, reply upstream.Reply, err error) (upstream.Reply, error) {
	invalid, _ := errors.AsType[*mcpwire.Error](err)
	switch {
	case err == nil && reply.Error != nil && reply.Error.Code == mcpwire.CodeInvalidParams:
		return upstream.Reply{}, fault.New(fault.InvalidArguments, "%s refused the call: %.4000s\n%s", c.mcp, reply.Error.Message, c.schemaHint(c.fits))
	case invalid == nil:
		return reply, err
	}
	notice, unknown := strings.CutPrefix(invalid.Message, c.unknown().Message)
	if !unknown {
		return reply, err
	}
	advice := "Find it with " + catalog.SearchTool
	if names := c.view().Suggest(ctx, c.asked); len(names) > 0 {
		advice = fmt.Sprintf("Did you mean %s? %s gives their input schemas, and finds others", strings.Join(names, " or "), catalog.SearchTool)
	}
	return reply, fault.New(fault.UnknownTool, "you may use no tool named %.200q here. %s%s", c.asked, advice, cmp.Or(notice, "."))
}
