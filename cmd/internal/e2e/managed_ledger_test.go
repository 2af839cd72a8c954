//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ledgerServer writes down each call that it runs, in the folder that it is given. `run` answers with the folder, and
// `hold` does so once a file with its id is there. `read` and `post` are `run` under names that a test can label.
var ledgerServer = program("ledger-server", func() {
	server := mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, nil)
	for _, tool := range []string{"run", "hold", "read", "post"} {
		mcp.AddTool(server, &mcp.Tool{Name: tool}, ledger(os.Args[1]).serve)
	}
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in ledgerInput) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.ID}}}, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "crash"}, func(context.Context, *mcp.CallToolRequest, ledgerInput) (*mcp.CallToolResult, any, error) {
		os.Exit(2) // A panic would fail the test.
		return nil, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
})

// ledger is the folder of a ledgerServer.
type ledger string

type ledgerInput struct {
	ID string `json:"id"`
}

func (l ledger) serve(ctx context.Context, call *mcp.CallToolRequest, in ledgerInput) (*mcp.CallToolResult, any, error) {
	file, err := os.OpenFile(filepath.Join(string(l), "ledger"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	_, err = fmt.Fprintln(file, in.ID)
	for ; call.Params.Name == "hold" && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(string(l), in.ID)); err == nil {
			break
		}
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(l)}}}, nil, err
}

func (l ledger) runs(id string) int {
	written, _ := os.ReadFile(filepath.Join(string(l), "ledger"))
	return len(slices.DeleteFunc(strings.Fields(string(written)), func(line string) bool { return line != id }))
}

// hold starts a call, waits until it runs, and returns where its answer will arrive.
func (l ledger) hold(t *testing.T, c *client, id string) <-chan answer {
	t.Helper()
	answers := make(chan answer, 1)
	go func() { answers <- c.attempt("ledger__hold", withID(id)) }()
	eventually(t, id+" runs", func() bool {
		if len(answers) > 0 {
			a := <-answers
			t.Fatalf("%s ended early: error %v, text %q", id, a.err, a.text)
		}
		return l.runs(id) == 1
	})
	return answers
}

func (l ledger) release(t *testing.T, id string) { writeFile(t, filepath.Join(string(l), id), "") }

func withID(id string) string { return fmt.Sprintf(`{"id": %q}`, id) }

// ledgerConfig runs the ledger on a pool's devices or, given a folder, in the cloud.
func ledgerConfig(cloud ledger) string {
	values, target := "", "builders"
	if cloud != "" {
		values, target = fmt.Sprintf("cloud_values = { dir = %q }", cloud), "cloud"
	}
	return fmt.Sprintf(`
mcp "ledger" {
  stdio {
    command = %q
    args    = [setup.dir]
  }
  setup {
    folder "dir" { access = "read-write" }
  }
  %s
}
pool "build" {}
target "builders" {
  device   = pool("build")
  strategy = "round-robin"
}
placement "ledger" { target = %q }
policy "everyone" {
  allow "ledger" {}
}
`, ledgerServer, values, target)
}

// startLedgerDevice adds a device to the pool, with a ledger of its own.
func (g *daemon) startLedgerDevice(name string) (*device, ledger) {
	g.t.Helper()
	dir, err := filepath.EvalSymlinks(g.t.TempDir())
	must(g.t, err)
	d := g.startDevice(name, "--pool", "build")
	d.setup("ledger", "dir="+dir)
	return d, ledger(dir)
}
