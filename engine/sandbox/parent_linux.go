package sandbox

import (
	"errors"
	"os"
	"os/signal"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// What a command leaves running keeps its broker for a while: briefly if the command has ended by itself, since a
	// call may be waiting to hear how, and for as long as the launcher allows if the whole tree was asked to end.
	leaveGrace, orphanGrace, termGrace = 20 * time.Millisecond, 150 * time.Millisecond, 1500 * time.Millisecond
	// exitSignalled follows the shell's use of exit statuses.
	exitSignalled = 128
)

func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	return signals
}

// await returns how the command ended, once its descendants, which need the broker too, have had their time.
func await(command int, signals <-chan os.Signal) unix.WaitStatus {
	exited, empty := make(chan unix.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(empty)
		for {
			var status unix.WaitStatus
			if pid, err := unix.Wait4(-1, &status, 0, nil); pid == command {
				exited <- status
			} else if err != nil && !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-empty:
			return true
		case <-time.After(limit):
			return false
		}
	}
	// Whoever gave the shim a group of its own signals all of it, as the launcher does.
	ownGroup, asked := unix.Getpgrp() == os.Getpid(), false
	for {
		select {
		case received := <-signals:
			if asked = true; !ownGroup {
				_ = unix.Kill(command, received.(unix.Signal))
			}
		case status := <-exited:
			switch {
			case endsWithin(leaveGrace):
			case asked || len(signals) > 0:
				endsWithin(termGrace)
			case ownGroup && unix.Kill(0, unix.SIGTERM) == nil:
				endsWithin(orphanGrace)
			}
			return status
		}
	}
}

// exitAs ends this process in the way that the command ended.
func exitAs(status unix.WaitStatus) {
	if !status.Signaled() {
		unix.Exit(status.ExitStatus()) // os.Exit would dwell for a second under the race detector.
	}
	// Go would handle a signal such as SIGSEGV itself. An action of all zeros is the default one.
	var action [8]uint64
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(status.Signal()), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), status.Signal())
	os.Exit(exitSignalled + int(status.Signal()))
}

// blank wipes arguments from this process's command line, so that `ps` shows a server once.
func blank(arguments []string) {
	for _, argument := range arguments {
		clear(unsafe.Slice(unsafe.StringData(argument), len(argument)))
	}
}
