// Package proxy is the one way from an MCP client to an MCP server. It holds sessions and their pins, lists what a
// subject may use, and takes each call through policy, limits, approval and placement to a server in the cloud or on
// a device. It knows nothing of HTTP.
package proxy

import (
	"cmp"
	"context"
	"crypto/cipher"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that a Proxy works with.
type Options struct {
	DB       *records.DB
	Node     *cluster.Node
	Catalog  *live.Catalog
	Users    *auth.Service
	Fleet    *fleet.Fleet
	Gate     *govern.Gate
	Audit    *audit.Recorder
	Observer *observe.Observer
	// Secret reads a declared secret.
	Secret func(cat *catalog.Catalog, name string) (string, error)

	// The rest is optional.
	Provider        Provider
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
	directory *records.Cache[sessionRecord]
	opening   singleflight.Group
	sealer    cipher.AEAD
	info      jsontext.Value

	mu       sync.RWMutex
	sessions map[identity]*Session
	byID     map[string]*Session
	// lingering holds the sessions that have ended and still have calls in flight.
	lingering map[*Session]struct{}
	accounts  map[string]*account
	closed    bool
	refusing  atomic.Bool

	pool   pool
	cloud  cloudManifests
	offers *sync.Map
	// outputLimits holds an *upstream.OutputLimit for each MCP, which all its processes share.
	outputLimits sync.Map
	latest       atomic.Pointer[version]

	// rights and lists wake the two loops that follow changes elsewhere.
	rights, lists signal
	// passes counts the times that lists were compared.
	passes atomic.Int64
	// ctx ends when the Proxy is closed, and draining a little before.
	ctx, draining context.Context
	stop, drain   context.CancelFunc
	tasks         sync.WaitGroup
}

// account is what one user holds. It exists while they have a session.
type account struct {
	sessions int
	// requests counts those in flight, and the calls that wait between two. watched is the size of their subscriptions.
	requests, watched atomic.Int64
}

// Open starts a Proxy.
func Open(ctx context.Context, options Options) (*Proxy, error) {
	options.Limits = options.Limits.orDefaults()
	p := &Proxy{
		Options: options, sealer: newSealer(), offers: &sync.Map{}, rights: newSignal(), lists: newSignal(),
		sessions: map[identity]*Session{}, byID: map[string]*Session{}, lingering: map[*Session]struct{}{}, accounts: map[string]*account{},
		pool:  pool{workloads: map[workloadKey]*workload{}, started: map[occupant]int{}, processesOf: map[string]int{}},
		cloud: cloudManifests{byMCP: map[string]*cloudManifest{}},
		info: mcpwire.Object(mcpwire.Member{Name: "name", Value: mcpwire.Quote("fentaris")},
			mcpwire.Member{Name: "version", Value: mcpwire.Quote(telemetry.Version())}),
	}
	var err error
	if p.directory, err = records.NewCache[sessionRecord](ctx, p.DB, "session"); err != nil {
		return nil, err
	}
	if p.Bindings == nil {
		p.Bindings = recordedBindings{p}
	}
	p.ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.draining, p.drain = context.WithCancel(p.ctx)

	p.directory.OnChange(p.recordChanged)
	p.Catalog.OnChange(func(_, _ *live.Snapshot) { p.rights.raise() })
	p.Users.OnChange(p.rights.raise)
	p.Fleet.OnChange(func(string) { p.lists.raise() })
	p.tasks.Go(func() { p.rights.serve(p.ctx, 0, p.reviewRights) })
	p.tasks.Go(func() { p.lists.serve(p.ctx, listSettling, p.followDevicesAndLists) })
	p.tasks.Go(p.sweepUntilClosed)
	return p, nil
}

// Drain ends the streams of notifications and the waits for approval, and waits for the other calls in flight or for
// ctx. New ones are still served.
func (p *Proxy) Drain(ctx context.Context) {
	p.drain()
	p.Node.Drain()
	p.awaitCalls(ctx, time.Now())
}

// Refuse has new calls refused unsent, so that none is cut short, and waits for the others. When ctx ends it fails
// them, while their clients can still be told.
func (p *Proxy) Refuse(ctx context.Context) {
	p.refusing.Store(true)
	p.awaitCalls(ctx, time.Now())
	for _, s := range p.all() {
		s.cancelAll(endStopped)
	}
}

func (p *Proxy) awaitCalls(ctx context.Context, before time.Time) {
	for _, s := range p.all() {
		for s.busySince(before) && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Close fails the calls in flight and returns when every workload has ended. Sessions stay in the store, for another
// gateway or this one's next start to take over.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	for _, s := range p.all() {
		s.end(endStopped)
	}
	p.stop()
	p.cloud.retain(func(string, *cloudManifest) bool { return false })
	p.tasks.Wait()
	p.pool.closing.Wait()
}

// Count returns the number of sessions whose home is this gateway.
func (p *Proxy) Count() int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return len(p.sessions)
}

func (p *Proxy) all() []*Session {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.AppendSeq(slices.Collect(maps.Values(p.sessions)), maps.Keys(p.lingering))
}

// version is a snapshot with the digests that each call compares.
type version struct {
	*live.Snapshot
	// targets holds the digest of each target, and launches that of all that shapes each MCP's cloud server.
	targets, launches map[string]string
}

func (p *Proxy) current() *version {
	snapshot, known := p.Catalog.Current(), p.latest.Load()
	if known != nil && known.Snapshot == snapshot {
		return known
	}
	v := &version{Snapshot: snapshot, targets: map[string]string{}, launches: map[string]string{}}
	for name, target := range snapshot.Catalog.Targets {
		v.targets[name] = target.Digest()
	}
	for name, mcp := range snapshot.Catalog.MCPs {
		v.launches[name] = launchDigest(snapshot.Catalog, mcp)
	}
	p.latest.Store(v)
	return v
}

// viewer is one user under one version of the catalog.
type viewer struct {
	*version
	subject catalog.Subject
	view    *policy.View
}

func (p *Proxy) viewerOf(user string) viewer {
	v := p.current()
	subject := p.Users.Subject(v.Snapshot, user)
	return viewer{v, subject, v.Policy.For(subject)}
}

// mcpsOn returns the MCPs that the viewer reaches on an endpoint, sorted.
func (v viewer) mcpsOn(endpoint string) []string {
	if endpoint == "" {
		return v.view.MCPs()
	}
	if v.view.Reaches(endpoint) {
		return []string{endpoint}
	}
	return nil
}
