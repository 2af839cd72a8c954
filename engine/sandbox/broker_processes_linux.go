package sandbox

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/internal/proctree"
)

// aimed describes a system call that acts on another process, and that Landlock does not guard.
type aimed struct {
	// process is the argument that names it. Zero there is the caller, or its own group.
	process int
	// signals marks those that Landlock does guard from ABI 6.
	signals bool
	tests   []test
}

const ioprioProcess = 1

// fcntl has another number where offsets can be longer than a word.
var fcntlCall = map[bool]uint32{false: unix.SYS_FCNTL, true: 221}[runtime.GOARCH == "arm"]

var aimedCalls = map[uint32]aimed{
	unix.SYS_PRLIMIT64: {}, unix.SYS_SCHED_SETAFFINITY: {}, unix.SYS_SCHED_SETPARAM: {}, unix.SYS_SCHED_SETSCHEDULER: {}, unix.SYS_SCHED_SETATTR: {},
	unix.SYS_SETPRIORITY: {process: 1}, unix.SYS_IOPRIO_SET: {process: 1},

	unix.SYS_KILL: {signals: true}, unix.SYS_TKILL: {signals: true}, unix.SYS_RT_SIGQUEUEINFO: {signals: true}, unix.SYS_RT_TGSIGQUEUEINFO: {signals: true},
	// Go's runtime sends itself this signal all the time, and a program that does not expect it ignores it.
	unix.SYS_TGKILL: {signals: true, tests: []test{isNot(2, uint32(unix.SIGURG))}},
	fcntlCall:       {process: 2, signals: true, tests: []test{is(1, unix.F_SETOWN)}},
}

// processRules keep a process from changing the limits or the scheduling of any outside its tree, and from signalling them.
func processRules(abi int) []rule {
	rules := []rule{
		decide(unix.SYS_CLONE3, missing), // It can start a child in another cgroup. Programs fall back on clone(2).
		decide(unix.SYS_SETPRIORITY, notPermitted, isNot(0, unix.PRIO_PROCESS)),
		decide(unix.SYS_IOPRIO_SET, notPermitted, isNot(0, ioprioProcess)),
	}
	for number, a := range aimedCalls {
		switch tests := append([]test{isNot(a.process, 0)}, a.tests...); {
		case !a.signals:
			rules = append(rules, askBroker(number, notPermitted, tests...))
		case abi < abiScopes: // With no broker to tell them apart, a program must still signal its children.
			rules = append(rules, askBroker(number, allowed, tests...))
		}
	}
	if abi >= abiScopes {
		return rules
	}
	const fioSetOwn = 0x8901
	launchers, _ := unix.Getpgid(os.Getppid()) // It is the only other group of this session.
	if fcntlCall != unix.SYS_FCNTL {           // No C library uses the older one.
		rules = append(rules, decide(unix.SYS_FCNTL, missing))
	}
	return append(rules,
		decide(unix.SYS_SETPGID, notPermitted, is(1, uint32(launchers))),
		// These name the process where the broker cannot be sure of it.
		decide(unix.SYS_PIDFD_SEND_SIGNAL, missing), decide(fcntlCall, notPermitted, is(1, unix.F_SETOWN_EX)),
		decide(unix.SYS_IOCTL, notPermitted, is(1, fioSetOwn)), decide(unix.SYS_IOCTL, notPermitted, is(1, unix.SIOCSPGRP)),
	)
}

// judgeAimed leaves a call to the kernel if it stays in the tree. Its argument is a number, which the caller cannot change.
func judgeAimed(n notification, a aimed) error {
	switch id := n.integer(a.process); {
	case hasOwnNumbers(int(n.thread)), id > 0 && isDescendant(id), id < -1 && isOwnGroup(-id):
		return errPass
	case unix.Kill(id, 0) == unix.ESRCH:
		return unix.ESRCH
	}
	return unix.EPERM
}

// hasOwnNumbers reports whether a thread is in a PID namespace that the tree has made, where it can name nothing else.
func hasOwnNumbers(thread int) bool {
	its, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", thread))
	ours, ourErr := os.Readlink("/proc/self/ns/pid")
	return err == nil && ourErr == nil && its != ours
}

// isDescendant takes a process or a thread. The broker adopts the tree's orphans, so all of them lead to it.
func isDescendant(id int) bool {
	const tries, maxDepth = 2, 1024
	for range tries { // An ancestor may end meanwhile.
		for at, depth := id, 0; at > 1 && depth < maxDepth; depth++ {
			if at = proctree.Parent(at); at == os.Getpid() {
				return true
			}
		}
	}
	return false
}

func isOwnGroup(group int) bool {
	if group == os.Getpid() || isDescendant(group) {
		return true
	}
	if group == unix.Getpgrp() {
		return false // The broker does not lead it.
	}
	for process := range proctree.Descendants(os.Getpid()) {
		if its, _ := unix.Getpgid(process.ID); its == group {
			return true
		}
	}
	return false
}
