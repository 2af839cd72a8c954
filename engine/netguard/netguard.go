// Package netguard sends HTTP requests to addresses that strangers choose, and keeps them out of private networks.
package netguard

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// lookupTimeout leaves time for the proxy where our own resolver does not answer for outside names.
	lookupTimeout  = 2 * time.Second
	maxHeaderBytes = 32 << 10
)

// Reach is a set of addresses. Each has those before it.
type Reach uint8

const (
	// Public is the internet at large.
	Public Reach = iota
	// Private adds private networks and loopback.
	Private
	// Anywhere adds link-local addresses and clouds' metadata services.
	Anywhere
)

// ErrOutOfReach is the failure of a request that was not sent.
var ErrOutOfReach = errors.New("the host has a private or special address")

// Guard sends requests. The zero value uses the system's proxy, resolver and roots.
type Guard struct {
	Proxy  func(*http.Request) (*url.URL, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(dialer *net.Dialer, ctx context.Context, network, address string) (net.Conn, error)
	TLS    *tls.Config
	// Through, if set, carries each request in place of the fields above. It may dial anything, so it counts as a proxy.
	Through http.RoundTripper
}

// Send makes one request on a connection of its own, so that none outlives the settings that allowed it. It follows no
// redirect. It also says where the host was found: behind a proxy, that is Public unless its very name says otherwise.
func (g Guard) Send(request *http.Request, reach Reach) (_ *http.Response, found Reach, _ error) {
	g = g.withDefaults()
	ctx, host := request.Context(), strings.TrimSuffix(strings.ToLower(request.URL.Hostname()), ".")
	proxy, err := g.Proxy(request)
	if err != nil {
		return nil, found, errors.New("HTTPS_PROXY is not an address") // The cause would repeat its password.
	}
	dialer := &net.Dialer{Timeout: connectTimeout}
	if proxy == nil && g.Through == nil {
		// This judges the very address that is about to be dialled, so a name cannot change its meaning in between.
		dialer.Control = func(_, address string, _ syscall.RawConn) error { return reach.admit(reachOfPeer(address)) }
		request = request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(got httptrace.GotConnInfo) { found = reachOfPeer(got.Conn.RemoteAddr().String()) },
		}))
	} else if found, err = ReachOf(host), g.checkForProxy(ctx, host, reach); err != nil {
		return nil, found, err
	}
	if g.Through != nil {
		response, err := g.Through.RoundTrip(request)
		return response, found, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), TLSClientConfig: g.TLS, TLSHandshakeTimeout: connectTimeout,
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return g.Dial(dialer, ctx, network, address)
		},
	}
	// A transport lets a connection that is being made outlive its request, unless it is told to close.
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	response, err := transport.RoundTrip(request)
	return response, found, err
}

func (g Guard) withDefaults() Guard {
	if g.Proxy == nil {
		g.Proxy = http.ProxyFromEnvironment
	}
	if g.Lookup == nil {
		g.Lookup = net.DefaultResolver.LookupNetIP
	}
	if g.Dial == nil {
		g.Dial = (*net.Dialer).DialContext
	}
	return g
}

// checkForProxy judges a host that a proxy will dial. Behind a proxy, outside names often do not resolve at all, while
// the company's own do. A name that resolves differently for the proxy still needs a certificate to be sent a request.
func (g Guard) checkForProxy(ctx context.Context, host string, reach Reach) error {
	needed := ReachOf(host)
	if _, err := netip.ParseAddr(host); err != nil && needed <= reach && reach != Anywhere {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		addresses, _ := g.Lookup(ctx, "ip", host)
		for _, address := range addresses {
			needed = max(needed, reachOfAddress(address))
		}
	}
	return reach.admit(needed)
}

func (r Reach) admit(needed Reach) error {
	if needed > r {
		return ErrOutOfReach
	}
	return nil
}

func reachOfPeer(address string) Reach {
	peer, _ := netip.ParseAddrPort(address) // No address is within any reach but the widest.
	return reachOfAddress(peer.Addr())
}
