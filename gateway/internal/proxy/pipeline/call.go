// Package pipeline takes one call from a client to a server and back. Its order, in call.run, is the same for both
// eras, every endpoint, cloud and device, and the calls that Edge Control makes.
package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/input"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
)

// call is one request on its way through the stages.
type call struct {
	// Peer is the client's end. Its Filter also holds the viewer.
	input.Peer
	session *Session
	method  string
	params  jsontext.Value
	// child is set for a call that Edge Control makes, and dryRun for one that is only explained.
	child  *ChildCall
	dryRun bool
	// earlier is what the same call was counted and approved for, before its caller connected their account.
	earlier *input.Continuation

	// From prepare. Resumed is the state that a continuation came with, and planned is set once routing has been asked.
	address
	query    routing.Query
	decision policy.Decision
	plan     routing.Plan
	planned  bool
	resumed  *input.State
	input.Continuation
	// seen is what the decision takes the caller to have seen. With pretendsSeen, someone has asked what if they had.
	seen         labels.Seen
	pretendsSeen bool
	// withheld says why the answers that came with the call do not go to the server.
	withheld *fault.Error
	// connecting marks a call to connect_account, which the gateway answers itself, and invited one that comes back from
	// the gateway's invitation to connect.
	connecting, invited bool

	// From admit. There are several admissions when policy changed while the call waited.
	admissions []govern.Admission
	// progress is the last that the gateway reported itself.
	progress int

	// From acquire. Route is the plan's, once the call has been told of it or sent along it. Only the incarnation whose
	// definition was checked may get the call, if there is one.
	route    backend.Route
	index    *manifest.Index
	workload *workload.Workload
	checked  upstream.Incarnation
	output   conform.Output
	// fits is the last input schema that a wrapped call's arguments have passed.
	fits jsontext.Value

	// From send. Suspended is set when the answer asks the client for input, and unattended when the call ends between
	// two requests.
	sent, suspended, unattended bool
}

// run is the whole of a call. The order is what keeps it safe: a call that policy denies is never counted, one that
// is not admitted is never pinned or sent, and whatever happened passes the last two stages.
func (c *call) run(ctx context.Context) (reply upstream.Reply, err error) {
	ctx = c.trace(ctx)
	defer c.release()
	if err = c.prepare(ctx); err != nil { // Resolve the name, ask policy, plan the route. Explain is this.
		err = c.countRefusal(ctx, err) // What policy allows counts against limits, even with nowhere to run.
	}
	if err == nil {
		err = c.admit(ctx) // Count against limits, and wait for approval. After a wait, decide again.
	}
	if err == nil {
		err = c.acquire(ctx) // Pin the device, take the workload, hold its definition against the lock.
	}
	if err == nil {
		err = c.recheck(ctx) // Calls run at once, so the caller may have seen more by now.
	}
	if err == nil {
		reply, err = c.send(ctx) // Directly, or in a way that can outlive the request.
	}
	reply, err = c.respond(ctx, reply, err) // Store its labels, filter the answer, and seal its requestState.
	c.record(ctx, reply, err)               // Audit, metrics and trace.
	return reply, err
}

// prepare finds out what the call is, whether it may run, and where. It counts nothing and pins nothing.
func (c *call) prepare(ctx context.Context) (err error) {
	if err := c.parse(ctx); err != nil {
		return err
	}
	err = c.resume() // A continuation is used up even if it is denied, or its call would stay parked.
	if c.connecting = c.namesConnectTool(ctx); c.connecting {
		return cmp.Or(err, c.prepareConnect())
	}
	if err = errors.Join(c.authorize(ctx), err); err != nil {
		return err
	}
	return c.planRoute(ctx)
}

// resume takes up what the call has been through already: in an earlier request, or before its caller connected.
func (c *call) resume() (err error) {
	c.resumed, c.Continuation, err = c.session.Continuations.Resume(c.identity(), c.state, c.responses)
	if c.invited = c.resumed != nil && c.resumed.Place == invitation; c.invited {
		c.resumed = nil // No server has asked anything.
	}
	if c.earlier != nil {
		c.Continuation = *c.earlier
	}
	return err
}

