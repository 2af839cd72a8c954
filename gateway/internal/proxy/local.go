package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// Provider serves the MCP named "edge" from inside the gateway. Its calls have passed policy, limits and approval.
type Provider interface {
	// Manifest returns the tools. It must return the same pointer each time.
	Manifest() *upstream.Manifest
	// Call runs a tool and returns its result. An error reaches the client as any failure of the gateway does.
	Call(ctx context.Context, call *LocalCall) (jsontext.Value, error)
	// Selected returns the ID of the device that a session has selected for a target, or "". It is asked just before
	// the target is pinned, and the device is then checked as any other is.
	Selected(ctx context.Context, session, user, target string) (deviceID string, err error)
}

// LocalCall is a call to a Provider. Its methods may be used concurrently, until Provider.Call returns.
type LocalCall struct {
	Snapshot *live.Snapshot
	Subject  catalog.Subject
	// Session is the ID of the caller's session.
	Session string
	// Tool is the provider's own name for it, such as "select". Arguments is an object, or empty.
	Tool      string
	Arguments jsontext.Value

	parent *call
	// reporting keeps the parent's progress rising while several children report. Done and total are its last step.
	reporting   sync.Mutex
	done, total int
}

// ChildCall is a tool call that a Provider makes for its caller, on one device.
type ChildCall struct {
	DeviceID string
	// Tool is a full name, such as git__status. Arguments is a valid JSON object, or empty.
	Tool      string
	Arguments jsontext.Value
	// Correlation ties the call to its parent, in the audit log and on the device.
	Correlation string

	of *LocalCall
}

func (c *call) provide(ctx context.Context) (upstream.Reply, error) {
	provider := c.proxy.Provider
	if provider == nil || c.method != mcpwire.MethodCallTool || c.proxy.offerOf(c.mcp, provider.Manifest()).tables[tools].byName[c.name] == nil {
		return upstream.Reply{}, c.unknown()
	}
	if c.child != nil {
		return upstream.Reply{}, fault.New(fault.InputInvalid, "an edge__ tool cannot call another: name a tool of an MCP server.").
			With(fault.Details{Field: "tool"})
	}
	result, err := provider.Call(ctx, &LocalCall{
		Snapshot: c.Snapshot, Subject: c.subject, Session: c.session.id, Tool: c.name, Arguments: c.arguments, parent: c,
	})
	return upstream.Reply{Result: result}, err
}

// Progress tells the caller how far the call has got, if it asked to be told. Done must rise.
func (l *LocalCall) Progress(done, total int, message string) {
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.done, l.total = done, total
	l.parent.report(float64(done), float64(total), message)
}

// reportWaiting passes on that a child waits for approval, between two steps of Progress.
func (l *LocalCall) reportWaiting(message string) {
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.parent.report(float64(l.done)+l.parent.creep(), float64(l.total), message)
}

// MCPOf returns the MCP that a tool's full name belongs to.
func (l *LocalCall) MCPOf(tool string) string {
	mcp, _ := splitName(l.Snapshot.Catalog, tool)
	return mcp
}

// Pinned returns the ID of the device to which the session has pinned a target.
func (l *LocalCall) Pinned(target string) (deviceID string, pinned bool) {
	binding, pinned := l.parent.session.pinOf(l.parent.version, target)
	return binding.DeviceID, pinned
}

