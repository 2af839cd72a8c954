package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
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
	passages []govern.Admission
	// resumed is the state that a continuation came with, and parked the server's call if that is waiting for input.
	resumed *requestState
	parked  *parked
	// suspended is set when the answer asks the client for input, and unattended when the call ends between two requests.
	suspended, unattended bool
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
	if reply, err = c.noteGrace(c.pass(ctx)); err != nil && ctx.Err() != nil {
		err = interruption(ctx, err)
	}
	if err != nil && c.parked != nil {
		c.parked.discard(endCancelled)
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
	if err := c.checkApprovedPlace(); err != nil {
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
	return c.session.ask(ctx, c.stream, c.Body, method, params)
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
