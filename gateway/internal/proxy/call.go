package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// call is one request on its way to a server: judged, admitted, placed, sent and recorded, in that order.
type call struct {
	*exchange
	viewer
	proxy  *Proxy
	method string
	params jsontext.Value

	address
	decision policy.Decision
	// approved holds the approvals that the call has been given, and counted whether limits have counted it.
	approved []string
	counted  bool
	// passages are for the audit log. There are several when policy changed while the call waited.
	passages []govern.Passage
	// resumed is the state that a continuation came with, and parked the server's call if that is waiting for input.
	resumed *requestState
	parked  *parked
	// suspended is set when the answer asks the client for input.
	suspended bool
	// progress is the last that the gateway reported itself.
	progress int

	// child is set for a call that Edge Control makes.
	child *ChildCall
	place place
}

func (x *exchange) newCall(method string, params jsontext.Value) *call {
	p := x.session.proxy
	return &call{exchange: x, viewer: p.viewerOf(x.Principal.User), proxy: p, method: method, params: params}
}

func (c *call) run(ctx context.Context) (reply upstream.Reply, err error) {
	if c.proxy.Observer.Tracing() {
		ctx = c.proxy.Observer.Trace(ctx, c.method, mcpwire.GetString(c.params, mcpwire.Meta, "traceparent"))
	}
	if reply, err = c.pass(ctx); err != nil && ctx.Err() != nil {
		err = interruption(ctx, err)
	}
	if err != nil && c.parked != nil {
		c.parked.cancel(endCancelled)
	}
	c.record(ctx, reply, err)
	return reply, err
}

func (c *call) pass(ctx context.Context) (none upstream.Reply, err error) {
	if err := c.read(ctx); err != nil {
		return none, err
	}
	if err := c.judge(); err != nil {
		return none, errors.Join(err, c.resume()) // A denied continuation must not leave its call parked.
	}
	if err := c.resume(); err != nil {
		return none, err
	}
	if err := c.admit(ctx); err != nil {
		return none, err
	}
	if c.mcp == catalog.Edge {
		return c.provide(ctx)
	}
	if err := c.locate(ctx); err != nil {
		return none, err
	}
	if c.resumed != nil && c.resumed.Place != c.place.String() {
		return none, errStaleState
	}
	var reply upstream.Reply
	if c.parked != nil {
		reply, err = c.parked.resume(ctx, c)
	} else {
		reply, err = c.dispatch(ctx)
	}
	if err != nil || reply.Error != nil {
		return reply, err
	}
	if c.Endpoint == "" && mayHoldURI(reply.Result) {
		reply.Result = uriRewriter{c.mcp, func(uri string) bool { return c.session.noteLink(uri, c.mcp) }}.object(reply.Result)
	}
	if c.stateless() && mcpwire.GetString(reply.Result, complete.Name) == mcpwire.ResultInputRequired {
		reply.Result, err = c.suspend(reply.Result)
	}
	return reply, err
}

// judge asks policy. What can never be allowed looks as if it did not exist.
func (c *call) judge() error {
	if c.method == mcpwire.MethodComplete {
		// Completion runs nothing, and comes before there are arguments to judge.
		c.decision = policy.Decision{Effect: catalog.Allow}
		if !c.view.Visible(c.mcp, c.kind, c.name) && (c.kind != policy.Resource || !c.view.VisibleTemplate(c.mcp, c.name)) {
			c.decision = policy.Decision{Effect: catalog.Deny, Hidden: true}
		}
	} else {
		c.decision = c.view.Decide(policy.Request{MCP: c.mcp, Kind: c.kind, Name: c.name, Args: c.arguments, Now: time.Now()})
	}
	switch {
	case c.decision.Hidden:
		return c.unknown()
	case c.decision.Effect == catalog.Deny:
		return fault.New(fault.PolicyDenied, "%s", c.decision.Message).With(fault.Details{MCP: c.mcp})
	}
	return nil
}

// admit applies limits and approvals, each once for a call however many round trips it takes. Policy may have changed
// while a person decided, so it is then asked again.
func (c *call) admit(ctx context.Context) error {
	for c.method != mcpwire.MethodSubscribe && len(c.decision.Limits)+len(c.decision.Approvals) > 0 {
		due := c.decision
		due.Approvals = slices.DeleteFunc(slices.Clone(due.Approvals), func(rule *policy.Rule) bool { return slices.Contains(c.approved, approvalKey(rule)) })
		if c.counted {
			due.Limits = nil
		}
		if len(due.Approvals) == 0 {
			due.Effect = catalog.Allow
		}
		if len(due.Limits)+len(due.Approvals) == 0 {
			return nil
		}
		if err := c.passGate(ctx, due); err != nil {
			return err
		}
		if c.counted = true; len(due.Approvals) == 0 {
			return nil
		}
		for _, rule := range due.Approvals {
			c.approved = append(c.approved, approvalKey(rule))
		}
		if !c.proxy.Users.Valid(c.Principal) {
			return endRevoked.fault()
		}
		c.viewer = c.proxy.viewerOf(c.Principal.User)
		if err := c.judge(); err != nil {
			return err
		}
	}
	return nil
}

