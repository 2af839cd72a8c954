package workload

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Workload is one running server. It is the upstream.Peer of what belongs to no call.
type Workload struct {
	// Route is the one that it was started for.
	backend.Route
	// Closed is closed when the server has ended.
	Closed chan struct{}
	pool   *Pool
	key    key
	server func() upstream.Server

	// These are guarded by the pool's lock.
	holders map[*Holder]struct{}
	calls   int
	retired bool

	// used is set once the server has answered, and so is running.
	used atomic.Bool
	// own holds the lists that this server has given, which may differ from the manifest's. stale marks those that
	// it has said have changed. Each has its own turn to be read, so that a slow one holds up no other.
	own     [manifest.ListCount]atomic.Pointer[ownList]
	stale   [manifest.ListCount]atomic.Bool
	reading [manifest.ListCount]chan struct{}
	// slow marks those that last took too long to wait for, and background those that are being read for that reason.
	slow, background [manifest.ListCount]atomic.Bool
}

// ownList is a list as one incarnation of the server gave it, when it was asked.
type ownList struct {
	items []upstream.Item
	table *manifest.Table
	of    upstream.Incarnation
	asked time.Time
}

func sameItem(a, b upstream.Item) bool {
	return a.Name == b.Name && bytes.Equal(a.Definition, b.Definition)
}

func (p *Pool) newWorkload(k key, route backend.Route) *Workload {
	w := &Workload{Route: route, Closed: make(chan struct{}), pool: p, key: k, holders: map[*Holder]struct{}{}}
	for l := range w.reading {
		w.reading[l] = make(chan struct{}, 1)
	}
	w.server = sync.OnceValue(func() upstream.Server { return w.Backend.Open(w.Route, k.owner, w) })
	return w
}

func (w *Workload) close() {
	defer w.pool.closing.Done()
	if err := w.server().Close(); err != nil {
		w.pool.observer.Warn("workload.not_stopped", slog.String("mcp", w.MCP), slog.Any("error", err))
	}
	close(w.Closed)
	w.pool.observer.Detail("workload.stopped", slog.String("mcp", w.MCP), slog.String("target", w.Target))
}

// Shared reports whether it may have several holders.
func (w *Workload) Shared() bool { return w.key.owner.Session == "" }

// Hold keeps a workload that the caller has acquired for one more Release.
func (w *Workload) Hold() {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	w.calls++
}

// Release undoes Acquire or Hold.
func (w *Workload) Release() {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	w.calls--
	w.pool.closeIfIdle(w)
}

// Call sends a request.
func (w *Workload) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	reply, err := w.server().Call(ctx, request)
	if err == nil && !w.used.Swap(true) {
		w.pool.observer.Detail("workload.started", slog.String("mcp", w.MCP), slog.String("target", w.Target))
	}
	return reply, err
}

// Send sends a request whose answer does not matter, since the gateway itself drops what no client wants.
func (w *Workload) Send(ctx context.Context, method string, param mcpwire.Member, client *upstream.Client) {
	_, _ = w.server().Call(ctx, upstream.Request{Method: method, Params: mcpwire.Object(param), Client: client})
}

// SendURI is Send for a subscription.
func (w *Workload) SendURI(ctx context.Context, method, uri string, client *upstream.Client) {
	w.Send(ctx, method, mcpwire.Member{Name: "uri", Value: mcpwire.Quote(uri)}, client)
}

// RootsChanged passes on a client's word, unless other clients share the server.
func (w *Workload) RootsChanged() {
	if !w.Shared() {
		w.server().Notify(mcpwire.NotifyRootsChanged, nil) // It has nothing to say, and each server would get a copy.
	}
}

// Listed returns the last list that the server has given, or nil.
func (w *Workload) Listed(l manifest.List) *manifest.Table {
	if own := w.own[l].Load(); own != nil {
		return own.table
	}
	return nil
}

// IsLive reports whether the server has answered, and is what a new one would be.
func (w *Workload) IsLive() bool {
	return w.used.Load() && w.Backend.Status(w.Route) == backend.Current
}

// Find looks a name up in the server's own list, or else in the manifest's. Before it gives up, it asks a server that
// is running. Only if neither list has been read can it fail.
func (w *Workload) Find(ctx context.Context, l manifest.List, name string, index *manifest.Index, client *upstream.Client) (*manifest.Item, error) {
	known := cmp.Or(w.Listed(l), index.Tables[l])
	if known.Unread {
		found, _, err := w.FindFresh(ctx, l, name, client)
		return found, err
	}
	found := known.Find(name)
	if found == nil && w.used.Load() {
		_ = w.readBriefly(ctx, l, client, true) // The last list serves.
		found = w.Listed(l).Find(name)
	}
	return found, nil
}

// FindFresh looks a name up for a lock to judge, and returns the incarnation that the answer is true of. A server that can
// be replaced unnoticed is asked for every call, though calls that wait together share an answer.
func (w *Workload) FindFresh(ctx context.Context, l manifest.List, name string, client *upstream.Client) (*manifest.Item, upstream.Incarnation, error) {
	asked := time.Now()
	own, err := w.read(ctx, l, client, func(last *ownList) bool {
		// Few servers announce changes to their templates.
		return last == nil || l == manifest.Templates || (last.of == upstream.Untracked || last.table.Find(name) == nil) && !last.asked.After(asked)
	})
	if err != nil {
		return nil, 0, err
	}
	return own.table.Find(name), own.of, nil
}

