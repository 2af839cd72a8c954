//go:build unix

package upstream

import (
	"cmp"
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
	PID     int
	Status  string
	Limited bool
}

// The shim is this binary run again. It starts here so that it works in any program that imports the package.
func init() {
	if len(os.Args) == 2 && os.Args[1] == shimArgument {
		os.Exit(runShim())
	}
}

// runShim runs one command, and ends all its descendants when it exits, the lifeline closes or they pass a limit.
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

	limits := &limiter{Limits: o.Limits}
	pid, err := limits.start(o, &syscall.ProcAttr{Dir: o.Dir, Env: o.Env, Files: []uintptr{0, 1, 2}, Sys: adoptOrphans()})
	if err != nil {
		_ = reports.Encode(report{Status: fmt.Sprintf("%s cannot be run: %v", o.Path, err)})
		return exitNotStarted
	}
	defer o.finish()
	defer limits.release()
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
			excess := limits.excess()
			_ = reports.Encode(report{Status: cmp.Or(excess, text), Limited: excess != ""})
			close(exited)
		})
	}()
	go func() {
		if limits.watch(empty) {
			killDescendants(pid, limits, empty)
		}
	}()

	select {
	case <-exited:
	case <-stop:
		closedWithin(exited, leaveGrace)
	}
	if !endDescendants(pid, limits, empty) {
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

// killPause is the time that a signal gets to take effect.
const killPause = 20 * time.Millisecond

// endDescendants asks, then forces, and reports whether all have ended.
func endDescendants(group int, limits *limiter, empty <-chan struct{}) bool {
	if !closedWithin(empty, killPause) {
		signalDescendants(group, unix.SIGTERM)
		closedWithin(empty, termGrace)
	}
	return killDescendants(group, limits, empty)
}

// killDescendants repeats itself because they may be forking.
func killDescendants(group int, limits *limiter, empty <-chan struct{}) bool {
	const rounds = 250
	limits.kill()
	for range rounds {
		signalDescendants(group, unix.SIGKILL)
		if closedWithin(empty, killPause) {
			return true
		}
	}
	return false
}
