package proxy_test

import (
	"context"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
)

func TestACallThatCanBeAskedCountsOnce(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{Requests: 3}, web.as("web"))
	key := r.key("alice")
	defer r.eventually("the server's calls have been cancelled", func() bool { return web.waiting.Load() == 0 })
	for range 2 {
		defer r.post(key, "", mcpwire.MethodCallTool, `{"name":"web__wait"}`).Body.Close()
	}
	r.eventually("both have reached the server", func() bool { return web.waiting.Load() == 2 })
	state := regexp.MustCompile(`"requestState":"[\w-]+"`).FindString(r.call(key, "", "web__ask"))
	r.want(state, "requestState")
	r.want(r.call(key, "", "web__hello"), "RATE_LIMITED", "3 requests in flight")
	// The call that waits for this answer must not keep it out.
	r.want(r.ask(key, "", mcpwire.MethodCallTool, `{"name":"web__ask","inputResponses":{"input-1":{"action":"cancel"}},`+state+"}"), "done ask")
	r.eventually("there is room again", func() bool { return strings.Contains(r.call(key, "", "web__hello"), "done hello") })
}

func TestAllUsersTogetherHaveABoundOnProcesses(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{Processes: 4}, web.as("web")+"mcp \"own\" {\nstdio {\ncommand = \"fentaris\"\nargs = [\"serve-hello\"]\n}\n}")
	alice := r.key("alice")
	for _, session := range []string{"a", "b", "c"} {
		r.want(r.call(alice, session, "own__hello"), "done hello")
	}
	r.want(r.call(alice, "d", "own__hello"), "UPSTREAM_UNAVAILABLE", "3 servers of the 4", `"reason":"capacity"`)
	r.want(r.call(r.key("bob"), "", "own__hello"), "done hello")
	carol := r.key("carol")
	r.want(r.call(carol, "", "own__hello"), "4 servers of the 4")
	r.want(r.call(carol, "", "web__hello"), "done hello")
	if err := r.proxy.End(t.Context(), r.proxy.Sessions(t.Context(), "alice")[0].ID, ""); err != nil {
		t.Fatal(err)
	}
	r.eventually("there is room again", func() bool { return strings.Contains(r.call(carol, "", "own__hello"), "done hello") })
}

func TestACallThatOutlastsADrainIsAnswered(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{}, web.as("web"))
	answer := r.post(r.key("alice"), "", mcpwire.MethodCallTool, `{"name":"web__wait"}`)
	defer answer.Body.Close()
	r.eventually("it has reached the server", func() bool { return web.waiting.Load() == 1 })
	over, end := context.WithCancel(t.Context())
	end()
	r.proxy.Refuse(over)
	r.want(string(must(io.ReadAll(answer.Body))), `"reason":"stopped"`, `"indeterminate":true`)
	r.eventually("the server's call has been cancelled", func() bool { return web.waiting.Load() == 0 })
}

// TestMain lets a recipe start this binary as a stdio server.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve-hello" {
		s := &webServer{Server: mcp.NewServer(&mcp.Implementation{Name: "own", Version: "1"}, nil)}
		s.add("hello", "", nil)
		_ = s.Run(context.Background(), &mcp.StdioTransport{}) // It ends with its input.
		return
	}
	os.Exit(m.Run())
}
