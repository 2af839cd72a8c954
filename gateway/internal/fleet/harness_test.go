package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// standing is a credential whose decisions always hold, so that these principals need no stored key.
const standing = string(auth.ByOperator)

var (
	operator = auth.Principal{User: "root", Role: catalog.RoleAdmin, Method: auth.ByOperator, Credential: standing}
	alice    = auth.Principal{User: "alice", Method: auth.ByKey, Credential: standing}
	bob      = auth.Principal{User: "bob", Method: auth.ByKey, Credential: standing}
)

// files is a configuration whose one MCP runs on everyone's own device, or in a pool.
func files(command, more string) string {
	return fmt.Sprintf(`
mcp "files" {
  stdio { command = %q }
  %s
}
pool "build" {}
target "personal" { device = user_default_device() }
target "builders" { device = pool("build") }
placement "files" {
  target       = "personal"
  alternatives = ["builders"]
}
policy "all" {
  allow "*" {}
}
`, command, more)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// backend is a real SQLite store and a broker, which several gateways may share.
type backend struct {
	store.Store
	broker  broker.Broker
	shared  bool
	commits atomic.Int64
}

func newBackend(t *testing.T, shared bool) *backend {
	b := &backend{Store: must(sqlite.Open(t.Context(), t.TempDir(), "default")), shared: shared}
	if shared {
		b.broker = sharedBroker{broker.NewMemory()}
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func (b *backend) Describe() store.Description {
	return store.Description{Tenant: "default", Shared: b.shared}
}

func (b *backend) Commit(ctx context.Context, writes ...store.Write) (int64, error) {
	b.commits.Add(1)
	return b.Store.Commit(ctx, writes...)
}

// holds reports whether any stored record contains the text.
func (b *backend) holds(t *testing.T, text string) bool {
	for item, err := range b.Export(t.Context()) {
		if item := must(item, err); item.Record != nil && strings.Contains(item.Record.Key+string(item.Record.Value), text) {
			return true
		}
	}
	return false
}

type sharedBroker struct{ broker.Broker }

func (sharedBroker) Describe() broker.Description {
	return broker.Description{Shared: true, MaxMessage: 1 << 20}
}

// gateway is a fleet with real parts around it.
type gateway struct {
	*Fleet
	t       *testing.T
	backend *backend
	catalog *live.Catalog
	url     string
	stop    func()

	mu      sync.Mutex
	actions []string
}

func (g *gateway) Manifest(deviceID, mcp string) *upstream.Manifest {
	content, _ := g.ManifestAndRecipe(deviceID, mcp)
	return content
}

func (g *gateway) Record(entry store.AuditEntry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.actions = append(g.actions, entry.Action)
}

func (g *gateway) audited() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(g.actions, " ")
}

func (b *backend) start(t *testing.T, options Options) *gateway {
	g, ctx := &gateway{t: t, backend: b}, t.Context()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.ServeHTTP(w, r) }))
	g.url = "http://" + server.Listener.Addr().String()
	options.DB = must(records.Open(ctx, b, records.Options{Broker: b.broker}))
	options.Node = must(cluster.Start(ctx, cluster.Options{Broker: b.broker, Heartbeat: 200 * time.Millisecond}))
	options.Observer, options.Audit = cmp.Or(options.Observer, observe.New(nil, nil, nil)), g
	if options.Origin == nil {
		options.Origin = func() string { return g.url }
	}
	g.catalog = must(live.Open(ctx, live.Options{DB: options.DB, Observer: options.Observer}))
	options.Catalog = g.catalog
	options.Users = must(auth.Open(ctx, auth.Options{DB: options.DB, Catalog: g.catalog, Observer: options.Observer, Origin: options.Origin}))
	g.Fleet = must(Open(ctx, options))
	server.Start()
	g.stop = sync.OnceFunc(func() {
		server.Close()
		g.Close()
		g.catalog.Close()
		options.Node.Close()
		options.DB.Close()
	})
	t.Cleanup(g.stop)
	return g
}

func startGateway(t *testing.T, options Options) *gateway {
	t.Parallel()
	g := newBackend(t, false).start(t, options)
	g.apply(files("one", ""))
	return g
}

// apply returns once online devices have acknowledged.
func (g *gateway) apply(hcl string) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), 30*time.Second)
	defer cancel()
	if pending := g.AwaitAcks(ctx, g.applyNow(hcl)); len(pending) > 0 {
		g.t.Fatalf("%q did not acknowledge", pending)
	}
}

func (g *gateway) applyNow(hcl string) (version int64) {
	candidate := must(g.catalog.Compile(g.t.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	return must(g.catalog.Apply(g.t.Context(), candidate, live.Change{Author: "root"})).Version
}

func (g *gateway) device(a *agent) Device {
	device, _ := g.Device(a.id)
	return device
}

func (g *gateway) awaitStatus(a *agent, status Status) {
	g.t.Helper()
	eventually(g.t, "the device is "+string(status), func() bool { return g.device(a).Status == status })
}

func (g *gateway) awaitReadiness(a *agent, readiness edgeproto.Readiness) Deployment {
	g.t.Helper()
	var deployment Deployment
	eventually(g.t, "files is "+string(readiness), func() bool {
		deployment, _ = g.device(a).Deployment("files")
		return deployment.Readiness == readiness
	})
	return deployment
}

func (g *gateway) call(a *agent, params string) (string, error) {
	route, err := g.Check(a.id, "files")
	if err != nil {
		return "", err
	}
	return g.callRoute(route, params)
}

func (g *gateway) callRoute(route edgeproto.Route, params string) (string, error) {
	workload := g.Workload(route, nil)
	defer workload.Close()
	ctx, cancel := context.WithTimeout(g.t.Context(), 30*time.Second)
	defer cancel()
	reply, err := workload.Call(ctx, upstream.Request{Method: "tools/call", Params: jsontext.Value(params)})
	return string(reply.Result), err
}

func (g *gateway) mustServe(a *agent) {
	g.t.Helper()
	if result, err := g.call(a, `{"a":1}`); err != nil || result != `{"a":1}` {
		g.t.Fatalf("got %s, %v", result, err)
	}
}

func wantCode(t *testing.T, err error, code fault.Code) fault.Details {
	t.Helper()
	got, ok := errors.AsType[*fault.Error](err)
	if !ok || got.Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	return got.Details
}

func wantRefusal(t *testing.T, err error, reason edgeproto.Reason) {
	t.Helper()
	if !edgeproto.Refused(err, reason) {
		t.Fatalf("got %v, want a refusal for %s", err, reason)
	}
}

// errOf is the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }
