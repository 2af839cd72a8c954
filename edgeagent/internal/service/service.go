// Package service keeps the agent running under systemd, launchd, or the Windows task scheduler or service manager.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	name        = "fentaris-edge"
	description = "Fentaris agent: runs the MCP servers that this device's owner has agreed to"
	// ExitFinal is the exit status after which a restart cannot help: the device is not enrolled.
	ExitFinal = 78
	// stopLimit outlasts the slowest end of an agent.
	stopLimit = time.Minute
)

// State is how a service stands.
type State string

// The states of a service.
const (
	NotInstalled State = "not-installed"
	Stopped      State = "stopped"
	Running      State = "running"
)

// Spec is the service to manage.
type Spec struct {
	// Executable is the fentaris binary.
	Executable string
	StateDir   string
	// Enrolment is the file that exists as long as the device is enrolled.
	Enrolment string
	// Home is the home folder of the user that the agent runs as.
	Home string
	// User is set for a service that starts with the machine, and empty for one that starts when its owner logs in.
	User string
}

// arguments are all that a service's definition holds. The environment, which may hold a proxy's password, stays in
// the state folder.
func (s Spec) arguments() []string { return []string{"edge", "run", "--service", s.StateDir} }

// Manager controls one service.
type Manager interface {
	// Install defines the service, or defines it anew, and starts it.
	Install(context.Context) error
	Uninstall(context.Context) error
	Start(context.Context) error
	Stop(context.Context) error
	State(context.Context) (State, error)
}

// For returns the manager of an operating system, as runtime.GOOS names it.
func For(goos string, spec Spec) (Manager, error) {
	if strings.ContainsFunc(spec.Executable+spec.StateDir+spec.User, unicode.IsControl) {
		return nil, errors.New("a service cannot be defined for a path or a user with a control character in it")
	}
	switch {
	case goos == "linux":
		return systemd{spec}, nil
	case goos == "darwin":
		return launchd{spec}, nil
	case goos == "windows" && spec.User == "":
		return task{spec}, nil
	case goos == "windows":
		return windowsService(spec)
	}
	return nil, fmt.Errorf("services are not supported on %s: start `fentaris edge run` from your own service manager", goos)
}

// run runs one of the service manager's commands.
func run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("this machine has no %s: start `fentaris edge run` from your own service manager", program)
	case err != nil:
		return text, fmt.Errorf("`%s %s` failed (%w): %s", program, strings.Join(args, " "), err, text)
	}
	return text, nil
}

// await reports whether a service manager, which acts in the background, got something done in time.
func await(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for failures := 0; !done(); failures++ {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(syncs.Backoff(20*time.Millisecond, time.Second, failures)):
		}
	}
	return true
}

// logFile takes the agent's log where the service manager keeps none.
func logFile(stateDir string) string { return filepath.Join(stateDir, "agent.log") }

// define writes a service's definition, which the manager may read as another user.
func define(path, text string) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), statefile.Write(path, []byte(text))); err != nil {
		return fmt.Errorf("write the service's definition (one for the whole machine needs sudo): %w", err)
	}
	return os.Chmod(path, 0o644)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
