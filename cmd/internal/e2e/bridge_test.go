package e2e

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestTheStdioBridgeCarriesQuestionsAndChangesAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	inBothEras(t, func(t *testing.T, era string) {
		h := startHost(t, "cloud", stdioBlock(greeterServer, legacyEra))
		changed := make(chan struct{}, 1)
		options := *answersAsAda
		options.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
		bridge := h.remote(h.key("bob")).command(context.Background(), "fentaris", "connect", "--stdio")
		session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, &options).Connect(t.Context(),
			&mcp.CommandTransport{Command: bridge}, &mcp.ClientSessionOptions{ProtocolVersion: era})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = session.Close() }()
		c := &client{session, t}
		if text, version := c.call("server__greet", ""), c.InitializeResult().ProtocolVersion; text != "Hello Ada from "+legacyEra || version != era {
			t.Errorf("got %q in version %s", text, version)
		}

		h.apply(hostConfig("cloud", stdioBlock("fentaris", "mcp", "files", t.TempDir())))
		eventually(t, "the client hears of the change", func() bool { return len(changed) > 0 })

		h.stop()
		h.start()
		eventually(t, "calls work again", func() bool { return c.attempt("server__list_files", "").succeeded() })
	})
}
