package mcphttp_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/account/accounttest"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/mcphttp"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const origin = "https://mcp.example"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a Handler with its default times, on a gateway's real parts, in front of the MCP "web".
type rig struct {
	t         *testing.T
	db        *records.DB
	users     *auth.Service
	web       webServer
	transport *http.Transport
	// key is alice's.
	key string
}

func onFakeClock(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// Slow clients, and servers that linger on a connection, must end before the fake clock stops.
		t.Cleanup(func() { time.Sleep(2 * time.Minute) })
		r, host := &rig{t: t}, strings.ToLower(rand.Text())+".example"
		network.byHost.Store(host, serve(t, &r.web))
		t.Cleanup(func() { network.byHost.Delete(host) })
		r.transport = serve(t, r.assemble(fmt.Sprintf(`
gateway { allowed_origins = ["https://app.example"] }
mcp "web" {
  http { url = "https://%s/mcp" }
}
policy "all" {
  allow "*" {}
}`, host)))
		r.key = r.keyOf("alice")
		test(t, r)
	})
}

// assemble is all that these tests know of the parts behind the Handler.
func (r *rig) assemble(hcl string) http.Handler {
	t, ctx, observer, url := r.t, r.t.Context(), observe.New(nil, nil, nil), func() string { return origin }
	r.db = recordstest.New(t)
	node := cluster.Alone()
	t.Cleanup(node.Close)
	log := audit.Start(r.db.Store(), observer)
	t.Cleanup(func() { must(0, log.Close()) })
	served := must(live.Open(ctx, live.Options{DB: r.db, Observer: observer}))
	t.Cleanup(served.Close)
	must(served.Apply(ctx, must(served.Compile(ctx, &config.Sources{Files: map[string]string{"main.hcl": hcl}})), live.Change{Author: "test"}))
	r.users = must(auth.Open(ctx, auth.Options{DB: r.db, Catalog: served, Observer: observer, Origin: url}))
	devices := must(fleet.Open(ctx, fleet.Options{DB: r.db, Node: node, Catalog: served, Users: r.users, Observer: observer, Audit: log, Origin: url}))
	t.Cleanup(devices.Close)
	gate := must(govern.Open(ctx, govern.Options{DB: r.db, Peers: node, Audit: log, Observer: observer}))
	accounts := accounttest.Open(t, account.Options{DB: r.db, Current: served.Current})
	p := must(proxy.Open(ctx, proxy.Options{DB: r.db, Node: node, Catalog: served, Users: r.users, Accounts: accounts, Fleet: devices, Gate: gate, Audit: log, Observer: observer}))
	t.Cleanup(p.Close)
	return mcphttp.New(mcphttp.Options{Proxy: p, Auth: r.users, Catalog: served, Origin: url, Node: node})
}

func (r *rig) keyOf(user string) string {
	return must(r.users.CreateKey(r.t.Context(), adminapi.KeyRequest{User: user})).Token
}

// servers stands in for the network, on which a fake clock cannot wait. It holds a transport for each host.
type servers struct{ byHost sync.Map }

var network servers

func TestMain(m *testing.M) {
	http.DefaultTransport = &network
	m.Run()
}

func (s *servers) RoundTrip(r *http.Request) (*http.Response, error) {
	if transport, found := s.byHost.Load(r.URL.Host); found {
		return transport.(*http.Transport).RoundTrip(r)
	}
	return nil, fmt.Errorf("no test serves %s", r.URL.Host)
}

// pipeListener accepts connections in memory. They have deadlines and no buffer.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// serve starts an HTTP server, and returns a transport that reaches it, and nothing else, under any address.
func serve(t *testing.T, handler http.Handler) *http.Transport {
	listener, server := pipeListener{make(chan net.Conn), make(chan struct{})}, &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	t.Cleanup(func() { _ = server.Close() })
	return &http.Transport{DialContext: listener.dial, DialTLSContext: listener.dial}
}

// webServer is a legacy MCP server. Its tool "work" reports progress if it is asked to, takes some seconds, and answers
// with some bytes.
type webServer struct{ calls, cancelled atomic.Int64 }

