package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// shownApproval is what `approvals list --json` says of where a call runs.
type shownApproval struct{ ID, Target, Device string }

func (g *daemon) awaitApprovals(count int, not string) (waiting []shownApproval) {
	g.t.Helper()
	eventually(g.t, fmt.Sprint(count, " calls wait"), func() bool {
		waiting = decode[[]shownApproval](g.t, g.run("approvals", "list", "--json"))
		return len(waiting) == count && waiting[0].ID != not
	})
	return waiting
}

const approveTouch = `
policy "careful" {
  approve "*" { tools = ["touch"] }
}
`

func (c *bareClient) startTouch(id string) *bareResponse {
	c.t.Helper()
	return c.start(id, mcpwire.MethodCallTool, `{"name":"one__touch","_meta":{"progressToken":`+id+`}}`)
}

func TestACallRunsOnlyWhereItsApproverWasShown(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	inCloud := j.mcp("one", "legacy") + allowEverything + approveTouch + `
pool "build" {}
target "builders" {
  device   = pool("build")
  strategy = "round-robin"
}
`
	onPool := inCloud + `placement "one" { target = "builders" }`
	g := startGateway(t, onPool)
	journals := map[string]journal{"first": newJournal(t), "second": newJournal(t)}
	for name, own := range journals {
		g.startDevice(name, "--pool", "build").setup("one", "dir="+own.dir)
	}
	key := g.key("alice")
	alice := g.remote(key)

	for _, era := range []string{legacyEra, statelessEra} {
		c := g.bare(key, era, "/mcp")
		answers := []*bareResponse{c.startTouch("1"), c.startTouch("2")}
		waiting := g.awaitApprovals(2, "")
		shown := waiting[0].Device
		wantSame(t, "the second call's place", waiting[1].Target+" "+waiting[1].Device, "builders "+shown)
		wantWithin(t, alice.run("approvals", "list"), fmt.Sprintf("on %q", shown))
		if sessions := g.run("sessions", "list", "--json"); era == legacyEra && strings.Contains(sessions, "builders") {
			t.Errorf("a call that waits has pinned its target: %s", sessions)
		}
		before := journals[shown].count("one", "call touch")
		for i, call := range waiting {
			alice.run("approvals", "approve", call.ID)
			wantSame(t, "the approved call", textOf(answers[i].last().Result), "touch")
		}
		wantSame(t, "calls on "+shown, journals[shown].count("one", "call touch"), before+2)
		c.do(http.MethodDelete, "")
	}

	answer := g.bare(key, legacyEra, "/mcp").startTouch("1")
	onDevice := g.awaitApprovals(1, "")[0]
	g.apply(inCloud)
	alice.run("approvals", "approve", onDevice.ID)
	again := g.awaitApprovals(1, onDevice.ID)[0]
	wantSame(t, "after a move", again, shownApproval{again.ID, "cloud", ""})
	wantWithin(t, alice.run("approvals", "list"), "in the cloud")
	wantSame(t, "calls in the cloud", j.count("one", "call touch"), 0)
	alice.run("approvals", "approve", again.ID)
	wantSame(t, "the call", textOf(answer.last().Result), "touch")
}

func wantEndedByAStop(t *testing.T, answer *bareResponse) {
	t.Helper()
	result := answer.last().Result
	if wantWithin(t, result, `"reason":"stopped"`, "did not run"); strings.Contains(string(result), "indeterminate") {
		t.Errorf("got %s", result)
	}
}

func TestAGatewayThatStopsAnswersTheCallsThatWaitForApproval(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+allowEverything+approveTouch)
	key := g.key("alice")
	// This call keeps the gateway draining, so the others are not answered merely because it has gone.
	running := g.bare(key, legacyEra, "/mcp").start("1", mcpwire.MethodCallTool, `{"name":"one__hold","_meta":{"progressToken":1}}`)
	answers := []*bareResponse{g.bare(key, legacyEra, "/mcp").startTouch("1"), g.bare(key, statelessEra, "/mcp").startTouch("1")}
	g.awaitApprovals(2, "")
	stopped := make(chan struct{})
	go func() { g.stop(); close(stopped) }()
	for _, answer := range answers {
		wantEndedByAStop(t, answer)
	}
	j.release()
	wantWithin(t, textOf(running.last().Result), "released")
	<-stopped
	wantSame(t, "calls that ran unapproved", j.count("one", "call touch"), 0)
}

func TestBrokenUnicodeInOneCallHidesNoCallFromAnApprover(t *testing.T) {
	t.Parallel()
	g := startGateway(t, newJournal(t).mcp("one", "legacy")+allowEverything+approveTouch)
	key := g.key("alice")
	answer := g.bare(key, legacyEra, "/mcp").start("1", mcpwire.MethodCallTool, `{"name":"one__touch","arguments":{"a":"cut \ud83d"},"_meta":{"progressToken":1}}`)
	waiting := g.awaitApprovals(1, "")[0]
	wantWithin(t, g.run("approvals", "list"), "cut \uFFFD")
	g.remote(key).run("approvals", "approve", waiting.ID)
	wantSame(t, "the call", textOf(answer.last().Result), "touch")
}
