//go:build unix

package e2e

import (
	"strings"
	"testing"
)

func TestEachLoginEndsTheOneBeforeAndLogoutNeedsNoGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, oauthServer)
	terminal := newShell(t, "FENTARIS_STATE_DIR=")
	logIn := func(key string) string {
		_, port := freeAddress(t)
		login := terminal.background("login", g.url+"/mcp/", "--no-browser", "--port", port)
		g.withKey(key).allowAndReturn(g.url+"/_fentaris/oauth/"+login.awaitLine(g.url+"/_fentaris/oauth/"), port)
		if login.wait() != 0 || strings.Contains(login.log(), "Warning") {
			t.Fatal(login.log())
		}
		return login.log()
	}
	wantWithin(t, logIn(g.key("root", "--role", "admin")), "Signed in to "+g.url+" as root. Your role is admin.")
	kim := strings.TrimSpace(terminal.run("key", "create", "kim"))
	wantWithin(t, logIn(kim), "as kim. You have no role.")
	wantSame(t, "root's authorizations", len(g.authorizations("root")), 0)
	wantSame(t, "kim's authorizations", len(g.authorizations("kim")), 1)

	own := strings.TrimSpace(terminal.run("key", "create"))
	id := strings.Split(own, "_")[1]
	wantWithin(t, logIn(kim), "not revoked, because these keys end with it: "+id)
	terminal.run("edge", "token")
	last := strings.Split(terminal.run("key", "create"), "_")[1]
	wantWithin(t, terminal.try("logout").stderr, "have ended with it: "+last+".")

	// A join token outlives a logout, and not a revocation.
	logIn(own)
	before := terminal.run("edge", "token", "list")
	terminal.run("edge", "token")
	g.run("authorizations", "revoke", g.authorizations("kim")[1].ID)
	if refusal := terminal.try("key", "list").stderr; !strings.Contains(refusal, "run `fentaris login "+g.url+"`") {
		t.Errorf("after a revocation it says %s", refusal)
	}
	wantWithin(t, g.try("authorizations", "list", "--user", "kin").stderr, `nothing here knows the user "kin"`)
	logIn(kim)
	wantWithin(t, before, "kim")
	wantSame(t, "the join tokens", terminal.run("edge", "token", "list"), before)

	g.stop()
	wantWithin(t, terminal.try("logout").stderr, "was not revoked")
	terminal.refuse("no daemon is running", "status")
	terminal.run("logout")
}
