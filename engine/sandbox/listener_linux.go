package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listener is the descriptor on which the kernel hands over a confined tree's calls. See seccomp_unotify(2).
type listener int

// notification, response and newDescriptor are the kernel's seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type (
	notification struct {
		id        uint64
		thread, _ uint32
		number, _ uint32
		_         uint64
		arguments [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	newDescriptor struct {
		id                    uint64
		_, source, _, fdFlags uint32
	}
)

func (l listener) control(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument))
		if errno == 0 {
			return int(result), nil
		}
		if errno != unix.EINTR {
			return -1, errno
		}
	}
}

// next waits for a call.
func (l listener) next() (notification, error) {
	for {
		var n notification
		_, err := l.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
		if !errors.Is(err, unix.ENOENT) { // ENOENT is a caller that has given up.
			return n, err
		}
	}
}

// read copies a call's arguments out of its process.
func (l listener) read(n notification) (c call, err error) {
	s := signatures[n.number]
	c = call{verb: s.verb, thread: int(n.thread), flags: s.flags, file: location{at: unix.AT_FDCWD}, target: location{at: unix.AT_FDCWD}}
	for i, meaning := range s.arguments {
		switch value := n.arguments[i]; meaning {
		case argAt:
			c.file.at = int32(value)
		case argPath:
			c.file.path, err = readPath(c.thread, uintptr(value))
		case argTargetAt:
			c.target.at = int32(value)
		case argTarget:
			c.target.path, err = readPath(c.thread, uintptr(value))
		case argFlags:
			c.flags = int(int32(value))
		case argMode:
			c.mode = uint32(value)
		}
		if err != nil {
			return c, err
		}
	}
	if !l.isWaiting(n) {
		return c, unix.ESRCH
	}
	return c, nil
}

// isWaiting must follow whatever is read of a caller: had it ended, its number might be another process's by now.
func (l listener) isWaiting(n notification) bool {
	_, err := l.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id))
	return err == nil
}

// integer returns an argument that is an int in C.
func (n notification) integer(argument int) int { return int(int32(n.arguments[argument])) }

func readMemory(thread int, into []byte, from ...unix.RemoteIovec) (int, error) {
	local := []unix.Iovec{{Base: &into[0]}}
	local[0].SetLen(len(into))
	return unix.ProcessVMReadv(thread, local, from, 0)
}

// pathBuffer serves every call, since the broker takes one at a time.
var pathBuffer [unix.PathMax]byte

func readPath(thread int, address uintptr) (string, error) {
	// The page after the path may be missing, and a read stops short only between two parts.
	page := os.Getpagesize()
	first := min(page-int(address%uintptr(page)), len(pathBuffer))
	size, err := readMemory(thread, pathBuffer[:], unix.RemoteIovec{Base: address, Len: first}, unix.RemoteIovec{Base: address + uintptr(first), Len: len(pathBuffer) - first})
	if err != nil {
		return "", err
	}
	path, _, ended := bytes.Cut(pathBuffer[:size], []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(path), nil
}

// answer ends a call: with an error, or else with a copy of fd unless that is -1. It closes fd.
func (l listener) answer(n notification, fd int, closeOnExec bool, err error) {
	r := response{id: n.id}
	if err == nil && fd >= 0 {
		given := newDescriptor{id: n.id, source: uint32(fd)}
		if closeOnExec {
			given.fdFlags = unix.O_CLOEXEC
		}
		var number int
		number, err = l.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&given))
		r.value = int64(number)
		unix.Close(fd) // Before the answer, so that the caller's close is the last.
	}
	if errors.Is(err, errPass) {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		r.errno = -int32(cmp.Or(errno, unix.EACCES))
	}
	_, _ = l.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // It fails only if the caller has gone.
}
