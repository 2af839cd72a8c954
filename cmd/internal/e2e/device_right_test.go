package e2e

import (
	"strconv"
	"strings"
	"testing"
)

func TestADeviceGetsNoCallFromSomeoneWhoHasLostTheRightToIt(t *testing.T) {
	t.Parallel()
	journal := newJournal(t)
	poolFor := func(users string) string {
		return journal.mcp("one", "legacy") + strings.Replace(buildPool(""), `pool "build" {}`, `pool "build" { users = `+users+` }`, 1)
	}
	g := startGateway(t, poolFor(`["alice", "bob"]`))
	builder := g.startDevice("builder", "--pool", "build")
	builder.setup("one", "dir="+journal.dir)
	pretender := g.newDevice("pretender")
	pretender.run("edge", "join", g.url, "--name", pretender.name, "--tag", "build", "--tag", "pool=build", "--no-service",
		"--token", g.run("edge", "token", "--subject", "mallory"))
	pretender.start()
	wantSame(t, "deployments that tags gave", len(pretender.inventory().Deployments), 0)

	alice, bob := g.key("alice"), g.bare(g.key("bob"), legacyEra, "/mcp")
	pinned := []*bareClient{g.bare(alice, legacyEra, "/mcp"), g.bare(alice, statelessEra, "/mcp")}
	served := func(session *bareClient) bool {
		_, err := strconv.Atoi(session.text("one__pid"))
		return err == nil
	}
	for _, session := range pinned {
		wantSame(t, "served while she has the right", served(session), true)
	}
	g.apply(poolFor(`["bob"]`))
	for _, session := range append(pinned, g.bare(alice, legacyEra, "/mcp", "Fentaris-Device", "builder")) {
		wantWithin(t, session.text("one__pid"), "EDGE_")
	}
	wantSame(t, "bob is served", served(bob), true)
}
