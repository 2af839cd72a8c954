package gateway

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/control"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/profiler"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
	"github.com/fentaris/fentaris-go/gateway/internal/traffic"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// assemble makes the gateway's parts, each after those that it needs.
func (g *Gateway) assemble(ctx context.Context) error {
	g.parts.Observer, g.parts.Status = observe.New(g.options.Logger, g.options.Events, g.options.Traces), g.status
	for _, step := range []func(context.Context) error{g.openStorage, g.loadKeys, g.openCatalog, g.listen, g.openSignIn, g.openAccounts, g.openSandbox, g.openInstalls, g.openServices, g.startPruning} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	g.parts.Spread, g.parts.Settle = g.spread, g.settle
	g.node.Answer(catchUpService, g.catchUp)
	g.parts.Profiler = profiler.New(g.node, g.parts.Observer)
	g.handler = g.routes()
	g.webhooks.Start()
	g.parts.Observer.PublishHealth(func() []telemetry.Check { return g.health.get(g.checks) })
	g.parts.Observer.Gauge("fentaris_catalog_version", "The version being served.", func() float64 { return float64(g.parts.Catalog.Current().Version) })
	g.parts.Observer.Gauge("fentaris_sessions", "Sessions whose home is this gateway.", func() float64 { return float64(g.parts.Proxy.Count()) })
	g.parts.Observer.Gauge("fentaris_audit_dropped", "Audit entries lost since the start.", func() float64 { return float64(g.parts.Audit.Dropped()) })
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
	if g.parts.DB, err = records.Open(ctx, stored, records.Options{Broker: g.options.Broker, Logger: g.parts.Observer.Log}); err != nil {
		return err
	}
	g.undo(g.parts.DB.Close)
	g.parts.Audit = audit.Start(stored, g.parts.Observer)
	g.closers = append(g.closers, g.parts.Audit.Close)
	g.parts.Traffic = traffic.New(stored)
	g.undo(g.parts.Traffic.Close)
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

// loadKeys gives gateways that share a store no key file: each would make another.
func (g *Gateway) loadKeys(context.Context) (err error) {
	file := ""
	if !g.parts.DB.Shared() {
		file = filepath.Join(g.options.StateDir, encryption.FileName)
	}
	g.keys, err = encryption.Load(cmp.Or(g.options.EncryptionKeys, os.Getenv(encryption.Variable)), file)
	return err
}

func (g *Gateway) openCatalog(ctx context.Context) (err error) {
	check := func(cat *catalog.Catalog) error { return cmp.Or(g.checkExposure(cat), account.CheckKeys(g.keys, cat)) }
	if g.parts.Catalog, err = live.Open(ctx, live.Options{DB: g.parts.DB, Observer: g.parts.Observer, Audit: g.parts.Audit.Record, Check: check, CheckChange: g.checkCertificate}); err != nil {
		return err
	}
	g.undo(g.parts.Catalog.Close)
	g.opened.Store(g.parts.Catalog)
	g.openWebhooks(ctx)
	if g.options.Dir == "" {
		return nil
	}
	return g.parts.Catalog.Follow(ctx, live.Folder{Dir: g.options.Dir, Options: g.options.Variables, Watch: g.options.Watch, Reread: g.options.Reread})
}

func (g *Gateway) openSignIn(ctx context.Context) (err error) {
	g.parts.Auth, err = auth.Open(ctx, auth.Options{DB: g.parts.DB, Catalog: g.parts.Catalog, Observer: g.parts.Observer, Origin: g.URL, AnonymousUser: g.options.DevelopAs})
	if err != nil {
		return err
	}
	g.undo(g.parts.Auth.Close)
	g.signIn = signin.Start(ctx, signin.Options{
		Auth: g.parts.Auth, Audit: g.parts.Audit, Catalog: g.parts.Catalog, DB: g.parts.DB, Observer: g.parts.Observer, Secret: readSecret,
	})
	g.undo(g.signIn.Close)
	g.parts.OAuth = oauth.New(oauth.Options{
		Auth: g.parts.Auth, SignIn: g.signIn, Audit: g.parts.Audit, Catalog: g.parts.Catalog, DB: g.parts.DB, Observer: g.parts.Observer,
		Secret: readSecret, Spread: g.spread,
		EndJoinTokens: func(ctx context.Context, credential string) error {
			return g.parts.Fleet.Enrolment.RevokeApprovalsOf(ctx, credential)
		},
	})
	return nil
}

func (g *Gateway) openAccounts(ctx context.Context) (err error) {
	g.parts.Accounts, err = account.Open(ctx, account.Options{
		DB: g.parts.DB, Keys: g.keys, Current: g.parts.Catalog.Current, Secret: readSecret, Origin: g.URL,
		Users: g.parts.Auth, Audit: g.parts.Audit, Observer: g.parts.Observer,
	})
	if err == nil {
		g.undo(g.parts.Accounts.Close)
	}
	return err
}

func (g *Gateway) openServices(ctx context.Context) (err error) {
	g.parts.Fleet, err = fleet.Open(ctx, fleet.Options{
		DB: g.parts.DB, Node: g.node, Catalog: g.parts.Catalog, Users: g.parts.Auth, Observer: g.parts.Observer, Audit: g.parts.Audit, Origin: g.URL,
		CountHost: g.parts.Audit.CountHost, Transport: g.options.Transport, Cache: g.options.CapabilityCache,
	})
	if err != nil {
		return err
	}
	g.undo(g.parts.Fleet.Close)
	editions, err := govern.FollowEditions(ctx, g.parts.Catalog)
	if err != nil {
		return err
	}
	if g.parts.Gate, err = govern.Open(ctx, govern.Options{DB: g.parts.DB, Peers: g.node, Editions: editions, Audit: g.parts.Audit, Observer: g.parts.Observer}); err != nil {
		return err
	}
	g.control = control.New(control.Options{
		DB: g.parts.DB, Fleet: g.parts.Fleet, Observer: g.parts.Observer, Selections: g.options.SelectionStore, Children: g.options.ChildBindings,
	})
	g.parts.Proxy, err = proxy.Open(ctx, proxy.Options{
		DB: g.parts.DB, Node: g.node, Catalog: g.parts.Catalog, Users: g.parts.Auth, Fleet: g.parts.Fleet, Gate: g.parts.Gate, Audit: g.parts.Audit, Observer: g.parts.Observer,
		Accounts: g.parts.Accounts, Sandbox: g.sandbox, Installs: g.installs, Provider: g.control, Secret: readSecret, Resolver: g.options.DeviceResolver, Bindings: g.options.SessionBindingStore,
		BindingExpiry: g.options.SessionBindingExpiry, BindingListener: g.options.SessionBindingListener,
	})
	if err != nil {
		return err
	}
	g.undo(g.parts.Proxy.Close)
	return nil
}

// drain lets the calls in flight finish, and sends devices to another gateway.
func (g *Gateway) drain(ctx context.Context) {
	g.parts.Profiler.Drain()
	steps := []func(context.Context){g.parts.Proxy.Drain, g.parts.Proxy.Refuse, g.parts.Fleet.Drain}
	if g.parts.DB.Shared() {
		// No other gateway can take these sessions yet, so they are served while other gateways' calls pass through.
		steps = []func(context.Context){g.parts.Proxy.Drain, g.parts.Fleet.Drain, g.mcp.Drain, g.parts.Proxy.Refuse}
	}
	for _, step := range steps {
		step(ctx)
	}
}
