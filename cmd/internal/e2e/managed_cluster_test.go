//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// managed is three gateways behind a proxy that sends each request to the next one. It is also a daemon, whose
// clients, devices and operator commands all go through the proxy.
type managed struct {
	*daemon
	gateways []*daemon
	database string
	// only, when set, gets every request.
	only atomic.Pointer[daemon]
	turn atomic.Int64
}

// startManaged starts gateways together, on the same folder.
func (b backend) startManaged(t testing.TB, database, hcl string, count int) *managed {
	t.Helper()
	m := &managed{database: database}
	proxy := m.newProxy(t)
	origin := "http://" + proxy.Listener.Addr().String()
	withOrigin := func(hcl string) string {
		if !strings.Contains(hcl, "gateway {\n") {
			hcl += "\ngateway {\n}\n"
		}
		return strings.Replace(hcl, "gateway {\n", fmt.Sprintf("gateway {\n  public_origin = %q\n", origin), 1)
	}
	for range count {
		g := newGateway(t, withOrigin(hcl))
		g.shell = g.with(b.env...)
		g.adapt, g.flags = withOrigin, []string{"--mode", "managed", "--database", database, "--broker", b.brokerURL()}
		g.process = g.background(append([]string{"serve", g.dir, "--listen", g.listen}, g.flags...)...)
		m.gateways = append(m.gateways, g)
	}
	for _, g := range m.gateways {
		g.await("msg=serving")
		g.listen = listening.FindStringSubmatch(g.log())[1]
		g.url = "http://" + g.listen
	}
	proxy.Start() // only now, so that it sees the gateways' addresses
	front := *m.gateways[0]
	front.url, front.beside = origin, m.gateways[1:]
	front.shell = front.remote(m.gateways[0].key("operator", "--role", "admin"))
	m.daemon = &front
	return m
}

func (m *managed) newProxy(t testing.TB) *httptest.Server {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	proxy := newFront(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme = "http" },
		Transport: nextGateway{m, transport}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
		transport.CloseIdleConnections()
	})
	return proxy
}

type nextGateway struct {
	*managed
	transport http.RoundTripper
}

// RoundTrip moves on only from a gateway that refuses the connection, so it sends nothing twice.
func (n nextGateway) RoundTrip(r *http.Request) (response *http.Response, err error) {
	for range n.gateways {
		g := n.only.Load()
		if g == nil {
			g = n.gateways[int(n.turn.Add(1))%len(n.gateways)]
		}
		attempt := r.Clone(r.Context())
		if attempt.URL.Host = g.listen; r.Body != nil {
			attempt.Body = io.NopCloser(r.Body)
		}
		response, err = n.transport.RoundTrip(attempt)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			break
		}
	}
	return response, err
}

// through sends all that step does to one gateway, to settle where a socket or a session lives.
func (m *managed) through(g *daemon, step func()) {
	m.only.Store(g)
	defer m.only.Store(nil)
	step()
}

// ready reports whether a gateway tells a load balancer that it serves.
func (g *daemon) ready() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.listen+"/readyz", nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// awaitCheck waits until a gateway's health check has a status, and says something.
func (g *daemon) awaitCheck(name, status, detail string) {
	g.t.Helper()
	eventually(g.t, name+" is "+status, func() bool {
		request, _ := http.NewRequestWithContext(g.t.Context(), http.MethodGet, "http://"+g.listen+"/healthz", nil)
		response, err := http.DefaultClient.Do(request)
		must(g.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(g.t, err)
		for _, check := range decode[struct {
			Checks []struct{ Name, Status, Detail string }
		}](g.t, string(body)).Checks {
			if check.Name == name {
				return check.Status == status && strings.Contains(check.Detail, detail)
			}
		}
		return false
	})
}
