//go:build linux

package e2e

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// guideMachine is a machine at whose terminal someone types. Its folder, variables and functions last from one command to the next.
type guideMachine struct {
	shell
	// memory is the script that restores them.
	memory string
}

func newGuideMachine(t *testing.T, profile string, env ...string) guideMachine {
	m := guideMachine{newShell(t, env...), filepath.Join(t.TempDir(), "memory.sh")}
	writeFile(t, m.memory, profile+"\n")
	return m
}

// typed is a command that runs at a terminal.
type typed struct {
	*process
	keyboard io.Writer
}

// typeIn starts a command line. One that is alone takes the shell's place, so that it can be stopped.
func (m guideMachine) typeIn(line string, alone bool) typed {
	m.t.Helper()
	script := `. "$0"; ` + line + "\n" + `status=$?; { export -p; declare -f; printf 'cd %q\n' "$PWD"; } >"$0"; exit $status`
	if alone {
		script = `. "$0"; exec ` + line
	}
	p := &process{t: m.t, cmd: m.command(context.Background(), "bash", "-c", script, m.memory), output: &transcript{}, done: make(chan struct{})}
	keyboard, err := pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 50, Cols: 500})
	must(m.t, err)
	go func() {
		_, _ = io.Copy(p.output, keyboard) // It ends with an error once the terminal is closed.
		_ = p.cmd.Wait()                   // The status is read from ProcessState.
		keyboard.Close()
		close(p.done)
	}()
	m.t.Cleanup(func() {
		keyboard.Close() // The hang-up reaches what the shell has started.
		p.stop()
		checkOutput(m.t, p.log())
		if m.t.Failed() && alone {
			m.t.Logf("output of %s:\n%s", line, p.log())
		}
	})
	return typed{p, keyboard}
}

// quietly runs a command line that must succeed, and returns what it printed.
func (m guideMachine) quietly(line string) string {
	m.t.Helper()
	command := m.typeIn(line, false)
	if command.wait() != 0 {
		m.t.Fatalf("%s:\n%s", line, command.log())
	}
	return strings.TrimSpace(command.log())
}

// agree answers the question that the command asks with y.
func (c typed) agree() {
	c.t.Helper()
	eventually(c.t, "it asks", func() bool { return c.exited() || strings.Contains(c.log(), "[y/N]") })
	_, _ = io.WriteString(c.keyboard, "y\n") // If it has ended without asking, its output differs from what is shown.
}