// authorize asks policy and the toolset. What can never be allowed looks as if it did not exist.
func (c *call) authorize(ctx context.Context) error {
	unread := c.decide()
	if !c.decision.Hidden && c.lacksHint(ctx) {
		c.decision = policy.Decision{Effect: catalog.Deny, Hidden: true, Excluded: true}
	}
	switch {
	case c.decision.Hidden:
		return cmp.Or[error](c.obstacleToShortName(ctx), c.unknown())
	case c.decision.Effect == catalog.Deny:
		return c.denial()
	case unread != nil:
		return unread
	}
	return c.screenWrapped(ctx)
}

// decideCompletion heeds few rules: completion runs nothing, and comes before the arguments are whole.
func (c *call) decideCompletion(request policy.Request) policy.Decision {
	passes := func(test func(manifest.List, string) bool) bool {
		return test(c.list, c.name) || c.list == manifest.Templates && test(manifest.Resources, c.name)
	}
	if passes(c.Filter.Open) {
		request.Args = c.argumentsSoFar()
		return c.query.Rights.DecideCompletion(request)
	}
	return policy.Decision{
		Effect: catalog.Deny, Hidden: !passes(c.Filter.Visible),
		Message: "Policy does not let this client use the " + c.kind().String() + ". Ask your operator which clients may.",
	}
}

// planRoute finds the call's place. It spares a person the approval, and a session the pin, of a tool or a prompt that
// no manifest has.
func (c *call) planRoute(ctx context.Context) (err error) {
	c.planned = true
	if c.mcp != catalog.Edge {
		c.plan, err = c.session.Pins.Plan(&c.query)
	}
	unpinned := c.plan.Unpinned
	switch {
	case !unpinned || !c.needsApproval():
	case c.dryRun:
		c.plan.Route, err = c.session.Pins.Preview(&c.query)
	default:
		c.plan, err = c.session.Pins.Reserve(ctx, &c.query, c.plan)
	}
	if err == nil && c.plan.User != "" && !c.dryRun { // A server that refuses a person's values does so before anything is counted.
		_, err = c.plan.Backend.Manifest(ctx, c.plan.Route, c.list)
	}
	if err == nil && (unpinned || len(c.approvalsDue()) > 0) {
		return c.checkListed(ctx)
	}
	return err
}

// countRefusal is the end of a call that prepare has failed. One that policy allows outright counts against limits all the
// same, and hears of a limit first, so that a client which keeps trying is slowed. Asking for the link to connect is free.
func (c *call) countRefusal(ctx context.Context, err error) error {
	if !c.planned {
		return err
	}
	if !c.needsApproval() && !account.HasLink(err) {
		if limited := c.askGate(ctx, nil); limited != nil {
			return limited
		}
	}
	c.takePlan()
	return err
}

func (c *call) takePlan() {
	c.route = c.plan.Route
	c.session.Pins.Note(&c.plan)
}

// admit applies limits and approvals, each once for a call however many round trips it takes. Policy and placement may
// have changed while a person decided, so both are then asked again.
func (c *call) admit(ctx context.Context) error {
	for {
		due := c.approvalsDue()
		if err := c.screenAnswers(due); err != nil {
			return err
		}
		if c.needsApproval() {
			c.takePlan()
		}
		if err := c.askGate(ctx, due); err != nil || len(due) == 0 {
			return err
		}
		if !c.session.pipeline.Users.Valid(c.Principal) {
			return session.Revoked.Fault()
		}
		c.viewAs(c.session.pipeline.Router.View(c.Principal.User))
		if err := c.authorize(ctx); err != nil {
			return err
		}
		if err := c.planRoute(ctx); err != nil {
			return c.countRefusal(ctx, err)
		}
	}
}

// acquire commits the call to a place, and takes the workload there if that offers what the call names.
func (c *call) acquire(ctx context.Context) (err error) {
	if c.mcp == catalog.Edge || c.connecting {
		return nil
	}
	c.plan, err = c.session.Pins.Commit(ctx, &c.query, c.plan)
	switch c.takePlan(); {
	case err != nil:
		return err
	case len(c.approvalsDue()) > 0: // Another call has pinned the target in the moment since.
		return c.route.Fail(fault.SessionPinned, "the call was approved for another place than the session now uses, so it did not run: call again.")
	case c.resumed != nil && c.resumed.Place != c.route.Place():
		return input.ErrStale
	case c.Parked != nil:
		return nil // It has its workload.
	}
	if c.index, err = c.route.Backend.Manifest(ctx, c.route, c.list); err != nil {
		return err
	}
	if c.workload, err = c.session.Workloads.Acquire(c.route); err != nil {
		return err
	}
	return c.checkServer(ctx)
}

