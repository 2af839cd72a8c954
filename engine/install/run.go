package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const tailBytes = 4 << 10

// Command is a program that an attempt runs. It may write only to the attempt's folder and its own home.
type Command struct {
	// Args starts with the program.
	Args []string
	Env  map[string]string
	// Read lists what else it may read.
	Read    []string
	Network bool
}

// Run runs a command in the sandbox, and returns the end of what it printed.
func (a *Attempt) Run(ctx context.Context, command Command) (string, error) {
	if len(command.Args) == 0 {
		return "", errors.New("a command has no program")
	}
	declared := catalog.Sandbox{Read: command.Read, NoNetwork: !command.Network}
	launch := catalog.Launch{Command: command.Args[0], Args: command.Args[1:], Env: command.Env, Cwd: a.Dir}
	if a.Allow != nil {
		if err := a.Allow(launch, declared); err != nil {
			return "", err
		}
	}
	// A command that is shown the owner's files keeps a home apart from the steps that come after it.
	home := filepath.Join(a.Scratch, "home")
	if len(command.Read) > 0 {
		home = filepath.Join(a.Scratch, "configured")
	}
	wrapped, err := sandbox.Wrap(launch, sandbox.Spec{Declared: declared, Work: a.Dir, Home: home, Temp: a.tempDir(), Hidden: a.Hidden})
	if err != nil {
		return "", err
	}
	printed, err := a.Limits.Run(ctx, wrapped, nil)
	if err != nil {
		_, _ = io.WriteString(&a.output, printed)
		return "", fmt.Errorf("%s failed: %w", filepath.Base(launch.Command), err)
	}
	return printed, nil
}

// Output returns the end of what the commands that failed have printed. It may hold paths and secrets.
func (a *Attempt) Output() string { return a.output.String() }

// tempDir is the one folder besides the installation that all of an attempt's commands share.
func (a *Attempt) tempDir() string { return filepath.Join(a.Scratch, "tmp") }

// Run runs a launch as it is, ends it if it prints too much, and returns the end of what it printed. Its standard
// output goes with the rest unless stdout is given.
func (l Limits) Run(ctx context.Context, launch upstream.Launch, stdout io.Writer) (string, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	printed := &tail{}
	out := &bounded{
		to: printed, left: l.OutputBytes, stop: stop,
		tooMuch: fmt.Errorf("it printed more than the limit of %d KiB", l.OutputBytes>>10),
	}
	if stdout == nil {
		stdout = out
	} else if data, ok := stdout.(*bounded); ok {
		data.stop = stop
	}
	err := upstream.Run(ctx, launch, stdout, out)
	return printed.String(), cmp.Or(out.failure, err)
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
