package pipeline_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

const (
	searched   = "toolset \"set\" {\n include \"web\" {}\n search {}\n}\n"
	readOnly   = "toolset \"set\" {\n include \"web\" { read_only = true }\n}\n"
	typedTools = `{"tools":[{"name":"read","annotations":{"readOnlyHint":true}},` +
		`{"name":"write","inputSchema":{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}}]}`
)

// use has the next calls come to a toolset, over a server with typedTools.
func (r *rig) use(toolset, rules string) { r.offer(typedTools, toolset, rules) }

func (r *rig) offer(tools, toolset, rules string) {
	r.server.Results[mcpwire.MethodListTools] = tools
	r.Fleet["box"].Manifest = proxytest.Must(upstream.Probe(r.t.Context(), r.server))
	r.toolset, r.endpoint = toolset, "set"
	r.apply(rules)
}

func through(wrapper, tool, arguments string) string {
	return `{"name":"` + wrapper + `","arguments":{"name":"web__` + tool + `","arguments":` + arguments + `}}`
}

var wrappedRead, wrappedWrite = through("call_read_only_tool", "read", "null"), through("call_tool", "write", `{"path":"a"}`)

func TestPolicyLimitsAndAuditSeeTheCallInsideAWrapper(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.use(searched, oneAnHour+denyForce)
		r.call(through("call_tool", "read", `{"force":true}`), "POLICY_DENIED", "No force.")
		r.call(through("call_tool", "write", `{}`), "INVALID_ARGUMENTS", `\"path\" is required`)
		r.call(strings.Replace(wrappedWrite, "call_tool", "call_read_only_tool", 1), "NOT_READ_ONLY")
		r.call(`{"name":"search_tools","arguments":{"query":"write"}}`, "web__write")
		r.wantNothingPinnedOrStarted()

		r.call(wrappedRead, "done")
		proxytest.Want(t, r.server.Got[mcpwire.MethodCallTool], `"name":"read","arguments":{}`, "!call_read_only_tool")
		r.call(wrappedWrite, "RATE_LIMITED")
		r.call(read, "RATE_LIMITED")
		r.wantOutcomes("POLICY_DENIED", "INVALID_ARGUMENTS", "NOT_READ_ONLY", observe.OK, "RATE_LIMITED", "RATE_LIMITED")
		if entry := r.audited()[3]; entry.Toolset != "set" || entry.MCP != "web" || entry.Name != "read" {
			t.Errorf("the log has %+v", entry)
		}
	})
}

func TestAnApproverIsShownTheCallInsideAWrapper(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.use(searched, approveWrite)
		r.call(through("call_tool", "write", `{"path":1}`), "INVALID_ARGUMENTS") // No one is asked.
		c, approval := r.ask(wrappedWrite)
		proxytest.Want(t, approval.Name+" "+string(approval.Arguments), `write {"path":"a"}`)
		r.decide(approval, true)
		proxytest.Want(t, <-c.answer, "done")
	})
}

func TestAWrappedCallKeepsToItsSessionsPin(t *testing.T) {
	run(t, onDevices, session.Legacy, "", func(_ *testing.T, r *rig) {
		r.use(searched, "")
		r.call(wrappedRead, "done")
		r.Fleet["box"].Status, r.server = fleet.Offline, r.Enrol("spare").Server
		r.call(wrappedRead, "EDGE_UNAVAILABLE", "box")
		r.wantSent(0)
	})
}

func TestAToolsetIsAskedAgainAfterAnApproval(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		for _, meanwhile := range []string{"", readOnly, "toolset \"set\" {\n include \"web\" { tools = [\"read\"] }\n}\n"} {
			r.use(searched, approveWrite)
			c, approval := r.ask(`{"name":"web__write"}`)
			r.use(meanwhile, approveWrite)
			r.decide(approval, true)
			proxytest.Want(t, <-c.answer, "Unknown tool")
			r.wantNothingPinnedOrStarted()
		}
	})
}

func TestReadOnlyIsWhatTheServerThatGetsTheCallSays(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.use(readOnly, oneAnHour)
		r.call(write, "Unknown tool")
		r.wantNothingPinnedOrStarted()
		r.wantOutcomes("POLICY_DENIED")

		r.use(readOnly+strings.Replace(searched, `"set"`, `"find"`, 1), "")
		r.call(`{"name":"search_tools"}`, "Unknown tool")
		r.call(read, "done")
		r.server.Results[mcpwire.MethodListTools] = `{"tools":[{"name":"read","annotations":{"readOnlyHint":"true"}}]}`
		r.lock() // The manifest still has the hint.
		time.Sleep(time.Second)
		r.call(read, "Unknown tool")
		r.endpoint = "find"
		r.call(wrappedRead, "NOT_READ_ONLY")
		r.wantSent(1)
	})
}

func TestNoWordOfADefinitionThatTheLockWithholdsReachesAModel(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.lock()
		reviewed := r.Snapshot.Catalog.Lock
		r.use(searched, "")
		r.Snapshot.Catalog.Lock = reviewed
		r.call(through("call_tool", "write", "{}"), "TOOL_CHANGED", "!path")
		r.call(`{"name":"search_tools","arguments":{"query":"write path"}}`, `"tools":[]`)
		r.call(through("call_tool", "wrote", "{}"), "UNKNOWN_TOOL", "!web__write")
	})
}

func TestAServersRefusalOfWrappedArgumentsComesWithTheSchema(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.use(searched, "")
		r.server.Handle[mcpwire.MethodCallTool] = func(context.Context, upstream.Request) (upstream.Reply, error) {
			return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeInvalidParams, "the path must be absolute")}, nil
		}
		r.call(wrappedWrite, `"isError":true`, "web refused the call: the path must be absolute", `\"required\":[\"path\"]`, "!Nothing has run")
		r.call(`{"name":"web__write"}`, `"code":-32602`)
		r.server.Handle[mcpwire.MethodCallTool] = refuse
		r.call(wrappedWrite, `"code":7`, "not now")
	})
}
