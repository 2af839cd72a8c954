package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// workerServer notes each call in the file "calls" of its folder, works for a while, and answers with the folder's name.
var workerServer = program("worker-server", func() {
	type job struct {
		Ms     int    `json:"ms,omitempty"`
		Bytes  int    `json:"bytes,omitempty"`
		FailOn string `json:"failOn,omitempty"`
	}
	name := filepath.Base(os.Args[1])
	work := func(ctx context.Context, _ *mcp.CallToolRequest, in job) (*mcp.CallToolResult, any, error) {
		calls, err := os.OpenFile(filepath.Join(os.Args[1], "calls"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, nil, err
		}
		defer calls.Close()
		fmt.Fprintln(calls, os.Getpid())
		if in.FailOn != name {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(in.Ms) * time.Millisecond):
			}
		}
		return &mcp.CallToolResult{IsError: in.FailOn == name, Content: []mcp.Content{&mcp.TextContent{Text: name + strings.Repeat(" ", in.Bytes)}}}, nil, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "worker", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "work"}, work)
	mcp.AddTool(server, &mcp.Tool{Name: "forbidden"}, work)
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
})

// workerPool places the worker on the pool "build", which alice may use, with Edge Control on.
func workerPool(settings string) string {
	return fmt.Sprintf(`
mcp "job" {
  stdio {
    command = %q
    args    = [setup.folder]
  }
  setup {
    folder "folder" { access = "read-write" }
  }
}
pool "build" { users = ["alice"] }
target "builders" { device = pool("build") }
placement "job" { target = "builders" }
edge_control {
  enabled = true
  %s
}
policy "everyone" {
  allow "*" {}
  deny "job" { tools = ["forbidden"] }
  deny "job" { when = try(args.ms, 0) == 13 }
}
policy "control" {
  users = ["alice", "bob"]
  allow "edge" {}
}`, workerServer, settings)
}

// worker is a device of the pool, with the folder that its server writes to.
type worker struct {
	*device
	folder string
}

func startWorker(g *daemon, name string, runFlags ...string) worker {
	w := worker{g.newDevice(name), filepath.Join(g.t.TempDir(), name)}
	writeFile(g.t, filepath.Join(w.folder, "calls"), "")
	w.join("--pool", "build")
	w.process = w.background(append([]string{"edge", "run"}, runFlags...)...)
	w.setup("job", "folder="+w.folder)
	return w
}

// calls returns the process id behind each call that has reached the worker.
func (w worker) calls() []string {
	data, _ := os.ReadFile(filepath.Join(w.folder, "calls"))
	return strings.Fields(string(data))
}

type childEntry struct {
	Device        struct{ Name string }
	CorrelationID string
	Status        string
	Result        struct{ Content []struct{ Text string } }
	Error         struct {
		Code, Message string
		Details       struct{ Indeterminate bool }
	}
}

type fannedOut struct {
	Status  string
	Counts  map[string]int
	Results []childEntry
}

func (f fannedOut) summary() string {
	var parts []string
	for _, entry := range f.Results {
		parts = append(parts, entry.Device.Name+"="+entry.Status)
	}
	return strings.Join(parts, " ")
}

func (c *client) callMany(input string) fannedOut {
	c.t.Helper()
	return decode[fannedOut](c.t, c.call("edge__call_many", input))
}

func TestOneCallFansOutOverEightAgents(t *testing.T) {
	t.Parallel()
	g := startGateway(t, workerPool("max_child_bytes = 5000"))
	key := g.key("alice")
	var progress atomic.Int32
	session := g.connect(key, dial{options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			progress.Store(int32(n.Params.Progress))
		},
	}})
	noDevices, _ := session.ListTools(t.Context(), nil)
	workers := map[string]worker{}
	for _, name := range []string{"h", "B", "f", "a", "E", "c", "g", "d"} {
		workers[name] = startWorker(g, name)
	}
	withDevices, _ := session.ListTools(t.Context(), nil)
	if before, after := mustJSON(t, noDevices.Tools), mustJSON(t, withDevices.Tools[:5]); len(noDevices.Tools) != 5 || before != after {
		t.Errorf("the edge tools changed as devices came:\n%s\n%s", before, after)
	}

	params := &mcp.CallToolParams{Name: "edge__call_many", Arguments: json.RawMessage(`{"selector":{"requires":{"pool":"build"}},"tool":"job__work","arguments":{"failOn":"c"},"deadlineMs":120000}`)}
	params.SetProgressToken(1)
	result, err := session.CallTool(t.Context(), params)
	if err != nil {
		t.Fatal(err)
	}
	all := decode[fannedOut](t, mustJSON(t, result.StructuredContent))
	if got := all.summary(); got != "a=succeeded B=succeeded c=failed d=succeeded E=succeeded f=succeeded g=succeeded h=succeeded" ||
		all.Status != "partial" || all.Counts["succeeded"] != 7 || all.Counts["failed"] != 1 || all.Counts["total"] != 8 {
		t.Fatalf("got %+v", all)
	}
	eventually(t, "progress counts all eight", func() bool { return progress.Load() == 8 })
	for _, entry := range all.Results {
		calls := workers[entry.Device.Name].calls()
		if entry.Result.Content[0].Text != entry.Device.Name || len(calls) != 1 {
			t.Fatalf("%s was called %d times, and answered %+v", entry.Device.Name, len(calls), entry.Result)
		}
		pid, _ := strconv.Atoi(calls[0])
		if process, err := os.FindProcess(pid); err == nil && process.Signal(syscall.Signal(0)) == nil {
			t.Errorf("the server on %s outlived the call", entry.Device.Name)
		}
	}
	if log := g.run("audit", "--json", "--mcp", "job"); !strings.Contains(log, all.Results[0].CorrelationID) {
		t.Errorf("the audit log does not hold %s", all.Results[0].CorrelationID)
	}

	// b is still working when c fails, and a has not begun.
	stopped := session.callMany(`{"devices":[{"name":"b"},{"name":"c"},{"name":"a"}],"tool":"job__work","arguments":{"ms":100000,"failOn":"c"},"failurePolicy":"fail-fast","concurrency":2}`)
	if got := stopped.summary(); got != "B=cancelled c=failed a=not-started" {
		t.Errorf("fail-fast gave %s", got)
	}
	late := session.callMany(`{"devices":[{"name":"d"},{"name":"a"}],"tool":"job__work","arguments":{"ms":100000},"concurrency":1,"deadlineMs":500}`)
	if got := late.summary(); got != "d=failed a=not-started" || !strings.Contains(late.Results[0].Error.Message, "deadline") {
		t.Errorf("a deadline gave %+v", late)
	}
	large := session.callMany(`{"devices":[{"name":"e"}],"tool":"job__work","arguments":{"bytes":5000}}`).Results[0]
	if large.Status != "failed" || !strings.Contains(large.Error.Message, "did run") || !strings.Contains(large.Error.Message, "max_child_bytes") {
		t.Errorf("an oversized result gave %+v", large)
	}

	var losing sync.WaitGroup
	var lost answer
	losing.Go(func() {
		lost = session.attempt("edge__call_many", `{"devices":[{"name":"h"}],"tool":"job__work","arguments":{"ms":100000}}`)
	})
	eventually(t, "the call reaches h", func() bool { return len(workers["h"].calls()) == 2 })
	workers["h"].kill()
	losing.Wait()
	if entry := decode[fannedOut](t, lost.text).Results[0]; entry.Status != "failed" || !entry.Error.Details.Indeterminate || len(workers["h"].calls()) != 2 {
		t.Errorf("a lost device gave %+v", entry)
	}

	g.apply(workerPool("max_devices = 6"))
	session.callFails("EDGE_CAPACITY", "edge__call_many", `{"selector":{},"tool":"job__work"}`)
	g.apply(workerPool("max_selector_candidates = 6"))
	session.callFails("EDGE_CAPACITY", "edge__select", `{"selector":{}}`)
	if health := g.run("status", "--json"); !strings.Contains(health, "0 running, 0 overdue") {
		t.Errorf("a child is still bound: %s", health)
	}
}

