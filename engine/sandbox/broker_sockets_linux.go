package sandbox

import (
	"errors"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

const (
	// maxSockets bounds those that a process tree has made and not yet connected. Beyond it, the oldest is no longer any use.
	maxSockets, maxConnecting = 512, 256
	// A socket that does not block waits this long for its connection. On loopback it comes at once, unless the
	// listener is busy.
	directWaitMs, doorWaitMs = 100, 10_000
)

type socketState int

const (
	unconnected socketState = iota
	connecting
	// connectedLate is remembered with no descriptor, since its process may ask again how the connection went.
	connectedLate
	// handedOver is forgotten.
	handedOver
)

// socket is a TCP socket that the broker has made. Whoever has taken it may use its descriptor.
type socket struct {
	fd, family int
	inode      uint64
	state      socketState
}

// sockets holds the oldest first.
type sockets struct {
	mu         sync.Mutex
	known      []*socket
	connecting int
}

func (t *sockets) add(s *socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.known) == maxSockets {
		oldest := slices.IndexFunc(t.known, func(s *socket) bool { return s.state != connecting })
		if t.known[oldest].state == unconnected {
			unix.Close(t.known[oldest].fd)
		}
		t.known = slices.Delete(t.known, oldest, oldest+1)
	}
	t.known = append(t.known, s)
}

// take returns a socket to connect, which put must follow, or nil for one that it does not know.
func (t *sockets) take(inode uint64) (*socket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.known, func(s *socket) bool { return s.inode == inode })
	switch {
	case i < 0:
		return nil, nil
	case t.known[i].state == connecting:
		return nil, unix.EALREADY
	case t.known[i].state == connectedLate:
		return nil, unix.EISCONN
	case t.connecting == maxConnecting:
		return nil, unix.EAGAIN
	}
	t.known[i].state, t.connecting = connecting, t.connecting+1
	return t.known[i], nil
}

func (t *sockets) put(s *socket, state socketState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.state, t.connecting = state, t.connecting-1
	if state != unconnected {
		unix.Close(s.fd)
	}
	t.known = slices.DeleteFunc(t.known, func(s *socket) bool { return s.state == handedOver })
}

// awaitOutcome follows a connection that is in progress, which the kernel gives up in time. It leaves a failure for the
// process to read.
func (s *socket) awaitOutcome() socketState {
	watched := []unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}
	for {
		if _, err := unix.Poll(watched, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if watched[0].Revents == unix.POLLOUT {
			return connectedLate
		}
		return unconnected
	}
}

// connect gives EINPROGRESS for a socket that does not block, once it has waited in vain.
func (s *socket) connect(to netip.AddrPort, waitMs int) error {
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

func (s *socket) relay(door hostfilter.Door, destination netip.AddrPort) error {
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
