package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// rootsServer has a tool "roots" that asks for the client's roots and returns them.
//
//nolint:staticcheck // Servers in the field still ask for roots.
var rootsServer = program("roots-server", func() {
	server := mcp.NewServer(&mcp.Implementation{Name: "roots", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: os.Args[1:]})
	mcp.AddTool(server, &mcp.Tool{Name: "roots"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		reply, ok := r.Params.InputResponses["roots"].(*mcp.ListRootsResult)
		if !ok {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"roots": &mcp.ListRootsParams{}}}, nil, nil
		}
		text := "roots:"
		for _, root := range reply.Roots {
			text += " " + root.URI
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
})

func fileURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

func TestRootsNeverWidenACloudServersFolders(t *testing.T) {
	t.Parallel()
	folder, _ := filepath.EvalSymlinks(noteFolder(t, "my café", "shared"))
	hcl := allowEverything + fmt.Sprintf("\nmcp \"none\" {\n %s\n}\n", stdioBlock(rootsServer, legacyEra))
	servers := map[string]string{"old": legacyEra, "modern": statelessEra}
	for name, version := range servers {
		hcl += fmt.Sprintf(`
mcp %q {
  stdio {
    command = %q
    args    = [%q]
    cwd     = %q
    env     = { FOLDER = setup.workspace }
  }
  setup {
    folder "workspace" {}
  }
  cloud_values = { workspace = %q }
}
`, name, rootsServer, version, filepath.Dir(folder), filepath.Base(folder))
	}
	g := startGateway(t, hcl)
	key, whole, inner := g.key("alice"), fileURI(folder), fileURI(filepath.Join(folder, "inner"))
	for _, era := range []string{legacyEra, statelessEra} {
		for offered, want := range map[string]string{whole + "/..": whole, inner: inner} {
			c := g.connect(key, dial{era: era, roots: []string{fileURI(g.state), offered}})
			for name := range servers {
				wantSame(t, era+" client, "+name+" server", c.call(name+"__roots", ""), "roots: "+want)
			}
			wantSame(t, era+" client, server with no folder", c.call("none__roots", ""), "roots:")
		}

		dialer := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil)
		dialer.AddRoots(&mcp.Root{URI: "file:///"}, &mcp.Root{URI: inner}) //nolint:staticcheck // Clients in the field still offer roots.
		bridge := g.remote(key).command(context.Background(), "fentaris", "connect", "--stdio")
		session, err := dialer.Connect(t.Context(), &mcp.CommandTransport{Command: bridge}, &mcp.ClientSessionOptions{ProtocolVersion: era})
		if err != nil {
			t.Fatal(err)
		}
		wantSame(t, era+" client over stdio", (&client{session, t}).call("old__roots", ""), "roots: "+inner)
		_ = session.Close()
	}
}

func TestTheRealFilesystemServerInTheCloudTakesOnlyRootsInsideItsFolder(t *testing.T) {
	t.Parallel()
	inner := noteFolder(t, "inner", "shared")
	g := startGateway(t, allowEverything+fmt.Sprintf(`
mcp "fs" {
  stdio {
    command = %q
    args    = [setup.workspace]
  }
  setup {
    folder "workspace" {}
  }
  cloud_values = { workspace = %q }
}`, npmFile(t, ".bin/mcp-server-filesystem"), filepath.Dir(inner)))
	private := noteFolder(t, "private", "not shared")
	c := g.connect(g.key("alice"), dial{roots: []string{fileURI(private), fileURI(inner)}})
	eventually(t, "the server has taken the roots", func() bool { return strings.Contains(c.call("fs__list_allowed_directories", ""), "inner") })
	read := func(folder string) answer {
		return c.attempt("fs__read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(folder, "note.txt")))
	}
	wantSame(t, "a file inside", read(inner).text, "shared")
	wantWithin(t, read(private).text, "Access denied")
}
