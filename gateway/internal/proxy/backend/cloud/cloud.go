// Package cloud is the backend of servers that the gateway starts on its own machine, or reaches from it.
package cloud

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"
	"weak"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/installs"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Options are the parts that a Backend works with.
type Options struct {
	Current  func() *live.Snapshot
	Secret   cloudvalues.SecretReader
	Accounts *account.Service
	Sandbox  *cloudsandbox.Sandbox
	Installs *installs.Installs
	Indexer  *manifest.Indexer
	Observer *observe.Observer
	// Probing is told of each probe, and returns the function that takes its outcome.
	Probing func(backend.Route) (ended func(error))
	// Output, if set, is given each line that a server writes, as the log has it.
	Output func(mcp, user, session, line string)
	// Changed is raised when a manifest has been read.
	Changed syncs.Signal
	// Servers bounds those of each user, and Processes the stdio servers of all.
	Servers, Processes int
	// ListWait is how long a list waits for a first manifest, and MaxAge the age at which one is read again.
	ListWait, MaxAge time.Duration
}

// Backend implements backend.Backend. It keeps each server's manifest, so that listing starts no process for a session.
// A server is probed when someone first wants it, and not before: an MCP that only devices run never starts here.
type Backend struct {
	Options
	// families holds a *family for each MCP.
	families sync.Map
	probes   sync.WaitGroup
	// personalProbes has an element for each process that is listing for one person.
	personalProbes chan struct{}

	mu sync.Mutex
	// manifests are by MCP. Personal has those of the servers that are each person's own.
	manifests map[string]*entry
	personal  *simplelru.LRU[account.ID, *entry]
	closed    bool
}

// New returns a Backend, which must be closed.
func New(options Options) *Backend {
	personal, _ := simplelru.NewLRU(maxPersonalManifests, func(_ account.ID, e *entry) { e.drop() }) // The size is positive.
	return &Backend{Options: options, manifests: map[string]*entry{}, personal: personal, personalProbes: make(chan struct{}, maxPersonalProbes)}
}

// Close returns when every probe has ended.
func (b *Backend) Close() {
	b.mu.Lock()
	b.closed = true
	for _, e := range b.entries() {
		e.drop()
	}
	b.mu.Unlock()
	b.probes.Wait()
}

// Route returns a viewer's route to an MCP that the snapshot declares. It fails if they have an account to connect first.
func (b *Backend) Route(v live.Viewer, mcp string) (route backend.Route, err error) {
	declared := v.Catalog.MCPs[mcp]
	route = backend.Route{
		Backend: b, MCP: mcp, Target: catalog.Cloud, Digest: v.LaunchDigests[mcp], Version: v.Version,
		Catalog: v.Catalog, Isolation: declared.Isolation, Process: declared.Recipe.Stdio != nil,
	}
	if !v.Personal[mcp] {
		route.Private = v.OwnData[mcp]
		return route, nil
	}
	if route.User = v.Subject.ID; route.User == "" {
		return route, route.Fail(fault.UnresolvedRuntimeInput, "%s runs for one person at a time: say for whom.", mcp)
	}
	route.Generation, err = b.generation(v.Snapshot, route)
	return route, err
}

func (b *Backend) generation(snapshot *live.Snapshot, route backend.Route) (int64, error) {
	if _, takesAccounts := snapshot.AccountTerms[route.MCP]; !takesAccounts {
		return 0, nil
	}
	return b.Accounts.Generation(snapshot, accountOf(route))
}

func accountOf(route backend.Route) account.ID { return account.ID{User: route.User, MCP: route.MCP} }

// Open returns a server that reads its secrets anew at each start.
func (b *Backend) Open(route backend.Route, owner backend.Owner, peer upstream.Peer) upstream.Server {
	return b.open(route, owner, upstream.Config{Session: peer, Shared: owner.Session == ""})
}

// open completes a config. A shared server is opened only if it is not running already.
func (b *Backend) open(route backend.Route, owner backend.Owner, config upstream.Config) upstream.Server {
	name, f := route.MCP, b.family(route.MCP)
	var masks masker
	config.Name, config.CallTimeout, config.PrivatePath = name, time.Duration(route.Catalog.MCPs[name].CallTimeout), true
	config.Launch = func(ctx context.Context) (upstream.Launch, error) { return b.launch(ctx, route, owner.User, &masks) }
	config.Stderr = func(line string) { b.logOutput(name, owner, line) }
	config.Sought = func() *redact.Scanner { return b.Current().Policy.Sought(policy.Decision{}) } // A server may quote any call.
	config.OutputLimit, config.Copies = f.outputLimit, b.copies(route)
	if route.Isolation != catalog.IsolateShared {
		return upstream.OpenMasked(upstream.Open, config, masks.current)
	}
	return f.borrow(route.Digest, config.Session, func(peers upstream.Peer) upstream.Server {
		config.Session, config.Shared, config.Probe = peers, true, false
		return upstream.OpenMasked(upstream.Open, config, masks.current)
	})
}

func (b *Backend) logOutput(mcp string, owner backend.Owner, line string) {
	b.Observer.Log.Info("server output", "mcp", mcp, "line", line)
	if b.Output != nil {
		b.Output(mcp, owner.User, owner.Session, line)
	}
}

// copies are those of one person for a server that is their own: what fails for them must not end another's probe.
func (b *Backend) copies(route backend.Route) *upstream.Copies {
	if route.User == "" {
		return &b.family(route.MCP).copies
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.find(route); e != nil {
		return &e.copies
	}
	return &upstream.Copies{}
}

func (b *Backend) family(mcp string) *family {
	f, known := b.families.Load(mcp)
	if !known {
		f, _ = b.families.LoadOrStore(mcp, &family{
			outputLimit: upstream.NewOutputLimit(), manifests: map[[sha256.Size]byte]weak.Pointer[upstream.Manifest]{},
			connect: sync.OnceValue(func() *manifest.Index { return manifest.NewConnectIndex(mcp) }),
		})
	}
	return f.(*family)
}

// Status is Superseded once anything that shapes the server has changed in the catalog, or its person's account has.
func (b *Backend) Status(route backend.Route) backend.Status {
	now := b.Current()
	if route.Digest != now.LaunchDigests[route.MCP] {
		return backend.Superseded
	}
	if generation, _ := b.generation(now, route); generation != route.Generation {
		return backend.Superseded
	}
	return backend.Current
}

// Quota bounds each user's servers, and keeps all users together from filling the gateway's machine.
func (b *Backend) Quota(route backend.Route, user string) backend.Quota {
	share := budget.Share{Each: b.Processes, All: b.Processes, Few: max(b.Processes/128, 1)}
	return func(load backend.Load) *fault.Error {
		details := fault.Details{MCP: route.MCP, Reason: "capacity"}
		switch {
		case user != "" && load.Servers >= b.Servers:
			return fault.New(fault.UpstreamUnavailable,
				"you have %d servers running in the cloud, which is the limit: close a client, or see `fentaris sessions list`.", b.Servers).With(details)
		case route.Process && !share.Admits(load.Processes, load.AllProcesses):
			return fault.New(fault.UpstreamUnavailable,
				"this gateway runs %d servers of the %d that are its limit, and has no more room for you: close a client, or ask your operator to add a gateway.",
				load.AllProcesses, share.All).With(details)
		}
		return nil
	}
}

// Notice is always "": the cloud runs the newest recipe.
func (*Backend) Notice(backend.Route) string { return "" }
