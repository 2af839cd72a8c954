// Package mcpspan words a span as OpenTelemetry's semantic conventions for MCP do, for both gateway and agent. It takes
// nothing from arguments, results or the text of an error.
package mcpspan

import (
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Request returns the name and the attributes of a request's span. The subject is the tool, the prompt or the URI that
// the request names, and is left out if it is empty.
func Request(method, subject string) (name string, attributes []attribute.KeyValue) {
	name, subject = telemetry.CleanText(method), telemetry.CleanText(subject)
	attributes = append(attributes, attribute.String("mcp.method.name", name))
	if method == mcpwire.MethodCallTool {
		attributes = append(attributes, attribute.String("gen_ai.operation.name", "execute_tool"))
	}
	switch {
	case subject == "":
	case method == mcpwire.MethodCallTool:
		return name + " " + subject, append(attributes, attribute.String("gen_ai.tool.name", subject))
	case method == mcpwire.MethodGetPrompt:
		return name + " " + subject, append(attributes, attribute.String("gen_ai.prompt.name", subject))
	case method == mcpwire.MethodReadResource, method == mcpwire.MethodSubscribe:
		// There are too many URIs for them to be part of a name.
		return name, append(attributes, attribute.String("mcp.resource.uri", subject))
	}
	return name, attributes
}

// Failure returns the attributes of a request that failed, and nil for one that did not. Unanswered is the kind of
// failure that left it with no reply, if one did.
func Failure(method string, reply upstream.Reply, unanswered string) []attribute.KeyValue {
	const errorType = attribute.Key("error.type")
	switch {
	case unanswered != "":
		return []attribute.KeyValue{errorType.String(unanswered)}
	case reply.Error != nil:
		code := strconv.Itoa(reply.Error.Code)
		return []attribute.KeyValue{errorType.String(code), attribute.String("rpc.response.status_code", code)}
	case method == mcpwire.MethodCallTool && reply.Get("isError").Kind() == 't':
		return []attribute.KeyValue{errorType.String("tool_error")}
	}
	return nil
}
