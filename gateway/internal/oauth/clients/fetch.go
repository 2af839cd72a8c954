package clients

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

const (
	fetchTimeout = 5 * time.Second
	// lookupTimeout leaves time for the proxy where the gateway's own resolver does not answer for outside names.
	lookupTimeout  = 2 * time.Second
	fetchEvery     = 2 * time.Second
	fetchBurst     = 30
	maxHeaderBytes = 32 << 10
)

var (
	// errUnreachable wraps the failures in which the host has said nothing of the document.
	errUnreachable = errors.New("no answer")
	errNotPublic   = errors.New("the host has a private or special address; if it is yours, name it in private_metadata_hosts of oauth_server")
)

// fetcher gets documents from addresses that strangers choose.
type fetcher struct {
	observer     *observe.Observer
	privateHosts func() []string
	senders      *throttle
	timeout      time.Duration

	proxy  func(*http.Request) (*url.URL, error)
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// tls is nil for the system's roots.
	tls *tls.Config
}

func newFetcher(observer *observe.Observer, privateHosts func() []string) *fetcher {
	return &fetcher{
		observer: observer, privateHosts: privateHosts, senders: newThrottle(rate.Every(fetchEvery), fetchBurst),
		timeout: fetchTimeout, proxy: http.ProxyFromEnvironment, lookup: net.DefaultResolver.LookupNetIP,
	}
}

// admit counts a fetch against its sender.
func (f *fetcher) admit(from netip.Addr) bool {
	allowed, _ := f.senders.allow(from)
	return allowed
}

func (f *fetcher) get(ctx context.Context, address string, maxBytes int) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	answer, err := f.send(ctx, address)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer answer.Body.Close()
	switch status := answer.StatusCode; {
	case status >= 300 && status < 400:
		return nil, nil, errors.New("its address redirects, and no redirect is followed")
	case status == http.StatusNotFound || status == http.StatusGone:
		return nil, nil, fmt.Errorf("its host answered %d", status)
	case status != http.StatusOK: // Also 403, which is how a host's firewall turns away what it takes for a robot.
		return nil, nil, fmt.Errorf("%w but the status %d", errUnreachable, status)
	}
	body, err := io.ReadAll(io.LimitReader(answer.Body, int64(maxBytes)+1))
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	if len(body) > maxBytes {
		return nil, nil, fmt.Errorf("it is larger than %d KiB", maxBytes>>10)
	}
	return body, answer.Header, nil
}

// send makes one request on a connection of its own, so that none outlives the settings that allowed it.
func (f *fetcher) send(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "fentaris")
	proxy, err := f.proxy(request)
	if err != nil {
		return nil, errors.New("HTTPS_PROXY is not an address") // The cause would repeat its password.
	}
	dialer := &net.Dialer{Timeout: f.timeout}
	switch {
	case f.isNamed(request.URL):
	case proxy == nil:
		dialer.Control = refuseSpecial
	default:
		if err := f.checkForProxy(ctx, strings.ToLower(request.URL.Hostname())); err != nil {
			return nil, err
		}
	}
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), DialContext: dialer.DialContext, TLSClientConfig: f.tls, TLSHandshakeTimeout: f.timeout,
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	// A transport lets a connection that is being made outlive its request, unless it is told to close.
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	return transport.RoundTrip(request)
}

// isNamed reports whether private_metadata_hosts has an address's host, alone or with its port.
func (f *fetcher) isNamed(address *url.URL) bool {
	withPort := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
	return slices.ContainsFunc(f.privateHosts(), func(named string) bool {
		return strings.EqualFold(strings.Trim(named, "[]"), address.Hostname()) || strings.EqualFold(named, withPort)
	})
}

// refuseSpecial judges the very address that is about to be dialled, so a name cannot change its meaning in between.
func refuseSpecial(_, address string, _ syscall.RawConn) error {
	if dialled, err := netip.ParseAddrPort(address); err != nil || !isPublic(dialled.Addr()) {
		return errNotPublic
	}
	return nil
}

// checkForProxy judges a host that a proxy will dial. Behind a proxy, outside names often do not resolve at all, while
// the company's own do. A name that resolves differently for the proxy still needs a certificate to be sent a request.
func (f *fetcher) checkForProxy(ctx context.Context, host string) error {
	if literal, err := netip.ParseAddr(host); err == nil {
		return requirePublic(literal)
	}
	if isInternalName(host) {
		return errNotPublic
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, _ := f.lookup(ctx, "ip", host)
	return requirePublic(addresses...)
}

func requirePublic(addresses ...netip.Addr) error {
	if slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !isPublic(address) }) {
		return errNotPublic
	}
	return nil
}
