package upstream_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

func ExampleOpen() {
	notes := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(notes, &mcp.Tool{Name: "search"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return notes }, nil))
	defer remote.Close()

	server := upstream.Open(upstream.Config{Name: "notes", Launch: func(context.Context) (upstream.Launch, error) {
		return upstream.Launch{Launch: catalog.Launch{URL: remote.URL}}, nil
	}})
	defer server.Close()
	manifest, err := upstream.Probe(context.Background(), server)
	if err != nil {
		log.Fatal(err)
	}
	for _, tool := range manifest.Tools {
		fmt.Println(tool.Name)
	}
	// Output: search
}
