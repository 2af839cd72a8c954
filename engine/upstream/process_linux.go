package upstream

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/internal/proctree"
)

// selfPath still names this program after an upgrade has replaced its file.
func selfPath() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of every descendant that loses its own, so that none can slip away by
// calling setsid, and returns the attributes for the command.
func adoptOrphans() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
}

func signalDescendants(group int, signal unix.Signal) {
	if errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return
	}
	// Reading all of /proc takes so long that a process which keeps forking and leaving is never where it was seen.
	if proctree.Available() {
		for process := range proctree.Descendants(os.Getpid()) {
			_ = unix.Kill(process.ID, signal)
		}
		return
	}
	children := childrenByParent()
	if len(children) == 0 {
		_ = unix.Kill(-group, signal)
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		_ = unix.Kill(queue[0], signal)
		queue = append(queue, children[queue[0]]...)
		delete(children, queue[0])
	}
}

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent := proctree.Parent(pid)
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

// unreadBytes returns how much of what was written to a pipe still waits in it.
func unreadBytes(pipe syscall.RawConn) (count int, known bool) {
	_ = pipe.Control(func(fd uintptr) {
		waiting, err := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		count, known = int(waiting), err == nil
	})
	return count, known
}

func resizePipe(pipe *os.File, size int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}