func (s *webServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, err := mcpwire.Parse(body)
	if err != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	if !message.IsRequest() {
		if message.Method == "notifications/cancelled" {
			s.cancelled.Add(1)
		}
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(format string, args ...any) {
		fmt.Fprintf(w, `data: {"jsonrpc":"2.0",`+format+"}\n\n", args...)
		w.(http.Flusher).Flush()
	}
	number := func(name string) int {
		return must(strconv.Atoi(cmp.Or(string(mcpwire.Get(message.Params, "arguments", name)), "0")))
	}
	switch message.Method {
	case mcpwire.MethodInitialize:
		send(`"id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"web","version":"1"}}`, message.ID)
	case "tools/list":
		send(`"id":%s,"result":{"tools":[{"name":"work","inputSchema":{"type":"object","properties":{"shard":{"type":"integer","x-mcp-header":"Shard"}}}}]}`, message.ID)
	case mcpwire.MethodCallTool:
		s.calls.Add(1)
		if token := mcpwire.Get(message.Params, mcpwire.Meta, mcpwire.MetaProgressToken); token != nil {
			send(`"method":"notifications/progress","params":{"progressToken":%s,"progress":1}`, token)
		}
		select {
		case <-time.After(time.Duration(number("seconds")) * time.Second):
			send(`"id":%s,"result":{"content":[{"type":"text","text":"done%s"}]}`, message.ID, strings.Repeat(".", number("bytes")))
		case <-r.Context().Done():
		}
	default:
		send(`"id":%s,"error":{"code":-32601,"message":"no such method"}`, message.ID)
	}
}

// request is alice's, to /mcp. Its headers are lines of "Name: value", of which one with no value removes the header.
func (r *rig) request(method, body string, headers ...string) *http.Request {
	request := must(http.NewRequestWithContext(r.t.Context(), method, origin+mcphttp.Path, strings.NewReader(body)))
	return with(with(request, "Authorization: Bearer "+r.key, "Content-Type: application/json"), headers...)
}

func with(request *http.Request, headers ...string) *http.Request {
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ":"); value == "" {
			request.Header.Del(name)
		} else {
			request.Header.Set(name, strings.TrimSpace(value))
		}
	}
	return request
}

func message(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":%q,"params":%s}`, method, params)
}

var initialize = message("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)

// openSession returns the header that names a new legacy session.
func (r *rig) openSession() string {
	r.t.Helper()
	return "Mcp-Session-Id: " + r.send(r.request(http.MethodPost, initialize)).want(http.StatusOK, `"serverInfo"`).header.Get("Mcp-Session-Id")
}

// legacy is a request in a session of its own.
func (r *rig) legacy(method, params string) *http.Request {
	return r.request(http.MethodPost, message(method, params), r.openSession())
}

func (r *rig) stateless(method, params string) *http.Request {
	name, _ := mcpwire.NameOf(method, []byte(params))
	params = string(mcpwire.EditMeta([]byte(params),
		mcpwire.Member{Name: mcpwire.MetaVersion, Value: []byte(`"2026-07-28"`)}, mcpwire.Member{Name: mcpwire.MetaCapabilities, Value: []byte(`{}`)}))
	return r.request(http.MethodPost, message(method, params), "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: "+method, "Mcp-Name:"+name)
}

// inBothEras runs a test twice, each time with a way to make that era's call of "work".
func inBothEras(t *testing.T, test func(t *testing.T, r *rig, call func(members string) *http.Request)) {
	t.Parallel()
	for name, era := range map[string]func(*rig, string, string) *http.Request{"legacy": (*rig).legacy, "stateless": (*rig).stateless} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *rig) {
				test(t, r, func(members string) *http.Request { return era(r, "tools/call", `{"name":"web__work",`+members+`}`) })
			})
		})
	}
}

// answer is a response whose body has not been read.
type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   *bufio.Reader
}

func (r *rig) send(request *http.Request) answer {
	r.t.Helper()
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return answer{r.t, response.StatusCode, response.Header, bufio.NewReader(response.Body)}
}

// want reads the body to its end.
func (a answer) want(status int, parts ...string) answer {
	a.t.Helper()
	body, err := io.ReadAll(a.body)
	for _, part := range append(parts, "") {
		if err != nil || a.status != status || !strings.Contains(string(body), part) {
			a.t.Fatalf("got %d with %.500s (%v), want %d with %.100s", a.status, body, err, status, part)
		}
	}
	return a
}

func (a answer) wantHeader(name, value string) answer {
	a.t.Helper()
	if got := a.header.Get(name); got != value {
		a.t.Errorf("%s is %q, not %q", name, got, value)
	}
	return a
}

// wantEvent reads the next event of a stream, which must come after exactly so long.
func (a answer) wantEvent(after time.Duration, part string) {
	a.t.Helper()
	began, event := time.Now(), ""
	for !strings.HasSuffix(event, "\n\n") {
		line, err := a.body.ReadString('\n')
		if event += line; err != nil {
			a.t.Fatalf("the stream ended with %q (%v), before %q", event, err, part)
		}
	}
	if took := time.Since(began); took != after || !strings.Contains(event, part) {
		a.t.Fatalf("got %q after %s, want %q after %s", event, took, part, after)
	}
}

// wantEnd checks that a stream ends now, and has no more events.
func (a answer) wantEnd() {
	a.t.Helper()
	began := time.Now()
	if next, err := a.body.Peek(1); !errors.Is(err, io.EOF) || time.Since(began) > 0 {
		a.t.Fatalf("got %q (%v) after %s", next, err, time.Since(began))
	}
}

func (r *rig) wantCancelled() {
	r.t.Helper()
	synctest.Wait()
	if cancelled := r.web.cancelled.Load(); cancelled != 1 {
		r.t.Errorf("the server was told of %d cancellations", cancelled)
	}
}
