// Package control is Edge Control: the five edge__ tools with which an AI agent finds devices, chooses one, and fans a
// call out over many. Its calls have already passed policy, and each child passes it again.
package control

import (
	"bytes"
	"context"
	_ "embed"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that Edge Control works with. Selections and Children may be nil.
type Options struct {
	DB         *records.DB
	Fleet      *fleet.Fleet
	Observer   *observe.Observer
	Selections adapter.SelectionStore
	Children   adapter.ChildBindings
}

// Provider serves the tools.
type Provider struct {
	Options
	// running maps the correlation id of each child that has not ended to its deadline.
	running           sync.Map
	selectionsFailing atomic.Bool
}

// New returns a Provider.
func New(options Options) *Provider {
	if options.Selections == nil {
		options.Selections = storedSelections{records.NewTable[storedSelection](options.DB, "selection")}
	}
	if options.Children == nil {
		options.Children = &boundedChildren{byUser: map[string]int{}}
	}
	return &Provider{Options: options}
}

// request is one call to one of the tools.
type request struct {
	*Provider
	*pipeline.LocalCall
}

// Call implements pipeline.Provider.
func (p *Provider) Call(ctx context.Context, call *pipeline.LocalCall) (jsontext.Value, error) {
	r := request{p, call}
	switch call.Tool {
	case "list":
		return run(ctx, call.Arguments, r.list)
	case "get":
		return run(ctx, call.Arguments, r.get)
	case "select":
		return run(ctx, call.Arguments, r.selectDevice)
	case "call":
		return run(ctx, call.Arguments, r.callOne)
	case "call_many":
		return run(ctx, call.Arguments, r.callMany)
	}
	return nil, invalid("name", "names no Edge Control tool")
}

type toolResult struct {
	Content           []textContent  `json:"content"`
	StructuredContent jsontext.Value `json:"structuredContent"`
	IsError           bool           `json:"isError,omitzero"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// run reads a tool's input, and gives its output as structured content, repeated as text.
func run[In, Out any](ctx context.Context, arguments jsontext.Value, tool func(context.Context, In) (Out, error)) (jsontext.Value, error) {
	in, err := readInput[In](arguments)
	if err != nil {
		return nil, err
	}
	out, err := tool(ctx, in)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(out, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fault.New(fault.Protocol, "the result cannot be encoded: %v.", err)
	}
	result := toolResult{Content: []textContent{{"text", string(text)}}, StructuredContent: text}
	if single, ok := any(out).(entry); ok {
		result.IsError = single.Status != succeeded
	}
	return json.Marshal(result, jsontext.AllowInvalidUTF8(true))
}

//go:embed tools.json
var definitions []byte

// Manifest implements pipeline.Provider. It names no device, so it does not change as devices come and go.
func (*Provider) Manifest() *upstream.Manifest { return manifest() }

// manifest writes each shared schema out where "@name" stands, because many clients cannot follow a $ref.
var manifest = sync.OnceValue(func() *upstream.Manifest {
	document := jsontext.Value(bytes.Clone(definitions))
	if err := document.Compact(); err != nil {
		panic("control: tools.json: " + err.Error())
	}
	tools := mcpwire.Get(document, "tools")
	// A shared schema may use those that come after it.
	for shared := range mcpwire.Elements(mcpwire.Get(document, "shared")) {
		tools = bytes.ReplaceAll(tools, mcpwire.Get(shared, "name"), mcpwire.Get(shared, "schema"))
	}
	built := &upstream.Manifest{Capabilities: jsontext.Value(`{"tools":{}}`)}
	for tool := range mcpwire.Elements(tools) {
		built.Tools = append(built.Tools, upstream.Item{Name: mcpwire.GetString(tool, "name"), Definition: tool})
	}
	return built
})