func mustJSON[T any](t testing.TB, value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEdgeControlReachesNoMoreThanTheCallerMay(t *testing.T) {
	t.Parallel()
	g := startGateway(t, workerPool(""))
	current, old := startWorker(g, "current"), startWorker(g, "an old one", "--protocol", "1")
	g.startDevice("alices-laptop", "--subject", "alice")
	g.newDevice("bobs-laptop").join("--subject", "bob")
	alice, bob := g.connect(g.key("alice"), dial{}), g.connect(g.key("bob"), dial{})

	if tools := g.connect(g.key("carol"), dial{}).tools(); slices.ContainsFunc(tools, func(tool string) bool { return strings.HasPrefix(tool, "edge__") }) {
		t.Errorf(`allow "*" shows %q`, tools)
	}
	alice.callFails("EDGE_INPUT_INVALID", "edge__call", `{"device":{"name":"current"},"tool":"job__forbidden"}`)
	alice.callFails("POLICY_DENIED", "edge__call", `{"device":{"name":"current"},"tool":"job__work","arguments":{"ms":13}}`)
	alice.callFails("EDGE_UNAUTHORIZED_TARGET", "edge__call", `{"device":{"name":"alices-laptop"},"tool":"job__work"}`)
	alice.callFails("EDGE_INVENTORY_CONFLICT", "edge__call", `{"device":{"name":"current","inventoryVersion":99},"tool":"job__work"}`)
	others := bob.callFails("EDGE_UNAUTHORIZED_TARGET", "edge__call", `{"device":{"name":"current"},"tool":"job__work"}`)
	if unknown := bob.callFails("EDGE_UNAUTHORIZED_TARGET", "edge__get", `{"name":"nowhere"}`); strings.Replace(unknown.text, "nowhere", "current", 1) != others.text {
		t.Errorf("an unknown device can be told from someone else's: %q, %q", unknown.text, others.text)
	}
	for field, call := range map[string][2]string{
		"tool":                   {"edge__call", `{"device":{"name":"current"},"tool":"edge__list"}`},
		"arguments":              {"edge__call", `{"device":{"name":"current"},"tool":"job__work","arguments":[]}`},
		"limit":                  {"edge__list", `{"limit":101}`},
		"cursor":                 {"edge__list", `{"cursor":"junk"}`},
		"selector.requires.tagz": {"edge__select", `{"selector":{"requires":{"tagz":[]}}}`},
		"selector.prefer":        {"edge__select", `{"selector":{"prefer":["fastest"]}}`},
		"ttlMs":                  {"edge__select", `{"selector":{},"ttlMs":"soon"}`},
		"devices.1.name":         {"edge__call_many", `{"devices":[{"name":"current"},{"name":"CURRENT"}],"tool":"job__work"}`},
		"concurrency":            {"edge__call_many", `{"selector":{},"tool":"job__work","concurrency":0}`},
	} {
		if a := alice.callFails("EDGE_INPUT_INVALID", call[0], call[1]); !strings.Contains(a.text, "`"+field+"`") {
			t.Errorf("%q does not name %s", a.text, field)
		}
	}
	if reached := len(current.calls()) + len(old.calls()); reached != 0 {
		t.Errorf("%d refused calls reached a server", reached)
	}

	var names []string
	for cursor, more := "", true; more; more = cursor != "" {
		text := alice.call("edge__list", `{"limit":2,"cursor":"`+cursor+`"}`)
		expectNoMarker(t, map[string]string{"inventory": text}, current.folder, `"id"`, "fingerprint")
		page := decode[struct {
			Devices    []struct{ Name string }
			NextCursor string
		}](t, text)
		for _, device := range page.Devices {
			names = append(names, device.Name)
		}
		cursor = page.NextCursor
	}
	if !slices.Equal(names, []string{"alices-laptop", "an old one", "current"}) {
		t.Errorf("alice lists %q", names)
	}

	for selector, want := range map[string]string{
		`{}`:                                  "an old one=succeeded current=succeeded",
		`{"requires":{"deploymentId":"job"}}`: "current=succeeded",
		`{"requires":{"platforms":["linux","darwin","windows"]}}`: "current=succeeded",
		`{"prefer":["lowest-load"]}`:                              "current=succeeded",
	} {
		if got := alice.callMany(`{"tool":"job__work","selector":` + selector + `}`).summary(); got != want {
			t.Errorf("%s gave %s", selector, got)
		}
	}

	g.apply(strings.Replace(workerPool(""), "enabled = true", "enabled = false", 1))
	if a := alice.attempt("edge__list", ""); a.err == nil {
		t.Errorf("switched off, it answers %q", a.text)
	}
}

func TestASelectionBecomesThePinAndChildrenLeaveItAlone(t *testing.T) {
	t.Parallel()
	selectionScenario(t, startGateway(t, workerPool("")))
}

// selectionScenario needs a gateway that serves workerPool.
func selectionScenario(t *testing.T, g *daemon) {
	startWorker(g, "first")
	startWorker(g, "second")
	for _, era := range []string{legacyEra, statelessEra} {
		session := g.connect(g.key("alice"), dial{era: era})
		child := func(device string) {
			t.Helper()
			entry := decode[childEntry](t, session.call("edge__call", `{"device":{"name":"`+device+`"},"tool":"job__work"}`))
			if entry.Status != "succeeded" || entry.Result.Content[0].Text != device || entry.CorrelationID == "" {
				t.Errorf("%s: the child on %s gave %+v", era, device, entry)
			}
		}
		child("first")
		session.call("edge__select", `{"selector":{"prefer":["name"]}}`)
		session.call("edge__select", `{"device":{"name":"second"}}`)
		for range 2 {
			if ran := session.call("job__work", ""); ran != "second" {
				t.Errorf("%s: the call ran on %s", era, ran)
			}
			child("first")
		}
		session.callFails("EDGE_SESSION_PINNED", "edge__select", `{"device":{"name":"first"}}`)
	}

	// A selection is checked again when the first call comes.
	session := g.connect(g.key("alice"), dial{})
	session.call("edge__select", `{"device":{"name":"first"}}`)
	g.run("edge", "revoke", "first", "--yes")
	session.callFails("EDGE_UNAVAILABLE", "job__work", "")
}

// BenchmarkFanOut reports eight calls of 200 ms at concurrency 4, beside the same calls with no work, which is the
// cost of starting and stopping the servers.
func BenchmarkFanOut(b *testing.B) {
	g := startGateway(b, workerPool(""))
	for i := range 8 {
		startWorker(g, fmt.Sprint("worker ", i))
	}
	session := g.connect(g.key("alice"), dial{})
	for _, ms := range []int{0, 200} {
		b.Run(fmt.Sprint(ms, "ms"), func(b *testing.B) {
			for b.Loop() {
				if out := session.callMany(fmt.Sprintf(`{"selector":{},"tool":"job__work","arguments":{"ms":%d}}`, ms)); out.Counts["succeeded"] != 8 {
					b.Fatal(out.summary())
				}
			}
		})
	}
}
