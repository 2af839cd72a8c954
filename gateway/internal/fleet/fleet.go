// Package fleet is the gateway's side of devices' connections: who is connected, what each has been sent and has
// ready, and the way to a workload on one.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/visits"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/manifestcache"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Users is the part of auth.Service that the fleet follows.
type Users interface {
	Claims() map[string][]string
	OnChange(func())
	Standing(user, credential string, decided time.Time) (catalog.Role, error)
	Blocked(user string) bool
}

// Options are the parts that a Fleet works with.
type Options struct {
	DB       *records.DB
	Node     *cluster.Node
	Catalog  *live.Catalog
	Users    Users
	Observer *observe.Observer
	Audit    interface{ Record(store.AuditEntry) }
	// CountHost takes what devices report of their servers' tries at hosts.
	CountHost func(visits.Count)
	// Origin returns the public origin.
	Origin func() string

	// The rest are optional.
	Transport adapter.Transport
	Cache     adapter.CapabilityCache
	Timings   Timings
}

// Timings are left zero for the documented values.
type Timings struct {
	Heartbeat, StaleAfter time.Duration
}

// Fleet is the devices of one tenant, as one gateway sees them. What a call needs is read from memory.
type Fleet struct {
	// Enrolment has the operations on codes and join tokens.
	Enrolment *enrol.Service

	options Options
	tables
	roster    roster
	manifests *manifestcache.Cache
	saver     *saver
	tracker   *tracker

	listeners atomic.Pointer[[]func(deviceID string)]
	draining  atomic.Bool
	ctx       context.Context
	stop      context.CancelFunc
	loops     sync.WaitGroup
}

// Open loads the devices and starts to follow the catalog.
func Open(ctx context.Context, options Options) (*Fleet, error) {
	timings := &options.Timings
	timings.Heartbeat, timings.StaleAfter = cmp.Or(timings.Heartbeat, edgeproto.HeartbeatInterval), cmp.Or(timings.StaleAfter, edgeproto.StaleAfter)
	f := &Fleet{options: options, manifests: manifestcache.New(options.DB, options.Cache)}
	f.listeners.Store(new([]func(string)))
	var err error
	if f.tables, err = openTables(ctx, options.DB); err != nil {
		return nil, err
	}
	f.Enrolment, err = enrol.Open(ctx, enrol.Options{
		DB: options.DB, Catalog: options.Catalog, Standing: options.Users.Standing, Blocked: options.Users.Blocked,
		Observer: options.Observer, Audit: f.audit,
	})
	if err != nil {
		return nil, err
	}
	f.roster = roster{directory: f.Enrolment.Directory, byID: map[string]*entry{}}
	f.ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.tracker = newTracker(options, f.history)
	f.saver = newSaver(options, f.tables, &f.roster, f.tracker, f.manifests)
	f.followRecords()
	options.Node.Handle(relayService, f.relay)
	options.Node.OnLost(f.gatewayChanged)
	options.Node.OnMet(f.gatewayChanged)
	options.Node.OnPartitioned(f.shedLinks)
	f.loops.Go(f.reconcile)
	f.loops.Go(func() { f.saver.run(f.ctx) })
	return f, nil
}

// OnChange adds a listener for changes in a device's identity, presence, readiness or manifests. It may be called
// from any goroutine, may read the fleet, and must be quick.
func (f *Fleet) OnChange(listener func(deviceID string)) {
	for {
		old := f.listeners.Load()
		next := append(slices.Clip(*old), listener)
		if f.listeners.CompareAndSwap(old, &next) {
			return
		}
	}
}

func (f *Fleet) changed(id string) {
	for _, listener := range *f.listeners.Load() {
		listener(id)
	}
}

// Drain takes no more links, and sends each agent away once its calls have ended or ctx has. A device that is never
// without a call takes new ones for half of the time, so that the last have the other half to finish.
func (f *Fleet) Drain(ctx context.Context) {
	f.draining.Store(true)
	serving := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		serving, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	var leaving sync.WaitGroup
	for _, e := range f.roster.all() {
		if c := e.connection(); c != nil {
			leaving.Go(func() {
				c.awaitCalls(serving)
				c.leaving.Store(true)
				c.awaitCalls(ctx)
				c.shutdown(errDraining)
				<-c.ended
			})
		}
	}
	leaving.Wait()
}

// shedLinks has agents connect to another gateway, since the others cannot reach them through this one.
func (f *Fleet) shedLinks() {
	for _, e := range f.roster.all() {
		if c := e.connection(); c != nil {
			c.shutdown(errPartitioned)
		}
	}
}

// Close ends every link at once and saves what it can. Call it before the DB and the node are closed.
func (f *Fleet) Close() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	f.Drain(now)
	f.stop()
	f.loops.Wait()
}

// sleep ends early with ctx.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// audit writes an operation to the audit log and reports it as an event.
func (f *Fleet) audit(who auth.Principal, action, device, detail string) {
	f.options.Audit.Record(store.AuditEntry{
		Time: time.Now(), Action: action, User: who.User, Credential: who.Credential, Client: who.Client, Name: device, Device: device,
		Outcome: observe.OK, Detail: detail, CatalogVersion: f.options.Catalog.Current().Version,
	})
	f.options.Observer.Event(action, slog.String("device", device), slog.String("user", who.User), slog.String("detail", detail))
}
