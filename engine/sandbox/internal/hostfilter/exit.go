package hostfilter

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	connectWait = 30 * time.Second
	// lookupWait leaves time for the proxy where this machine's resolver does not answer for outside names.
	lookupWait     = 2 * time.Second
	maxHeaderBytes = 256 << 10
)

// refusal is the error of a host that is not allowed. Private is the address, if that is why.
type refusal struct{ private string }

func (*refusal) Error() string { return "the host is not allowed" }

// exit reaches the hosts that are allowed, directly or through the company's proxy.
type exit struct {
	rules           Rules
	proxies         func(*url.URL) (*url.URL, error)
	direct, proxied *http.Transport
}

func newExit(options Options) *exit {
	e := &exit{rules: options.Rules, proxies: httpproxy.FromEnvironment().ProxyFunc()}
	if options.Relay.IsValid() {
		e.rules = append(slices.Clip(e.rules), hostAt(options.Relay))
	}
	e.direct = &http.Transport{
		DialContext: e.dialDirectly, TLSHandshakeTimeout: connectWait, DisableCompression: true,
		MaxIdleConns: 32, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	e.proxied = e.direct.Clone()
	e.proxied.DialContext = (&net.Dialer{Timeout: connectWait}).DialContext
	e.proxied.Proxy = func(request *http.Request) (*url.URL, error) { return e.proxyFor(targetOfURL(request.URL)), nil }
	return e
}

func (e *exit) close() {
	e.direct.CloseIdleConnections()
	e.proxied.CloseIdleConnections()
}

// admit refuses a host that is not in the list. One that is may still be refused for its address.
func (e *exit) admit(to target) error {
	if to.Port == 0 || !e.rules.Allow(to.Host) {
		return &refusal{}
	}
	return nil
}

// proxyFor returns nil for a host that is reached directly.
func (e *exit) proxyFor(to target) *url.URL {
	address := &url.URL{Scheme: "https", Host: to.address()}
	if to.Port == 80 || to.plain {
		address.Scheme = "http"
	}
	proxy, _ := e.proxies(address) // It fails only in a CGI program.
	return proxy
}

// dial opens a connection that carries whatever the server writes.
func (e *exit) dial(ctx context.Context, to target) (net.Conn, error) {
	if err := e.admit(to); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	proxy := e.proxyFor(to)
	if proxy == nil {
		return e.dialDirectly(ctx, "tcp", to.address())
	}
	if err := e.admitForProxy(ctx, to); err != nil {
		return nil, err
	}
	return dialThrough(ctx, proxy, to.address())
}

// send passes on one request. Its URL names the target.
func (e *exit) send(request *http.Request, to target) (*http.Response, error) {
	if err := e.admit(to); err != nil {
		return nil, err
	}
	if e.proxyFor(to) == nil {
		return e.direct.RoundTrip(request)
	}
	if err := e.admitForProxy(request.Context(), to); err != nil {
		return nil, err
	}
	response, err := e.proxied.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusProxyAuthRequired { // That is not the server's to mend.
		_ = response.Body.Close()
		return nil, proxyAnswered(response)
	}
	return response, err
}

// dialDirectly judges the very address that is about to be dialled, so a name cannot change its meaning in between.
func (e *exit) dialDirectly(ctx context.Context, network, address string) (net.Conn, error) {
	name, _, _ := net.SplitHostPort(address)
	dialer := net.Dialer{Timeout: connectWait, Control: func(_, address string, _ syscall.RawConn) error {
		peer, _ := netip.ParseAddrPort(address) // No address is in no list.
		return e.admitAddress(name, peer)
	}}
	return dialer.DialContext(ctx, network, address)
}

func (e *exit) admitAddress(name string, address netip.AddrPort) error {
	if !e.rules.allowAddress(name, address) {
		return &refusal{private: entryFor(hostAt(address))}
	}
	return nil
}

// admitForProxy judges a name that a proxy will resolve. Behind one, outside names often do not resolve at all, while
// the company's own do.
func (e *exit) admitForProxy(ctx context.Context, to target) error {
	if to.Name == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", to.Name)
	if len(addresses) == 0 && !e.rules.allowUnresolved(to.Host) {
		return &refusal{}
	}
	for _, address := range addresses {
		if err := e.admitAddress(to.Name, netip.AddrPortFrom(address, to.Port)); err != nil {
			return err
		}
	}
	return nil
}
