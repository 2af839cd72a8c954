package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// allowing is a configuration that allows one tool of a server that never starts.
func allowing(tool string) string {
	return fmt.Sprintf("mcp \"git\" {\n  stdio { command = \"git-server\" }\n}\npolicy \"all\" {\n  allow \"git\" { tools = [%q] }\n}\n", tool)
}

const testFails = `Test "wrong" fails`

const failingTest = `
test "wrong" {
  user = "alice"
  call "git__nothing" { expect = "allow" }
}
`

func digestOfConfig(t *testing.T, hcl string) string {
	t.Helper()
	result := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": hcl}})
	if result.Catalog == nil {
		t.Fatal(result.Err())
	}
	return result.Catalog.Digest()
}

func (g *daemon) awaitCatalog(t *testing.T, hcl string) {
	t.Helper()
	digest := digestOfConfig(t, hcl)
	eventually(t, "the catalog is served", func() bool { return g.status().Digest == digest })
}

// applySources applies through the API, as a client that checks nothing itself would.
func (g *daemon) applySources(t *testing.T, hcl string) (adminapi.Applied, error) {
	client, err := adminapi.Local(g.state)
	if err != nil {
		return adminapi.Applied{}, err
	}
	defer client.HTTPClient().CloseIdleConnections()
	sources := &config.Sources{Files: map[string]string{"main.hcl": hcl}}
	return adminapi.Apply.Call(t.Context(), client, adminapi.ApplyRequest{Candidate: adminapi.Candidate{Sources: sources}})
}

func TestAppliesAtOnceGiveWholeVersionsOrRefusals(t *testing.T) {
	t.Parallel()
	g := startGateway(t, allowing("first"), "--watch=false")
	racers := map[string]*process{}
	for i := range 6 {
		hcl := allowing(fmt.Sprint("tool", i))
		racers[digestOfConfig(t, hcl)] = g.background("apply", configDir(t, hcl), "--yes")
	}
	won := 0
	for _, racer := range racers {
		if racer.wait() == 0 {
			won++
		} else if !strings.Contains(racer.log(), "stale") {
			t.Errorf("refused for another reason: %s", racer.log())
		}
	}
	history := decode[[]adminapi.Version](t, g.run("history", "--json"))
	if won == 0 || len(history) != won+1 || history[0].Digest != g.status().Digest {
		t.Fatalf("%d applies succeeded, and the history is %+v", won, history)
	}
	for _, version := range history[:won] {
		if racer := racers[version.Digest]; racer == nil || !strings.Contains(racer.log(), fmt.Sprintf("catalog %d is being served", version.Version)) {
			t.Errorf("no apply reported %+v", version)
		}
	}
}

func TestKillDuringAppliesLeavesAWholeVersion(t *testing.T) {
	t.Parallel()
	numbered := func(version int64) string { return allowing(fmt.Sprint("tool", version)) }
	g := startGateway(t, numbered(1), "--watch=false")
	for range 3 {
		confirmed := make(chan int64)
		go func(version int64) {
			defer close(confirmed)
			for version++; ; version++ {
				if _, err := g.applySources(t, numbered(version)); err != nil {
					return
				}
				confirmed <- version
			}
		}(g.status().Version)
		<-confirmed
		last := <-confirmed
		g.kill()
		for version := range confirmed {
			last = version
		}

		g.start()
		status, history := g.status(), decode[[]adminapi.Version](t, g.run("history", "--json"))
		if last == 0 || status.Version != last && status.Version != last+1 ||
			status.Digest != digestOfConfig(t, numbered(status.Version)) || int64(len(history)) != status.Version {
			t.Fatalf("after catalog %d was confirmed: %+v with %d versions", last, status, len(history))
		}
	}
}

func TestAFailingTestBlocksEveryWayIn(t *testing.T) {
	t.Parallel()
	g := startGateway(t, allowing("status"))
	failing := allowing("log") + failingTest
	dir := configDir(t, failing)
	g.refuse(testFails, "plan", dir)
	g.refuse(testFails, "apply", dir, "--yes")
	if _, err := g.applySources(t, failing); err == nil || !strings.Contains(err.Error(), testFails) {
		t.Errorf("the API: %v", err)
	}
	g.save(failing)
	eventually(t, "status says why", func() bool { return strings.Contains(g.status().ReloadError, testFails) })
	g.kill()
	g.start()
	if status := g.status(); status.Version != 1 || !strings.Contains(status.ReloadError, testFails) {
		t.Errorf("after a restart: %+v", status)
	}
	newGateway(t, failing).refuse(testFails, "serve", dir, "--listen", "127.0.0.1:0")

	g.save(allowing("log"))
	g.awaitCatalog(t, allowing("log"))
	eventually(t, "the error clears", func() bool { return g.status().ReloadError == "" })
}

func TestTheWatcherDoesNotUndoARollback(t *testing.T) {
	t.Parallel()
	g := startGateway(t, allowing("good"))
	g.save(allowing("bad"))
	g.awaitCatalog(t, allowing("bad"))
	if ended := g.try("rollback", "1", "--yes"); ended.code != 0 || !ended.mentions("watching is paused") {
		t.Fatalf("rollback: %+v", ended)
	}
	g.save(allowing("worse"))
	g.await("catalog.watch_paused")
	g.kill()
	g.start()
	if status := g.status(); status.Version != 3 || status.Digest != digestOfConfig(t, allowing("good")) || !status.WatchPaused {
		t.Fatalf("after a restart: %+v", status)
	}

	g.save("# Reverted.\r\n" + strings.ReplaceAll(allowing("good"), "\n", "\r\n"))
	eventually(t, "watching resumes", func() bool { return !g.status().WatchPaused })
	g.save(allowing("better"))
	g.awaitCatalog(t, allowing("better"))
	if version := g.status().Version; version != 4 {
		t.Errorf("a comment and line ends made a version: now at %d", version)
	}
}
