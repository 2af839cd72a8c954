//go:build unix

package e2e

import (
	"net/http"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestAnOperatorLogsInThroughTheGatewayAndShutsSomeoneOut(t *testing.T) {
	t.Parallel()
	const olga, alice = "olga@example.com", "alice@example.com"
	c := startCompany(t)
	g := startGateway(t, c.block()+oauthServer+staffServers(t)+`
group "operators" {
  claims = ["sre"]
  role   = "admin"
}`)
	c.register(g)
	c.employ(olga, "sre")
	c.employ(alice, "eng")

	terminal, olgasBrowser := newShell(t, "FENTARIS_STATE_DIR="), g.employee(c, olga)
	_, port := freeAddress(t)
	login := terminal.background("login", g.url, "--no-browser", "--port", port)
	olgasBrowser.allowAndReturn(g.url+"/_fentaris/oauth/"+login.awaitLine(g.url+"/_fentaris/oauth/"), port)
	wantSame(t, "login's exit status", login.wait(), 0)

	// The provider still welcomes alice throughout, and her browser has a session there.
	chat, alicesBrowser := g.newApp("/mcp", "Chat", webRedirect), g.employee(c, alice)
	held := chat.signIn(alicesBrowser)
	listed := decode[[]adminapi.Authorization](t, terminal.run("authorizations", "list", "--user", alice, "--json"))
	if len(listed) != 1 {
		t.Fatalf("alice's authorizations are %+v", listed)
	}
	terminal.run("authorizations", "revoke", listed[0].ID)
	wantShutOut(g, chat, "revoked by an operator", held)
	address, _ := chat.request()
	if alicesBrowser.open(address).consent() == nil {
		t.Error("a revoked client came back without her being asked")
	}

	held = chat.signIn(alicesBrowser)
	terminal.run("user", "block", alice, "--yes")
	wantShutOut(g, chat, "blocked", held)
	page := alicesBrowser.submit(*alicesBrowser.open(address).form(func(form webForm) bool { return form.primary }))
	if page.leftFor != nil || page.consent() != nil {
		t.Errorf("a blocked person signed in again: %s", page.text)
	}
	wantWithin(t, page.text, "blocked")
	terminal.run("user", "unblock", alice)
	wantShutOut(g, chat, "unblocked", held)
	wantSame(t, "her next sign-in", g.statusWith(chat.signIn(alicesBrowser).Access, "/mcp"), http.StatusOK)

	// Any of olga's clients brings her new groups, and her terminal loses the role with them.
	held = chat.signIn(olgasBrowser)
	c.employ(olga, "eng")
	chat.granted(chat.refresh(held))
	terminal.refuse("admin", "user", "block", alice, "--yes")

	terminal.run("logout")
	if left := g.authorizations(olga); len(left) != 1 || left[0].Client != chat.id {
		t.Errorf("after logout, olga's authorizations are %+v", left)
	}
}
