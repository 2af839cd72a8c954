package gateway

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/control"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// assemble makes the gateway's parts, each after those that it needs.
func (g *Gateway) assemble(ctx context.Context) error {
	g.Observer, g.Status = observe.New(g.options.Logger, g.options.Events, g.options.Traces), g.status
	for _, step := range []func(context.Context) error{g.openStorage, g.openCatalog, g.listen, g.openServices} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	g.Spread = g.spread
	g.node.Answer(catchUpService, g.catchUp)
	g.handler = g.routes()
	g.Observer.PublishHealth(func() []telemetry.Check { return g.health.get(g.checks) })
	g.Observer.Gauge("fentaris_catalog_version", "The version being served.", func() float64 { return float64(g.Catalog.Current().Version) })
	g.Observer.Gauge("fentaris_sessions", "Sessions whose home is this gateway.", func() float64 { return float64(g.Proxy.Count()) })
	g.Observer.Gauge("fentaris_audit_dropped", "Audit entries lost since the start.", func() float64 { return float64(g.Audit.Dropped()) })
	return nil
}

func (g *Gateway) openStorage(ctx context.Context) (err error) {
	if err := os.MkdirAll(g.options.StateDir, 0o700); err != nil {
		return err
	}
	stored := g.options.Store
	if stored == nil {
		if stored, err = g.openLocalStore(ctx); err != nil {
			return err
		}
		g.closers = append(g.closers, stored.Close)
	}
	if g.DB, err = records.Open(ctx, stored, records.Options{Broker: g.options.Broker, Logger: g.Observer.Log}); err != nil {
		return err
	}
	g.undo(g.DB.Close)
	g.Audit = audit.Start(stored, g.Observer)
	g.closers = append(g.closers, g.Audit.Close)
	return g.joinCluster(ctx)
}

// openLocalStore opens SQLite for the tenant that it already holds, or else for the one that the folder names.
func (g *Gateway) openLocalStore(ctx context.Context) (store.Store, error) {
	tenants, err := sqlite.Tenants(ctx, g.options.StateDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	tenant := catalog.New().Gateway.Tenant
	if len(tenants) > 0 {
		tenant = tenants[0]
	} else if g.options.Dir != "" {
		loaded := config.Load(g.options.Dir, g.options.Variables)
		if err := loaded.Err(); err != nil {
			return nil, err
		}
		tenant = loaded.Catalog.Gateway.Tenant
	}
	return sqlite.Open(ctx, g.options.StateDir, tenant)
}

func (g *Gateway) openCatalog(ctx context.Context) (err error) {
	if g.Catalog, err = live.Open(ctx, live.Options{DB: g.DB, Observer: g.Observer, Audit: g.Audit.Record, Check: g.checkExposure}); err != nil {
		return err
	}
	g.undo(g.Catalog.Close)
	if g.options.Dir == "" {
		return nil
	}
	return g.Catalog.Follow(ctx, live.Folder{Dir: g.options.Dir, Options: g.options.Variables, Watch: g.options.Watch, Reread: g.options.Reread})
}

func (g *Gateway) openServices(ctx context.Context) (err error) {
	g.Auth, err = auth.Open(ctx, auth.Options{DB: g.DB, Catalog: g.Catalog, Observer: g.Observer, Origin: g.URL, AnonymousUser: g.options.DevelopAs})
	if err != nil {
		return err
	}
	g.Fleet, err = fleet.Open(ctx, fleet.Options{
		DB: g.DB, Node: g.node, Catalog: g.Catalog, Users: g.Auth, Observer: g.Observer, Audit: g.Audit, Origin: g.URL,
		Transport: g.options.Transport, Cache: g.options.CapabilityCache,
	})
	if err != nil {
		return err
	}
	g.undo(g.Fleet.Close)
	if g.Gate, err = govern.Open(ctx, govern.Options{DB: g.DB, Peers: g.node, Audit: g.Audit, Observer: g.Observer}); err != nil {
		return err
	}
	g.control = control.New(control.Options{
		DB: g.DB, Fleet: g.Fleet, Observer: g.Observer, Selections: g.options.SelectionStore, Children: g.options.ChildBindings,
	})
	g.Proxy, err = proxy.Open(ctx, proxy.Options{
		DB: g.DB, Node: g.node, Catalog: g.Catalog, Users: g.Auth, Fleet: g.Fleet, Gate: g.Gate, Audit: g.Audit, Observer: g.Observer,
		Provider: g.control, Secret: readSecret, Resolver: g.options.DeviceResolver, Bindings: g.options.SessionBindingStore,
		BindingExpiry: g.options.SessionBindingExpiry, BindingListener: g.options.SessionBindingListener,
	})
	if err != nil {
		return err
	}
	g.undo(g.Proxy.Close)
	return nil
}

// drain lets the calls in flight finish, and sends devices to another gateway.
func (g *Gateway) drain(ctx context.Context) {
	g.Proxy.Drain(ctx)
	g.Fleet.Drain(ctx)
	g.mcp.Drain(ctx)
}
