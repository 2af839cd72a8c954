package rawio

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// descriptor is one that does not block. Waiting, deadlines and closing are still those of Go's poller.
type descriptor struct{ raw syscall.RawConn }

func descriptorOf(source syscall.Conn) (_ descriptor, usable bool) {
	raw, err := source.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
			usable = err == nil && flags&unix.O_NONBLOCK != 0
		})
	}
	return descriptor{raw}, usable && err == nil
}

// Reader returns a reader of a pipe.
func Reader(pipe *os.File) io.Reader {
	if d, usable := descriptorOf(pipe); usable {
		return d
	}
	return pipe
}

// transfer is one Read or Write.
type transfer struct {
	data  []byte
	count int
	errno syscall.Errno
}

// try reports false if the descriptor is not ready.
func (t *transfer) try(call, fd uintptr) bool {
	rest := t.data[t.count:]
	for {
		count, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)))
		switch errno {
		case unix.EINTR:
		case unix.EAGAIN:
			return false
		case 0:
			t.count += int(count)
			return true
		default:
			t.errno = errno
			return true
		}
	}
}

func (t *transfer) read(fd uintptr) bool { return t.try(unix.SYS_READ, fd) }

func (t *transfer) write(fd uintptr) bool {
	for t.count < len(t.data) && t.errno == 0 {
		if !t.try(unix.SYS_WRITE, fd) {
			return false
		}
	}
	return true
}

func (d descriptor) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	t := transfer{data: into}
	switch err := d.raw.Read(t.read); {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.count == 0:
		return 0, io.EOF
	}
	keepMonitorNear()
	return t.count, nil
}

// monitorDue is set while the scheduler's monitor is sure to wake soon.
var monitorDue atomic.Bool

// keepMonitorNear is for what has been read, which may lead to long work. Only the monitor preempts that, and in an idle
// process it sleeps until the next timer or ordinary system call. So one read in a while gives it both.
func keepMonitorNear() {
	const timeSlice = 10 * time.Millisecond
	if !monitorDue.Load() && !monitorDue.Swap(true) {
		time.AfterFunc(timeSlice, func() { monitorDue.Store(false) })
		_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0)
	}
}

func (d descriptor) Write(data []byte) (int, error) {
	t := transfer{data: data}
	err := d.raw.Write(t.write)
	if t.errno != 0 {
		err = os.NewSyscallError("write", t.errno)
	}
	return t.count, err
}

// conn keeps the other methods of a TCP connection, such as the CloseWrite that net/http looks for.
type conn struct {
	*net.TCPConn
	descriptor descriptor
}

func wrapConn(inner net.Conn) net.Conn {
	if tcp, ok := inner.(*net.TCPConn); ok {
		if d, usable := descriptorOf(tcp); usable {
			return &conn{tcp, d}
		}
	}
	return inner
}

func (c *conn) Read(into []byte) (int, error) {
	count, err := c.descriptor.Read(into)
	return count, c.asNet("read", err)
}

func (c *conn) Write(data []byte) (int, error) {
	count, err := c.descriptor.Write(data)
	return count, c.asNet("write", err)
}

// asNet gives an error the form that package net would, since net/http goes by it.
func (c *conn) asNet(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if known, ok := errors.AsType[*net.OpError](err); ok {
		err = known.Err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// WriteNow writes as much of data as a pipe takes without waiting.
func WriteNow(pipe syscall.RawConn, data []byte) (int, error) {
	t := transfer{data: data}
	err := pipe.Write(func(fd uintptr) bool { t.write(fd); return true })
	if t.errno != 0 {
		err = t.errno
	}
	return t.count, err
}
