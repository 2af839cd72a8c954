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
	shared bool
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
}

func (p *Proxy) newWorkload(key workloadKey, digest string, v *version, at place) *workload {
	w := &workload{
		proxy: p, key: key, shared: key.session == "", digest: digest, generation: at.route.Generation, version: v.Version,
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
	select {
	case w.reading <- struct{}{}:
		defer func() { <-w.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !w.stale[l].Swap(false) && !force {
		return nil
	}
	items, err := upstream.List(ctx, w.server, client, lists[l].method)
	if err != nil {
		w.stale[l].Store(true)
		// Only the list was asked for: the call that waits for it has not been sent.
		failure := *fault.From(err, fault.UpstreamUnavailable)
		failure.Details.Indeterminate = false
		return &failure
	}
	w.used.Store(true)
	w.own[l].Store(newTable(w.key.mcp, l, items))
	return nil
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
