package pipeline

import (
	"context"
	"errors"
	"strings"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// trace starts the call's span, which record ends.
func (c *call) trace(ctx context.Context) context.Context {
	if observer := c.session.pipeline.Router.Observer; observer.Tracing() {
		return observer.StartSpan(ctx, observe.Request{Method: c.method, ID: c.Message.ID, Meta: c.Message.Outline.Get(c.params, mcpwire.Meta), HTTP: c.HTTP})
	}
	return ctx
}

// correlate lets a device tie the call to its trace and to its parent.
func (c *call) correlate(ctx context.Context) context.Context {
	switch {
	case c.child != nil:
		return edgeproto.WithCorrelation(ctx, edgeproto.Correlation{TraceParent: observe.TraceParent(ctx), ID: c.child.Correlation})
	case c.session.pipeline.Router.Observer.Tracing():
		return edgeproto.WithCorrelation(ctx, edgeproto.Correlation{TraceParent: observe.TraceParent(ctx)})
	}
	return ctx
}

// endSpan names what the client asked for only if ended has a name, which a private URI has not.
func (c *call) endSpan(ctx context.Context, ended observe.Call, reply upstream.Reply, err error) {
	observer := c.session.pipeline.Router.Observer
	if !observer.Tracing() || c.unattended { // An unattended call's span has ended with its request.
		return
	}
	answer := observe.Answer{Call: ended, Method: c.method, Reply: reply}
	answer.Session, _, _ = strings.Cut(c.session.ID, "/") // A child counts with its parent's session.
	if c.child == nil {
		answer.Version = c.Client.Version
	}
	if ended.Name != "" {
		answer.Subject = c.asked
	}
	switch {
	case errors.Is(err, session.Cancelled):
		answer.Reply = upstream.Reply{}
	case err != nil:
		answer.Reply = respond.Failure(c.Principal, c.method, err)
	}
	answer.Unknown = answer.Reply.Error != nil && answer.Reply.Error.Code == mcpwire.CodeInvalidParams && err != nil
	observer.EndSpan(ctx, answer)
}
