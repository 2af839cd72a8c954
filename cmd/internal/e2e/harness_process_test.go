package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// patience is how long a test waits for anything. It is long because it only matters when a test fails.
const patience = 60 * time.Second

// eventually waits until done reports true.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// isolated returns the variables that keep a process away from the developer's own state, keyring and gateway.
func isolated(home string) []string {
	return []string{
		"HOME=" + home, "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "FENTARIS_URL=", "FENTARIS_TOKEN=", "FENTARIS_KEYRING=off",
		"FENTARIS_DATABASE_URL=", "FENTARIS_BROKER_URL=", "FENTARIS_DATA_DIR=",
	}
}

// shell runs fentaris commands in one environment.
type shell struct {
	t testing.TB
	// env is added to the test's own environment.
	env []string
	// cwd is the working folder.
	cwd string
	// stdin, if set, is what its commands read.
	stdin io.Reader
}

func newShell(t testing.TB, env ...string) shell {
	home := t.TempDir()
	return shell{t: t, env: slices.Concat(isolated(home), watchCrashes(t), env), cwd: home}
}

// with returns a shell that has more variables.
func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = append(os.Environ(), s.env...), s.cwd, 5*time.Second
	cmd.Stdin = s.stdin
	return cmd
}

// outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	code           int
}

// try runs fentaris and returns how it ended.
func (s shell) try(args ...string) outcome {
	s.t.Helper()
	return s.tryProgram("fentaris", args...)
}

func (s shell) tryProgram(name string, args ...string) outcome {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		s.t.Fatalf("%s %s: %v\n%s%s", name, strings.Join(args, " "), err, &stdout, &stderr)
	}
	checkOutput(s.t, stderr.String())
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs fentaris, which must succeed, and returns its trimmed standard output.
func (s shell) run(args ...string) string {
	s.t.Helper()
	ended := s.try(args...)
	if ended.code != 0 {
		s.t.Fatalf("fentaris %s: exit status %d\n%s%s", strings.Join(args, " "), ended.code, ended.stdout, ended.stderr)
	}
	return strings.TrimSpace(ended.stdout)
}

// refuse runs fentaris, which must say want and exit with status 1. Any other status is a crash, or a signal.
func (s shell) refuse(want string, args ...string) {
	s.t.Helper()
	if ended := s.try(args...); ended.code != 1 || !ended.mentions(want) {
		s.t.Fatalf("fentaris %s: want a failure with %q, got exit status %d\n%s%s", strings.Join(args, " "), want, ended.code, ended.stdout, ended.stderr)
	}
}

// decode reads a command's JSON output.
func decode[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// process is a command that runs in the background. It is stopped when the test ends. A daemon must last until it is
// stopped and then exit with status 0, unless the test kills it or takes its status from wait.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output *transcript
	done   chan struct{}
	// judged is set once the way that it ends has been checked, or has become the test's own business.
	judged atomic.Bool
}

// background starts fentaris.
func (s shell) background(args ...string) *process {
	s.t.Helper()
	return s.backgroundProgram("fentaris", args...)
}

func (s shell) backgroundProgram(name string, args ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, cmd: s.command(context.Background(), name, args...), output: &transcript{}, done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output
	if err := p.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // The status is read from ProcessState.
		close(p.done)
	}()
	s.t.Cleanup(func() {
		p.stop()
		checkOutput(s.t, p.log())
		if log := p.log(); s.t.Failed() {
			s.t.Logf("output of %s %s:\n%s", name, strings.Join(args, " "), log[max(0, len(log)-8000):])
		}
	})
	return p
}

// log is all that the process has printed so far.
func (p *process) log() string { return p.output.String() }

// await waits until the process has printed text.
func (p *process) await(text string) {
	p.t.Helper()
	eventually(p.t, "it prints "+text, func() bool {
		exited := p.exited()
		found := strings.Contains(p.log(), text)
		if exited && !found {
			p.t.Fatalf("it exited before it printed %q", text)
		}
		return found
	})
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wait waits for the process to exit by itself, and returns its status.
func (p *process) wait() int {
	p.t.Helper()
	p.judged.Store(true)
	eventually(p.t, "the process exits", p.exited)
	return p.cmd.ProcessState.ExitCode()
}

// kill is kill -9.
func (p *process) kill() { p.end(syscall.SIGKILL) }

// stop asks the process to end, and waits.
func (p *process) stop() { p.end(syscall.SIGTERM) }

func (p *process) end(signal syscall.Signal) {
	early := p.exited()
	if !early && p.cmd.Process.Signal(signal) != nil {
		signal = syscall.SIGKILL // Windows has no other.
		_ = p.cmd.Process.Kill()
	}
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Errorf("%s ignored SIGTERM", p.cmd)
		_ = p.cmd.Process.Kill() // It may have exited since.
		<-p.done
	}
	if p.judged.Swap(true) || !isDaemon(p.cmd.Args) || wasRevoked(p.cmd, p.log()) {
		return
	}
	if early {
		p.t.Errorf("a daemon ended badly: %s exited by itself, with %s", p.cmd, p.cmd.ProcessState)
	} else if signal == syscall.SIGTERM && !p.cmd.ProcessState.Success() {
		p.t.Errorf("a daemon ended badly: %s met SIGTERM with %s", p.cmd, p.cmd.ProcessState)
	}
}

// transcript collects output that is written and read at the same time.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(data []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(data)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// mentions reports whether the command printed text on either stream.
func (o outcome) mentions(text string) bool { return strings.Contains(o.stdout+o.stderr, text) }
