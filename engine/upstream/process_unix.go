//go:build unix

package upstream

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// startTree runs the order under a shim. The order travels in a pipe, out of sight of `ps`, and that pipe is the
// shim's lifeline: it closes on stop, and also when this process dies in any way.
func startTree(o order, stdin io.Reader, stdout, stderr io.Writer) (*tree, error) {
	self, err := selfPath()
	if err != nil {
		return nil, err
	}
	orders, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	reports, reporter, err := os.Pipe()
	if err != nil {
		closeAll(orders, lifeline)
		return nil, err
	}
	shim := &exec.Cmd{
		Path: self, Args: []string{selfCommand, shimArgument}, Dir: "/",
		Env:   append(environList(baseEnv()), "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0"),
		Stdin: stdin, Stdout: stdout, Stderr: stderr, ExtraFiles: []*os.File{orders, reporter},
		// A session of its own keeps the terminal, and its Ctrl-C, away from the server.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   time.Second,
	}
	if o.Dir == "" {
		shim.Dir = ""
	}
	err = shim.Start()
	closeAll(orders, reporter)
	if err != nil {
		closeAll(lifeline, reports)
		return nil, err
	}

	t := newTree(func() { closeAll(lifeline) })
	decoder := gob.NewDecoder(reports)
	var started report
	if err := errors.Join(gob.NewEncoder(lifeline).Encode(o), decoder.Decode(&started)); err != nil || started.PID == 0 {
		closeAll(lifeline, reports)
		if waitErr := shim.Wait(); err != nil {
			return nil, fmt.Errorf("the launcher failed: %w", errors.Join(err, waitErr))
		}
		return nil, errors.New(started.Status)
	}
	go func() {
		var ended report
		if decoder.Decode(&ended) != nil {
			// Someone killed the shim. The command's group is all that can still be found.
			_ = unix.Kill(-started.PID, unix.SIGKILL)
			ended.Status = "lost its launcher"
		}
		t.status, t.limited = ended.Status, ended.Limited
		close(t.exited)
		// Waiting in a read holds no thread, as waiting for a process would.
		_, _ = io.Copy(io.Discard, reports)
		t.err = shim.Wait()
		closeAll(lifeline, reports)
		close(t.gone)
	}()
	return t, nil
}

func executable(path string, _ map[string]string) (string, bool) {
	info, err := os.Stat(path)
	return path, err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}
