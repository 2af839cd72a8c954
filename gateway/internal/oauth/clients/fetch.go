package clients

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/netguard"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

const (
	fetchTimeout = 5 * time.Second
	fetchEvery   = 2 * time.Second
	fetchBurst   = 30
)

// errUnreachable wraps the failures in which the host has said nothing of the document.
var errUnreachable = errors.New("no answer")

// fetcher gets documents from addresses that strangers choose.
type fetcher struct {
	observer     *observe.Observer
	privateHosts func() []string
	senders      *throttle
	timeout      time.Duration
	guard        netguard.Guard
}

func newFetcher(observer *observe.Observer, privateHosts func() []string) *fetcher {
	return &fetcher{
		observer: observer, privateHosts: privateHosts, senders: newThrottle(rate.Every(fetchEvery), fetchBurst),
		timeout: fetchTimeout,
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
	// A host that sees us hang up may end the body as if it were whole.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	if len(body) > maxBytes {
		return nil, nil, fmt.Errorf("it is larger than %d KiB", maxBytes>>10)
	}
	return body, answer.Header, nil
}

func (f *fetcher) send(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "fentaris")
	reach := netguard.Public
	if f.isNamed(request.URL) {
		reach = netguard.Anywhere
	}
	answer, _, err := f.guard.Send(request, reach)
	if errors.Is(err, netguard.ErrOutOfReach) {
		err = fmt.Errorf("%w; if it is yours, name it in private_metadata_hosts of oauth_server", err)
	}
	return answer, err
}

// isNamed reports whether private_metadata_hosts has an address's host, alone or with its port.
func (f *fetcher) isNamed(address *url.URL) bool {
	withPort := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
	return slices.ContainsFunc(f.privateHosts(), func(named string) bool {
		return strings.EqualFold(strings.Trim(named, "[]"), address.Hostname()) || strings.EqualFold(named, withPort)
	})
}
