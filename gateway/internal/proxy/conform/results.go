package conform

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// maxCompletions is the protocol's limit.
const maxCompletions = 100

var (
	// resultMeta has the members that clients check, should a server repeat them.
	resultMeta = optional(mcpwire.Meta, object(
		optional(mcpwire.MetaProgressToken, leaf(asToken)), optional("io.modelcontextprotocol/related-task", object(needed("taskId", text)))))
	noContent = jsontext.Value("[]")

	anyResult    = object(resultMeta)
	promptResult = object(resultMeta, optional("description", text), defaulted("messages", messages, noContent))
	message      = object(defaulted("role", role, mcpwire.Quote("user")), needed("content", block))
	readResult   = object(resultMeta, defaulted("contents", array(contents), noContent))
	completion   = object(defaulted("values", array(text), noContent), optional("total", integer), optional("hasMore", boolean))
	completed    = object(resultMeta, defaulted("completion", limitedCompletion, jsontext.Value(`{"values":[]}`)))

	// toolResults holds a shape for each era and Output.
	toolResults = func() (shapes [2][wrappedOutput + 1]shape) {
		for _, era := range []mcpwire.Era{mcpwire.Legacy, mcpwire.Stateless} {
			for output := range wrappedOutput + 1 {
				shapes[era][output] = object(resultMeta, field{"content", array(block), missingContent},
					optional("structuredContent", structured(era, output)), optional("isError", boolean))
			}
		}
		return shapes
	}()

	progress   = object(defaulted("progress", number, jsontext.Value("0")), optional("total", number), optional("message", text), meta)
	logMessage = object(field{"level", logLevel, otherLogLevel}, optional("logger", text), field{"data", leaf(keep), logData}, meta)
	logLevel   = oneOf("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
)

// Call is what a result answers.
type Call struct {
	Method string
	Era    mcpwire.Era
	// Output is that of the tool, and URI the resource that was asked for.
	Output Output
	URI    string
	// Outline is that of the result.
	Outline mcpwire.Outline
}

// Result returns a result as the call's client accepts it, and what had to change. One that asks for input passes as it is.
func Result(call Call, result jsontext.Value) (_ jsontext.Value, changes string) {
	result = bytes.TrimSpace(result)
	fit := anyResult
	switch call.Method {
	case mcpwire.MethodCallTool:
		fit = toolResults[call.Era][call.Output]
	case mcpwire.MethodGetPrompt:
		fit = promptResult
	case mcpwire.MethodReadResource:
		fit = readResult
	case mcpwire.MethodComplete:
		fit = completed
	}
	r := Report{of: call.Outline}
	fitted := fit.fit(result, &r)
	switch {
	case len(result) > 0 && same(fitted, result), mcpwire.String(call.Outline.Get(result, "resultType")) == mcpwire.ResultInputRequired:
		return result, ""
	case result.Kind() != '{' && call.Method == mcpwire.MethodCallTool:
		return fit.fit(mcpwire.Object(mcpwire.Member{Name: "content", Value: result}), nil), "the whole was not an object"
	case result.Kind() != '{':
		return fit.fit(mcpwire.Object(), nil), "the whole was not an object"
	case call.Method == mcpwire.MethodCallTool && mcpwire.Get(result, "structuredContent").Kind() != 'n' && same(toolResults[mcpwire.Stateless][AnyOutput].fit(result, nil), result):
		return fitted, "structuredContent is put in an object, as the client expects"
	case call.Method == mcpwire.MethodReadResource:
		fitted = fit.fit(withURIs(result, call.URI), nil)
	}
	return fitted, r.Changes()
}

// missingContent repeats what else a result says as text, which is all that many clients show a model.
func missingContent(result jsontext.Value) jsontext.Value {
	for _, name := range []string{"structuredContent", "toolResult"} {
		if value := mcpwire.Get(result, name); value != nil && value.Kind() != 'n' {
			return mcpwire.Array(textBlock(value))
		}
	}
	for _, name := range []string{"error", "result", "message", "text", "data"} {
		if mcpwire.Get(result, name) != nil {
			return mcpwire.Array(textBlock(result))
		}
	}
	return noContent
}

// withURIs names the contents that have no URI after the resource that was read.
func withURIs(result jsontext.Value, uri string) jsontext.Value {
	named := object(defaulted("uri", text, mcpwire.Quote(uri)))
	return object(optional("contents", array(named))).fit(result, nil)
}

// messages makes a message of each block, where a server has put several into one.
func messages(data []byte, r *Report) (jsontext.Value, int) {
	listed := jsontext.Value(data[:r.outline().Len(data)])
	var split []jsontext.Value
	several := false
	for m := range r.outline().Elements(listed) {
		content := r.outline().Get(m, "content")
		if content.Kind() != '[' {
			split = append(split, m)
			continue
		}
		several = true
		speaker := mcpwire.Member{Name: "role", Value: role.fit(mcpwire.Get(m, "role"), nil)}
		for part := range mcpwire.Elements(content) {
			split = append(split, mcpwire.Object(speaker, mcpwire.Member{Name: "content", Value: part}))
		}
	}
	if several {
		return array(message).fit(mcpwire.Array(split...), nil), len(listed)
	}
	return array(message)(data, r)
}

func limitedCompletion(data []byte, r *Report) (jsontext.Value, int) {
	fitted, length := completion(data, r)
	if values := slices.Collect(mcpwire.Elements(mcpwire.Get(fitted, "values"))); len(values) > maxCompletions {
		fitted = mcpwire.Edit(fitted,
			mcpwire.Member{Name: "values", Value: mcpwire.Array(values[:maxCompletions]...)}, mcpwire.Member{Name: "hasMore", Value: jsontext.Value("true")})
	}
	return fitted, length
}

func asToken(v jsontext.Value) jsontext.Value {
	if v.Kind() == '"' {
		return v
	}
	return integer.fit(v, nil)
}

func keep(v jsontext.Value) jsontext.Value { return v }

// Notification returns the params of progress or a log message as clients accept them. Others pass as they are.
func Notification(method string, params jsontext.Value) jsontext.Value {
	switch {
	case params.Kind() != '{':
	case method == mcpwire.NotifyProgress:
		return progress.fit(params, nil)
	case method == mcpwire.NotifyMessage:
		return logMessage.fit(params, nil)
	}
	return params
}

func otherLogLevel(params jsontext.Value) jsontext.Value {
	switch mcpwire.String(oneOf("trace", "warn", "fatal").fit(mcpwire.Get(params, "level"), nil)) {
	case "trace":
		return mcpwire.Quote("debug")
	case "warn":
		return mcpwire.Quote("warning")
	case "fatal":
		return mcpwire.Quote("critical")
	}
	return mcpwire.Quote("info")
}

func logData(params jsontext.Value) jsontext.Value {
	if said := mcpwire.Get(params, "message"); said != nil {
		return said
	}
	return mcpwire.Quote("")
}
