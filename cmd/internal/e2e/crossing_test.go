package e2e

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

//nolint:staticcheck // Sampling is deprecated, and still relayed.
func TestWhatTheLegacyServerSendsReachesClientsOfBothEras(t *testing.T) {
	t.Parallel()
	inBothPlaces(t, stdioBlock(npmFile(t, ".bin/mcp-server-everything")), func(t *testing.T, h host) {
		for _, era := range []string{legacyEra, statelessEra} {
			const uri = "demo://resource/dynamic/text/1"
			var progressed, updated atomic.Bool
			c := h.open(dial{era: era, options: &mcp.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
					progressed.Store(r.Params.ProgressToken == "mine")
				},
				ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updated.Store(r.Params.URI == uri) },
				CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
					return &mcp.CreateMessageResult{Role: "assistant", Model: "test", Content: &mcp.TextContent{Text: "sampled"}}, nil
				},
			}})

			if text := c.call("trigger-sampling-request", `{"prompt": "hello"}`); !strings.Contains(text, "sampled") {
				t.Errorf("%s: sampling gave %q", era, text)
			}

			slow := &mcp.CallToolParams{Name: "trigger-long-running-operation", Arguments: map[string]any{"duration": 0.1, "steps": 2}}
			slow.SetProgressToken("mine")
			if _, err := c.CallTool(t.Context(), slow); err != nil {
				t.Fatal(err)
			}
			eventually(t, "progress arrives in "+era, progressed.Load)

			completed, err := c.Complete(t.Context(), &mcp.CompleteParams{
				Ref:      &mcp.CompleteReference{Type: "ref/prompt", Name: "completable-prompt"},
				Argument: mcp.CompleteParamsArgument{Name: "department", Value: "Eng"},
			})
			if err != nil || strings.Join(completed.Completion.Values, " ") != "Engineering" {
				t.Errorf("%s: completion gave %+v, error %v", era, completed, err)
			}

			if err := c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri}); err != nil {
				t.Fatal(err)
			}
			c.call("toggle-subscriber-updates", "")
			eventually(t, "an update arrives in "+era, updated.Load)
		}
	})
}
