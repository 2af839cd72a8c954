package clients

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestAPrivateHostIsDialledOnlyIfItIsNamed(t *testing.T) {
	r := newRig(t, "")
	site := r.startSite()
	id, host := site.publish("/client", "no-store", document("")), strings.TrimPrefix(site.URL, "https://")
	byName := strings.Replace(id, "127.0.0.1", "localhost", 1)
	for _, named := range []string{"app.example", "127.0.0.1:1"} {
		r.apply(fmt.Sprintf("private_metadata_hosts = [%q]", named))
		wantError(t, errOf(r.lookUp(id)), 400, "could not fetch")
	}
	r.apply(fmt.Sprintf("private_metadata_hosts = [%q]", host))
	wantError(t, errOf(r.lookUp(byName)), 400, "could not fetch")
	if site.connections.Load() != 0 || strings.Count(r.log(), "private_metadata_hosts") != 3 {
		t.Errorf("%d connections were made, and the log says\n%s", site.connections.Load(), r.log())
	}
	wantOK(t, errOf(r.lookUp(id)))

	key := newSigner("one")
	site.publish("/keys", "", key.keySet())
	registered := r.mustRegister(appWith(`"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"` + site.URL + `/keys"`))
	r.apply("")
	wantError(t, r.assert(key.sign(registered.ID, nil)), 503, "could not fetch")
	if connections := site.connections.Load(); connections != 1 {
		t.Errorf("%d connections were made", connections)
	}
}

func TestAFailureToReachAHostTellsAStrangerNothing(t *testing.T) {
	r := newRig(t, "")
	site := r.startSite()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	id := site.publish("/client", "", document(""))
	want := errOf(r.lookUp(id)).Error()

	r.apply(onLoopback)
	untrusting := r.another()
	untrusting.fetcher.guard.TLS = nil
	r.fetcher.timeout = 100 * time.Millisecond
	for name, err := range map[string]error{
		"an unknown certificate": errOf(untrusting.lookUp(id)),
		"no TLS":                 errOf(r.lookUp(strings.Replace(plain.URL, "http", "https", 1) + "/client")),
		"a cut connection":       errOf(r.lookUp(site.handle("/cut", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))),
		"a body without an end": errOf(r.lookUp(site.handle("/slow", func(w http.ResponseWriter, request *http.Request) {
			w.(http.Flusher).Flush()
			<-request.Context().Done()
		}))),
	} {
		if err == nil || err.Error() != want {
			t.Errorf("%s gives %v, and a private address %s", name, err, want)
		}
	}
}

func TestBehindAProxyAHostIsJudgedBeforeItIsAskedFor(t *testing.T) {
	r := newRig(t, `private_metadata_hosts = ["named.corp:443"]`)
	site := r.startSite()
	site.publish("/client", "", document(""))
	asked := make(chan string, 100)
	// The proxy takes every name to the site.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked <- request.Host
		far := must(net.Dial("tcp", site.Listener.Addr().String()))
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	defer proxy.Close()
	r.fetcher.guard.Proxy, r.fetcher.guard.TLS.ServerName = http.ProxyURL(must(url.Parse(proxy.URL))), "example.com"
	r.fetcher.guard.Lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		switch public := netip.MustParseAddr("1.1.1.1"); host {
		case "public.test":
			return []netip.Addr{public}, nil
		case "mixed.test":
			return []netip.Addr{public, netip.MustParseAddr("10.0.0.1")}, nil
		}
		return nil, errors.New("no such host")
	}
	for _, host := range []string{"mixed.test", "wiki", "Wiki.Corp", "named.corp:8443", "a.localhost", site.Listener.Addr().String()} {
		wantError(t, errOf(r.lookUp("https://"+host+"/client")), 400, "could not fetch")
	}
	for _, host := range []string{"public.test", "unresolved.test", "named.corp"} {
		must(r.lookUp("https://" + host + "/client"))
		if got := <-asked; got != host+":443" {
			t.Errorf("the proxy was asked for %s", got)
		}
	}
}