func (c *call) release() {
	if c.workload != nil {
		c.workload.Release()
		c.workload = nil
	}
}

// maxChecks bounds how often a call is checked again because its server keeps being replaced.
const maxChecks = 3

// send returns the server's answer, or its request for input.
func (c *call) send(ctx context.Context) (reply upstream.Reply, err error) {
	c.sent = true
	switch c.takeOff(); {
	case c.mcp == catalog.Edge:
		return c.provide(ctx)
	case c.connecting:
		return c.connected(), nil
	case c.Parked != nil:
		reply, c.Parked, err = c.Parked.Resume(ctx, &c.Peer, c.responses)
		return reply, err
	}
	for checks := 1; ; checks++ {
		if reply, err = c.relay(ctx); c.checked == 0 || checks == maxChecks || !upstream.Restarted(err) {
			return reply, err
		}
		c.workload.ForgetLists()
		if err := c.checkServer(ctx); err != nil {
			return upstream.Reply{}, err
		}
	}
}

func (c *call) relay(ctx context.Context) (reply upstream.Reply, err error) {
	request := upstream.Request{Method: c.method, Client: c.Client, Peer: &c.Peer, Incarnation: c.checked, Body: c.Body, Answer: c.Answer}
	request.Params, request.Outline = c.relayedParams(ctx)
	ctx = c.correlate(ctx)
	switch {
	case c.method == mcpwire.MethodSubscribe:
		if reply, err = c.workload.Call(ctx, request); err != nil || reply.Error != nil {
			return reply, err
		}
		if err = c.session.Listeners.Subscribe(c.subscription(), c.Client); err != nil {
			c.workload.SendURI(context.WithoutCancel(ctx), mcpwire.MethodUnsubscribe, c.name, c.Client)
		}
		return reply, err
	case c.method != mcpwire.MethodComplete && c.NeedsParking():
		first := *c
		first.unattended = true
		reply, c.Parked, err = c.Park(ctx, c.workload, request, c.session.pipeline.MaxCall, func(ctx context.Context, reply upstream.Reply, err error) {
			first.record(ctx, reply, first.Filter.Failure(err, true))
		})
		return reply, err
	}
	return c.workload.Call(ctx, request)
}

// respond makes the client's answer of whatever came of the call.
func (c *call) respond(ctx context.Context, reply upstream.Reply, err error) (upstream.Reply, error) {
	switch err = c.land(ctx, reply, err); {
	case err != nil:
		reply = upstream.Reply{}
	case c.mcp == catalog.Edge: // What Edge Control quotes has been through the Filter of each child.
		reply, err = c.Filter.Redact(c.method, reply)
	case c.Parked != nil: // So have its questions.
		reply.Result, err = c.suspend(reply.Result)
	default:
		var mended string
		reply, mended, err = c.Filter.Reply(conform.Call{Method: c.method, Era: c.Client.Era, Output: c.output, URI: c.name}, reply)
		if mended != "" && c.index != nil {
			c.index.NoteResult(c.list, c.name, mended)
		}
		if c.Stateless() && mcpwire.String(reply.Get("resultType")) == mcpwire.ResultInputRequired {
			reply.Result, err = c.suspend(reply.Result)
		}
	}
	if reply, err = c.addNotice(reply, c.Filter.Failure(err, true)); err != nil {
		c.Parked.Discard(session.Cancelled)
	}
	return reply, session.Cause(ctx, err)
}

// suspend seals what the call needs to go on into a result that asks for input.
func (c *call) suspend(result jsontext.Value) (jsontext.Value, error) {
	result, err := c.session.Continuations.Suspend(c.identity(), c.route.Place(), c.Continuation, result)
	c.suspended = err == nil
	return result, err
}
