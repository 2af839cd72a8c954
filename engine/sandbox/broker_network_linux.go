package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

// socketType is the part of socket(2)'s second argument that is no flag.
const socketType = 0xf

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
	sockets     sockets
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
	given, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	w.sockets.add(&socket{fd: fd, family: family, inode: stat.Ino})
	return given, err
}

func (w *network) connect(l listener, n notification) error {
	var held unix.Stat_t
	if unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.integer(0)), &held) != nil || held.Mode&unix.S_IFMT != unix.S_IFSOCK {
		held.Ino = 0
	}
	s, err := w.sockets.take(held.Ino)
	switch {
	case err != nil:
		return err
	case s == nil && w.unixSockets:
		return errPass // Should it be a TCP socket after all, Landlock refuses it.
	case s == nil:
		return unix.EACCES
	}
	destination, err := readAddress(n, s.family)
	if err != nil || !l.isWaiting(n) {
		w.sockets.put(s, unconnected)
		return unix.EINVAL
	}
	verdict := w.filter.Ask(destination)
	if verdict == hostfilter.Refused {
		w.sockets.put(s, unconnected)
		return unix.EACCES
	}
	go w.finish(s, verdict, destination, func(err error) { l.answer(n, -1, false, err) })
	return errLater
}

// finish has a goroutine of its own, since a listener that is busy must hold up no other call.
func (w *network) finish(s *socket, verdict hostfilter.Verdict, destination netip.AddrPort, answer func(error)) {
	var err error
	if verdict == hostfilter.Direct {
		err = s.connect(destination, directWaitMs)
	} else {
		err = s.relay(w.filter.Door, destination)
	}
	switch {
	case err == nil:
		w.sockets.put(s, handedOver)
	case errors.Is(err, unix.EINPROGRESS):
		answer(err)
		w.sockets.put(s, s.awaitOutcome())
		return
	default:
		w.sockets.put(s, unconnected)
	}
	answer(err)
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
