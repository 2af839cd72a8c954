//go:build unix

package e2e

import "testing"

func TestAGatewayThatStopsAnswersAForwardedCallThatWaitsForApproval(t *testing.T) {
	t.Parallel()
	b, j := startBackend(t), newJournal(t)
	m := b.startManaged(t, b.newDatabase(t), j.mcp("one", "legacy")+allowEverything+approveTouch, 2)
	home, other := m.gateways[0], m.gateways[1]
	c := home.bare(m.key("alice"), legacyEra, "/mcp")
	c.url = other.url + "/mcp"
	eventually(t, "the other gateway forwards", func() bool { return c.text("one__regional") == "regional" })
	answer := c.startTouch("1")
	home.awaitApprovals(1, "")
	other.stop()
	wantEndedByAStop(t, answer)
	wantSame(t, "calls that wait", home.run("approvals", "list", "--json"), "[]")
}
