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

// verdict is what becomes of a system call.
type verdict uint32

const (
	allowed      verdict = unix.SECCOMP_RET_ALLOW
	denied               = unix.SECCOMP_RET_ERRNO | verdict(unix.EACCES)
	notPermitted         = unix.SECCOMP_RET_ERRNO | verdict(unix.EPERM)
	// missing has a program do without the call.
	missing = unix.SECCOMP_RET_ERRNO | verdict(unix.ENOSYS)
)

// rule decides a system call if all its tests hold. Of several, the first counts, and a call that has none is allowed.
type rule struct {
	call  uint32
	tests []test
	// brokered hands the call to the broker. The verdict then holds only where there is none.
	brokered bool
	verdict  verdict
}

func decide(call uint32, v verdict, tests ...test) rule { return rule{call, tests, false, v} }

func askBroker(call uint32, otherwise verdict, tests ...test) rule {
	return rule{call, tests, true, otherwise}
}

// test compares some bits of an argument's lower half with a value.
type test struct {
	argument    int
	bits, value uint32
	differs     bool
}

func is(argument int, value uint32) test    { return test{argument, ^uint32(0), value, false} }
func isNot(argument int, value uint32) test { return test{argument, ^uint32(0), value, true} }
func hasAny(argument int, bits uint32) test { return test{argument, bits, 0, true} }
func hasNone(argument int, bits uint32) test {
	return test{argument, bits, 0, false}
}

// compile returns the filter of some rules. It ends a program of another architecture, whose calls have other numbers.
func compile(rules []rule, hasBroker bool) []unix.SockFilter {
	const (
		// The places in struct seccomp_data. An argument's lower half comes first.
		numberAt, archAt, firstArgumentAt, argumentSize = 0, 4, 16, 8
		x32Calls                                        = 0x40000000
		testSize                                        = 3
	)
	filter := []unix.SockFilter{
		load(archAt), skip(unix.BPF_JEQ, auditArch[runtime.GOARCH], 1, 0), answer(unix.SECCOMP_RET_KILL_PROCESS),
		load(numberAt), skip(unix.BPF_JGE, x32Calls, 0, 1), answer(missing),
	}
	for _, r := range rules {
		rest := uint8(testSize*len(r.tests) + 1)
		filter = append(filter, load(numberAt), skip(unix.BPF_JEQ, r.call, 0, rest))
		for _, t := range r.tests {
			rest -= testSize
			compare := skip(unix.BPF_JEQ, t.value, 0, rest)
			if t.differs {
				compare.Jt, compare.Jf = rest, 0
			}
			mask := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.bits}
			filter = append(filter, load(uint32(firstArgumentAt+argumentSize*t.argument)), mask, compare)
		}
		if r.brokered && hasBroker {
			r.verdict = unix.SECCOMP_RET_USER_NOTIF
		}
		filter = append(filter, answer(r.verdict))
	}
	return append(filter, answer(allowed))
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skip(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func answer(v verdict) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(v)}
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

// restrictCalls binds the calling thread, and all that it starts. It returns the listener for the broker, or -1 if the
// process can do without one and this system gives none.
func restrictCalls(o order) (listener, error) {
	rules := slices.Concat(networkRules(o), processRules(o.ABI), fileRules(len(o.Files) > 0))
	l, err := listen(rules)
	switch {
	case err == nil:
		return l, nil
	case o.Door != nil:
		return -1, errors.New("hosts cannot be enforced, since this system gives no seccomp listener. Some container managers take the only one: run Fentaris outside, or leave hosts out")
	}
	warnUnbrokered("this system gives no seccomp listener (" + err.Error() + ")")
	if !canFilter() {
		return -1, nil
	}
	_, err = setFilter(compile(rules, false), 0)
	return -1, err
}

func listen(rules []rule) (listener, error) {
	if !canFilter() {
		return -1, errors.ErrUnsupported
	}
	filter := compile(rules, true)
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
