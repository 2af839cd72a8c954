//go:build unix

package upstream

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shimArgument = "--fentaris-launcher"
	lifelineFD   = 3
	reportFD     = 4
	// exitNotStarted and exitSignalled follow the shell's use of exit statuses.
	exitNotStarted = 127
	exitSignalled  = 128
)

// report is what the shim tells its parent: first the command's PID or why it has none, then how it ended.
type report struct {
	PID    int
	Status string
}

// The shim is this binary run again. It starts here so that it works in any program that imports the package.
func init() {
	if len(os.Args) == 2 && os.Args[1] == shimArgument {
		os.Exit(runShim())
	}
}

// runShim runs one command, and ends all its descendants when it exits or the lifeline closes.
func runShim() int {
	unix.CloseOnExec(lifelineFD)
	unix.CloseOnExec(reportFD)
	lifeline := os.NewFile(lifelineFD, "lifeline")
	reports := gob.NewEncoder(os.NewFile(reportFD, "reports"))
	var o order
	if gob.NewDecoder(lifeline).Decode(&o) != nil {
		return exitNotStarted
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)

	pid, err := syscall.ForkExec(o.Path, append([]string{o.Path}, o.Args...),
		&syscall.ProcAttr{Dir: o.Dir, Env: o.Env, Files: []uintptr{0, 1, 2}, Sys: adoptOrphans()})
	if err != nil {
		_ = reports.Encode(report{Status: fmt.Sprintf("%s cannot be run: %v", o.Path, err)})
		return exitNotStarted
	}
	defer o.finish()
	closeAll(os.Stdin, os.Stdout)
	_ = reports.Encode(report{PID: pid})
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop <- unix.SIGHUP
	}()

	var code int
	exited, empty := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(empty)
		reap(pid, func(status unix.WaitStatus) {
			text := exitStatus(status.ExitStatus())
			if code = status.ExitStatus(); status.Signaled() {
				code, text = exitSignalled+int(status.Signal()), "was ended by "+unix.SignalName(status.Signal())
			}
			_ = reports.Encode(report{Status: text})
			close(exited)
		})
	}()

	select {
	case <-exited:
	case <-stop:
		closedWithin(exited, leaveGrace)
	}
	if !endDescendants(pid, empty) {
		return exitSignalled + int(unix.SIGKILL)
	}
	return code
}

// reap collects children, adopted ones too, until none is left.
func reap(command int, ended func(unix.WaitStatus)) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		if pid == command {
			ended(status)
		}
	}
}

// endDescendants asks, then forces, and reports whether all have ended. Forcing repeats because they may be forking.
func endDescendants(group int, empty <-chan struct{}) bool {
	const rounds, pause = 250, 20 * time.Millisecond
	if !closedWithin(empty, pause) {
		signalDescendants(group, unix.SIGTERM)
		closedWithin(empty, termGrace)
	}
	for range rounds {
		signalDescendants(group, unix.SIGKILL)
		if closedWithin(empty, pause) {
			return true
		}
	}
	return false
}
