package cloud

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// settling is the least time between two readings that a server has asked for.
	settling = 100 * time.Millisecond
	// secondSessionWait is how long a server may keep a second session waiting before it is taken to allow only one.
	secondSessionWait = 2 * time.Second
)

// sessions is how many an HTTP server takes at a time.
type sessions int

const (
	uncounted sessions = iota
	one
	several
)

// probe is one reading of a manifest. Over HTTP it then stays, to hear of changes.
type probe struct {
	*Backend
	entry    *entry
	sessions sessions
	// unwatch ends this probe, and unwatchLast the one before.
	unwatch, unwatchLast func()
}

func (p *probe) run(ctx context.Context) {
	route, changes := p.entry.route, listChanges{syncs.NewSignal(), p.entry.toolsChanged}
	shared := route.Isolation == catalog.IsolateShared
	if p.sessions == one && !shared && p.copies(route).Occupied(ctx) {
		p.end(nil, nil) // Some servers give a new session the place of the old.
		return
	}
	config := upstream.Config{Session: changes, Probe: true}
	// There may be thousands of people, so no one's own server is watched. Those who use it hear from their workloads.
	personal := route.User != ""
	if personal {
		config.Session = nil
		defer p.unwatch()
	}
	if personal && route.Process {
		defer p.takeTurn(ctx)()
	}
	server := p.open(route, backend.Owner{User: route.User}, config)
	p.unwatchLast()
	listed, err := p.read(ctx, server)
	if err == nil && !route.Process && p.sessions != several {
		p.sessions = p.countSessions(ctx, server)
	}
	// A server that may take no other must be free before anyone is told its tools. A shared one is lent instead.
	if err != nil || route.Process || personal || p.sessions == one && !shared {
		_ = server.Close() // Nothing more can be done about a process that will not end.
		p.end(listed, err)
		return
	}
	if lent, ok := server.(*loan); ok && p.sessions == several {
		lent.withdraw(false) // A workload greets the server in its first caller's era.
	}
	p.end(listed, nil)
	p.watch(ctx, server, changes)
	_ = server.Close() // The server forgets the session by itself.
}

// watch follows an HTTP server's lists. Unlike a process it is everyone's, so what it says of them holds for every session.
func (p *probe) watch(ctx context.Context, server upstream.Server, changes listChanges) {
	needless := 0
	changes.any.Serve(ctx, settling, func() {
		last := p.entry.listed.Load()
		listed, _ := p.prober(p.publish).Probe(ctx, server)
		if ctx.Err() != nil {
			return
		}
		if listed != nil && !reflect.DeepEqual(listed, last) {
			needless = 0
			p.publish(listed)
			return
		}
		// Some servers announce a change whenever they are listed.
		select {
		case <-time.After(syncs.Backoff(settling, lastRetry, needless)):
		case <-ctx.Done():
		}
		needless++
	})
}

func (p *probe) prober(early func(*upstream.Manifest)) upstream.Prober {
	select {
	case <-p.entry.toolsChanged: // They are about to be read.
	default:
	}
	return upstream.Prober{Last: p.entry.listed.Load(), Early: early, ToolsChanged: p.entry.toolsChanged}
}

// read tells of the server's health as soon as its tools are known.
func (p *probe) read(ctx context.Context, server upstream.Server) (*upstream.Manifest, error) {
	ended, told := p.Probing(p.entry.route), false
	listed, err := p.prober(func(early *upstream.Manifest) {
		if early = p.share(early); !told && p.Indexer.Of(p.entry.route.MCP, early).HasTools() {
			told = true
			ended(nil)
		}
		p.publish(early)
	}).Probe(ctx, server)
	switch {
	case p.madeWay(err):
		ended(&fault.Error{Details: fault.Details{Reason: "cancelled"}})
	case !told || err != nil:
		ended(err)
	}
	return p.share(listed), err
}

// share keeps one copy of a manifest that many people are given. Resources that come from no one's data are no one's.
func (p *probe) share(listed *upstream.Manifest) *upstream.Manifest {
	switch route := p.entry.route; {
	case route.User != "":
		return p.family(route.MCP).intern(listed)
	case route.Private && listed != nil && len(listed.Resources) > 0:
		general := *listed
		general.Resources = nil
		return &general
	}
	return listed
}

