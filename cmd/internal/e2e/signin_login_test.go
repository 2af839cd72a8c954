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

	g.stop()
	wantWithin(t, terminal.try("logout").stderr, "was not revoked")
	terminal.refuse("no daemon is running", "status")
	terminal.run("logout")
}
