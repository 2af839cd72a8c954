package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

const (
	// socketType is the part of socket(2)'s second argument that is no flag.
	socketType = 0xf
	// maxUnconnected bounds the sockets that a process tree has made and not yet connected. Beyond it, the oldest is no
	// longer any use.
	maxUnconnected = 512
	maxConnecting  = 256
	// A socket that does not block waits this long for its connection. On loopback it comes at once, unless the
	// listener is busy.
	directWaitMs, doorWaitMs = 100, 10_000
)

// networkRules leave a process without the network no socket, and one with hosts only those that the broker makes and
// connects. Landlock's own rules know only ports, and would miss UDP and Multipath TCP.
func networkRules(o order) []rule {
	if !o.NoNetwork && o.Door == nil {
		return nil
	}
	ofType := func(kind uint32) test { return test{argument: 1, bits: socketType, value: kind} }
	rules := []rule{decide(unix.SYS_IO_URING_SETUP, missing), decide(unix.SYS_SOCKETPAIR, denied, isNot(0, unix.AF_UNIX))}
	// Unix sockets are safe once Landlock keeps them to the process's own folders.
	if o.ABI >= abiSockets {
		rules = append(rules, decide(unix.SYS_SOCKET, allowed, is(0, unix.AF_UNIX)))
	} else { // One of such a pair can send to any address.
		rules = append(rules, decide(unix.SYS_SOCKETPAIR, denied, ofType(unix.SOCK_DGRAM)), decide(unix.SYS_SOCKETPAIR, denied, ofType(unix.SOCK_RAW)))
	}
	if o.Door != nil {
		rules = append(rules,
			askBroker(unix.SYS_SOCKET, denied, is(0, unix.AF_INET), ofType(unix.SOCK_STREAM)),
			askBroker(unix.SYS_SOCKET, denied, is(0, unix.AF_INET6), ofType(unix.SOCK_STREAM)),
			askBroker(unix.SYS_CONNECT, denied), askBroker(unix.SYS_LISTEN, denied),
			// These connect as they send.
			decide(unix.SYS_SENDTO, denied, hasAny(3, unix.MSG_FASTOPEN)),
			decide(unix.SYS_SENDMSG, denied, hasAny(2, unix.MSG_FASTOPEN)),
			decide(unix.SYS_SENDMMSG, denied, hasAny(3, unix.MSG_FASTOPEN)),
		)
		if o.ABI < abiSockets { // Later, Landlock tells a TCP socket from the others.
			rules = append(rules, decide(unix.SYS_BIND, denied))
		}
	}
	return append(rules, decide(unix.SYS_SOCKET, denied))
}

// network makes the TCP sockets of a process with hosts, and connects them where its filter says. It keeps its own
// descriptor of each until then, and acts on that and on its own copy of the address. So a process that changes either
// meanwhile gains nothing.
type network struct {
	filter hostfilter.Asker
	// unixSockets is set where the process may have such sockets.
	unixSockets bool
	unconnected []socket
	connecting  atomic.Int32
}

type socket struct {
	fd, family int
	inode      uint64
}

// perform returns the descriptor that a call has opened, or -1.
func (w *network) perform(l listener, n notification) (int, error) {
	switch n.number {
	case unix.SYS_SOCKET:
		return w.create(n.integer(0), n.integer(1), n.integer(2))
	case unix.SYS_LISTEN:
		return -1, w.listen(l, n)
	}
	return -1, w.connect(l, n)
}

