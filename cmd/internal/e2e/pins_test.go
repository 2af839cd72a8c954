package e2e

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

// pinned returns the devices to which the newest session is pinned.
func (g *daemon) pinned() string {
	g.t.Helper()
	var names []string
	sessions := g.sessions()
	for _, pin := range sessions[len(sessions)-1].Pins {
		names = append(names, pin.Device)
	}
	return strings.Join(names, " ")
}

func buildPool(attributes string) string {
	return `
pool "build" {}
target "builders" {
  device = pool("build")
  ` + attributes + `
}
placement "one" {
  target       = "builders"
  alternatives = ["cloud"]
}
` + allowEverything
}

// startPool starts two devices, "a" and "b", that run the MCP "one" with a journal each.
func (g *daemon) startPool() (map[string]*device, map[string]journal) {
	g.t.Helper()
	devices, journals := map[string]*device{}, map[string]journal{}
	for _, name := range []string{"a", "b"} {
		devices[name], journals[name] = g.startDevice(name, "--pool", "build"), newJournal(g.t)
		devices[name].setup("one", "dir="+journals[name].dir)
	}
	return devices, journals
}

func TestAPinNeverMovesWithinAPool(t *testing.T) {
	t.Parallel()
	cloud := newJournal(t)
	server := cloud.mcp("one", "legacy")
	g := startGateway(t, server+buildPool(""))
	devices, journals := g.startPool()
	key := g.key("alice")
	visit := func() string {
		g.bare(key, legacyEra, "/mcp").text("one__pid")
		return g.pinned()
	}
	if first, second := visit(), visit(); first == second {
		t.Errorf("least-loaded put both sessions on %q", first)
	}
	g.apply(server + buildPool(`strategy = "round-robin"`))
	eventually(t, "a changed target has dropped its pins", func() bool { return g.pinned() == "" })
	wantSame(t, "round-robin", visit()+visit()+visit(), "aba")
	g.apply(server + buildPool(`strategy = "random"`))
	wantWithin(t, "a b", visit())

	c := g.bare(key, legacyEra, "/mcp")
	c.result("tools/list", "{}")
	c.result("resources/list", "{}")
	c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__absent"}`)
	wantSame(t, "pins before any call", g.pinned(), "")
	wantWithin(t, c.with("Fentaris-Target", "one=elsewhere").text("one__pid"), "EDGE_UNAUTHORIZED_TARGET")
	c.with("Fentaris-Target", "one=cloud").text("one__pid")
	wantSame(t, "calls in the cloud", cloud.count("one", "call pid"), 1)

	held := c.start("1", "tools/call", `{"name":"one__hold","_meta":{"progressToken":1}}`)
	mine := g.pinned()
	other := map[string]string{"a": "b", "b": "a"}[mine]
	devices[mine].kill()
	wantWithin(t, held.last().Result, "EDGE_UNAVAILABLE", `"indeterminate":true`)
	devices[mine].awaitStatus("offline")
	later := c.result("tools/call", `{"name":"one__hold"}`)
	wantWithin(t, later, "EDGE_UNAVAILABLE")
	wantSame(t, "a call that was never sent is indeterminate", bytes.Contains(later, []byte("indeterminate")), false)
	wantSame(t, "runs on each device", [2]int{journals[mine].count("one", "call hold"), journals[other].count("one", "call hold")}, [2]int{1, 0})
	wantSame(t, "a new session", visit(), other)
}

func TestAPinOutlivesAReconnectionAndARestart(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+j.mcp("two", "legacy")+j.mcp("strict", "legacy")+onOwnDevice("one", "two")+`
target "strict" {
  device       = named_device("Laptop")
  on_reconnect = "fail"
}
placement "strict" { target = "strict" }`+allowEverything)
	key := g.key("alice")
	early := g.connect(key, dial{})
	early.callFails("EDGE_UNAVAILABLE", "one__pid", "")
	laptop, desktop := g.startDevice("laptop", "--subject", "alice"), g.startDevice("desktop", "--subject", "alice")
	eventually(t, "setup is asked for", func() bool { return early.attempt("one__pid", "").failure.Code == "EDGE_SETUP_REQUIRED" })
	wantWithin(t, g.bare(key, legacyEra, "/mcp").greeting, `\"one\" awaits setup`)
	for _, mcp := range []string{"one", "two", "strict"} {
		laptop.setup(mcp, "dir="+j.dir)
	}
	desktop.setup("one", "dir="+j.dir)

	named := g.bare(key, legacyEra, "/mcp", "Fentaris-Device", "Desktop")
	named.text("one__pid")
	wantSame(t, "the named device", g.pinned(), "desktop")
	wantWithin(t, named.text("two__pid"), "EDGE_SETUP_REQUIRED", "desktop")
	wantWithin(t, named.with("Fentaris-Device", "laptop").text("one__pid"), "EDGE_SESSION_PINNED")
	wantWithin(t, g.bare(g.key("bob"), legacyEra, "/mcp", "Fentaris-Device", "desktop").text("one__pid"), "EDGE_UNAUTHORIZED_TARGET")

	// An implied session cannot be ended by its client, so it ends with its device's enrolment.
	implied := g.bare(key, statelessEra, "/mcp", "Fentaris-Device", "desktop")
	implied.text("one__pid")
	sessions := len(g.sessions())
	g.run("edge", "revoke", "desktop", "--yes")
	wantWithin(t, implied.text("one__pid"), "EDGE_UNAVAILABLE")
	eventually(t, "the implied session has ended", func() bool { return len(g.sessions()) == sessions-1 })

	c := g.bare(key, legacyEra, "/mcp")
	works := func(tool string) { wantSame(t, tool, c.text(tool+"__regional"), "regional") }
	lost := func(tool string) {
		wantWithin(t, c.result("tools/call", `{"name":"`+tool+`__pid"}`), "EDGE_UNAVAILABLE", `"reason":"reconnected"`)
	}
	works("one")
	works("strict")
	laptop.stop()
	laptop.awaitStatus("offline")
	wantWithin(t, c.result("tools/list", "{}"), "one__pid")
	laptop.start()
	for _, mcp := range []string{"one", "two", "strict"} {
		laptop.awaitReadiness(mcp, "ready")
	}
	works("two")
	lost("one")
	works("one")
	lost("strict")
	lost("strict")

	g.kill()
	g.start()
	c.http.CloseIdleConnections()
	eventually(t, "the device is back", func() bool { return strings.Contains(c.text("one__pid"), "reconnected") })
	works("one")
	wantSame(t, "pins after a restart", g.pinned(), "laptop laptop")
}

