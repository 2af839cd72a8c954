package proxy

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// gathers reports whether the gateway answers a method from what its servers list. Such a request may wait for them,
// so it has a span, as each call has one in the pipeline.
func gathers(method string) bool {
	for l := range manifest.ListCount {
		if manifest.Lists[l].Method == method {
			return true
		}
	}
	return method == mcpwire.MethodDiscover || method == mcpwire.MethodSearch
}

func (p *Proxy) startSpan(ctx context.Context, r *session.Request) context.Context {
	return p.Observer.StartSpan(ctx, observe.Request{Method: r.Message.Method, ID: r.Message.ID, Meta: mcpwire.Get(r.Message.Params, mcpwire.Meta), HTTP: r.HTTP})
}

// endSpan takes no session for a handshake that failed.
func (p *Proxy) endSpan(ctx context.Context, s *session.Session, r *session.Request, result jsontext.Value, err error) {
	answer := observe.Answer{Call: observe.Call{User: r.Principal.User, Outcome: observe.OK}, Method: r.Message.Method, Reply: upstream.Reply{Result: result}}
	if s != nil {
		answer.Session, answer.Version = s.ID, cmp.Or(r.Client, s.Client()).Version
	}
	switch _, invalid := errors.AsType[*mcpwire.Error](err); {
	case errors.Is(err, session.Cancelled), errors.Is(err, context.Canceled):
		answer.Outcome, answer.Reply = observe.Cancelled, upstream.Reply{}
	case invalid, errors.Is(err, ErrNoEndpoint):
		answer.Outcome, answer.Reply = observe.Invalid, Answer(r, answer.Reply, err).Reply
	case err != nil:
		answer.Outcome, answer.Reply = string(fault.From(err, fault.UpstreamUnavailable).Code), Answer(r, answer.Reply, err).Reply
	}
	p.Observer.EndSpan(ctx, answer)
}
