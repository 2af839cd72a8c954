package e2e

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// smallDisk puts a gateway's state folder on a file system of its own, if the test may mount one. Else it takes room
// away with a limit on the size of the process's files. Fill returns the way to give the room back.
func smallDisk(t *testing.T, g *daemon) (fill func() (free func())) {
	must(t, os.MkdirAll(g.state, 0o700))
	if err := unix.Mount("tmpfs", g.state, "tmpfs", 0, "size=8m"); err != nil {
		t.Logf("a limit on file size stands in for the disk, since mount says: %v", err)
		return func() func() {
			var before unix.Rlimit
			pid := g.cmd.Process.Pid
			must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before))
			must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil))
			return func() {
				if !g.exited() {
					must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil))
				}
			}
		}
	}
	t.Cleanup(func() { must(t, unix.Unmount(g.state, unix.MNT_DETACH)) })
	return func() func() {
		filler := filepath.Join(g.state, "filler")
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
		// With a reserve to borrow from, the store would turn its write-ahead log into room and go on writing.
		reserve := filepath.Join(g.state, "fentaris.reserve")
		must(t, os.Rename(reserve, reserve+".away"))
		return func() {
			must(t, os.Rename(reserve+".away", reserve))
			must(t, os.Remove(filler))
		}
	}
}

func TestAFullDiskStopsNoCallAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	c := newCommons(t)
	fill := smallDisk(t, c.daemon)
	bob, aliceKey := c.open().newBystander(), c.key("alice")
	version := c.status().Version
	audited := func() int { return strings.Count(c.run("audit", "--user", "bob", "--json"), `"big"`) }
	ran := func() int { return c.journal.count("cloud", "call big") + c.journal.count("pooled", "call big") }

	free := fill()
	bob.callsBoth(bob.earlier)
	c.await("msg=audit.stalled")
	c.awaitCheck("audit", "degraded", "disk")
	bob.isServed()
	wantSame(t, "the gateway is ready", c.ready(), true)
	// What cannot be stored is not acknowledged.
	c.refuse("database", "key", "create", "carol")
	c.refuse("database", "apply", configDir(t, allowEverything), "--yes")

	// Sessions that began on the full disk can be seen and ended, and are stored with their pins once there is room.
	ended, kept := c.bare(aliceKey, legacyEra, "/mcp"), c.bare(aliceKey, legacyEra, "/mcp")
	wantSame(t, "a new session's call", kept.text("pooled__regional"), "regional")
	c.awaitCheck("sessions", "degraded", "4 are not stored")
	sessions := c.sessions()
	wantSame(t, "sessions that are listed", len(sessions), 5)
	c.run("sessions", "end", sessions[len(sessions)-2].ID)
	wantSame(t, "an ended session", ended.start("1", "ping", "{}").StatusCode, 404)

	free()
	c.await("msg=audit.recovered")
	c.awaitCheck("audit", "healthy", "")
	c.awaitCheck("sessions", "healthy", "4 open")
	laterKey := c.key("carol")
	eventually(t, "each call is in the audit log once", func() bool { return audited() == ran() })

	// A crash on a full disk is the worst that the store can meet.
	free = fill()
	bob.callsBoth(bob.earlier)
	c.awaitCheck("audit", "degraded", "disk")
	c.kill()
	free()
	wantSame(t, "integrity_check", checkIntegrity(t, c.state), "ok")
	c.start()
	wantSame(t, "the version that is served", c.status().Version, version)
	wantSame(t, "a key from after the stall", c.bare(laterKey, statelessEra, "/mcp").text("cloud__regional"), "regional")
	kept.http.CloseIdleConnections()
	eventually(t, "a session from the stall still has its pin", func() bool { return strings.Contains(kept.text("pooled__regional"), "has reconnected") })
	wantSame(t, "a session from the stall", kept.text("pooled__regional"), "regional")
	wantSame(t, "an ended session", ended.start("1", "ping", "{}").StatusCode, 404)
}

func checkIntegrity(t *testing.T, state string) (verdict string) {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(state, "fentaris.db")+"?mode=ro")
	must(t, err)
	defer db.Close()
	must(t, db.QueryRowContext(t.Context(), "PRAGMA integrity_check").Scan(&verdict))
	return verdict
}
