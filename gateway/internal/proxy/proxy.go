// Package proxy is the one way from an MCP client to an MCP server. It wires the packages below it together, gives each
// request to one of them by its method, and keeps them up to date. It knows nothing of HTTP.
package proxy

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/installs"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
	"github.com/fentaris/fentaris-go/gateway/internal/learning"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/cloud"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/device"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/listing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/notify"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/servers"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/serverlog"
)

// Options are the parts that a Proxy works with.
type Options struct {
	DB       *records.DB
	Node     *cluster.Node
	Catalog  *live.Catalog
	Users    *auth.Service
	Accounts *account.Service
	Sandbox  *cloudsandbox.Sandbox
	Installs *installs.Installs
	Fleet    *fleet.Fleet
	Gate     *govern.Gate
	Audit    *audit.Recorder
	Observer *observe.Observer
	// Secret reads a declared secret.
	Secret func(cat *catalog.Catalog, name string) (string, error)

	// The rest is optional.
	Provider        pipeline.Provider
	Resolver        adapter.DeviceResolver
	Bindings        adapter.SessionBindingStore
	BindingExpiry   adapter.SessionBindingExpiry
	BindingListener adapter.SessionBindingListener
	Limits          Limits
}

// Limits bound what one user can hold on a gateway, and for how long. A zero field takes its default.
type Limits struct {
	// Sessions, Servers in the cloud and Requests in flight are counted for each user.
	Sessions, Servers, Requests int
	// Processes counts the stdio servers of all users on this gateway.
	Processes int
	// Call is how long a request may take, whatever its progress.
	Call time.Duration
	// Input is how long a stateless client may take to come back with what it was asked for.
	Input time.Duration
	// List is how long a list waits for one server before it does without.
	List time.Duration
	// Manifest is the age at which a cloud server's manifest is read again.
	Manifest time.Duration
	// Away is how long the device of an implied session may be away before the session ends.
	Away time.Duration
	// Sweep is how often all of these times are checked.
	Sweep time.Duration
}

func (l Limits) orDefaults() Limits {
	return Limits{
		Sessions: cmp.Or(l.Sessions, 2000), Servers: cmp.Or(l.Servers, 256), Requests: cmp.Or(l.Requests, 1024),
		Processes: cmp.Or(l.Processes, 2048),
		Call:      cmp.Or(l.Call, time.Hour), Input: cmp.Or(l.Input, 15*time.Minute), List: cmp.Or(l.List, 8*time.Second),
		Manifest: cmp.Or(l.Manifest, 5*time.Minute), Away: cmp.Or(l.Away, time.Minute), Sweep: cmp.Or(l.Sweep, time.Second),
	}
}

// Proxy serves the sessions whose home is this gateway.
type Proxy struct {
	Options
	Servers *servers.Monitor
	Lessons *learning.Store
	Labels  *labels.Store
	Output  *serverlog.Log

	directory *session.Directory
	router    *routing.Router
	lister    *listing.Lister
	hub       *notify.Hub
	health    *health.Tracker
	// stop ends the tasks, and drain the streams and the waits for approval.
	stop, drain context.CancelFunc
	tasks       sync.WaitGroup
}

// Open starts a Proxy.
func Open(ctx context.Context, options Options) (_ *Proxy, err error) {
	options.Limits = options.Limits.orDefaults()
	p, limits := &Proxy{Options: options, Output: serverlog.New(options.Node)}, options.Limits
	if p.Labels, err = labels.Open(ctx, p.DB, func() time.Duration { return p.Catalog.Current().Catalog.LabelLifetime() }); err != nil {
		return nil, err
	}
	if p.Lessons, err = learning.Open(ctx, learning.Options{DB: p.DB, Users: p.Users, Observer: p.Observer}); err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopping, drain := context.WithCancel(running)
	p.stop, p.drain = stop, drain

	indexer, listsChanged := &manifest.Indexer{Observer: p.Observer}, syncs.NewSignal()
	p.health = &health.Tracker{Current: p.Catalog.Current, Observer: p.Observer, Patience: limits.List}
	p.router = &routing.Router{
		Cloud: cloud.New(cloud.Options{
			Current: p.Catalog.Current, Secret: p.Secret, Accounts: p.Accounts, Sandbox: p.Sandbox, Installs: p.Installs, Indexer: indexer, Observer: p.Observer, Probing: p.health.Probing, Changed: listsChanged,
			Output: p.Output.Add, Servers: limits.Servers, Processes: limits.Processes, ListWait: limits.List, MaxAge: limits.Manifest,
		}),
		Devices: &device.Backend{Fleet: p.Fleet, Indexer: indexer},
		Pool:    workload.NewPool(running, p.Observer, limits.List),
		DB:      p.DB, Observer: p.Observer, View: p.view, Away: limits.Away,
		Selector: p.Provider, Resolver: p.Resolver, Expiry: p.BindingExpiry, BindingListener: p.BindingListener,
	}
	p.Servers = servers.New(running, servers.Options{Tracker: p.health, Router: p.router, Fleet: p.Fleet, Node: p.Node, Catalog: p.Catalog, Users: p.Users})
	p.lister = &listing.Lister{Router: p.router, Gate: p.Gate, Edge: sync.OnceValue(func() *manifest.Index {
		if p.Provider == nil {
			return manifest.NewIndex(catalog.Edge, &upstream.Manifest{})
		}
		return manifest.NewIndex(catalog.Edge, p.Provider.Manifest())
	})}
	p.hub = &notify.Hub{Changed: listsChanged, Stopping: stopping, UnsubscribeWait: limits.List, Fingerprints: func(user string, e endpoint.Endpoint) notify.Fingerprints {
		return p.lister.Fingerprints(running, p.viewOn(user, e), e)
	}}
	calls := &pipeline.Pipeline{Lister: p.lister, Hub: p.hub, Health: p.health, Audit: p.Audit, Lessons: p.Lessons, Labels: p.Labels, Users: p.Users, Provider: p.Provider, MaxCall: limits.Call, InputWait: limits.Input}
	p.directory, err = session.Open(ctx, session.Options{
		DB: p.DB, Node: p.Node, Users: p.Users, Current: p.Catalog.Current, Observer: p.Observer, NewState: calls.NewState, Bindings: p.Bindings,
		MaxSessions: limits.Sessions, MaxRequests: limits.Requests, MaxCall: limits.Call,
	})
	if err != nil {
		stop()
		p.Lessons.Close()
		return nil, err
	}
	p.startUpkeep(running)
	return p, nil
}

func (p *Proxy) view(user string) live.Viewer {
	snapshot := p.Catalog.Current()
	return snapshot.For(p.Users.Subject(snapshot, user))
}

func (p *Proxy) viewOn(user string, e endpoint.Endpoint) live.Viewer {
	return p.view(user).On(string(e))
}

// Drain ends the streams of notifications and the waits for approval, and waits for the other calls in flight or for
// ctx. New ones are still served.
func (p *Proxy) Drain(ctx context.Context) {
	p.drain()
	p.Node.Drain()
	p.directory.AwaitCalls(ctx)
}

// Refuse is Drain's next step, in which new calls are refused.
func (p *Proxy) Refuse(ctx context.Context) { p.directory.Refuse(ctx) }

// Close fails the calls in flight and returns when every workload has ended. Sessions stay in the store.
func (p *Proxy) Close() {
	p.stop()
	p.directory.Close()
	p.router.Cloud.Close()
	p.tasks.Wait()
	p.router.Pool.Wait()
	p.Lessons.Close()
}
