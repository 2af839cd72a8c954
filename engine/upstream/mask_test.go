package upstream

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

func maskedAs(t *testing.T, launch Launch, secret string) Server {
	redactor := redact.New(secret)
	s := OpenMasked(Open, Config{Name: "test", Launch: func(context.Context) (Launch, error) { return launch, nil }},
		func() Mask { return Mask{Secrets: redactor, All: redactor} })
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestAServersErrorForAListKeepsItsName(t *testing.T) {
	t.Parallel()
	launch := httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) bool {
		if m.Method == mcpwire.MethodListTools {
			reject(w, http.StatusOK, m.ID, mcpwire.CodeInternal, "not with hunter2")
		}
		return m.Method == mcpwire.MethodListTools
	}))
	if _, err := Probe(t.Context(), maskedAs(t, launch, "hunter2")); err == nil || !strings.Contains(err.Error(), `"test" refused tools/list: not with [redacted]`) {
		t.Errorf("got %v", err)
	}
}

func TestACursorThatHoldsASecretStillTurnsThePageInTheCloud(t *testing.T) {
	t.Parallel()
	launch := httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) bool {
		pages := map[string]string{"": `{"tools":[{"name":"a","title":"hunter2"}],"nextCursor":"?key=hunter2"}`, "?key=hunter2": `{"tools":[{"name":"b"}]}`}
		if m.Method == mcpwire.MethodListTools {
			_, _ = w.Write(mcpwire.Message{ID: m.ID, Result: []byte(pages[mcpwire.GetString(m.Params, "cursor")])}.Append(nil))
		}
		return m.Method == mcpwire.MethodListTools
	}))
	tools, err := List(t.Context(), maskedAs(t, launch, "hunter2"), nil, mcpwire.MethodListTools)
	if err != nil || len(tools) != 2 || mcpwire.GetString(tools[0].Definition, "title") != redact.Mask {
		t.Errorf("got %s, error %v", tools, err)
	}
}
