//go:build unix

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (b backend) startUpNamesWhatIsMissing(t *testing.T) {
	g, database := newGateway(t, ledgerConfig("")), b.newDatabase(t)
	nowhere, _ := freeAddress(t)
	runSQL(t, database, "CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	for _, test := range []struct {
		want  string
		flags []string
	}{
		{"FENTARIS_DATABASE_URL) and a NATS server", []string{"--mode", "managed"}},
		{"needs a NATS server", []string{"--mode", "managed", "--database", database}},
		{"add --mode managed", []string{"--database", database}},
		{"local or managed", []string{"--mode", "cloud"}},
		{"an account that owns", []string{"--mode", "managed", "--database", strings.Replace(database, "fentaris@", "guest@", 1), "--broker", b.brokerURL()}},
		{"connect to PostgreSQL", []string{"--mode", "managed", "--database", "postgres://app:MARKER@" + nowhere, "--broker", b.brokerURL()}},
		{"connect to NATS", []string{"--mode", "managed", "--database", database, "--broker", "nats://app:MARKER@" + nowhere}},
		{"not a URL such as nats://", []string{"--mode", "managed", "--database", "postgres://app:MARKER%@" + nowhere, "--broker", "app:MARKER%"}},
	} {
		ended := g.try(append([]string{"serve", g.dir, "--listen", g.listen}, test.flags...)...)
		if ended.code != 1 || !ended.mentions(test.want) || ended.mentions("MARKER") {
			t.Errorf("%q: want %q and no password, got %+v", test.flags, test.want, ended)
		}
	}
}

// How a client learns of a revocation and of a deny. Any other failure would only show that something is down.
const revoked, denied = "Unauthorized", "Unknown tool"

// refusedOnAll reports whether every client's call is refused for this reason.
func refusedOnAll(clients []*client, reason string) bool {
	return !slices.ContainsFunc(clients, func(c *client) bool {
		a := c.attempt("ledger__run", withID("after"))
		return a.err == nil || !strings.Contains(a.err.Error(), reason)
	})
}

func (b backend) changesBindEverywhere(t *testing.T) {
	hcl := ledgerConfig(ledger(t.TempDir()))
	m := b.startManaged(t, b.newDatabase(t), hcl, 3)
	m.gateways[0].awaitCheck("broker", "healthy", "gateways: 3")
	if status := m.status(); status.Mode != "managed" || status.Version != 1 {
		t.Errorf("gateways that started together are at %+v", status)
	}
	onEach := func(user string) (clients []*client) {
		key := m.key(user)
		for _, g := range m.gateways {
			c := g.connect(key, dial{})
			c.call("ledger__run", withID("before"))
			clients = append(clients, c)
		}
		return clients
	}
	alice, bob, carol, dave := onEach("alice"), onEach("bob"), onEach("carol"), onEach("dave")
	deny := func(users string) string {
		return hcl + "policy \"no\" {\n users = [" + users + "]\n deny \"ledger\" {}\n}\n"
	}
	if m.gateways[1].run("user", "revoke", "alice", "--yes"); !refusedOnAll(alice, revoked) {
		t.Error("a revocation did not bind on every gateway when its command returned")
	}
	if m.gateways[2].apply(deny(`"bob"`)); !refusedOnAll(bob, denied) {
		t.Error("a deny did not bind on every gateway when its command returned")
	}

	t.Cleanup(b.revive)
	b.nats.stop()
	m.gateways[0].apply(deny(`"bob", "carol"`))
	eventually(t, "a deny binds with no notification", func() bool { return refusedOnAll(carol, denied) })
	m.gateways[2].run("user", "revoke", "dave", "--yes")
	eventually(t, "a revocation binds with no notification", func() bool { return refusedOnAll(dave, revoked) })
	b.nats.start()

	m.gateways[1].stop()
	m.gateways[1].start()
	if version := m.gateways[1].status().Version; version != 3 {
		t.Errorf("a gateway that started with the first folder serves version %d", version)
	}
}

func (b backend) tenantsAreApart(t *testing.T) {
	database := b.newDatabase(t)
	config := func(tenant string) string { return ledgerConfig("") + "gateway {\n tenant = \"" + tenant + "\"\n}\n" }
	acme, other := b.startManaged(t, database, config("acme"), 1), b.startManaged(t, database, config("other"), 1)
	acme.startLedgerDevice("first")
	key := acme.key("alice")
	acme.connect(key, dial{}).call("ledger__run", withID("acme"))

	other.awaitCheck("broker", "healthy", "gateways: 1")
	if ended := other.remote(key).try("edge", "list"); ended.code == 0 {
		t.Error("one tenant's key opens another's gateway")
	}
	other.connect(other.key("bob"), dial{}).callFails("EDGE_UNAVAILABLE", "ledger__run", withID("other"))
	eventually(t, "the call is audited", func() bool { return strings.Contains(acme.run("audit", "--json"), "alice") })
	for _, command := range [][]string{{"edge", "list"}, {"key", "list"}, {"audit"}, {"sessions", "list"}} {
		if seen := other.run(append(command, "--json")...); strings.Contains(seen, "first") || strings.Contains(seen, "alice") {
			t.Errorf("%s shows another tenant: %s", command, seen)
		}
	}
	other.refuse("tenant", "apply", configDir(t, config("acme")), "--yes")
}

// The device connects and takes new desired state after the backup, so the restored numbers are behind its own.
func (b backend) movingFromLocalMode(t *testing.T) {
	g, file := startGateway(t, ledgerConfig("")), filepath.Join(t.TempDir(), "état 1.backup")
	d, book := g.startLedgerDevice("first")
	key := g.key("alice")
	g.run("backup", file)
	g.refuse("another gateway is using", "restore", file, "--yes")
	late := g.key("mallory")
	g.apply(strings.ReplaceAll(ledgerConfig(""), `"ledger"`, `"renamed"`))
	d.stop()
	d.start()
	g.stop()

	g.refuse("--yes", "restore", file)
	database := b.newDatabase(t)
	if restored := g.try("restore", file, "--database", database); restored.code != 0 || !restored.mentions("Repeat those key, user and device revocations") {
		t.Fatalf("restore: %+v", restored)
	}
	g.flags = []string{"--mode", "managed", "--database", database, "--broker", b.brokerURL()}
	g.start()
	d.awaitStatus("online")
	eventually(t, "the device takes the restored catalog", func() bool { return d.try("edge", "status").mentions("ledger") })
	d.setup("ledger", "dir="+string(book))
	c := g.connect(key, dial{})
	if got := recovers(t, c, "moved"); got != string(book) || !slices.Contains(c.tools(), "ledger__run") || g.remote(late).try("edge", "list").code == 0 {
		t.Errorf("the call ran in %s, or the state is not the backup's", got)
	}

	g.refuse("holds nothing of tenant", "backup", file, "--database", database, "--tenant", "mistyped")
	g.refuse("is not a backup", "backup", filepath.Join(g.dir, "main.hcl"), "--database", database)
	g.run("backup", file, "--database", database)
	g.with("FENTARIS_TENANT=staging").refuse("only its own tenant", "restore", file, "--database", database, "--yes")
	g.run("restore", file, "--database", database, "--yes")
	if status := g.wait(); status != 1 || !strings.Contains(g.log(), "restored from a backup") {
		t.Errorf("a gateway whose database was restored under it ended with status %d", status)
	}
}
