package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const tailBytes = 4 << 10

// builder fills an attempt's folder: it downloads, and runs programs. It knows nothing of records and locks.
type builder struct{ *Options }

// run runs a command of an attempt in the sandbox.
func (b builder) run(ctx context.Context, job *adapter.InstallJob, command adapter.InstallCommand, log *tail) (string, error) {
	if len(command.Args) == 0 {
		return "", errors.New("a command has no program")
	}
	policy, err := b.Policy()
	if err != nil {
		return "", err
	}
	declared := catalog.Sandbox{Read: command.Read, NoNetwork: !command.Network}
	if support := b.Support(); policy.RequireSandbox() && !support.Covers(declared) {
		return "", fmt.Errorf("require_sandbox is set, and the sandbox is not whole here: %s", strings.Join(support.Gaps, "; "))
	}
	launch := catalog.Launch{Command: command.Args[0], Args: command.Args[1:], Env: command.Env, Cwd: job.Dir}
	if err := b.allow(launch); err != nil {
		return "", err
	}
	// A command that is shown the owner's files keeps a home apart from the steps that come after it.
	home := filepath.Join(job.Scratch, "home")
	if len(command.Read) > 0 {
		home = filepath.Join(job.Scratch, "configured")
	}
	wrapped, err := sandbox.Wrap(launch, sandbox.Spec{Declared: declared, Work: job.Dir, Home: home, Temp: tempDir(job), Hidden: []string{b.StateDir}})
	if err != nil {
		return "", err
	}
	printed := &tail{}
	err = b.runBounded(ctx, wrapped, nil, printed)
	if err != nil {
		_, _ = io.WriteString(log, printed.String())
		return "", fmt.Errorf("%s failed: %w", filepath.Base(launch.Command), err)
	}
	return printed.String(), nil
}

// tempDir is the one folder besides the installation that all of an attempt's commands share.
func tempDir(job *adapter.InstallJob) string { return filepath.Join(job.Scratch, "tmp") }

// allow asks the agent's policy about a program.
func (b builder) allow(launch catalog.Launch) error {
	program, err := upstream.LookPath(launch)
	if err != nil {
		return err
	}
	policy, err := b.Policy()
	if err != nil {
		return err
	}
	return policy.AllowExecutable(program)
}

// runBounded ends a program that prints too much. Its standard output goes with the rest unless stdout is given.
func (b builder) runBounded(ctx context.Context, launch upstream.Launch, stdout io.Writer, printed *tail) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out := &bounded{
		to: printed, left: b.Limits.OutputBytes, stop: stop,
		tooMuch: fmt.Errorf("it printed more than the limit of %d KiB", b.Limits.OutputBytes>>10),
	}
	if stdout == nil {
		stdout = out
	} else if data, ok := stdout.(*bounded); ok {
		data.stop = stop
	}
	err := upstream.Run(ctx, launch, stdout, out)
	return cmp.Or(out.failure, err)
}

// runTrusted runs a program of the owner's outside the sandbox, with the owner's environment. Nothing that the gateway
// sent may be in that environment, or be taken for an option.
func (b builder) runTrusted(ctx context.Context, stdout io.Writer, args ...string) error {
	launch := catalog.Launch{Command: args[0], Args: args[1:], Env: ownerEnv()}
	if err := b.allow(launch); err != nil {
		return err
	}
	printed := &tail{}
	if err := b.runBounded(ctx, upstream.Launch{Launch: launch}, stdout, printed); err != nil {
		return printedError{fmt.Errorf("%s failed: %w", filepath.Base(args[0]), err), printed.String()}
	}
	return nil
}

// printedError carries what a program printed, which is for the owner alone.
type printedError struct {
	error
	printed string
}

// ownerEnv returns the agent's variables, apart from its own.
func ownerEnv() map[string]string {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if name != "" && !strings.HasPrefix(strings.ToUpper(name), "FENTARIS_") {
			env[name] = value
		}
	}
	return env
}

// bounded passes a limited number of bytes on. It keeps its first failure, and calls stop, if there is one, on it.
type bounded struct {
	to      io.Writer
	tooMuch error
	stop    func()

	mu      sync.Mutex
	left    int64
	failure error
}

func (b *bounded) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left -= int64(len(data)); b.left < 0 {
		b.failure = cmp.Or(b.failure, b.tooMuch)
	}
	if b.failure == nil {
		if _, b.failure = b.to.Write(data); b.failure == nil {
			return len(data), nil
		}
	}
	if b.stop != nil {
		b.stop()
	}
	return 0, b.failure
}

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(len(t.kept)-tailBytes, 0):]
	return len(data), nil
}

func (t *tail) String() string { return strings.TrimSpace(strings.ToValidUTF8(string(t.kept), "?")) }
