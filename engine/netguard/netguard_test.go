package netguard

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"
)

func send(t *testing.T, g Guard, address string, reach Reach) (Reach, error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	response, found, err := g.Send(request, reach)
	if err == nil {
		_ = response.Body.Close()
	}
	return found, err
}

func TestTheDialledAddressIsJudged(t *testing.T) {
	var requests atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer site.Close()
	if _, err := send(t, Guard{}, site.URL, Public); !errors.Is(err, ErrOutOfReach) || requests.Load() > 0 {
		t.Errorf("got %v and %d requests", err, requests.Load())
	}
	if found, err := send(t, Guard{}, site.URL, Private); err != nil || found != Private {
		t.Errorf("got %d, %v", found, err)
	}
}

func TestBehindAProxyOnlyANameMakesAHostPrivate(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler()) // It forwards nothing.
	defer proxy.Close()
	address, _ := url.Parse(proxy.URL)
	g := Guard{Proxy: http.ProxyURL(address), Lookup: func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if address, known := map[string]string{"inner.test": "10.0.0.1", "link.corp": "fe80::1"}[host]; known {
			return []netip.Addr{netip.MustParseAddr(address)}, nil
		}
		return nil, errors.New("no such host")
	}}
	for host, want := range map[string]struct{ needed, found Reach }{
		"outer.test": {Public, Public}, "inner.test": {Private, Public}, "Wiki.Corp.": {Private, Private}, "link.corp": {Anywhere, Private},
	} {
		for reach := range Anywhere + 1 {
			found, err := send(t, g, "http://"+host, reach)
			if refused := reach < want.needed; refused != errors.Is(err, ErrOutOfReach) || !refused && (err != nil || found != want.found) {
				t.Errorf("%s within %d: got %d, %v", host, reach, found, err)
			}
		}
	}
}
