package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/gateway/store"
)

func TestAChildWaitsForAnApprovalThatNamesItsDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, workerPool("")+`
group "leads" { members = ["carol"] }
policy "careful" {
  approve "job" { by = ["leads"] }
}`)
	first := startWorker(g, "first")
	g.newDevice("laptop").join("--subject", "alice")
	carol, progress := g.remote(g.key("carol")), &transcript{}
	session := g.connect(g.key("alice"), dial{options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			fmt.Fprintln(progress, n.Params.Message)
		},
	}})

	// No one is asked about a call that could not run.
	session.callFails("EDGE_UNAUTHORIZED_TARGET", "edge__call", `{"device":{"name":"laptop"},"tool":"job__work"}`)
	late := session.callFails("EDGE_UNAVAILABLE", "edge__call", `{"device":{"name":"first"},"tool":"job__work","deadlineMs":300}`)
	wantWithin(t, late.text, "did not run")

	params := &mcp.CallToolParams{Name: "edge__call", Arguments: json.RawMessage(`{"device":{"name":"first"},"tool":"job__work","arguments":{"ms":1},"deadlineMs":120000}`)}
	params.SetProgressToken(1)
	go func() { _, _ = session.CallTool(t.Context(), params) }()
	waiting := awaitApproval(t, carol, `"ms"`)
	wantWithin(t, carol.run("approvals", "list"), `work of job on "first"`)
	eventually(t, "progress names the approval", func() bool { return strings.Contains(progress.String(), waiting.ID) })
	wantSame(t, "calls before the approval", len(first.calls()), 0)
	carol.run("approvals", "approve", waiting.ID)
	eventually(t, "the child has run", func() bool { return strings.Contains(progress.String(), "first: succeeded") })

	wantWithin(t, g.run("audit", "--user", "alice"), "approval "+waiting.ID)
	verdict := decode[[]store.AuditEntry](t, g.run("audit", "--json", "--user", "carol"))[0]
	if verdict.Device != "first" || verdict.CatalogVersion != 1 || !strings.Contains(verdict.Detail, waiting.ID) {
		t.Errorf("the verdict's entry: %+v", verdict)
	}
}

func TestSelectingASecondTargetLeavesTheFirstChosen(t *testing.T) {
	t.Parallel()
	g := startGateway(t, strings.Replace(workerPool(""), `placement "job" { target = "builders" }`, fmt.Sprintf(`
pool "idle" { users = ["alice"] }
target "idlers" { device = pool("idle") }
placement "job" {
  target       = "idlers"
  alternatives = ["builders"]
}
mcp "other" {
  stdio { command = %q }
}
target "personal" { device = user_default_device() }
placement "other" { target = "personal" }`, workerServer), 1))
	startWorker(g, "first")
	g.startDevice("laptop", "--subject", "alice")
	session := g.connect(g.key("alice"), dial{})
	session.call("edge__select", `{"device":{"name":"first"},"target":"builders"}`)
	wantSame(t, "the device", session.call("job__work", ""), "first")
	session.call("edge__select", `{"device":{"name":"laptop"},"target":"personal"}`)
	wantSame(t, "the device after another selection", session.call("job__work", ""), "first")
	wantWithin(t, session.callFails("EDGE_INPUT_INVALID", "edge__list", `{"readiness":"redy"}`).text, "`readiness`", "setup-required")
}
