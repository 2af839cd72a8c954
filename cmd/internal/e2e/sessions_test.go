package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func (g *daemon) sessions() []adminapi.Session {
	g.t.Helper()
	return decode[[]adminapi.Session](g.t, g.run("sessions", "list", "--json"))
}

func TestIsolationSaysWhoSharesAProcess(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("each", "legacy")+j.mcp("user", "legacy", `isolation = "user"`)+j.mcp("all", "legacy", `isolation = "shared"`)+allowEverything)
	alice := g.key("alice")
	clients := []*bareClient{g.bare(alice, legacyEra, "/mcp"), g.bare(alice, legacyEra, "/mcp"), g.bare(g.key("bob"), legacyEra, "/mcp")}
	for _, c := range clients {
		c.result("tools/list", "{}")
	}
	wantSame(t, "processes that listing started", j.count("each", "start"), 1)
	pids := map[string][]string{}
	for server, want := range map[string]int{"each": 3, "user": 2, "all": 1} {
		for _, c := range clients {
			pids[server] = append(pids[server], c.text(server+"__pid"))
		}
		wantSame(t, "processes of "+server, len(slices.Compact(slices.Clone(pids[server]))), want)
	}

	// What one user's call causes in a shared process does not reach another, who has a call and a stream open.
	stream, held := clients[2].listen(""), clients[2].start("1", "tools/call", `{"name":"all__hold","_meta":{"progressToken":1}}`)
	held.expect(mcpwire.NotifyProgress)
	clients[0].result("resources/subscribe", `{"uri":"fentaris://all/note://shared"}`)
	clients[0].text("all__log")
	clients[0].text("all__touch")
	clients[0].text("all__grow")
	stream.expect(mcpwire.NotifyToolsChanged)
	j.release()
	held.expect("")

	clients[0].do(http.MethodDelete, "")
	awaitExit(t, pids["each"][0])
	wantSame(t, "a process that another session uses", clients[1].text("user__pid"), pids["user"][0])
	clients[1].do(http.MethodDelete, "")
	awaitExit(t, pids["user"][0])
}

func TestChangesReplaceOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("kept", "legacy")+j.mcp("changed", "legacy")+allowEverything)
	c := g.bare(g.key("alice"), legacyEra, "/mcp")
	kept, changed, stream := c.text("kept__pid"), c.text("changed__pid"), c.listen("")
	held := c.start("1", "tools/call", `{"name":"changed__hold","_meta":{"progressToken":1}}`)

	servers := j.mcp("kept", "legacy", `description = "New words."`) + j.mcp("changed", "legacy", `call_timeout = "3m"`) + j.mcp("added", "legacy")
	g.apply(servers + allowEverything)
	stream.expect(mcpwire.NotifyToolsChanged)
	wantWithin(t, c.result("tools/list", "{}"), "added__pid")
	wantSame(t, "the unchanged server", c.text("kept__pid"), kept)
	wantSame(t, "the changed server is the same process", c.text("changed__pid") == changed, false)
	j.release()
	wantSame(t, "the call that was in flight", textOf(held.last().Result), "released ")
	awaitExit(t, changed)

	g.apply(servers + "policy \"all\" {\n allow \"added\" {}\n}")
	c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"kept__pid"}`)
	awaitExit(t, kept)
}

func TestCloudServersGetSecretsAndValues(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	server := func(name, values string) string {
		return fmt.Sprintf(`
mcp %q {
  stdio {
    command = "sh"
    args    = ["-c", "echo \"starting with $RELAY_VALUE\" >&2; exec \"$@\"", "sh", %q, "one", %q, "legacy"]
    env     = { RELAY_VALUE = "${setup.token} ${setup.depth}" }
  }
  setup {
    secret "token" {}
    number "depth" { default = 3 }
  }
  %s
}`, name, relayServer, j.dir, values)
	}
	g := newGateway(t, server("given", "cloud_values = { token = secret.present }")+server("unset", "cloud_values = { token = secret.absent }")+server("unfilled", "")+`
