package proxy

import (
	"context"
	"log/slog"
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
	// noticed is set once the sweep has seen that a retry is due.
	noticed bool
	// unwatch closes the connection on which an HTTP server says that its lists have changed.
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
	if m.probing, m.noticed = done, false; m.failures == 0 {
		m.began = time.Now() // A list waits for a server once, and not again at each retry.
	}
	if m.unwatch != nil {
		m.unwatch()
	}
	ctx, unwatch := context.WithCancel(m.ctx)
	m.unwatch = unwatch
	p.tasks.Go(func() {
		defer unwatch()
		changes := listChanges{newSignal()}
		server := p.openInCloud(v, mcp, changes, false)
		manifest, err := upstream.Probe(ctx, server)
		// Unlike a process, an HTTP server is everyone's, so what it says of its lists holds for every session.
		watched := err == nil && v.Catalog.MCPs[mcp].Recipe.HTTP != nil
		if !watched {
			// Some servers can run only once, so this one ends before a session's starts.
			_ = server.Close() // Nothing more can be done about a process that will not end.
		}
		p.endProbe(mcp, m, manifest, err)
		close(done)
		if !watched {
			return
		}
		changes.serve(ctx, listSettling, func() {
			if manifest, err := upstream.Probe(ctx, server); err == nil {
				m.offer.Store(p.newOffer(mcp, manifest))
				p.lists.raise()
			}
		})
		_ = server.Close() // The server forgets the session by itself.
	})
}

func (p *Proxy) endProbe(mcp string, m *cloudManifest, manifest *upstream.Manifest, err error) {
	if err == nil {
		m.offer.Store(p.newOffer(mcp, manifest))
	} else if m.ctx.Err() == nil {
		p.Observer.Warn("server.unavailable", slog.String("mcp", mcp), slog.Any("error", fault.From(err, fault.UpstreamUnavailable).Disclosed()))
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

// failing counts the MCPs whose last probe failed.
func (c *cloudManifests) failing() (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.byMCP {
		if m.err != nil {
			count++
		}
	}
	return count
}

// becameDue reports, once for each failed probe, that it is time to try again.
func (c *cloudManifests) becameDue(now time.Time) (due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.byMCP {
		if m.err != nil && m.probing == nil && !m.noticed && now.After(m.due) {
			m.noticed, due = true, true
		}
	}
	return due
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

// listChanges is the upstream.Peer of a probe. It is raised when the server says that a list has changed.
type listChanges struct{ signal }

func (c listChanges) Notify(method string, _ jsontext.Value) {
	if strings.HasSuffix(method, "/list_changed") {
		c.raise()
	}
}

func (listChanges) Ask(_ context.Context, method string, _ jsontext.Value) (upstream.Reply, error) {
	return cannotAnswer(method), nil
}