func approvalKey(rule *policy.Rule) string { return rule.Key() + " " + strings.Join(rule.By, " ") }

func (c *call) passGate(ctx context.Context, due policy.Decision) error {
	if len(due.Approvals) > 0 {
		// A child's device is part of what is approved. It is checked again after the wait.
		if c.child != nil {
			if err := c.locateChild(); err != nil {
				return err
			}
		}
		if err := c.checkOffered(ctx); err != nil {
			return err
		}
		// A call whose client has gone must not run later, when someone approves it.
		var stop context.CancelFunc
		ctx, stop = context.WithCancel(ctx)
		defer stop()
		go func(done <-chan struct{}) {
			select {
			case <-c.stream.Gone():
				c.cancel(endCancelled)
			case <-done:
			}
		}(ctx.Done())
	}
	passage, err := c.proxy.Gate.Admit(ctx, govern.Call{
		Subject: c.subject, Actor: c.Principal.Actor, MCP: c.mcp, Kind: c.kind, Name: c.name, Args: c.arguments,
		Device: c.place.device, Decision: due, CatalogVersion: c.Version, Progress: c.reportWaiting,
	})
	c.passages = append(c.passages, passage)
	return err
}

// reportWaiting keeps a client from giving up.
func (c *call) reportWaiting(message string) {
	if c.child != nil {
		c.child.of.reportWaiting(c.place.device + ": " + message)
	} else {
		c.report(c.creep(), 0, message)
	}
}

// creep returns a progress that rises each time and stays below 1, so that real progress still rises after it.
func (c *call) creep() float64 {
	c.progress++
	return float64(c.progress) / 1e6
}

func (c *call) report(progress, total float64, message string) {
	token := mcpwire.Get(c.meta, mcpwire.MetaProgressToken)
	if token == nil {
		return
	}
	params, _ := json.Marshal(struct { // Every field can be encoded.
		Token    jsontext.Value `json:"progressToken"`
		Progress float64        `json:"progress"`
		Total    float64        `json:"total,omitzero"`
		Message  string         `json:"message,omitzero"`
	}{token, progress, total, message}, jsontext.AllowInvalidUTF8(true))
	c.Notify(mcpwire.NotifyProgress, params)
}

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
	if err := c.checkItem(ctx, offered, w); err != nil {
		w.release()
		return none, err
	}
	if err := ctx.Err(); err != nil {
		w.release()
		return none, err
	}
	request := upstream.Request{Method: c.method, Params: c.relayedParams(ctx), Client: c.client, Peer: c}
	if c.place.onDevice() && (c.child != nil || c.proxy.Observer.Tracing()) {
		ctx = edgeproto.WithCorrelation(ctx, edgeproto.Correlation{TraceParent: observe.TraceParent(ctx), ID: c.correlation()})
	}
	if c.stateless() && canBeAsked(c.client) && c.method != mcpwire.MethodComplete && c.method != mcpwire.MethodSubscribe {
		return c.park(ctx, w, request)
	}
	defer w.release()
	reply, err := w.call(ctx, request)
	if c.method == mcpwire.MethodSubscribe && err == nil && reply.Error == nil {
		err = c.session.subscribe(subscription{c.mcp, c.name}, c.client)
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
func (c *call) checkItem(ctx context.Context, offered *offer, w *workload) error {
	if c.kind == policy.Resource {
		return nil
	}
	l := c.listOf()
	_, locked := c.Catalog.Lock[c.mcp]
	if locked = locked && l == tools; locked {
		// The lock is about what this very process says, which may be newer than the manifest.
		if err := w.refresh(ctx, l, c.client, w.own[l].Load() == nil); err != nil {
			return err
		}
	}
	found := w.table(l, offered).byName[c.name]
	if found == nil && w.used.Load() && w.refreshBriefly(ctx, l, c.client, true) {
		found = w.table(l, offered).byName[c.name]
	}
	if found == nil {
		return c.unknown()
	}
	return c.checkDefinition(found)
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

// Notify implements upstream.Peer.
func (c *call) Notify(method string, params jsontext.Value) {
	if method != mcpwire.NotifyMessage || wantsLog(c.client, params) {
		c.stream.Send(mcpwire.Message{Method: method, Params: params})
	}
}

// Ask implements upstream.Peer. A stateless client that could answer has its call parked instead.
func (c *call) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	if c.stateless() || !canAnswer(c.client, method) {
		return cannotAnswer(method), nil
	}
	return c.session.ask(ctx, c.stream, method, params)
}

// interruption gives the cause of a call's end in place of the error that the end brought about.
func interruption(ctx context.Context, err error) error {
	failure := fault.From(err, fault.UpstreamUnavailable)
	why, known := errors.AsType[*ending](context.Cause(ctx))
	switch {
	case !known && errors.Is(ctx.Err(), context.DeadlineExceeded):
		why = &ending{reason: observe.TimedOut, code: failure.Code, message: "the call passed its deadline: allow it more time."}
	case !known:
		why = endCancelled
	}
	interrupted := why.fault()
	failure = interrupted.With(failure.Details)
	failure.Details.Reason = why.reason
	if failure.Details.Indeterminate {
		failure.Message += " The call had been sent, and may have taken effect."
	}
	return errors.Join(failure, why)
}
