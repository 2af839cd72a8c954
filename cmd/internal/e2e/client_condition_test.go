package e2e

import (
	"html"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func TestConditionsExplanationsAndTheLogKnowTheClient(t *testing.T) {
	t.Parallel()
	p, folder := startProvider(t), noteFolder(t, "shared", "hello")
	denying := func(when string) string {
		return governedFiles(folder, `deny "files" { when = `+when+` }`) + p.block(`operator_clients = ["ci"]`) + `
group "operators" {
  members = ["root@example.com"]
  role    = "admin"
}`
	}
	g := startGateway(t, denying(`client == "ci"`))
	const alice = "alice@example.com"
	key, portal, ci := g.key(alice), p.token(jwt.MapClaims{"azp": "portal"}), p.token(jwt.MapClaims{"azp": "ci"})
	root := g.remote(p.token(jwt.MapClaims{"azp": "ci", "email": "root@example.com"}))
	following := g.background("audit", "--follow", "--client", "portal")

	g.connect(key, dial{}).call("files__read_file", readNote)
	inBothEras(t, func(_ *testing.T, era string) {
		g.connect(ci, dial{era: era}).callFails("POLICY_DENIED", "files__read_file", readNote)
		g.connect(portal, dial{era: era}).call("files__read_file", readNote)
	})
	// An admin who acts as someone still uses their own client.
	root.refuse("POLICY_DENIED", "call", "--as", "user:"+alice, "files__list_files")

	// Callers who ask about themselves are taken to use the client that they ask with.
	question := adminapi.Question{Tool: "files__read_file"}
	if e := ask(g.remote(ci), adminapi.Explain, question); e.Decision != "deny" || e.Client != "ci" || e.Stage != adminapi.StagePolicy || !e.Listed {
		t.Errorf("for herself: %+v", e)
	}
	if question.User = alice; ask(root, adminapi.Explain, question).Decision != "allow" {
		t.Error("a question about someone else took the asker's client")
	}
	for client, want := range map[string]string{"": "allow files__read_file", "ci": "deny files__read_file"} {
		if got := g.remote(ci).run("explain", "--live", "--client", client, "files__read_file"); !strings.HasPrefix(got, want) {
			t.Errorf("with --client %q: %s", client, got)
		}
	}

	entries := ask(g.remote(key), adminapi.ReadAudit, adminapi.AuditQuery{Client: "portal", Limit: 2})
	if len(entries) != 2 || entries[0].Client != "portal" || entries[1].Client != "portal" {
		t.Errorf("her entries through the portal: %+v", entries)
	}
	following.await(alice + " (portal)")
	if strings.Contains(following.log(), "(ci)") {
		t.Errorf("following one client shows another:\n%s", following.log())
	}
	pages := html.UnescapeString(g.visit(key).everyPage())
	if !strings.Contains(pages, `client == "ci"`) || !strings.Contains(pages, "through <bdi>portal") {
		t.Errorf("the console does not show the condition and the client:\n%s", pages)
	}

	next := t.TempDir()
	writeFile(t, filepath.Join(next, "main.hcl"), denying(`client == "portal"`))
	replay := decode[plan.Plan](t, g.run("plan", next, "--replay", "1h", "--json")).Replay
	if replay.Calls != 3 || replay.Denied != 2 || replay.Rows[0].Client != "portal" {
		t.Errorf("the replay: %+v", replay)
	}
	root.run("apply", next, "--yes")
	applied := decode[[]store.AuditEntry](t, g.run("audit", "--client", "ci", "--action", "apply", "--json"))
	if len(applied) != 1 || applied[0].Client != "ci" {
		t.Errorf("the applies through ci: %+v", applied)
	}
}
