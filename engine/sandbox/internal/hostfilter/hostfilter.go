// Package hostfilter is the one way out of a sandbox that has hosts. It runs outside, and serves one server: as its HTTP
// proxy, as its resolver, and as the far end of whatever it connects to without the proxy.
package hostfilter

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	maxConnections = 256
	greetingWait   = 10 * time.Second
	dnsPort        = 53
	// acceptPause follows a failure to accept, as when this process has no descriptor left.
	acceptPause = 50 * time.Millisecond
)

// Options describe one server's filter.
type Options struct {
	Rules Rules
	// Relay, if valid, is a port on loopback that is open too. A visit to it counts as one to RelayFor.
	Relay    netip.AddrPort
	RelayFor string
	// Visited, if set, hears of each connection or request. The host is written as an entry of hosts.
	Visited  func(host string, allowed bool)
	Redactor *redact.Redactor
}

// Filter serves until it is closed.
type Filter struct {
	Door Door

	*reporter
	options  Options
	ctx      context.Context
	cancel   context.CancelFunc
	listener *net.TCPListener
	serving  sync.WaitGroup
	names    names
	exit     *exit
}

// Start opens a filter's door on loopback. It goes out through the proxy that this process's environment names.
func Start(options Options) (*Filter, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("open a port on loopback for its hosts: %w", err)
	}
	f := &Filter{options: options, listener: listener, reporter: newReporter(options)}
	f.Door.Address = listener.Addr().(*net.TCPAddr).AddrPort()
	_, _ = rand.Read(f.Door.Key[:]) // It never fails.
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.exit = newExit(options)
	f.serving.Go(f.accept)
	return f, nil
}

// Env returns the variables that lead programs to the filter.
func (f *Filter) Env() map[string]string {
	const direct = "localhost,127.0.0.1,::1"
	// With use-vc the C library looks names up by TCP, which the filter can answer.
	env := map[string]string{"NO_PROXY": direct, "no_proxy": direct, "NODE_USE_ENV_PROXY": "1", "RES_OPTIONS": "use-vc ndots:0"}
	// The last three outrank a proxy in the owner's settings.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY"} {
		env[name] = "http://" + f.Door.Address.String()
	}
	return env
}

// Close ends every connection, and then the Notices.
func (f *Filter) Close() {
	f.cancel()
	_ = f.listener.Close()
	f.serving.Wait()
	f.exit.close()
	f.reporter.close()
}

func (f *Filter) accept() {
	var open slots
	for f.ctx.Err() == nil {
		conn, err := f.listener.AcceptTCP()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				time.Sleep(acceptPause)
			}
			continue
		}
		if taken := open.take(f.ctx, conn); taken != nil {
			f.serving.Go(func() { f.serve(taken) })
		} else {
			f.notice("refused a connection, since the server has %d open. It must close some.", maxConnections)
			reset(conn)
		}
	}
}

// serve takes a connection from the broker, or one that the broker has made for the server.
func (f *Filter) serve(conn *slot) {
	defer conn.cancel()
	_ = conn.SetDeadline(time.Now().Add(greetingWait)) // A connection that is closed fails below.
	for {
		var g greeting
		if binary.Read(conn, binary.BigEndian, &g) != nil || subtle.ConstantTimeCompare(g.Key[:], f.Door.Key[:]) != 1 {
			return
		}
		conn.inUse.Store(true)
		_ = conn.SetDeadline(time.Time{})
		if !g.Asks {
			f.relay(conn, g.destination())
			return
		}
		if _, err := conn.Write([]byte{byte(f.judge(g.destination()))}); err != nil {
			return
		}
	}
}

// judge counts what it refuses or lets go directly. What is relayed is judged again, and counted then.
func (f *Filter) judge(destination netip.AddrPort) Verdict {
	if destination == f.Door.Address || f.isLookup(destination) {
		return Relayed
	}
	to := f.names.targetAt(destination)
	if err := f.exit.admit(to); err != nil {
		_ = f.report(to, err)
		return Refused
	}
	if destination.Addr().IsLoopback() {
		_ = f.report(to, nil)
		return Direct
	}
	return Relayed
}

func (f *Filter) isLookup(destination netip.AddrPort) bool {
	return destination.Port() == dnsPort && !f.options.Rules.Allow(hostAt(destination))
}

func (f *Filter) relay(conn *slot, destination netip.AddrPort) {
	switch {
	case destination == f.Door.Address:
		f.serveProxy(conn.ctx, conn, nil)
	case f.isLookup(destination):
		f.names.serve(conn)
	default:
		f.tunnel(conn.ctx, conn, f.names.targetAt(destination), func(failed *failure) {
			if failed != nil {
				reset(conn.TCPConn)
			}
		})
	}
}

// tunnel joins a connection to a host. It calls opened first, with the outcome.
func (f *Filter) tunnel(ctx context.Context, conn net.Conn, to target, opened func(*failure)) {
	// Company proxies seldom tunnel to the port of plain HTTP, so there each request is passed on.
	if proxy := f.exit.proxyFor(to); proxy != nil && to.Port == 80 && f.exit.admit(to) == nil {
		opened(nil)
		f.serveProxy(ctx, conn, &to)
		return
	}
	far, err := f.exit.dial(ctx, to)
	opened(f.report(to, err))
	if err == nil {
		join(ctx, conn, far)
	}
}

// reset closes a connection so that its peer sees an error, and not an empty answer.
func reset(conn *net.TCPConn) { _, _ = conn.SetLinger(0), conn.Close() }
