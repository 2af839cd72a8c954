//go:build unix

package e2e

import (
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// recovers calls until a call succeeds, which it returns. Until then each must end in a clear error.
func recovers(t *testing.T, c *client, id string) (text string) {
	t.Helper()
	eventually(t, id+" succeeds", func() bool {
		a := c.attempt("ledger__run", withID(id))
		if a.failure.Details.Indeterminate {
			id += "-again"
		}
		text = a.text
		return a.clearly(t).succeeded()
	})
	return text
}

// clearly fails the test unless a call was answered, or refused with a reason.
func (a answer) clearly(t *testing.T) answer {
	t.Helper()
	if !a.succeeded() && a.failure.Code == "" && (a.err == nil || !strings.Contains(a.err.Error(), "try again")) {
		t.Fatalf("an unclear failure: error %v, text %q", a.err, a.text)
	}
	return a
}

// One session of each era lives on the gateway that dies, and one on another. All reach the device through that gateway.
func (b backend) killingADevicesGateway(t *testing.T) {
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig(""), 3)
	doomed := m.gateways[1]
	var book ledger
	m.through(doomed, func() { _, book = m.startLedgerDevice("first") })
	clients, held := map[string]*client{}, map[string]<-chan answer{}
	for _, era := range []string{legacyEra, statelessEra} {
		for where, home := range map[string]*daemon{"there": doomed, "elsewhere": m.gateways[0]} {
			id, key := era+"-"+where, m.key("alice")
			m.through(home, func() {
				clients[id] = m.connect(key, dial{era: era})
				clients[id].call("ledger__run", withID("pin"))
			})
			m.through(m.gateways[2], func() { held[id] = book.hold(t, clients[id], id) })
		}
	}
	// Were a pin lost, round-robin would send a session here.
	var other ledger
	m.through(m.gateways[0], func() { _, other = m.startLedgerDevice("second") })

	doomed.kill()
	killed := time.Now()
	for id, answers := range held {
		if a := <-answers; !a.failure.Details.Indeterminate {
			t.Errorf("%s: want an indeterminate failure, got error %v, text %q", id, a.err, a.text)
		}
	}
	for id, c := range clients {
		if got := recovers(t, c, id+"-after"); got != string(book) {
			t.Errorf("%s moved from %s to %s", id, book, got)
		}
	}
	t.Logf("every session was served again %v after the kill", time.Since(killed))
	for id := range held {
		if book.runs(id) != 1 || other.runs(id) != 0 {
			t.Errorf("%s ran %d and %d times", id, book.runs(id), other.runs(id))
		}
	}
}

func (b backend) drainingAGateway(t *testing.T) {
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig(""), 2)
	leaving, staying := m.gateways[1], m.gateways[0]
	var book ledger
	m.through(leaving, func() { _, book = m.startLedgerDevice("first") })
	clients, held := map[string]*client{}, map[string]<-chan answer{}
	for id, home := range map[string]*daemon{"there": leaving, "elsewhere": staying} {
		m.through(home, func() {
			clients[id] = m.connect(m.key("alice"), dial{})
			held[id] = book.hold(t, clients[id], id)
		})
	}

	m.only.Store(staying) // as a load balancer does once the other is not ready
	must(t, leaving.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "it is not ready", func() bool { return !leaving.ready() })
	for _, id := range []string{"there", "elsewhere"} {
		book.release(t, id)
		if a := <-held[id]; !a.succeeded() {
			t.Errorf("%s: error %v, text %q", id, a.err, a.text)
		}
	}
	if status := leaving.wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	for id, c := range clients {
		recovers(t, c, id+"-after")
	}
}

func (b backend) drainingAGatewayThatOnlyForwards(t *testing.T) {
	book := ledger(t.TempDir())
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig(book), 2)
	leaving, home := m.gateways[0], m.gateways[1]
	m.only.Store(home)
	c := m.connect(m.key("alice"), dial{})
	m.only.Store(leaving)
	resident := m.connect(m.key("bob"), dial{})
	held := book.hold(t, c, "passing")
	m.only.Store(home)

	must(t, leaving.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-leaving.done:
	case <-time.After(1500 * time.Millisecond): // longer than a gateway with nothing to finish stays
	}
	resident.call("ledger__run", withID("its own session meanwhile"))
	book.release(t, "passing")
	if a := <-held; !a.succeeded() || leaving.wait() != 0 {
		t.Errorf("error %v, text %q", a.err, a.text)
	}
}