// Select runs save, which stores a selection, while the target cannot be pinned. It fails with EDGE_SESSION_PINNED if
// the target is pinned already. Until the selection expires, or for good once it has become a pin, the target is also
// the session's choice for every MCP that may run there.
func (l *LocalCall) Select(target string, expires time.Time, save func() error) error {
	s := l.parent.session
	s.pinning.Lock()
	defer s.pinning.Unlock()
	if id, pinned := l.Pinned(target); pinned {
		device, _ := s.proxy.Fleet.Identity(id)
		return fault.New(fault.SessionPinned, "this session already runs %q on %q: use edge__call for another device, or start a new session.",
			target, device.Name).With(fault.Details{Target: target, Device: device.Name})
	}
	if err := save(); err != nil {
		return err
	}
	s.mu.Lock()
	others := slices.DeleteFunc(slices.Clone(s.selected), func(older selectedTarget) bool { return older.Target == target })
	s.mu.Unlock()
	selected := append([]selectedTarget{{target, expires}}, others...)
	if err := s.updateRecord(s.proxy.ctx, func(record *sessionRecord) { record.Selected = selected }); err != nil {
		return fault.New(fault.Unavailable, "the gateway could not store the selection: try again.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.selected = selected
	return nil
}

type selectedTarget struct {
	Target  string    `json:"target"`
	Expires time.Time `json:"expires"`
}

// selectedAmong returns the one of an MCP's targets that the session selected last, or "".
func (s *Session) selectedAmong(targets []string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, selected := range s.selected {
		if slices.Contains(targets, selected.Target) && (s.pins[selected.Target] != nil || time.Now().Before(selected.Expires)) {
			return selected.Target
		}
	}
	return ""
}

// Child takes a call through the whole pipeline in a session of its own, which shares no pin and no workload with the
// caller's. It returns once its workload has been stopped. The error is a *fault.Error, marked indeterminate if the
// call was sent; a tool that is unknown or hidden is EDGE_INPUT_INVALID.
func (l *LocalCall) Child(ctx context.Context, child ChildCall) (upstream.Reply, error) {
	parent := l.parent
	record := sessionRecord{ID: parent.session.id + "/" + rand.Text(), Principal: parent.Principal}
	// A child has no one to answer its questions, so it claims no capability.
	record.Client = upstream.Client{Version: mcpwire.LegacyVersion, Capabilities: emptyResult, Info: parent.client.Info}
	s := parent.proxy.newSession(identity{kind: childSession, user: parent.Principal.User}, record, parent.session.account, nil)
	defer func() {
		workloads := s.proxy.pool.of(s)
		s.end(endClosed)
		for _, w := range workloads {
			<-w.closed
		}
	}()

	// The child's copy of the arguments counts with its answer: the parents may hold all the room that requests have.
	copied, answer := parent.Answer.Another(), parent.Answer.Another()
	defer copied.Release()
	defer answer.Release()
	if err := copied.Extend(ctx, len(child.Arguments)); err != nil {
		return upstream.Reply{}, NoRoom(err)
	}
	x := &exchange{Request: &Request{Caller: Caller{Principal: parent.Principal}, Body: copied, Answer: answer}, stream: childStream{parent.stream}, client: s.client.Load()}
	ctx, err := s.begin(ctx, x)
	if err != nil {
		return upstream.Reply{}, err
	}
	defer s.finish(x)
	c := x.newCall(mcpwire.MethodCallTool, mcpwire.Object(
		mcpwire.Member{Name: "name", Value: mcpwire.Quote(child.Tool)}, mcpwire.Member{Name: "arguments", Value: child.Arguments},
		mcpwire.MetaWith(nil, mcpwire.Member{Name: "traceparent", Value: parent.untracedParent()})))
	c.child, child.of = &child, l
	reply, err := c.run(ctx)
	if invalid, ok := errors.AsType[*mcpwire.Error](err); ok {
		return reply, fault.New(fault.InputInvalid, "%s.", invalid.Message).With(fault.Details{Field: "tool"})
	}
	if err != nil {
		return reply, fault.From(err, fault.Unavailable)
	}
	return reply, nil
}

// untracedParent returns the client's own trace context, when the gateway has no span to put in its place.
func (c *call) untracedParent() jsontext.Value {
	if c.proxy.Observer.Tracing() {
		return nil
	}
	return mcpwire.Get(c.meta, "traceparent")
}

// childStream sends nothing, and is gone when the parent's client is.
type childStream struct{ Stream }

func (childStream) Send(mcpwire.Message) bool { return false }

func (c *call) correlation() string {
	if c.child == nil {
		return ""
	}
	return c.child.Correlation
}

// locateChild finds a target that the subject may choose for the MCP and that the device is eligible for.
func (c *call) locateChild() error {
	if device, enrolled := c.proxy.Fleet.Identity(c.child.DeviceID); enrolled {
		for _, target := range c.Placement.Choices(c.subject, c.mcp) {
			if c.Placement.IsEligible(c.subject, target, device) {
				c.place.target = target
				return c.checkDevice(device.ID)
			}
		}
	}
	return fault.New(fault.UnauthorizedTarget, "%s is not placed on that device for you: see edge__list for where it is.", c.mcp).
		With(fault.Details{MCP: c.mcp})
}
