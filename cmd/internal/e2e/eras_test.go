package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// greeter returns a server of these protocol versions whose tool "greet" asks for a name.
func greeter(versions ...string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: versions})
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		if reply, ok := r.Params.InputResponses["name"].(*mcp.ElicitResult); ok {
			name, _ := reply.Content["name"].(string)
			text := "Hello " + name + " from " + r.ProtocolVersion()
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
		}
		schema := map[string]any{"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}}}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": &mcp.ElicitParams{Message: "Name?", RequestedSchema: schema}}}, nil, nil
	})
	return server
}

var greeterServer = program("greeter-server", func() {
	_ = greeter(os.Args[1:]...).Run(context.Background(), &mcp.StdioTransport{})
})

// answersAsAda is a client that gives its name when asked.
var answersAsAda = &mcp.ClientOptions{
	ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
	},
}

func TestAStatelessClientCompletesAnElicitationWithTheLegacyServerOnADevice(t *testing.T) {
	t.Parallel()
	h := startHost(t, "personal", stdioBlock(npmFile(t, ".bin/mcp-server-everything")))
	c := h.open(dial{era: statelessEra, options: answersAsAda})
	if version := c.InitializeResult().ProtocolVersion; version != statelessEra {
		t.Fatalf("the client speaks %s", version)
	}
	if text := c.call("trigger-elicitation-request", ""); !strings.Contains(text, "Name: Ada") {
		t.Errorf("the server said %q", text)
	}
}

func TestEitherClientCompletesAnElicitationWithAServerOfOneEra(t *testing.T) {
	t.Parallel()
	for _, version := range []string{legacyEra, statelessEra} {
		server := greeter(version)
		remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: version == statelessEra}))
		t.Cleanup(remote.Close)
		for transport, body := range map[string]string{"stdio": stdioBlock(greeterServer, version), "http": `http { url = "` + remote.URL + `" }`} {
			t.Run(transport+" server of "+version, func(t *testing.T) {
				inBothPlaces(t, body, func(t *testing.T, h host) {
					for _, era := range []string{legacyEra, statelessEra} {
						if text := h.open(dial{era: era, options: answersAsAda}).call("greet", ""); text != "Hello Ada from "+version {
							t.Errorf("a client of %s got %q", era, text)
						}
					}
				})
			})
		}
	}
}