// This idles until the gateway's reads time out.
func TestAGatewayWhoseDatabaseGoesSilentRefusesAndThenRecovers(t *testing.T) {
	lengthy(t, "it waits for reads to time out")
	t.Parallel()
	b, book := startBackend(t), ledger(t.TempDir())
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	network := &fickleNetwork{Listener: listener}
	go network.relayTo(t, b.postgres.address)
	m := b.startManaged(t, strings.Replace(b.newDatabase(t), b.postgres.address, listener.Addr().String(), 1), ledgerConfig(book), 1)
	c := m.connect(m.key("alice"), dial{})
	c.call("ledger__run", withID("warm"))

	network.freezes.Add(1)
	eventually(t, "calls are refused", func() bool {
		return c.attempt("ledger__run", withID("meanwhile")).clearly(t).failure.Details.Reason == "database_lost"
	})
	recovers(t, c, "after")
	m.connect(m.key("bob"), dial{}).call("ledger__run", withID("a new session"))
}

func (b backend) restartingTheServers(t *testing.T) {
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig("")+`
policy "limits" {
  limit "ledger" {
    tools = ["echo"]
    calls = 1
    per   = "1h"
  }
}`, 3)
	var book ledger
	m.through(m.gateways[1], func() { _, book = m.startLedgerDevice("first") })
	clients := map[string]*client{}
	for _, era := range []string{legacyEra, statelessEra} {
		clients[era] = m.connect(m.key("alice"), dial{era: era})
		clients[era].call("ledger__run", withID("warm"))
	}
	clients[legacyEra].call("ledger__echo", withID("the only one"))
	everyGatewayAnswers := func(phase string) (succeeded int) {
		for era, c := range clients {
			for range m.gateways {
				if c.attempt("ledger__run", withID(phase)).clearly(t).succeeded() {
					succeeded++
				}
				if c.attempt("ledger__echo", withID("over the limit")).clearly(t).succeeded() {
					t.Errorf("%s, %s: a call passed a spent limit", phase, era)
				}
			}
		}
		return succeeded
	}
	allRecover := func(phase string) {
		eventually(t, "all calls succeed "+phase, func() bool { return everyGatewayAnswers(phase) == len(clients)*len(m.gateways) })
	}

	t.Cleanup(b.revive)
	b.nats.stop()
	everyGatewayAnswers("without-nats")
	m.gateways[0].awaitCheck("broker", "degraded", "nats")
	b.nats.start()
	allRecover("after-nats")

	m.gateways[0].key("before")
	b.postgres.stop()
	b.postgres.start()
	m.gateways[0].awaitCheck("store", "healthy", "")
	m.gateways[0].key("after") // A connection from before the restart must not fail this.
	allRecover("after-a-quick-restart")

	b.postgres.stop()
	everyGatewayAnswers("without-postgres")
	for _, g := range m.gateways {
		eventually(t, "it stops serving", func() bool { return !g.ready() })
	}
	if everyGatewayAnswers("cut-off") > 0 || book.runs("cut-off") > 0 {
		t.Error("a gateway that is cut off from its database ran a call")
	}
	m.gateways[0].awaitCheck("store", "unhealthy", "postgres")

	// After a failover the old primary may come back as a standby, whose answers can lack a revocation.
	writeFile(t, filepath.Join(b.postgres.dir, "standby.signal"), "")
	b.postgres.start()
	for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) { // several polls
		if everyGatewayAnswers("on-a-standby") > 0 {
			t.Fatal("a gateway served from a standby")
		}
	}
	m.gateways[0].run("backup", filepath.Join(t.TempDir(), "from a standby"), "--database", m.database)
	runSQL(t, m.database, "SELECT pg_promote()")
	allRecover("after-postgres")
}
