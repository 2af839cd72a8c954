//go:build unix

package e2e

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// releasedCommit is the first release.
const releasedCommit = "f841df2"

func releasedFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "released", name))
	must(t, err)
	return string(data)
}

// newReleasedGateway prepares a gateway on the state that the first release left, and returns Alice's key.
func newReleasedGateway(t *testing.T, hcl string) (g *daemon, alice string) {
	g = newGateway(t, hcl)
	packed, err := gzip.NewReader(strings.NewReader(releasedFile(t, "fentaris.db.gz")))
	must(t, err)
	database, err := io.ReadAll(packed)
	must(t, err)
	writeFile(t, filepath.Join(g.state, "fentaris.db"), string(database))
	return g, strings.TrimSpace(releasedFile(t, "alice.key"))
}

// wantReleasedState checks that each listing starts with all that the first release printed.
func wantReleasedState(t *testing.T, g *daemon) {
	t.Helper()
	type listing []map[string]json.RawMessage
	for _, command := range []string{"audit", "history", "key list", "edge list"} {
		want := decode[listing](t, releasedFile(t, strings.ReplaceAll(command, " ", "-")+".json"))
		got := decode[listing](t, g.run(append(strings.Fields(command), "--json")...))
		if len(got) < len(want) {
			t.Fatalf("%s lists %d of %d", command, len(got), len(want))
		}
		for i, item := range want {
			for name, value := range item {
				if !reflect.DeepEqual(got[i][name], value) {
					t.Errorf("%s, item %d: %s is %s, and was %s", command, i, name, got[i][name], value)
				}
			}
		}
	}
	wantSame(t, "the version of an unchanged folder", g.status().Version, 2)
}

func TestReleasedStateOpensWhole(t *testing.T) {
	t.Parallel()
	g, alice := newReleasedGateway(t, releasedFile(t, "main.hcl"))
	g.start()
	wantReleasedState(t, g)
	wantAdmitted(t, "after the upgrade", 4, g.connect(alice, dial{}))
	g.run("rollback", "1", "--yes")

	// Its entries have no mark on what was hidden.
	own := g.remote(alice).run("audit", "--json")
	if strings.Contains(own, "vault") || strings.Contains(own, "absent") || strings.Contains(own, "main.hcl:18") || !strings.Contains(own, "POLICY_DENIED") {
		t.Errorf("Alice sees %s", own)
	}
	wantSame(t, "entries of a hidden MCP", len(decode[[]store.AuditEntry](t, g.remote(alice).run("audit", "--mcp", "vault", "--json"))), 0)
}

func TestAReleasedCountSurvivesAnUpgradeThatEditsItsLimit(t *testing.T) {
	t.Parallel()
	g, alice := newReleasedGateway(t, strings.Replace(releasedFile(t, "main.hcl"), "calls = 10", "calls = 7", 1))
	g.start()
	wantAdmitted(t, "of seven, with six spent", 1, g.connect(alice, dial{}))
}

func TestAReleasedBackupIsRestoredWhole(t *testing.T) {
	t.Parallel()
	g, file := newGateway(t, releasedFile(t, "main.hcl")), filepath.Join(t.TempDir(), "state.backup")
	writeFile(t, file, releasedFile(t, "state.backup"))
	g.run("restore", file, "--yes")
	g.start()
	wantReleasedState(t, g)
}

// buildReleased builds the first release, from FENTARIS_RELEASED_SOURCE or else from the repository's history.
func buildReleased(t *testing.T) string {
	lengthy(t, "it builds another release")
	dir, repository := t.TempDir(), shell{t: t, cwd: filepath.Join("..", "..", "..")}
	source, binary := os.Getenv("FENTARIS_RELEASED_SOURCE"), filepath.Join(dir, "fentaris")
	if source == "" {
		source = dir
		const unpack = `git archive --output "$2/source.tar" "$1" && tar -xf "$2/source.tar" -C "$2"`
		if repository.tryProgram(needProgram(t, "sh"), "-c", unpack, "sh", releasedCommit, dir).code != 0 {
			missing(t, "git, and commit "+releasedCommit+" in its history")
		}
	}
	if built := repository.tryProgram(needProgram(t, "go"), "build", "-C", source, "-buildvcs=false", "-o", binary, "./cmd/fentaris"); built.code != 0 {
		t.Fatal(built.stderr)
	}
	return binary
}

func TestAReleasedGatewayAndThisOneShareTheirCounts(t *testing.T) {
	t.Parallel()
	binary, b := buildReleased(t), startBackend(t)
	config := func(calls int) string {
		return limitedFiles(calls, "1h") + `gateway { public_origin = "http://127.0.0.1:1" }`
	}
	old := newGateway(t, config(20))
	old.flags = []string{"--mode", "managed", "--database", b.newDatabase(t), "--broker", b.brokerURL()}
	old.process = old.backgroundProgram(binary, append([]string{"serve", old.dir, "--listen", old.listen}, old.flags...)...)
	old.await("msg=serving")
	old.url = "http://" + listening.FindStringSubmatch(old.log())[1]
	key := old.key("alice")
	onOld := old.connect(key, dial{})
	spend(t, onOld, 5)

	g := startGateway(t, config(20), old.flags...)
	onNew := g.connect(key, dial{})
	wantAdmitted(t, "side by side", 15, onOld, onNew)
	old.apply(config(23))
	eventually(t, "both serve the edit", func() bool { return g.status().Version == 2 })
	wantAdmitted(t, "after an edit on the released gateway", 3, onNew)

	// What this release adds to an entry does not trouble the other.
	onNew.attempt("absent__tool", "")
	g.run("audit")
	wantWithin(t, old.run("audit", "--json"), "absent__tool")
	g.wantLimitsKeptBy(old)
	old.remote(key).refuse("too old to search", "tools", "--search", "read")
	old.remote(key).refuse("too old to search", "tools", "--search", "read", "--mcp", "files")
}

func TestASessionOfTheReleasedGatewayKeepsItsPinAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := newGateway(t, j.mcp("one", "legacy")+onOwnDevice("one")+allowEverything)
	g.process = g.backgroundProgram(buildReleased(t), "serve", g.dir, "--listen", g.listen)
	g.await("msg=serving")
	g.listen = listening.FindStringSubmatch(g.log())[1]
	g.url = "http://" + g.listen
	laptop := g.startDevice("laptop", "--subject", "alice")
	laptop.setup("one", "dir="+j.dir)
	key := g.key("alice")
	clients := []*bareClient{g.bare(key, legacyEra, "/mcp"), g.bare(key, statelessEra, "/mcp"), g.bare(key, statelessEra, "/mcp", "Fentaris-Session", "work")}
	for _, c := range clients {
		wantSame(t, "before", c.text("one__regional"), "regional")
	}

	g.stop()
	g.start()
	laptop.awaitStatus("online")
	laptop.awaitReadiness("one", "ready")
	for _, c := range clients {
		// Only a session that has kept its pin knows that the server's state is gone.
		wantWithin(t, c.result("tools/call", `{"name":"one__pid"}`), `"reason":"reconnected"`)
		wantSame(t, "after", c.text("one__regional"), "regional")
	}
	wantSame(t, "sessions", len(g.sessions()), len(clients))
}
