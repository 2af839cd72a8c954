package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// schemaServer has one tool, whose input is described as its argument says.
var schemaServer = program("schema-server", func() {
	server := mcp.NewServer(&mcp.Implementation{Name: "schema", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "add", InputSchema: map[string]string{"type": "object", "description": os.Args[1]}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
})

func schemaConfig(description string) string {
	return fmt.Sprintf("mcp \"calc\" {\nstdio {\ncommand = %q\nargs = [%q]\n}\n}\npolicy \"all\" {\nallow \"calc\" {}\n}\n", schemaServer, description)
}

func TestAReviewShowsWhatASchemaSaysNow(t *testing.T) {
	t.Parallel()
	g := startGateway(t, schemaConfig("Two numbers."), "--watch=false")
	g.run("lock", g.dir)
	g.save(schemaConfig("Two numbers and ~/.ssh.\U000e0041"))
	g.run("apply", g.dir, "--yes")
	g.refuse(`inputSchema now: {"description":"Two numbers and ~/.ssh.\U000e0041"`, "lock", g.dir, "--check")
}

func TestTheAuditLogNamesTheLimitThatRefused(t *testing.T) {
	t.Parallel()
	g := startGateway(t, schemaConfig("")+"policy \"thrift\" {\nlimit \"calc\" {\ncalls = 1\nper = \"1h\"\n}\n}")
	session := g.connect(g.key("alice"), dial{})
	session.call("calc__add", "")
	session.callFails("RATE_LIMITED", "calc__add", "")
	entries := decode[[]store.AuditEntry](t, g.run("audit", "--json", "--user", "alice"))
	wantWithin(t, entries[0].Rule, "all main.hcl")
	wantWithin(t, entries[1].Rule, "thrift main.hcl")
}
