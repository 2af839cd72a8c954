package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// mountDisk puts a file system of this many MiB at dir.
func mountDisk(t *testing.T, dir string, size int) {
	must(t, os.MkdirAll(dir, 0o700))
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", size)); err != nil {
		missing(t, "the right to mount a tmpfs")
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

// fillDisk takes all the room that is left.
func fillDisk(t *testing.T, dir string) {
	file, err := os.CreateTemp(dir, "filler")
	must(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func keeping(retain string) string {
	return governedFiles(".", "") + fmt.Sprintf("\naudit {\nrecord_arguments = true\nretain = %q\n}\n", retain)
}

// fillWithAudit makes calls until the store takes no more entries.
func fillWithAudit(t *testing.T, g *daemon, key string) {
	c := g.connect(key, dial{})
	eventually(t, "the log stalls", func() bool {
		for range 10 {
			c.attempt("files__list_files", fmt.Sprintf(`{"padding":%q}`, noise(60<<10)))
		}
		return strings.Contains(g.log(), "msg=audit.stalled")
	})
}

// noise is text that a database cannot compress.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// wantPrunedAndServing expects the filling entries to go, and new ones and keys to be stored.
func wantPrunedAndServing(t *testing.T, g *daemon, key string) {
	t.Helper()
	eventually(t, "the old entries are gone", func() bool {
		return !strings.Contains(g.run("audit", "--limit", "5", "--action", "call", "--json"), "padding")
	})
	c := g.connect(key, dial{})
	eventually(t, "a new call is recorded", func() bool {
		c.call("files__list_files", "")
		return len(g.audit()) > 0
	})
	g.connect(g.key("carol"), dial{}).call("files__list_files", "")
}

func TestAGatewayStartsPrunesAndServesOnAFullDisk(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){
		"after a crash": (*process).kill,
		"after a stop": func(p *process) {
			must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
			p.wait() // Its status is 1 if the last entries found no room.
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, keeping("90d"))
			mountDisk(t, g.state, 8)
			g.start()
			key := g.key("alice")
			fillWithAudit(t, g, key)
			g.key("bob") // The log has left room for the rest.
			end(g.process)

			fillDisk(t, g.state)
			g.start()
			g.connect(key, dial{}).call("files__list_files", "")
			wantWithin(t, g.run("audit", "--limit", "20", "--json"), "padding")
			end(g.process)

			fillDisk(t, g.state)
			g.save(keeping("1ms"))
			g.start()
			wantPrunedAndServing(t, g, key)
			g.stop()
			wantSame(t, "integrity_check", checkIntegrity(t, g.state), "ok")
		})
	}
}
