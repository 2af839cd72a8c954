//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// filesIn is the built-in file server on a folder, under a grace.
func filesIn(folder string) string {
	return fmt.Sprintf(`
mcp "notes" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", %s]
  }
  setup {
    folder "old" {}
  }
  upgrade_grace = "1h"
}
`, folder)
}

const overSSE = `
mcp "events" {
  http {
    url       = "https://old.example/sse"
    transport = "sse"
  }
}
`

func TestTheStockMemoryServerRemembers(t *testing.T) {
	t.Parallel()
	g := startGateway(t, fmt.Sprintf(`
mcp "own" {
  stdio {
    command = %[1]q
    env     = { MEMORY_FILE_PATH = "${path.data}/memory.jsonl" }
  }
}
mcp "granted" {
  stdio {
    command = %[1]q
    env     = { MEMORY_FILE_PATH = setup.memory }
  }
  setup {
    file "memory" { access = "read-write" }
  }
}
`, npmFile(t, ".bin/mcp-server-memory"))+onOwnDevice("own", "granted")+allowEverything)
	d := g.startDevice("laptop", "--subject", "alice")
	d.setup("own")
	key := g.key("alice")
	files := map[string]string{"own": filepath.Join(d.dataDir("own"), "memory.jsonl"), "granted": filepath.Join(t.TempDir(), "not there yet é.jsonl")}
	d.setup("granted", "memory="+files["granted"])
	wantWithin(t, d.run("edge", "status"), d.dataDir("own"))

	first, second := g.connect(key, dial{}), g.connect(key, dial{})
	for mcp := range files {
		for i, c := range []*client{first, second, first} {
			c.call(mcp+"__create_entities", fmt.Sprintf(`{"entities":[{"name":"fact %d","entityType":"fact","observations":[]}]}`, i))
		}
	}
	d.stop()
	d.start()
	c := g.connect(key, dial{})
	for mcp, file := range files {
		d.awaitReadiness(mcp, "ready")
		stored, err := os.ReadFile(file)
		must(t, err)
		wantSame(t, "facts in the file of "+mcp, strings.Count(string(stored), `"fact `), 3)
		wantSame(t, "facts that "+mcp+" recalls", strings.Count(c.call(mcp+"__read_graph", "{}"), `"fact `), 3)
	}
}

func TestTheReleasedAgentIsNotSentWhatItCannotRun(t *testing.T) {
	t.Parallel()
	binary, folder := buildReleased(t), t.TempDir()
	writeFile(t, filepath.Join(folder, "note"), "from before")
	g := startGateway(t, filesIn("setup.old")+onOwnDevice("notes")+allowEverything)
	d := g.newDevice("laptop")
	d.join("--subject", "alice")
	d.process = d.backgroundProgram(binary, "edge", "run")
	d.awaitStatus("online")
	d.setup("notes", "old="+folder)

	newer := filesIn("path.data") + overSSE + onOwnDevice("notes", "events") + allowEverything
	plan := g.run("plan", configDir(t, newer))
	for _, want := range []string{"${path.data}", `"sse"`, "keeps the last recipe of notes meanwhile", "needs a newer agent for events, notes"} {
		wantWithin(t, plan, want)
	}
	wantWithin(t, g.run("plan", configDir(t, newer), "--json"), `"needs_upgrade"`)

	// The change comes while the gateway is down, so the earlier recipe must be found in the store.
	g.stop()
	g.save(newer)
	g.start()
	d.awaitStatus("online")
	d.awaitReadiness("notes", "agent-upgrade-required")
	d.awaitReadiness("events", "agent-upgrade-required")
	wantWithin(t, g.run("edge", "get", "laptop"), "path.data needs an agent that speaks protocol 4")
	key := g.key("alice")
	serves := func(want string) {
		t.Helper()
		eventually(t, "notes says "+want, func() bool {
			return strings.Contains(g.connect(key, dial{}).attempt("notes__read_file", `{"path":"note"}`).text, want)
		})
	}
	serves("from before")
	sent, err := os.ReadFile(filepath.Join(d.state, "desired.json"))
	if must(t, err); strings.Contains(string(sent), `"path"`) || strings.Contains(string(sent), "events") {
		t.Errorf("it was sent %s", sent)
	}

	g.save(strings.Replace(newer, `upgrade_grace = "1h"`, "", 1))
	serves("upgrade Fentaris there")

	d.stop()
	d.start()
	d.awaitReadiness("events", "setup-required")
	d.setup("notes")
	writeFile(t, filepath.Join(d.dataDir("notes"), "note"), "from its own folder")
	serves("from its own folder")
}

func TestTheReleasedGatewayDoesNotMisreadANewerCatalog(t *testing.T) {
	t.Parallel()
	binary, b := buildReleased(t), startBackend(t)
	const origin = `gateway { public_origin = "http://127.0.0.1:1" }`
	before := filesIn("setup.old") + onOwnDevice("notes") + allowEverything + origin
	old := newGateway(t, before)
	old.flags = []string{"--mode", "managed", "--database", b.newDatabase(t), "--broker", b.brokerURL()}
	old.process = old.backgroundProgram(binary, append([]string{"serve", old.dir, "--listen", old.listen}, old.flags...)...)
	old.await("msg=serving")
	old.url = "http://" + listening.FindStringSubmatch(old.log())[1]
	key, g := old.key("alice"), startGateway(t, before, old.flags...)
	c := old.connect(key, dial{})

	g.apply(filesIn("path.data") + overSSE + onOwnDevice("notes", "events") + allowEverything + origin)
	old.await("written by a newer Fentaris")
	wantWithin(t, fmt.Sprint(c.attempt("notes__read_file", `{"path":"note"}`).err), "Service Unavailable")
	g.run("rollback", "1", "--yes")
	eventually(t, "the released gateway serves again", func() bool { return c.attempt("notes__read_file", `{"path":"note"}`).err == nil })
}
