// Package rawio reads and writes the sockets and pipes that carry calls, without telling Go's scheduler of each system
// call. None of those calls can wait, since the descriptors do not block. But each one that the scheduler hears of wakes
// its monitor thread, which may hand the processor to yet another thread, and that costs more than a small call's checks.
//
// This is done on Linux only. Elsewhere the usual calls are made.
package rawio

import (
	"context"
	"net"
)

// Listener returns a listener whose TCP connections are read and written in this way.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return wrapConn(conn), err
}

// Dial is the type of http.Transport's DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer is Listener for connections that go out.
func Dialer(inner Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := inner(ctx, network, address)
		return wrapConn(conn), err
	}
}
