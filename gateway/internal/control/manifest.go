package control

import (
	"bytes"
	_ "embed"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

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
