package cloud

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// entry is what is known of one server's manifest.
type entry struct {
	route backend.Route
	ctx   context.Context
	drop  context.CancelFunc
	index atomic.Pointer[manifest.Index]
	// listed is what the index was made of.
	listed atomic.Pointer[upstream.Manifest]
	// toolsChanged has a probe that is busy with another list read the tools again.
	toolsChanged syncs.Signal
	// copies are those of a server that is one person's own.
	copies upstream.Copies

	// The rest is guarded by the Backend's lock.
	err error
	// probing is nil unless a probe is in flight. It is closed, and replaced, when that has read something or ends.
	probing chan struct{}
	// began is when the first probe, or the first after a success, began, and due when the next may.
	began, due time.Time
	failures   int
	// noticed is set once Sweep has seen that a retry is due.
	noticed bool
	// sessions is how many an HTTP server takes at a time, and unwatch closes the one that the last probe kept.
	sessions sessions
	unwatch  context.CancelFunc
}

// awaitsOwner reports whether the server refused a person's account at the last probe. Only that person's own request
// tries it again, since a wrong password that is sent unasked can lock them out.
func (e *entry) awaitsOwner() bool { return account.HasLink(e.err) }

// Sources waits only while a server's first probe is young.
func (b *Backend) Sources(ctx context.Context, v live.Viewer, _ string, mcps []string, effort backend.Effort) []backend.Source {
	sources := make([]backend.Source, len(mcps))
	list, awaited := effort.Awaits()
	for i, mcp := range mcps { // All start before any is waited for.
		var err error
		if sources[i].Route, err = b.Route(v, mcp); err == nil {
			e, _ := b.entry(sources[i].Route, effort)
			if index := e.index.Load(); index != nil && index.HasTools() && (!awaited || hasEnded(list)(index)) {
				sources[i].Index = index
			}
		}
	}
	for i, mcp := range mcps {
		if sources[i].Index == nil {
			sources[i] = b.awaitSource(ctx, v, mcp, effort)
		}
	}
	return slices.DeleteFunc(sources, func(s backend.Source) bool { return s.Index == nil })
}

// awaitSource gives the tool that connects an account in place of a manifest that needs one.
func (b *Backend) awaitSource(ctx context.Context, v live.Viewer, mcp string, effort backend.Effort) backend.Source {
	var index *manifest.Index
	route, err := b.Route(v, mcp)
	if err == nil {
		index = b.listed(ctx, route, effort)
	}
	if route.User != "" && (index == nil || index.Tables[manifest.Tools].Unread) && account.HasLink(cmp.Or(err, b.Failure(route))) {
		index = b.family(mcp).connect()
	}
	return backend.Source{Route: route, Index: index}
}

func (b *Backend) listed(ctx context.Context, route backend.Route, effort backend.Effort) *manifest.Index {
	e, began := b.entry(route, backend.Cached)
	if list, awaited := effort.Awaits(); awaited && !hasEnded(list)(e.index.Load()) {
		young, cancel := context.WithDeadline(ctx, began.Add(b.ListWait))
		defer cancel()
		b.await(young, e, hasEnded(list))
	}
	return e.index.Load()
}

// hasEnded tells whether an index has a list, or will not get it soon.
func hasEnded(l manifest.List) func(*manifest.Index) bool {
	return func(index *manifest.Index) bool {
		return index != nil && (!index.Tables[l].Pending || !index.Tables[l].Unread)
	}
}

// Manifest waits for as long as the server's first start takes. Only a call to a tool waits for its list: any other
// goes ahead, and asks the server itself.
func (b *Backend) Manifest(ctx context.Context, route backend.Route, needed manifest.List) (*manifest.Index, error) {
	serves := func(index *manifest.Index) bool {
		return index != nil && (needed != manifest.Tools || !index.Tables[manifest.Tools].Unread)
	}
	for {
		e, _ := b.entry(route, backend.Probed)
		if !serves(e.index.Load()) {
			e, _ = b.entry(route, backend.Awaited)
			b.await(ctx, e, serves)
		}
		if index := e.index.Load(); serves(index) {
			return index, nil
		}
		b.mu.Lock()
		err, closed := e.err, b.closed
		b.mu.Unlock()
		if ctx.Err() != nil || err != nil && e.ctx.Err() == nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		if index := e.index.Load(); index != nil && e.ctx.Err() == nil {
			return index, nil // The probe made way for a running copy, which is asked in its place.
		}
		// The recipe or the account changed while the call waited.
		now := b.Current()
		if closed || now.Catalog.MCPs[route.MCP] == nil {
			return nil, fault.New(fault.UpstreamUnavailable, "%s was stopped before it had started: list the tools again.", route.MCP)
		}
		if route, err = b.Route(live.Viewer{Snapshot: now, Subject: catalog.Subject{ID: route.User}}, route.MCP); err != nil {
			return nil, err
		}
	}
}