// madeWay reports whether a probe failed only because a copy is running, which then goes on with the manifest it had.
// No session is in the way at a server that has taken several.
func (p *probe) madeWay(err error) bool {
	if !upstream.MadeWay(err) || p.entry.index.Load() == nil {
		return false
	}
	return p.sessions != several || fault.From(err, "").Details.Reason != "in_use"
}

// countSessions opens a second session, and sees whether both then work. Many servers of the older transport do not survive
// that, and a shared one never needs it.
func (p *probe) countSessions(ctx context.Context, first upstream.Server) sessions {
	ctx, cancel := context.WithTimeout(ctx, secondSessionWait)
	defer cancel()
	greeted, err := first.Call(ctx, upstream.Request{Method: mcpwire.MethodDiscover})
	if err == nil && greeted.Incarnation == upstream.Untracked {
		return several // It has no sessions.
	}
	route := p.entry.route
	if route.Isolation == catalog.IsolateShared || route.Catalog.MCPs[route.MCP].Recipe.HTTP.Transport == catalog.TransportSSE {
		return one
	}
	second := p.open(route, backend.Owner{User: route.User}, upstream.Config{Probe: true})
	_, err = second.Call(ctx, upstream.Request{Method: mcpwire.MethodDiscover})
	_ = second.Close() // The server forgets the session by itself.
	if err != nil {
		return one
	}
	// Only what follows a ping shows that the ping found the session gone.
	for _, method := range []string{mcpwire.MethodPing, mcpwire.MethodDiscover} {
		if _, err := first.Call(ctx, upstream.Request{Method: method, Incarnation: greeted.Incarnation}); upstream.Restarted(err) {
			return one
		}
	}
	return several
}

// publish serves a manifest, if there is one.
func (p *probe) publish(listed *upstream.Manifest) {
	if listed == nil {
		return
	}
	e := p.entry
	e.listed.Store(listed)
	e.index.Store(p.Indexer.Of(e.route.MCP, listed))
	p.Changed.Raise()
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.probing != nil {
		close(e.probing)
		e.probing = make(chan struct{})
	}
}

// end says when the next probe is due. With neither a manifest nor an error, nothing was learned.
func (p *probe) end(listed *upstream.Manifest, err error) {
	e := p.entry
	if p.madeWay(err) {
		listed, err = nil, nil
	}
	var index *manifest.Index
	if listed != nil {
		index = p.Indexer.Of(e.route.MCP, listed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	changed, awaited := listed != nil && (index != e.index.Load() || e.route.User == ""), e.awaitsOwner()
	if listed != nil {
		// Whoever sees this index, and asks what is wrong with the server, must find the probe's error.
		e.listed.Store(listed)
		e.index.Store(index)
	}
	close(e.probing)
	e.probing, e.sessions, e.err = nil, p.sessions, nil
	switch {
	case err != nil:
		// No caller's request was sent.
		failure := *fault.From(err, fault.UpstreamUnavailable)
		failure.Details.Indeterminate, failure.Details.MCP, failure.Details.Target = false, e.route.MCP, catalog.Cloud
		if p.mayBeTheirValues(failure) {
			failure.Details.URL = p.Accounts.Link(accountOf(e.route))
			failure.Message += " If a value that you gave is wrong, open " + failure.Details.URL + " and give it again."
		}
		e.err, e.due = &failure, time.Now().Add(syncs.Backoff(firstRetry, lastRetry, e.failures))
		e.failures++
	case listed == nil:
		e.due = time.Now().Add(min(lastRetry, p.MaxAge))
	default:
		e.failures, e.due = 0, time.Now().Add(p.MaxAge)
	}
	if changed || awaited != e.awaitsOwner() {
		p.Changed.Raise()
	}
}

// listChanges is the upstream.Peer of a probe. Its signals are raised when the server says that a list has changed.
type listChanges struct{ any, tools syncs.Signal }

func (c listChanges) Notify(method string, _ jsontext.Value) {
	if strings.HasSuffix(method, "/list_changed") {
		c.any.Raise()
	}
	if method == mcpwire.NotifyToolsChanged {
		c.tools.Raise()
	}
}

func (listChanges) Ask(_ context.Context, method string, _ jsontext.Value) (upstream.Reply, error) {
	return backend.CannotAnswer(method), nil
}
