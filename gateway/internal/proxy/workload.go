package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// workload is one running server, with the sessions that use it. It is the upstream.Peer of what belongs to no call.
type workload struct {
	proxy  *Proxy
	key    workloadKey
	server upstream.Server
	// shared marks a server that several sessions may use, and process one that runs on this machine.
	shared, process bool
	// digest, generation and version are those of the recipe, the device's connection and the catalog at its start.
	digest              string
	generation, version int64
	closed              chan struct{}

	// These are guarded by the pool's lock.
	sessions map[*Session]struct{}
	calls    int
	retired  bool

	// used is set once the server has answered, and so is running.
	used atomic.Bool
	// own holds the lists that this server has given, which may differ from the manifest's. stale marks those that
	// it has said have changed, and reading is held while one is read.
	own     [listCount]atomic.Pointer[table]
	stale   [listCount]atomic.Bool
	reading chan struct{}
	// listed is own with its origin, for the holder of reading.
	listed [listCount]ownList
}

func (p *Proxy) newWorkload(key workloadKey, digest string, v *version, at place) *workload {
	w := &workload{
		proxy: p, key: key, shared: key.session == "", process: v.startsProcess(key), digest: digest, generation: at.route.Generation, version: v.Version,
		closed: make(chan struct{}), sessions: map[*Session]struct{}{}, reading: make(chan struct{}, 1),
	}
	if at.onDevice() {
		at.route.Session, at.route.Subject, at.route.Target = key.session, key.user, key.target
		w.server = p.Fleet.Workload(at.route, w)
	} else {
		w.server = p.openInCloud(v, key.mcp, w, w.shared)
	}
	return w
}

func (w *workload) serves(route edgeproto.Route) bool {
	return route.Digest == w.digest && route.Generation == w.generation
}

func (w *workload) call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	reply, err := w.server.Call(ctx, request)
	if err == nil && !w.used.Swap(true) {
		w.proxy.Observer.Detail("workload.started", slog.String("mcp", w.key.mcp), slog.String("target", w.key.target))
	}
	return reply, err
}

// table returns the server's own list if it has given one, and otherwise the manifest's.
func (w *workload) table(l list, manifest *offer) *table {
	return cmp.Or(w.own[l].Load(), manifest.tables[l])
}

// refresh reads a list from the server, if it has changed or when forced.
func (w *workload) refresh(ctx context.Context, l list, client *upstream.Client, force bool) error {
	_, err := w.read(ctx, l, client, func(ownList) bool { return force })
	return err
}

// vouchedList returns a list for a lock to judge one name in, and the incarnation that it is true of. A server that can
// be replaced unnoticed is asked for every call, though calls that wait together share an answer.
func (w *workload) vouchedList(ctx context.Context, l list, client *upstream.Client, name string) (*table, upstream.Incarnation, error) {
	asked := time.Now()
	listed, err := w.read(ctx, l, client, func(last ownList) bool {
		return last.table == nil || (last.of == upstream.Untracked || last.byName[name] == nil) && !last.asked.After(asked)
	})
	return listed.table, listed.of, err
}

// ownList is a list as one incarnation of the server gave it, when it was asked.
type ownList struct {
	*table
	of    upstream.Incarnation
	asked time.Time
}

// read returns a list, and first asks the server for it if it has changed or is outdated.
func (w *workload) read(ctx context.Context, l list, client *upstream.Client, outdated func(ownList) bool) (ownList, error) {
	select {
	case w.reading <- struct{}{}:
		defer func() { <-w.reading }()
	case <-ctx.Done():
		return ownList{}, ctx.Err()
	}
	if !w.stale[l].Swap(false) && !outdated(w.listed[l]) {
		return w.listed[l], nil
	}
	asked := time.Now()
	items, of, err := upstream.ListIncarnation(ctx, w.server, client, lists[l].method)
	if err != nil {
		w.stale[l].Store(true)
		// Only the list was asked for: the call that waits for it has not been sent.
		failure := *fault.From(err, fault.UpstreamUnavailable)
		failure.Details.Indeterminate = false
		return ownList{}, &failure
	}
	w.used.Store(true)
	w.listed[l] = ownList{newTable(w.key.mcp, l, items), of, asked}
	w.own[l].Store(w.listed[l].table)
	return w.listed[l], nil
}

// forgetLists has each list read again before its next use, since the server that gave them has been replaced.
func (w *workload) forgetLists() {
	for l := range listCount {
		w.stale[l].Store(true)
	}
}

// refreshBriefly is refresh for a caller that can do with the last list. It reports whether the list is current.
func (w *workload) refreshBriefly(ctx context.Context, l list, client *upstream.Client, force bool) bool {
	ctx, cancel := context.WithTimeout(ctx, w.proxy.Limits.List)
	defer cancel()
	return w.refresh(ctx, l, client, force) == nil
}

// tell subscribes or unsubscribes, in the background, all that a session watches on this MCP. So a subscription
// follows its session to a new workload. The caller holds the pool's lock.
func (w *workload) tell(s *Session, method string) {
	uris, client := s.subscribedTo(w.key.mcp)
	if len(uris) == 0 {
		return
	}
	w.calls++
	go func() {
		defer w.release()
		ctx, cancel := context.WithTimeout(w.proxy.ctx, time.Minute)
		defer cancel()
		for _, uri := range uris {
			w.sendURI(ctx, method, uri, client)
		}
	}()
}

func (w *workload) sendURI(ctx context.Context, method, uri string, client *upstream.Client) {
	// No request waits for this. The gateway itself drops the updates that no one wants.
	_, _ = w.server.Call(ctx, upstream.Request{Method: method, Params: uriParams(uri), Client: client})
}

func uriParams(uri string) jsontext.Value {
	return mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(uri)})
}

// Notify implements upstream.Peer.
func (w *workload) Notify(method string, params jsontext.Value) {
	changed := false
	for l := range listCount {
		if lists[l].changed == method {
			w.stale[l].Store(true)
			w.used.Store(true)
			changed = true
		}
	}
	for _, s := range w.proxy.pool.sessionsOf(w) {
		switch {
		case changed:
			s.listChanged(w.key.mcp, method)
		case method == mcpwire.NotifyResourceUpdated:
			s.resourceUpdated(w.key.mcp, params)
		case !w.shared && (method != mcpwire.NotifyMessage || wantsLog(s.client.Load(), params)):
			s.notify(method, params)
		}
	}
}

// Ask implements upstream.Peer.
func (w *workload) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	if sessions := w.proxy.pool.sessionsOf(w); !w.shared && len(sessions) == 1 {
		return sessions[0].askOutsideCall(ctx, method, params)
	}
	return cannotAnswer(method), nil
}
