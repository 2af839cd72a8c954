package sandbox

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// auditArch lists the little-endian architectures on which socket(2) and io_uring are the only ways to a new socket.
var auditArch = map[string]uint32{
	"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "arm": unix.AUDIT_ARCH_ARM,
	"riscv64": unix.AUDIT_ARCH_RISCV64, "loong64": unix.AUDIT_ARCH_LOONGARCH64,
}

func canFilter() bool {
	_, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return err == nil && auditArch[runtime.GOARCH] != 0
}

// The places in struct seccomp_data. An argument's lower half comes first.
const numberAt, archAt, firstArgumentAt, argumentSize = 0, 4, 16, 8

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skip(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func answer(verdict uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict}
}

// setFilter binds the calling thread.
func setFilter(filter []unix.SockFilter, flags uintptr) (int, error) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// closeNetwork forbids the calling thread new sockets. Landlock's own network rules would miss UDP and Multipath TCP.
func closeNetwork() error {
	const (
		x32Calls = 0x40000000
		refuse   = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	)
	// Unix sockets are safe once Landlock keeps them to the process's own folders.
	unixSockets := refuse
	if landlockABI() >= abiSockets {
		unixSockets = unix.SECCOMP_RET_ALLOW
	}
	filter := []unix.SockFilter{
		load(archAt),
		skip(unix.BPF_JEQ, auditArch[runtime.GOARCH], 1, 0), answer(unix.SECCOMP_RET_KILL_PROCESS),
		load(numberAt),
		skip(unix.BPF_JGE, x32Calls, 0, 1), answer(refuse),
		skip(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
		skip(unix.BPF_JEQ, unix.SYS_SOCKET, 1, 0), answer(unix.SECCOMP_RET_ALLOW),
		load(firstArgumentAt),
		skip(unix.BPF_JEQ, unix.AF_UNIX, 0, 1), answer(unixSockets),
		answer(refuse),
	}
	_, err := setFilter(filter, 0)
	return err
}

// listen makes the calling thread, and all that it starts, wait for the broker in each call that the broker may have to
// make. Unless files are granted, that leaves out plain reading, which is most of them.
func listen(filesGranted bool) (listener, error) {
	if !canFilter() {
		return -1, errors.ErrUnsupported
	}
	notify, allow := answer(unix.SECCOMP_RET_USER_NOTIF), answer(unix.SECCOMP_RET_ALLOW)
	filter := []unix.SockFilter{load(archAt), skip(unix.BPF_JEQ, auditArch[runtime.GOARCH], 1, 0), allow, load(numberAt)}
	on := func(number uint32, steps ...unix.SockFilter) {
		filter = append(append(filter, skip(unix.BPF_JEQ, number, 0, uint8(len(steps)))), steps...)
	}
	for number, s := range signatures {
		flags := load(uint32(firstArgumentAt + argumentSize*slices.Index(s.arguments, argFlags)))
		switch {
		case s.verb == verbOpenPeer:
			on(number, load(firstArgumentAt+argumentSize), skip(unix.BPF_JEQ, unix.TIOCGPTPEER, 0, 1), notify, allow)
		case s.verb == verbOpen && s.flags == 0 && !filesGranted: // shm_open(3) reads with O_NOFOLLOW.
			on(number, flags, skip(unix.BPF_JSET, unix.O_DIRECTORY, 2, 0),
				skip(unix.BPF_JSET, unix.O_ACCMODE|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NOCTTY, 0, 1), notify, allow)
		case s.verb != verbRename || filesGranted:
			on(number, notify)
		}
	}
	if filesGranted { // What goes through io_uring would pass the broker by. Programs do without it.
		on(unix.SYS_IO_URING_SETUP, answer(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS)))
	}
	filter = append(filter, allow)

	// Before Linux 5.19, a signal can interrupt a call that the broker is already making.
	fd, err := setFilter(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		fd, err = setFilter(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if err == nil {
		_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP) // It only saves time.
	}
	return listener(fd), err
}
