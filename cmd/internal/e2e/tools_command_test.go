//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestALargeListWithControlCharactersIsMeasuredAndSearched(t *testing.T) {
	t.Parallel()
	wordy := mcp.NewServer(&mcp.Implementation{Name: "wordy", Version: "1"}, nil)
	for i := range 50 {
		description := "Find \x1b[2J\u202ea ticket. " + strings.Repeat("搜索工单。", 60)
		wordy.AddTool(&mcp.Tool{Name: fmt.Sprint("find", i), Description: description, InputSchema: map[string]string{"type": "object"}}, nil)
	}
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return wordy }, nil))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	g := startGateway(t, fmt.Sprintf(`
mcp "wordy" {
  http { url = %q }
}
toolset "tickets" {
  include "wordy" {}
}
policy "all" {
  allow "*" {}
}`, server.URL))
	alice := g.remote(g.key("alice"))

	found := alice.run("tools", "--search", "ticket")
	wantSame(t, "matches", strings.Count(found, "wordy__find"), 5)
	wantWithout(t, found, "\x1b", "\u202e")
	wantWithin(t, alice.try("tools", "--size").stderr, "declare a toolset")
	wantWithin(t, alice.try("tools", "--size", "--mcp", "tickets").stderr, "add `search {}` to this toolset")
}