// ownAdapters stands in for every contract about pins.
type ownAdapters struct {
	choice  atomic.Value
	expired atomic.Bool

	mu       sync.Mutex
	bindings map[[2]string]adapter.SessionBinding
	events   []string
}

func (a *ownAdapters) ResolveDevice(_ context.Context, query adapter.DeviceQuery) (string, error) {
	for _, device := range query.Eligible {
		if device.Name == a.choice.Load() {
			return device.ID, nil
		}
	}
	return "no such device", nil
}

func (a *ownAdapters) locked(work func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	work()
}

func (a *ownAdapters) SaveBinding(_ context.Context, binding adapter.SessionBinding) error {
	a.locked(func() { a.bindings[[2]string{binding.Session, binding.Target}] = binding })
	return nil
}

func (a *ownAdapters) Bindings(_ context.Context, session string) (found []adapter.SessionBinding, _ error) {
	a.locked(func() { found = slices.Collect(maps.Values(a.bindings)) })
	return slices.DeleteFunc(found, func(binding adapter.SessionBinding) bool { return binding.Session != session }), nil
}

func (a *ownAdapters) DeleteBinding(_ context.Context, session, target string) error {
	a.locked(func() { delete(a.bindings, [2]string{session, target}) })
	return nil
}

func (a *ownAdapters) BindingExpired(adapter.SessionBinding, time.Time, time.Time) bool {
	return a.expired.Load()
}

func (a *ownAdapters) SessionBound(binding adapter.SessionBinding) {
	a.locked(func() { a.events = append(a.events, "bound "+binding.User+" "+binding.Target) })
}

func (a *ownAdapters) SessionReleased(_ adapter.SessionBinding, reason string) {
	a.locked(func() { a.events = append(a.events, "released "+reason) })
}

func TestTheResolverAndTheBindingsCanBeReplaced(t *testing.T) {
	t.Parallel()
	own := &ownAdapters{bindings: map[[2]string]adapter.SessionBinding{}}
	g := newGateway(t, newJournal(t).mcp("one", "legacy")+buildPool(""))
	serve := func() (stop func()) {
		ctx, cancel := context.WithCancel(context.Background())
		embedded, err := gateway.New(ctx, gateway.Options{
			StateDir: g.state, Dir: g.dir, Listen: g.listen, Logger: slog.New(slog.DiscardHandler),
			DeviceResolver: own, SessionBindingStore: own, SessionBindingExpiry: own, SessionBindingListener: own,
		})
		if err != nil {
			t.Fatal(err)
		}
		g.url, g.listen = embedded.URL(), strings.TrimPrefix(embedded.URL(), "http://")
		ended := make(chan error)
		go func() { ended <- embedded.Run(ctx) }()
		stop = sync.OnceFunc(func() {
			cancel()
			wantSame(t, "Run", <-ended, nil)
		})
		t.Cleanup(stop)
		return stop
	}
	stop := serve()
	_, journals := g.startPool()
	c := g.bare(g.key("alice"), legacyEra, "/mcp")
	own.choice.Store("c")
	wantWithin(t, c.text("one__pid"), "EDGE_UNAUTHORIZED_TARGET")
	own.choice.Store("b")
	c.text("one__pid")
	wantSame(t, "the resolver's choice", g.pinned(), "b")

	stop()
	own.choice.Store("a")
	serve()
	c.http.CloseIdleConnections()
	eventually(t, "the session works again", func() bool { return c.text("one__regional") == "regional" })
	wantSame(t, "calls on the device that the store remembered", journals["b"].count("one", "call"), 2)

	own.expired.Store(true)
	eventually(t, "the binding has expired", func() (done bool) {
		own.locked(func() { done = len(own.events) == 2 && len(own.bindings) == 0 })
		return done
	})
	wantSame(t, "events", strings.Join(own.events, ", "), "bound alice builders, released expired")
	wantSame(t, "an expired session", c.start("1", "ping", "{}").StatusCode, 404)
}
