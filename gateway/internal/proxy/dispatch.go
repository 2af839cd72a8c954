package proxy

import (
	"cmp"
	"context"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// maxChecks bounds how often a call is checked again because its server keeps being replaced.
const maxChecks = 3

// dispatch sends the call to its workload, if what runs there offers it.
func (c *call) dispatch(ctx context.Context) (none upstream.Reply, err error) {
	offered, err := c.offerInPlace(ctx)
	if err != nil {
		return none, err
	}
	w, err := c.proxy.acquire(c.session, c.version, c.mcp, c.place)
	if err != nil {
		return none, err
	}
	defer w.release()
	for checks := 1; ; checks++ {
		checked, err := c.checkItem(ctx, offered, w)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return none, err
		}
		reply, err := c.send(ctx, w, checked)
		if checked == 0 || checks == maxChecks || !upstream.Restarted(err) {
			return reply, err
		}
		w.forgetLists()
	}
}

// send relays the call. Only the incarnation whose definition was checked may get it, if there is one.
func (c *call) send(ctx context.Context, w *workload, checked upstream.Incarnation) (upstream.Reply, error) {
	request := upstream.Request{Method: c.method, Params: c.relayedParams(ctx), Client: c.client, Peer: c, Incarnation: checked, Body: c.Body, Answer: c.Answer}
	if c.place.onDevice() && (c.child != nil || c.proxy.Observer.Tracing()) {
		ctx = edgeproto.WithCorrelation(ctx, edgeproto.Correlation{TraceParent: observe.TraceParent(ctx), ID: c.correlation()})
	}
	if c.stateless() && canBeAsked(c.client) && c.method != mcpwire.MethodComplete && c.method != mcpwire.MethodSubscribe {
		return c.park(ctx, w, request)
	}
	reply, err := w.call(ctx, request)
	if c.method == mcpwire.MethodSubscribe && err == nil && reply.Error == nil {
		if err = c.session.subscribe(subscription{c.mcp, c.name}, c.client); err != nil {
			w.sendURI(context.WithoutCancel(ctx), mcpwire.MethodUnsubscribe, c.name, c.client)
		}
	}
	return reply, err
}

func (c *call) offerInPlace(ctx context.Context) (*offer, error) {
	if !c.place.onDevice() {
		return c.proxy.awaitCloudOffer(ctx, c.version, c.mcp)
	}
	manifest := c.proxy.Fleet.Manifest(c.place.route.DeviceID, c.mcp)
	if manifest == nil {
		return nil, fault.New(fault.Unavailable, "%q has not listed what %s offers yet: try again shortly.", c.place.device, c.mcp).
			With(c.place.details(c.mcp))
	}
	return c.proxy.offerOf(c.mcp, manifest), nil
}

// checkItem holds a tool or a prompt against the list of the server that would run it. Resources need not be listed.
// Under a lock, it returns the incarnation that gave the list.
func (c *call) checkItem(ctx context.Context, offered *offer, w *workload) (checked upstream.Incarnation, err error) {
	if c.kind == policy.Resource {
		return 0, c.checkTemplate(ctx, w)
	}
	var found *item
	if l := c.listOf(); c.isLocked(l) {
		// The lock is about what this very process says, which may be newer than the manifest.
		var listed *table
		if listed, checked, err = w.vouchedList(ctx, l, c.client, c.name); err != nil {
			return 0, err
		}
		found = listed.byName[c.name]
	} else if found = w.table(l, offered).byName[c.name]; found == nil && w.used.Load() && w.refreshBriefly(ctx, l, c.client, true) {
		found = w.table(l, offered).byName[c.name]
	}
	if found == nil {
		return 0, c.unknown()
	}
	return checked, c.checkDefinition(found)
}

func (c *call) isLocked(l list) bool {
	lock, found := c.Catalog.Lock[c.mcp]
	return found && (l == tools || lock.Complete)
}

// checkOffered spares a person the approval, and a session the pin, of a tool or prompt that no manifest has.
func (c *call) checkOffered(ctx context.Context) error {
	if c.kind == policy.Resource {
		return nil
	}
	tables := c.tablesOf(ctx, c.proxy.survey(ctx, c.viewer, []string{c.mcp}, awaited)[0], c.listOf())
	var problem error
	for _, t := range tables {
		if found := t.byName[c.name]; found != nil {
			if problem = c.checkDefinition(found); problem == nil {
				return nil
			}
		}
	}
	if problem == nil && len(tables) > 0 {
		return c.unknown()
	}
	return problem
}