func (w *network) create(family, kind, protocol int) (int, error) {
	if protocol != 0 && protocol != unix.IPPROTO_TCP {
		return -1, unix.EPROTONOSUPPORT
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	// No option, such as a source route, can then lead its packets off this machine, and only a capability undoes it.
	err = unix.BindToDevice(fd, "lo")
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(fd, &stat)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	if len(w.unconnected) == maxUnconnected {
		unix.Close(w.unconnected[0].fd)
		w.unconnected = slices.Delete(w.unconnected, 0, 1)
	}
	w.unconnected = append(w.unconnected, socket{fd, family, stat.Ino})
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
}

func (w *network) connect(l listener, n notification) error {
	var held unix.Stat_t
	_ = unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.integer(0)), &held) // What cannot be found is no socket of ours.
	i := slices.IndexFunc(w.unconnected, func(s socket) bool { return s.inode == held.Ino && held.Mode&unix.S_IFMT == unix.S_IFSOCK })
	switch {
	case i < 0 && w.unixSockets:
		return errPass // Should it be a TCP socket after all, Landlock refuses it.
	case i < 0:
		return unix.EACCES
	}
	s := w.unconnected[i]
	destination, err := readAddress(n, s.family)
	if err != nil || !l.isWaiting(n) {
		return unix.EINVAL
	}
	if w.connecting.Load() >= maxConnecting {
		return unix.EAGAIN
	}
	verdict := w.filter.Ask(destination)
	if verdict == hostfilter.Refused {
		return unix.EACCES
	}
	w.unconnected = slices.Delete(w.unconnected, i, i+1)
	w.connecting.Add(1)
	go func() { // A listener that is busy must hold up no other call.
		defer w.connecting.Add(-1)
		var err error
		if verdict == hostfilter.Direct {
			err = s.connect(destination, directWaitMs)
		} else {
			err = s.relay(w.filter.Door, destination)
		}
		unix.Close(s.fd)
		l.answer(n, -1, false, err)
	}()
	return errLater
}

// readAddress copies a sockaddr_in or a sockaddr_in6 out of the caller.
func readAddress(n notification, family int) (netip.AddrPort, error) {
	const portAt, at4, at6 = 2, 4, 8
	raw := make([]byte, at6+16)
	at := at6
	if family == unix.AF_INET {
		raw, at = raw[:at4+4], at4
	}
	size, err := readMemory(int(n.thread), raw, unix.RemoteIovec{Base: uintptr(n.arguments[1]), Len: len(raw)})
	if err != nil || size < len(raw) || n.integer(2) < len(raw) || int(binary.NativeEndian.Uint16(raw)) != family {
		return netip.AddrPort{}, unix.EINVAL
	}
	address, _ := netip.AddrFromSlice(raw[at:])
	return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(raw[portAt:])), nil
}

// connect gives EINPROGRESS for a socket that does not block, once it has waited in vain.
func (s socket) connect(to netip.AddrPort, waitMs int) error {
	var address unix.Sockaddr
	if s.family == unix.AF_INET {
		address = &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	} else {
		address = &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	}
	err := unix.Connect(s.fd, address)
	for errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR) {
		var ready int
		if ready, err = unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, waitMs); ready == 0 {
			return unix.EINPROGRESS
		}
		if err == nil {
			err = unix.Connect(s.fd, address) // This gives the outcome.
		}
	}
	return err
}

func (s socket) relay(door hostfilter.Door, destination netip.AddrPort) error {
	if s.family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // The door's address is IPv4. If this fails, so does the next.
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, 0) // It would put off connecting.
	if err := s.connect(door.Address, doorWaitMs); errors.Is(err, unix.EINPROGRESS) {
		return unix.ETIMEDOUT
	} else if err != nil {
		return err
	}
	return unix.Sendto(s.fd, door.Greeting(destination), unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT, nil)
}

// listen is for Unix sockets only. The kernel would give a TCP socket a port, with no call that Landlock sees.
func (w *network) listen(l listener, n notification) error {
	if !w.unixSockets {
		return unix.EACCES
	}
	id, _ := strconv.Atoi(call{thread: int(n.thread)}.property("status", "Tgid"))
	process, err := unix.PidfdOpen(id, 0)
	if err != nil {
		return unix.EACCES
	}
	defer unix.Close(process)
	if !l.isWaiting(n) {
		return unix.EACCES
	}
	fd, err := unix.PidfdGetfd(process, n.integer(0), 0)
	if err != nil {
		return unix.EACCES
	}
	defer unix.Close(fd)
	if family, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); family != unix.AF_UNIX {
		return unix.EACCES
	}
	return unix.Listen(fd, n.integer(1))
}