// Refresh reads a list from the server, if it has changed or when forced. It waits briefly, and leaves the last list
// if it fails. A list that has taken longer is read in the background from then on, so that it holds up no other server's.
func (w *Workload) Refresh(ctx context.Context, l manifest.List, client *upstream.Client, force bool) {
	if !w.slow[l].Load() && w.readBriefly(ctx, l, client, force) {
		return
	}
	if w.slow[l].Store(true); !w.background[l].Swap(true) {
		go w.readSlowly(l, client, force)
	}
}

// recheckAge is how long a list that lacks a name is believed.
const recheckAge = 5 * time.Second

// Recheck is Refresh for a name that a list lacks, since a server may add to it without a word. However many names are
// missed, it asks the server once in a while.
func (w *Workload) Recheck(ctx context.Context, l manifest.List, client *upstream.Client) {
	own := w.own[l].Load()
	w.Refresh(ctx, l, client, own == nil || time.Since(own.asked) > recheckAge)
}

// readBriefly reports whether the server answered in time, or the caller left.
func (w *Workload) readBriefly(ctx context.Context, l manifest.List, client *upstream.Client, force bool) (inTime bool) {
	brief, cancel := context.WithTimeout(ctx, w.pool.listWait)
	defer cancel()
	_, err := w.read(brief, l, client, func(*ownList) bool { return force })
	return err == nil || brief.Err() == nil || ctx.Err() != nil
}

// maxSlowRead bounds a list that is read in the background. It also ends with its server.
const maxSlowRead = 5 * time.Minute

func (w *Workload) readSlowly(l manifest.List, client *upstream.Client, force bool) {
	defer w.background[l].Store(false)
	ctx, cancel := context.WithTimeout(w.pool.ctx, maxSlowRead)
	defer cancel()
	last, began := w.own[l].Load(), time.Now()
	own, err := w.read(ctx, l, client, func(*ownList) bool { return force })
	if err != nil || own == last {
		return
	}
	w.slow[l].Store(time.Since(began) > w.pool.listWait)
	// Clients list again when they are told, and resources are then read again, so telling them of as many would never end.
	if last == nil || l != manifest.Resources || len(last.table.Items) != len(own.table.Items) {
		for _, h := range w.allHolders() {
			h.receiver.Notify(w, manifest.Lists[l].Changed, nil)
		}
	}
}

// read returns a list, and first asks the server for it if it has changed or is outdated.
func (w *Workload) read(ctx context.Context, l manifest.List, client *upstream.Client, outdated func(*ownList) bool) (*ownList, error) {
	select {
	case w.reading[l] <- struct{}{}:
		defer func() { <-w.reading[l] }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if stale, last := w.stale[l].Swap(false), w.own[l].Load(); !stale && !outdated(last) {
		return last, nil
	}
	asked := time.Now()
	items, of, err := upstream.ListIncarnation(ctx, w.server(), client, manifest.Lists[l].Method)
	// The start of a list must not take the place of a whole one. A private list is in no manifest.
	if err == nil && ctx.Err() != nil {
		if err = ctx.Err(); w.Private && l == manifest.Resources {
			w.own[l].CompareAndSwap(nil, &ownList{items, manifest.NewTable(w.MCP, l, items), of, asked})
			w.used.Store(true)
		}
	}
	if err != nil {
		w.stale[l].Store(true)
		return nil, fault.From(err, fault.UpstreamUnavailable)
	}
	own := &ownList{of: of, asked: asked}
	if last := w.own[l].Load(); last != nil && slices.EqualFunc(last.items, items, sameItem) {
		own.items, own.table = last.items, last.table // So all that was made of it holds.
	} else {
		own.items, own.table = items, manifest.NewTable(w.MCP, l, items)
	}
	w.own[l].Store(own)
	w.used.Store(true)
	return own, nil
}

// ForgetLists has each list read again before its next use, since the server that gave them has been replaced.
func (w *Workload) ForgetLists() {
	for l := range manifest.ListCount {
		w.stale[l].Store(true)
	}
}

func (w *Workload) allHolders() []*Holder {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	return slices.Collect(maps.Keys(w.holders))
}

// Notify implements upstream.Peer.
func (w *Workload) Notify(method string, params jsontext.Value) {
	for l, list := range manifest.Lists {
		if list.Changed == method {
			w.stale[l].Store(true)
			w.used.Store(true)
		}
	}
	for _, h := range w.allHolders() {
		h.receiver.Notify(w, method, params)
	}
}

// Ask implements upstream.Peer.
func (w *Workload) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	if holders := w.allHolders(); !w.Shared() && len(holders) == 1 {
		return holders[0].receiver.Ask(ctx, w, method, params)
	}
	return backend.CannotAnswer(method), nil
}