secret "present" { env = "RELAY_PRESENT" }
secret "absent" { env = "RELAY_ABSENT" }`+allowEverything)
	g.shell = g.with("RELAY_PRESENT=hunter2-marker")
	g.start()
	c := g.connect(g.key("alice"), dial{})
	wantSame(t, "environment", c.call("given__env", ""), "hunter2-marker 3")
	wantWithin(t, c.callFails("EDGE_UNRESOLVED_RUNTIME_INPUT", "unset__env", "").text, "absent")
	wantWithin(t, c.callFails("EDGE_UNRESOLVED_RUNTIME_INPUT", "unfilled__env", "").text, "setup.token", "cloud_values")
	g.await("starting with")
	wantSame(t, "the secret is logged", strings.Contains(g.log(), "hunter2"), false)
}

func TestSessionsAreListedEndedAndRevoked(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+allowEverything)
	alice, bob := g.key("alice"), g.key("bob")
	legacy, implied := g.bare(alice, legacyEra, "/mcp"), g.bare(alice, statelessEra, "/mcp")
	named, bobs := implied.with("Fentaris-Session", "a"), g.bare(bob, statelessEra, "/mcp", "Fentaris-Session", "a")
	var pids []string
	for _, c := range []*bareClient{legacy, implied, named, bobs} {
		pids = append(pids, c.text("one__pid"))
	}
	wantSame(t, "processes", len(slices.Compact(slices.Sorted(slices.Values(pids)))), 4)
	wantSame(t, "the same key on another endpoint", g.bare(alice, statelessEra, "/mcp/one").text("pid"), pids[1])

	sessions := g.sessions()
	wantSame(t, "sessions", len(sessions), 4)
	wantSame(t, "bob's sessions", len(decode[[]adminapi.Session](t, g.remote(bob).run("sessions", "list", "--json"))), 1)
	g.remote(bob).refuse("no open session", "sessions", "end", sessions[0].ID)
	wantSame(t, "a listed ID as a credential", legacy.with("Mcp-Session-Id", sessions[0].ID).start("1", "ping", "{}").StatusCode, 404)

	// A new stream replaces one that may be dead, and the session goes on.
	first, second := legacy.listen(""), legacy.listen("")
	first.last()
	wantSame(t, "after a new stream", legacy.text("one__pid"), pids[0])
	g.run("sessions", "end", sessions[0].ID)
	second.last()
	awaitExit(t, pids[0])
	wantSame(t, "an ended session", legacy.start("1", "ping", "{}").StatusCode, 404)

	stream, held := named.listen("{}"), named.start("1", "tools/call", `{"name":"one__hold","_meta":{"progressToken":1}}`)
	g.run("user", "revoke", "alice", "--yes")
	stream.last()
	wantWithin(t, held.last().Result, "POLICY_DENIED", `"indeterminate":true`)
	awaitExit(t, pids[1])
	awaitExit(t, pids[2])
	wantSame(t, "bob's server", bobs.text("one__pid"), pids[3])

	eventually(t, "the cut call is audited", func() bool { return strings.Contains(g.run("audit", "--user", "alice", "--json"), "indeterminate") })
}

func TestAClientThatStopsReadingIsDisconnected(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+allowEverything)
	c := g.bare(g.key("alice"), legacyEra, "/mcp/one")
	stalled := c.start("1", "tools/call", `{"name":"flood"}`)
	j.await("one", "flooded", 1)
	wantSame(t, "another call", c.text("regional"), "regional")
	if last := stalled.last(); last.Result != nil {
		t.Error("64 MiB were kept for a client that read none")
	}
}

func TestEndedSessionsLeaveNothingBehind(t *testing.T) {
	// Not parallel: a session ends if its client is held up for two seconds.
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	j := newJournal(t)
	g := startGateway(t, `gateway { session_idle = "2s" }`+j.mcp("own", "legacy")+j.mcp("common", "legacy", `isolation = "shared"`)+
		j.mcp("remote", "legacy")+onOwnDevice("remote")+allowEverything)
	laptop := g.startDevice("laptop", "--subject", "alice")
	laptop.setup("remote", "dir="+j.dir)
	key, metrics := g.key("alice"), g.unconnected(g.key("watcher", "--role", "plan"), "/metrics")
	type usage struct{ processes, descriptors, goroutines int }
	measure := func() (u usage) {
		for _, p := range []*process{g.process, laptop.process} {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
			for _, path := range descriptors {
				// The database's connections come and go by themselves.
				if target, _ := os.Readlink(path); !strings.HasPrefix(target, g.state) {
					u.descriptors++
				}
			}
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid))
			for _, path := range threads {
				children, _ := os.ReadFile(path) // A thread may have ended.
				u.processes += len(bytes.Fields(children))
			}
		}
		text, _ := io.ReadAll(metrics.do(http.MethodGet, "").lines)
		u.goroutines, _ = strconv.Atoi(string(regexp.MustCompile(`(?m)^go_goroutines (\d+)`).FindSubmatch(text)[1]))
		return u
	}
	// Gathering metrics takes a varying number of goroutines itself, so the median stands for the state before.
	samples := []usage{measure(), measure(), measure(), measure(), measure()}
	slices.SortFunc(samples, func(a, b usage) int { return a.goroutines - b.goroutines })
	before := samples[len(samples)/2]

	count := sized(t, 1000, 160)
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := worker; i < count; i += 8 {
				c := g.bare(key, []string{legacyEra, statelessEra}[i%7/6], "/mcp", "Fentaris-Session", strconv.Itoa(i))
				// Starting a process costs far more than the rest, so one session in twenty has its own.
				wantSame(t, "call", c.text(cmp.Or(map[int]string{0: "own", 1: "remote"}[i%40], "common")+"__regional"), "regional")
				switch i % 3 {
				case 0:
					c.do(http.MethodDelete, "").last()
					c.http.CloseIdleConnections()
				case 1:
					c.http.CloseIdleConnections()
				default:
					// The client vanishes with its stream open. It hangs up once the gateway has.
					stream := c.listen("{}")
					workers.Go(func() {
						stream.last()
						c.http.CloseIdleConnections()
					})
				}
			}
		})
	}
	workers.Wait()
	var after usage
	defer func() { t.Logf("before: %+v, after: %+v", before, after) }()
	eventually(t, "all is as it was", func() bool {
		after = measure()
		return after.processes == 0 && after.descriptors <= before.descriptors && after.goroutines <= before.goroutines
	})
	eventually(t, "no session is listed", func() bool { return len(g.sessions()) == 0 })
}

func TestExplainAgreesWithTheGateway(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+j.mcp("remote", "legacy")+onOwnDevice("remote")+`
mcp "broken" {
  stdio { command = "there-is-no-such-program" }
}
policy "all" {
  allow "*" {}
  deny "one" { tools = ["env"] }
  deny "one" {
    tools = ["echo"]
    when  = args.amount > 100
  }
}`)
	keys := map[string]string{"alice": g.key("alice"), "bob": g.key("bob")}
	agree := func(user, tool, args string, stage adminapi.Stage) {
		t.Helper()
		e := decode[adminapi.Explanation](t, g.run("explain", "--live", "--user", user, tool, "--args", args, "--json"))
		c := g.connect(keys[user], dial{})
		what, got := user+" "+tool+" "+args, c.attempt(tool, args)
		wantSame(t, what+": stage", e.Stage, stage)
		wantSame(t, what+": listed", e.Listed, slices.Contains(c.tools(), tool))
		wantSame(t, what+": succeeds", e.Stage == "", got.succeeded())
		wantSame(t, what+": is unknown", e.Hidden || e.Stage == adminapi.StageManifest, got.err != nil)
		if got.err == nil {
			wantSame(t, what+": code", string(e.Code), got.failure.Code)
		}
	}
	agree("alice", "one__echo", `{"amount":1}`, "")
	agree("alice", "one__echo", `{"amount":101}`, adminapi.StagePolicy)
	agree("alice", "one__echo", `{}`, adminapi.StagePolicy)
	agree("alice", "one__env", `{}`, adminapi.StagePolicy)
	agree("alice", "one__absent", `{}`, adminapi.StageManifest)
	agree("alice", "broken__any", `{}`, adminapi.StageServer)
	laptop := g.startDevice("laptop", "--subject", "alice")
	laptop.awaitReadiness("remote", "setup-required")
	agree("alice", "remote__pid", `{}`, adminapi.StageDevice)
	laptop.setup("remote", "dir="+j.dir)
	agree("alice", "remote__pid", `{}`, "")
	agree("bob", "remote__pid", `{}`, adminapi.StageDevice)
	wantWithin(t, g.remote(keys["alice"]).run("explain", "--live", "remote__pid"), `would run on "laptop"`)
	g.remote(keys["bob"]).refuse("admin role", "explain", "--live", "--user", "alice", "remote__pid")
	wantSame(t, "a user is shown the rule that hides a tool", strings.Contains(g.remote(keys["bob"]).run("explain", "--live", "one__env"), "main.hcl"), false)
	laptop.stop()
	laptop.awaitStatus("offline")
	agree("alice", "remote__pid", `{}`, adminapi.StageDevice)
}
