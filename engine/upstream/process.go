package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// How long a process gets to leave by itself once its input is closed, and then once it has been told to end.
const (
	leaveGrace = 500 * time.Millisecond
	termGrace  = 1500 * time.Millisecond
)

// order is a launch made ready to run.
type order struct {
	Path    string
	Args    []string
	Env     []string
	Dir     string
	Finally []string
	Limits  Limits
	// Cgroup is the one below which the tree may have its own, or "".
	Cgroup string
}

func newOrder(launch Launch) (order, error) {
	if launch.Cwd != "" {
		if info, err := os.Stat(launch.Cwd); err != nil || !info.IsDir() {
			return order{}, errors.New("its working folder (cwd) does not exist")
		}
	}
	path, err := LookPath(launch.Launch)
	if err != nil {
		return order{}, err
	}
	o := order{Path: path, Args: launch.Args, Env: environList(environment(launch.Launch)), Dir: launch.Cwd, Finally: launch.Finally}
	if strings.ContainsRune(strings.Join(o.Args, "")+strings.Join(o.Env, ""), 0) {
		return order{}, errors.New("an argument or an environment variable holds a NUL character")
	}
	if o.Limits = launch.Limits; o.Limits.isSet() {
		err = prepareLimits(&o)
	}
	return o, err
}

// finish runs the order's last command, whose failure no one is left to hear of.
func (o order) finish() {
	if len(o.Finally) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, o.Finally[0], o.Finally[1:]...)
	cmd.Env = o.Env
	_ = cmd.Run()
}

// tree is a running command with all its descendants.
type tree struct {
	// exited is closed when the command itself has ended, and status then says how. Limited marks an end for passing a limit.
	exited  chan struct{}
	status  string
	limited bool
	// gone is closed when its descendants have ended too, and err is then what exec.Cmd.Wait returned.
	gone chan struct{}
	err  error
	// stop ends the tree, without waiting. It may be called more than once.
	stop func()
}

func newTree(stop func()) *tree {
	return &tree{exited: make(chan struct{}), gone: make(chan struct{}), stop: sync.OnceFunc(stop)}
}

// Run runs a command to its end, with no input, and leaves none of its processes behind. A status other than zero is
// an *exec.ExitError. Ending ctx ends the command. Either writer may be nil.
func Run(ctx context.Context, launch Launch, stdout, stderr io.Writer) error {
	if launch.Done != nil {
		defer launch.Done()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	t, err := startLaunch(launch, nil, stdout, stderr)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, t.stop)()
	<-t.gone
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return t.err
}

func startLaunch(launch Launch, stdin io.Reader, stdout, stderr io.Writer) (*tree, error) {
	o, err := newOrder(launch)
	if err == nil {
		var t *tree
		if t, err = startTree(o, stdin, stdout, stderr); err == nil {
			return t, nil
		}
	}
	if missing, ok := errors.AsType[*notOnPath](err); ok {
		return nil, &notOnPath{launch.Redactor.String(missing.problem), launch.Redactor.String(missing.path)}
	}
	return nil, errors.New(launch.Redactor.String(err.Error()))
}

func exitStatus(code int) string { return fmt.Sprintf("exited with status %d", code) }

// closedWithin waits at most limit for ch to be closed, and reports whether it was.
func closedWithin(ch <-chan struct{}, limit time.Duration) bool {
	select {
	case <-ch:
		return true
	case <-time.After(limit):
		return false
	}
}