// Reread reads a manifest again, however new it is, and waits until enough of it has been read, or ctx ends.
func (b *Backend) Reread(ctx context.Context, route backend.Route, enough func(*manifest.Index) bool) {
	e, _ := b.entry(route, backend.Cached)
	for ctx.Err() == nil {
		b.mu.Lock()
		old, inFlight := e.index.Load(), e.probing != nil
		if e.due = (time.Time{}); inFlight {
			e.toolsChanged.Raise() // That probe may have asked for them already.
		}
		b.mu.Unlock()
		b.entry(route, backend.Awaited)
		b.await(ctx, e, func(index *manifest.Index) bool { return index != nil && index != old && enough(index) })
		if heard := len(e.toolsChanged) == 0; heard || !inFlight {
			return
		}
	}
}

// await returns when there is an index that will do, when no probe is in flight, or when ctx ends.
func (b *Backend) await(ctx context.Context, e *entry, willDo func(*manifest.Index) bool) {
	for ctx.Err() == nil {
		b.mu.Lock()
		probing := e.probing
		b.mu.Unlock()
		if probing == nil || willDo(e.index.Load()) {
			return
		}
		select {
		case <-probing:
		case <-ctx.Done():
		}
	}
}

// entry returns that of a route's server, and starts a probe if the effort calls for one.
func (b *Backend) entry(route backend.Route, effort backend.Effort) (e *entry, began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e = b.find(route); e == nil || route.Replaces(&e.route) {
		if e != nil {
			e.drop()
		}
		e = &entry{route: route, toolsChanged: syncs.NewSignal(), unwatch: func() {}}
		e.ctx, e.drop = context.WithCancel(context.Background())
		b.keep(e)
	}
	index := e.index.Load()
	wanted := effort >= backend.Awaited || effort == backend.Probed && !e.awaitsOwner() && (index == nil || index.Tables[manifest.Tools].Unread)
	if wanted && !b.closed && e.route.Digest == route.Digest && e.probing == nil && !time.Now().Before(e.due) {
		if e.probing, e.noticed = make(chan struct{}), false; e.failures == 0 {
			e.began = time.Now() // A list waits for a server once, and not again at each retry.
		}
		ctx, unwatch := context.WithCancel(e.ctx)
		p := &probe{Backend: b, entry: e, sessions: e.sessions, unwatch: unwatch, unwatchLast: e.unwatch}
		e.unwatch = unwatch
		b.probes.Go(func() { p.run(ctx) })
	}
	return e, e.began
}

// find returns the entry that a route would use, or nil. The caller holds the lock, as for keep and entries.
func (b *Backend) find(route backend.Route) *entry {
	if route.User == "" {
		return b.manifests[route.MCP]
	}
	e, _ := b.personal.Get(accountOf(route))
	return e
}

func (b *Backend) keep(e *entry) {
	if e.route.User == "" {
		b.manifests[e.route.MCP] = e
	} else {
		b.personal.Add(accountOf(e.route), e)
	}
}

func (b *Backend) entries() []*entry {
	return slices.AppendSeq(b.personal.Values(), maps.Values(b.manifests))
}

// Failure returns why the last probe along a route failed, or nil.
func (b *Backend) Failure(route backend.Route) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.find(route); e != nil && e.route.Generation == route.Generation {
		return e.err
	}
	return nil
}

// Sweep raises Changed, once for each failed probe, when it is time to try again.
func (b *Backend) Sweep(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries() {
		if e.err != nil && !e.awaitsOwner() && e.probing == nil && !e.noticed && now.After(e.due) {
			e.noticed = true
			b.Changed.Raise()
		}
	}
}

// Prune forgets the manifests of the servers that a snapshot has changed or removed.
func (b *Backend) Prune(now *live.Snapshot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries() {
		switch mcp := e.route.MCP; {
		case e.route.Digest == now.LaunchDigests[mcp] || e.route.Version > now.Version:
		case e.route.User != "":
			b.personal.Remove(accountOf(e.route))
		default:
			e.drop()
			delete(b.manifests, mcp)
		}
	}
}
