package proxy_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/account/accounttest"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/mcphttp"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

// rig is a gateway's own parts in this process, so that a test can set their limits.
type rig struct {
	proxy.Options
	t     testing.TB
	proxy *proxy.Proxy
	url   string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t testing.TB, limits proxy.Limits, hcl string) *rig {
	t.Helper()
	ctx, dir := t.Context(), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte("policy \"all\" {\n allow \"*\" {}\n}\n"+hcl), 0o600); err != nil {
		t.Fatal(err)
	}
	limits.Sweep = 10 * time.Millisecond
	r := &rig{t: t, Options: proxy.Options{DB: recordstest.New(t), Node: cluster.Alone(), Observer: observe.New(nil, nil, nil), Limits: limits}}
	origin := func() string { return r.url }
	r.Audit = audit.Start(r.DB.Store(), r.Observer)
	r.Catalog = must(live.Open(ctx, live.Options{DB: r.DB, Observer: r.Observer}))
	must(r.Catalog.Apply(ctx, must(r.Catalog.Compile(ctx, must(config.Read(dir, config.Options{})))), live.Change{Author: "test"}))
	r.Users = must(auth.Open(ctx, auth.Options{DB: r.DB, Catalog: r.Catalog, Observer: r.Observer, Origin: origin}))
	r.Fleet = must(fleet.Open(ctx, fleet.Options{DB: r.DB, Node: r.Node, Catalog: r.Catalog, Users: r.Users, Observer: r.Observer, Audit: r.Audit, Origin: origin}))
	r.Gate = must(govern.Open(ctx, govern.Options{DB: r.DB, Peers: r.Node, Audit: r.Audit, Observer: r.Observer}))
	r.Accounts = accounttest.Open(t, account.Options{DB: r.DB, Current: r.Catalog.Current})
	r.Sandbox = must(cloudsandbox.Open(cloudsandbox.Options{StateDir: t.TempDir(), Current: func() *catalog.Catalog { return r.Catalog.Current().Catalog }, Support: sandbox.Support}))
	t.Cleanup(r.Sandbox.Close)
	r.proxy = must(proxy.Open(ctx, r.Options))

	mux := http.NewServeMux()
	mux.Handle("/", r.Fleet)
	handler := mcphttp.New(mcphttp.Options{
		Proxy: r.proxy, Auth: r.Users, Catalog: r.Catalog, Origin: origin, Node: r.Node, Keepalive: 50 * time.Millisecond,
	})
	mux.Handle(mcphttp.Path, handler)
	mux.Handle(mcphttp.Path+"/", handler)
	server := httptest.NewUnstartedServer(mux)
	r.url = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(func() {
		r.proxy.Close()
		r.Fleet.Close()
		server.Close()
		r.Catalog.Close()
		r.Node.Close()
		if err := r.Audit.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) key(user string) string {
	return must(r.Users.CreateKey(r.t.Context(), adminapi.KeyRequest{User: user})).Token
}

// post sends a stateless request in a named session, or with no name in the implied one.
func (r *rig) post(key, session, method, params string) *http.Response {
	body := mcpwire.Message{ID: []byte("1"), Method: method, Params: mcpwire.EditMeta([]byte(params),
		mcpwire.Member{Name: mcpwire.MetaVersion, Value: mcpwire.Quote(mcpwire.StatelessVersion)},
		mcpwire.Member{Name: mcpwire.MetaCapabilities, Value: []byte(`{"elicitation":{}}`)})}.Append(nil)
	request := must(http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+mcphttp.Path, bytes.NewReader(body)))
	name, _ := mcpwire.NameOf(method, []byte(params))
	for header, value := range map[string]string{
		"Authorization": "Bearer " + key, "Content-Type": "application/json", "Fentaris-Session": session,
		mcpwire.HeaderVersion: mcpwire.StatelessVersion, mcpwire.HeaderMethod: method, mcpwire.HeaderName: name,
	} {
		request.Header.Set(header, value)
	}
	return must((&http.Client{Timeout: time.Minute}).Do(request))
}

func (r *rig) ask(key, session, method, params string) string {
	response := r.post(key, session, method, params)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func (r *rig) call(key, session, tool string) string {
	return r.ask(key, session, mcpwire.MethodCallTool, fmt.Sprintf(`{"name":%q}`, tool))
}

func (r *rig) want(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Fatalf("%s is missing from %.1000s", part, text)
		}
	}
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// startDevice runs a real agent in the pool "build", with the MCP "web" set up and room for one workload.
func (r *rig) startDevice(name string) (stop func()) {
	r.t.Helper()
	state := r.t.TempDir()
	if err := os.WriteFile(filepath.Join(state, "policy.hcl"), []byte("max_workloads = 1\n"), 0o600); err != nil {
		r.t.Fatal(err)
	}
	operator := auth.Principal{User: "test", Role: catalog.RoleAdmin, Method: auth.ByOperator, Credential: string(auth.ByOperator)}
	token := must(r.Fleet.Enrolment.CreateJoinToken(r.t.Context(), operator, enrol.Grant{Pools: []string{"build"}}, 1, time.Hour))
	agent := must(edgeagent.New(edgeagent.Options{StateDir: state, Credentials: edgeagent.FileCredentials(state),
		Setup: edgeagent.TerminalSetup(strings.NewReader(""), io.Discard)}))
	must(agent.Join(r.t.Context(), edgeagent.JoinRequest{URL: r.url, Name: name, Token: token}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = agent.Run(ctx) }) // A failure shows as a device that never gets ready.
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	must(agent.Setup(ctx, edgeagent.SetupRequest{MCP: "web", Agreed: true}))
	device, _ := r.Fleet.Named(name)
	r.eventually(name+" is ready", func() bool {
		_, err := r.Fleet.Check(device.ID, "web")
		return err == nil
	})
	return stop
}

// webServer is a legacy HTTP server made with the official SDK.
type webServer struct {
	*mcp.Server
	url string
	// waiting counts the calls to "wait" and "ask" that are open.
	waiting atomic.Int64
}

func newWebServer(t testing.TB) *webServer {
	s := &webServer{Server: mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)}
	s.add("hello", "", nil)
	s.add("wait", "", func(ctx context.Context, _ *mcp.CallToolRequest) { <-ctx.Done() })
	s.add("ask", "", func(ctx context.Context, request *mcp.CallToolRequest) {
		_, _ = request.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Go on?"}) // Any end will do.
	})
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, nil))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *webServer) add(name, description string, work func(context.Context, *mcp.CallToolRequest)) {
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: map[string]any{"type": "object"}}
	s.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if work != nil {
			s.waiting.Add(1)
			defer s.waiting.Add(-1)
			work(ctx, request)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done " + name}}}, nil
	})
}

func (s *webServer) as(name string) string {
	return fmt.Sprintf("mcp %q {\n http { url = %q }\n}\n", name, s.url)
}
