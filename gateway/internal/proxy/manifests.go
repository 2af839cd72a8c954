package proxy

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// cloudManifests holds what each cloud server offers, so that listing starts no process for a session. A server is
// probed when someone first wants it, and not before: an MCP that only devices run never starts here.
type cloudManifests struct {
	mu    sync.Mutex
	byMCP map[string]*cloudManifest
}

type cloudManifest struct {
	digest  string
	version int64
	ctx     context.Context
	drop    context.CancelFunc

	offer atomic.Pointer[offer]

	// The rest is guarded by the lock of cloudManifests.
	err error
	// probing is closed when the probe in flight ends. began is when the last began, and due when the next may.
	probing    chan struct{}
	began, due time.Time
	failures   int
	// changed is set when the server says that the probe in flight may already be out of date.
	changed bool
	// unwatch closes the connection on which an HTTP server would say so.
	unwatch context.CancelFunc
}

// eagerness says what a reader of manifests is prepared to do for them.
type eagerness int

const (
	// cached takes what is there, and starts nothing.
	cached eagerness = iota
	// probed starts a probe where there is no manifest, and does not wait for it.
	probed
	// awaited also renews an old manifest, and waits a short while for a first one.
	awaited
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// cloudManifest returns the entry of an MCP, and the end of the probe in flight, if there is one.
func (p *Proxy) cloudManifest(v *version, mcp string, how eagerness) (m *cloudManifest, probing <-chan struct{}, began time.Time) {
	p.cloud.mu.Lock()
	defer p.cloud.mu.Unlock()
	if m = p.cloud.byMCP[mcp]; m == nil || m.digest != v.launches[mcp] && m.version <= v.Version {
		if m != nil {
			m.drop()
		}
		m = &cloudManifest{digest: v.launches[mcp], version: v.Version}
		m.ctx, m.drop = context.WithCancel(p.ctx)
		p.cloud.byMCP[mcp] = m
	}
	wanted := how == awaited || how == probed && m.offer.Load() == nil
	if wanted && m.digest == v.launches[mcp] && m.probing == nil && !time.Now().Before(m.due) {
		p.startProbe(v, mcp, m)
	}
	return m, m.probing, m.began
}

// startProbe reads a manifest in the background. The caller holds the lock.
func (p *Proxy) startProbe(v *version, mcp string, m *cloudManifest) {
	if m.ctx.Err() != nil {
		return
	}
	done := make(chan struct{})
	if m.probing, m.changed = done, false; m.failures == 0 {
		m.began = time.Now() // A list waits for a server once, and not again at each retry.
	}
	if m.unwatch != nil {
		m.unwatch()
	}
	ctx, unwatch := context.WithCancel(m.ctx)
	m.unwatch = unwatch
	p.tasks.Go(func() {
		defer unwatch()
		remote := v.Catalog.MCPs[mcp].Recipe.HTTP != nil
		var watcher upstream.Peer
		if remote {
			watcher = manifestWatcher{p, v, mcp, m}
		}
		server := p.openInCloud(v, mcp, watcher, false)
		manifest, err := upstream.Probe(ctx, server)
		if !remote || err != nil {
			// Some servers can run only once, so this one ends before a session's starts.
			_ = server.Close() // Nothing more can be done about a process that will not end.
		}
		p.endProbe(v, mcp, m, manifest, err)
		close(done)
		if remote && err == nil {
			<-ctx.Done()
			_ = server.Close() // The server forgets the session by itself.
		}
	})
}

func (p *Proxy) endProbe(v *version, mcp string, m *cloudManifest, manifest *upstream.Manifest, err error) {
	if err == nil {
		m.offer.Store(p.newOffer(mcp, manifest))
	} else if m.ctx.Err() == nil {
		p.Observer.Warn("server.unavailable", slog.String("mcp", mcp), slog.Any("error", err))
	}
	p.cloud.mu.Lock()
	defer p.cloud.mu.Unlock()
	if m.probing, m.err = nil, nil; err != nil {
		// No caller's request was sent.
		failure := *fault.From(err, fault.UpstreamUnavailable)
		failure.Details.Indeterminate, failure.Details.MCP, failure.Details.Target = false, mcp, catalog.Cloud
		m.err, m.due = &failure, time.Now().Add(min(firstRetry<<min(m.failures, 10), lastRetry))
		m.failures++
		return
	}
	m.failures, m.due = 0, time.Now().Add(p.Limits.Manifest)
	if m.changed {
		m.due = time.Now()
	}
	p.lists.raise()
}

// awaitCloudOffer returns what a cloud server offers, and waits for as long as its first start takes.
func (p *Proxy) awaitCloudOffer(ctx context.Context, v *version, mcp string) (*offer, error) {
	for {
		m, probing, _ := p.cloudManifest(v, mcp, probed)
		if offered := m.offer.Load(); offered != nil {
			return offered, nil
		}
		if probing != nil {
			select {
			case <-probing:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if offered := m.offer.Load(); offered != nil {
			return offered, nil
		}
		if err := p.cloud.problem(mcp); err != nil && m.ctx.Err() == nil {
			return nil, err
		}
		// The recipe changed while the call waited.
		if v = p.current(); p.ctx.Err() != nil || v.Catalog.MCPs[mcp] == nil {
			return nil, fault.New(fault.UpstreamUnavailable, "%s was stopped before it had started: list the tools again.", mcp)
		}
	}
}

// problem returns why the last probe of an MCP failed, or nil.
func (c *cloudManifests) problem(mcp string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.byMCP[mcp]; m != nil {
		return m.err
	}
	return nil
}

// failing returns the MCPs whose last probe failed, sorted, and whether it is time to try one of them again.
func (c *cloudManifests) failing(now time.Time) (mcps []string, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for mcp, m := range c.byMCP {
		if m.err != nil {
			mcps, due = append(mcps, mcp), due || m.probing == nil && m.offer.Load() == nil && now.After(m.due)
		}
	}
	slices.Sort(mcps)
	return mcps, due
}

func (c *cloudManifests) retain(keep func(mcp string, m *cloudManifest) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for mcp, m := range c.byMCP {
		if !keep(mcp, m) {
			m.drop()
			delete(c.byMCP, mcp)
		}
	}
}

// expire makes the next awaited reading of the manifests probe again.
func (c *cloudManifests) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.byMCP {
		m.due = time.Time{}
	}
}

// manifestWatcher hears an HTTP server say that a list has changed. Unlike a process, that server is everyone's.
type manifestWatcher struct {
	proxy    *Proxy
	version  *version
	mcp      string
	manifest *cloudManifest
}

func (w manifestWatcher) Notify(method string, _ jsontext.Value) {
	if !strings.HasSuffix(method, "/list_changed") {
		return
	}
	w.proxy.cloud.mu.Lock()
	defer w.proxy.cloud.mu.Unlock()
	if w.manifest.changed = true; w.manifest.probing == nil {
		w.proxy.startProbe(w.version, w.mcp, w.manifest)
	}
}

func (manifestWatcher) Ask(_ context.Context, method string, _ jsontext.Value) (upstream.Reply, error) {
	return cannotAnswer(method), nil
}
