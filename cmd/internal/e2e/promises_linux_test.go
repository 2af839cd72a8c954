package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// roughAnywhere is the inside of an mcp block whose shell notes its environment and starts a child that leaves its
// session, before it becomes the rough server. So a probe leaves the same traces as a session's server.
func roughAnywhere(t *testing.T, folder, isolation string) string {
	needProgram(t, "setsid")
	const script = `env >>"$1/environments"; setsid sleep 240 >/dev/null 2>&1 </dev/null & echo $$ $! >>"$1/pids"; exec "$0" "$1"`
	return fmt.Sprintf(`
		stdio {
			command = "sh"
			args    = ["-c", %q, %q, setup.workspace]
			env     = { GORACE = "atexit_sleep_ms=0" }
		}
		setup {
			folder "workspace" { access = "read-write" }
		}
		sandbox { read = [%[2]q] }
		cloud_values = { workspace = %q }
		isolation    = %q`, script, needProgram(t, roughServer), folder, isolation)
}

func TestNoServerInheritsItsParentsVariablesOrOutlivesIt(t *testing.T) {
	t.Parallel()
	for _, where := range [][2]string{{"cloud", "session"}, {"cloud", "user"}, {"cloud", "shared"}, {"personal", "session"}, {"personal", "shared"}} {
		t.Run(where[0]+" "+where[1], func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			h := host{daemon: newGateway(t, hostConfig(where[0], roughAnywhere(t, folder, where[1])))}
			h.shell = h.with("PARENTS_OWN=hush", "NO_PROXY=intranet.example")
			h.start()
			if where[0] != "cloud" {
				h.laptop = h.newDevice("laptop")
				h.laptop.shell = h.laptop.with("PARENTS_OWN=hush", "NO_PROXY=intranet.example")
				h.laptop.join("--subject", "alice")
				h.laptop.start()
				h.laptop.setup("server", "workspace="+folder)
			}
			running := func() (count int) {
				pids, _ := os.ReadFile(filepath.Join(folder, "pids")) // There is none before the first start.
				for pid := range strings.FieldsSeq(string(pids)) {
					if isRunning(pid) {
						count++
					}
				}
				return count
			}
			awaitRunning := func(count int, when string) {
				t.Helper()
				eventually(t, fmt.Sprintf("%d processes are left %s", count, when), func() bool { return running() == count })
			}

			c := h.open(dial{})
			eventually(t, "the tools are listed", func() bool { return len(c.tools()) > 0 })
			awaitRunning(0, "after the probe")
			c.call("pid", "")
			wantSame(t, "the processes of a session", running(), 2)
			c.attempt("crash", "")
			awaitRunning(0, "after a crash")
			c.call("pid", "")
			wantSame(t, "the processes after a restart", running(), 2)
			_ = c.Close()
			awaitRunning(0, "after the last session")
			h.open(dial{era: statelessEra}).call("pid", "")
			wantSame(t, "the processes of a stateless client", running(), 2)
			h.runner().kill()
			awaitRunning(0, "after kill -9")

			// A probe that never finishes its start ends with its parent too.
			writeFile(t, filepath.Join(folder, "gate"), "")
			if h.laptop != nil {
				h.laptop.awaitStatus("offline")
				h.laptop.start()
			} else {
				h.start()
				h.background("lock", h.dir, "--check")
			}
			awaitRunning(2, "while a probe waits")
			h.runner().kill()
			awaitRunning(0, "after kill -9 during a probe")

			noted, _ := os.ReadFile(filepath.Join(folder, "environments"))
			if env := string(noted); strings.Contains(env, "PARENTS_OWN") || strings.Contains(env, "FENTARIS_") || strings.Count(env, "NO_PROXY=intranet.example") < 4 {
				t.Errorf("the environments were\n%s", env)
			}
		})
	}
}

func TestAGatewaysWordsDoNotSteerTheOwnersTerminal(t *testing.T) {
	t.Parallel()
	const steer = `\u001b[2J\u009b\u202e`
	g := startGateway(t, hostConfig("personal", strings.ReplaceAll(`
		description = "about STEER"
		stdio {
			command = "sh"
			args    = ["-c", "echo \"$0\" >&2; exit 1", "argument STEER"]
			env     = { MODE = "STEER${setup.mode}" }
		}
		setup {
			string "mode" { default = "default STEER" }
		}`, "STEER", steer)))
	d := g.startDevice("laptop", "--subject", "alice")
	d.awaitReadiness("server", "setup-required")
	var shown string
	for _, command := range [][]string{{"setup", "server", "--yes"}, {"status"}, {"logs"}} {
		ended := d.try(append([]string{"edge"}, command...)...)
		wantWithin(t, ended.stdout+ended.stderr, `argument \x1b[2J`)
		shown += ended.stdout + ended.stderr
	}
	if shown += d.log(); strings.ContainsAny(shown, "\x1b\u009b\u202e") {
		t.Errorf("the owner's terminal got %q", shown)
	}
}
