package mcphttp_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestAStatelessClientNeedsNoHandshake(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		r.send(r.stateless("server/discover", `{}`)).want(http.StatusOK, "2026-07-28").wantHeader("Mcp-Session-Id", "")
		r.send(r.stateless("no/such", `{}`)).want(http.StatusNotFound, "-32601")
		r.send(r.request(http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/any"}`, "Mcp-Protocol-Version: 2026-07-28")).want(http.StatusAccepted)
	})
}

func TestAStatelessRequestDescribesItsClient(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		const capabilities = `,"io.modelcontextprotocol/clientCapabilities":{}`
		for _, c := range []struct{ version, more, refusal string }{
			{"2026-07-28", "", "must hold"},
			{"2026-07-28", capabilities + `,"io.modelcontextprotocol/logLevel":"loud"`, "not a log level"},
			{"2099-01-01", capabilities, `"requested":"2099-01-01"`},
		} {
			body := message("tools/list", `{"_meta":{"io.modelcontextprotocol/protocolVersion":"`+c.version+`"`+c.more+`}}`)
			r.send(r.request(http.MethodPost, body, "Mcp-Protocol-Version: "+c.version, "Mcp-Method: tools/list")).want(http.StatusBadRequest, c.refusal)
		}
		r.send(with(r.stateless("tools/list", `{}`), "Fentaris-Session: "+strings.Repeat("x", 257))).want(http.StatusBadRequest, "longer than 256")
	})
}

func TestHeadersMustRepeatTheBody(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		call := func(headers ...string) *http.Request {
			return with(with(r.stateless("tools/call", `{"name":"web__work","arguments":{"shard":42}}`), "Mcp-Param-Shard: 42"), headers...)
		}
		for _, header := range []string{
			"Mcp-Protocol-Version:", "Mcp-Protocol-Version: 2025-11-25", "Mcp-Method:", "Mcp-Method: tools/list", "Mcp-Name:", "Mcp-Name: web__other",
			"Mcp-Param-Shard:", "Mcp-Param-Shard: 43", "Mcp-Param-Shard: 42.5",
		} {
			name, _, _ := strings.Cut(header, ":")
			r.send(call(header)).want(http.StatusBadRequest, "-32020", name)
		}
		for _, name := range []string{"Mcp-Method", "Mcp-Name", "Mcp-Param-Shard"} {
			twice := call()
			twice.Header.Add(name, "other")
			r.send(twice).want(http.StatusBadRequest, "-32020", name)
		}
		r.send(with(r.stateless("tools/call", `{"name":"web__work"}`), "Mcp-Param-Shard: 42")).want(http.StatusBadRequest, "-32020")
		if calls := r.web.calls.Load(); calls != 0 {
			t.Errorf("the server had %d calls", calls)
		}
		r.send(call()).want(http.StatusOK, `"done"`)
		r.send(call("Mcp-Param-Shard: 42.0", "Mcp-Name: =?base64?d2ViX193b3Jr?=")).want(http.StatusOK, `"done"`)
	})
}

func TestClosingItsStreamCancelsAStatelessCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		ctx, hangUp := context.WithCancel(t.Context())
		r.send(r.stateless("tools/call", `{"name":"web__work",`+slowWithProgress+`}`).WithContext(ctx)).wantEvent(0, "notifications/progress")
		hangUp()
		r.wantCancelled()
	})
}

func TestASubscriptionIsKeptAlive(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		r.send(r.stateless("tools/list", `{}`)).want(http.StatusOK, "web__work") // Or the first list would come as a change.
		stream := r.send(r.stateless("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`))
		stream.wantEvent(0, "notifications/subscriptions/acknowledged")
		for range 4 {
			stream.wantEvent(15*time.Second, ": keepalive")
		}
	})
}
