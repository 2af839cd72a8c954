package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestManagedModeStartsPrunesAndServesOnAFullTablespace(t *testing.T) {
	t.Parallel()
	b := startBackend(t)
	space := b.postgres.dir + "-small"
	t.Cleanup(func() { must(t, os.Remove(space)) })
	mountDisk(t, space, 12)
	owner, err := os.Stat(b.postgres.dir)
	must(t, err)
	must(t, os.Chown(space, int(owner.Sys().(*syscall.Stat_t).Uid), -1))
	runSQL(t, b.databaseURL("postgres"), "CREATE TABLESPACE small LOCATION '"+space+"'")
	runSQL(t, b.databaseURL("postgres"), "CREATE DATABASE cramped TABLESPACE small")
	database, spare := b.databaseURL("cramped"), filepath.Join(space, "spare")
	writeFile(t, spare, noise(128<<10))
	g := startGateway(t, keeping("90d"), "--mode", "managed", "--database", database, "--broker", b.brokerURL())
	key := g.key("alice")
	fillWithAudit(t, g, key)
	g.kill()
	fillDisk(t, space)

	// Hosted databases turn read-only when they are full.
	runSQL(t, b.databaseURL("postgres"), "ALTER DATABASE cramped SET default_transaction_read_only = on")
	g.start()
	wantWithin(t, g.run("audit", "--limit", "20", "--json"), "padding")
	g.kill()
	runSQL(t, b.databaseURL("postgres"), "ALTER DATABASE cramped RESET default_transaction_read_only")

	must(t, os.Remove(spare)) // PostgreSQL needs a few pages to vacuum.
	g.start()
	g.apply(keeping("1ms"))
	eventually(t, "the entries are deleted", func() bool { return len(g.audit()) == 0 })
	runSQL(t, database, "VACUUM fentaris_audit") // as autovacuum does within minutes
	wantPrunedAndServing(t, g, key)
}
