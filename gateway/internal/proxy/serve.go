package proxy

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// ErrNoEndpoint is the one answer for an endpoint that does not exist and for one that the caller may not use.
var ErrNoEndpoint = errors.New("there is no such MCP or toolset, or no policy allows you to use it: see `fentaris tools`")

// maxClientBytes bounds a client's description, which a session keeps.
const maxClientBytes = 64 << 10

// Versions returns the protocol versions that clients may speak, as a JSON array.
func Versions() jsontext.Value {
	var versions []jsontext.Value
	for _, version := range mcpwire.Versions() {
		versions = append(versions, mcpwire.Quote(version))
	}
	return mcpwire.Array(versions...)
}

// Initialize starts a legacy session. It returns the token that names it, and the result of the handshake.
func (p *Proxy) Initialize(ctx context.Context, r *session.Request) (token string, result jsontext.Value, err error) {
	if !p.Observer.Tracing() {
		return p.initialize(ctx, r.Caller, r.Message.Params)
	}
	ctx = p.startSpan(ctx, r)
	var s *session.Session
	if token, result, err = p.initialize(ctx, r.Caller, r.Message.Params); err == nil {
		s, _ = p.Find(ctx, &r.Caller, token) // If it has ended already, the span names no session.
	}
	p.endSpan(ctx, s, r, result, err)
	return token, result, err
}

func (p *Proxy) initialize(ctx context.Context, caller session.Caller, params jsontext.Value) (token string, result jsontext.Value, err error) {
	client := upstream.Client{
		Version: mcpwire.GetString(params, "protocolVersion"), Info: mcpwire.Get(params, "clientInfo").Clone(),
		Capabilities: manifest.WithoutTasks(mcpwire.Get(params, "capabilities").Clone()),
	}
	v := p.viewOn(caller.Principal.User, caller.Endpoint)
	switch {
	case client.Version == "":
		return "", nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, `initialize needs a "protocolVersion"`)
	case len(client.Info)+len(client.Capabilities) > maxClientBytes:
		return "", nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "clientInfo and capabilities are larger than the limit of %d KiB", maxClientBytes>>10)
	case !caller.Endpoint.Exists(v.Catalog, v.Rights):
		return "", nil, ErrNoEndpoint
	}
	if era, known := mcpwire.EraOf(client.Version); !known || era != mcpwire.Legacy {
		client.Version = mcpwire.LegacyVersion
	}
	greeting := p.lister.Greet(ctx, v, caller.Endpoint)
	if err := ctx.Err(); err != nil {
		return "", nil, err
	}
	token, err = p.directory.Create(ctx, caller, client)
	return token, greeting.Result(mcpwire.Member{Name: "protocolVersion", Value: mcpwire.Quote(client.Version)}, mcpwire.Member{Name: "serverInfo", Value: greeting.Info}), err
}

// Find returns the legacy session that a token names.
func (p *Proxy) Find(ctx context.Context, caller *session.Caller, token string) (*session.Session, error) {
	return p.directory.Find(ctx, caller, token)
}

// FindOrCreate returns the session of a stateless request. The name may be empty.
func (p *Proxy) FindOrCreate(ctx context.Context, r *session.Request, name string) (*session.Session, error) {
	// A call is spared the check, since policy judges it anyway.
	if r.Message.Method != mcpwire.MethodCallTool {
		if v := p.viewOn(r.Principal.User, r.Endpoint); !r.Endpoint.Exists(v.Catalog, v.Rights) {
			return nil, ErrNoEndpoint
		}
	}
	return p.directory.FindOrCreate(ctx, &r.Caller, name)
}

// Serve answers a request. What comes before the answer goes to its stream. An empty Response means that the client
// cancelled the request, and gets no answer.
func (p *Proxy) Serve(ctx context.Context, s *session.Session, r *session.Request) respond.Response {
	if r.Stateless() {
		r.Client.Capabilities = manifest.WithoutTasks(r.Client.Capabilities)
		r.Listening = r.Message.Method == mcpwire.MethodListen
	} else {
		// In this era a lost connection is no cancellation: a write that has begun is left to finish.
		ctx = context.WithoutCancel(ctx)
	}
	var reply upstream.Reply
	ctx, err := s.Begin(ctx, r)
	if err == nil {
		defer s.Finish(r)
		reply, err = p.serve(ctx, pipeline.Of(s), r)
	}
	if errors.Is(err, session.Cancelled) {
		return respond.Response{}
	}
	return Answer(r, reply, err)
}

// Answer gives a reply, or a failure in its place, the form of the request's era.
func Answer(r *session.Request, reply upstream.Reply, err error) respond.Response {
	if err != nil {
		reply = respond.Failure(r.Principal, r.Message.Method, err)
	}
	if r.Stateless() {
		return respond.Stateless(r.Message.Method, reply)
	}
	return respond.Response{Reply: reply}
}

func (p *Proxy) serve(ctx context.Context, s *pipeline.Session, r *session.Request) (reply upstream.Reply, err error) {
	if p.Observer.Tracing() && gathers(r.Message.Method) {
		ctx = p.startSpan(ctx, r)
		defer func() { p.endSpan(ctx, s.Session, r, reply.Result, err) }()
	}
	switch method, legacy := r.Message.Method, !r.Stateless(); {
	case len(r.Message.ID) > pipeline.MaxTokenBytes:
		return reply, respond.TooLarge("the request's id", pipeline.MaxTokenBytes)
	case !legacy && len(r.Client.Info)+len(r.Client.Capabilities) > maxClientBytes:
		return reply, respond.TooLarge("clientInfo with the capabilities", maxClientBytes)
	case method == mcpwire.MethodCallTool, method == mcpwire.MethodGetPrompt, method == mcpwire.MethodReadResource,
		method == mcpwire.MethodComplete, method == mcpwire.MethodSubscribe && legacy:
		return s.Call(ctx, r)
	case method == mcpwire.MethodUnsubscribe && legacy:
		return upstream.Reply{Result: mcpwire.Object()}, s.Unsubscribe(ctx, r)
	case method == mcpwire.MethodPing && legacy:
		return upstream.Reply{Result: mcpwire.Object()}, nil
	case method == mcpwire.MethodSetLevel && legacy:
		return upstream.Reply{Result: mcpwire.Object()}, p.setLevel(ctx, s, mcpwire.GetString(r.Message.Params, "level"))
	case method == mcpwire.MethodListen && !legacy:
		reply.Result, err = s.Listen(ctx, r)
		return reply, err
	case method == mcpwire.MethodSearch:
		reply.Result, err = s.Search(ctx, r)
		return reply, cmp.Or(err, respond.Reserve(r.Answer, reply.Result))
	case method == mcpwire.MethodDiscover && !legacy:
		greeting := p.lister.Greet(ctx, p.viewOn(s.User, r.Endpoint), r.Endpoint)
		reply.Result = greeting.Result(mcpwire.Member{Name: "supportedVersions", Value: Versions()},
			mcpwire.MetaWith(nil, mcpwire.Member{Name: mcpwire.MetaServerInfo, Value: greeting.Info}))
		return reply, respond.Reserve(r.Answer, reply.Result)
	}
	for l := range manifest.ListCount {
		if manifest.Lists[l].Method == r.Message.Method {
			reply.Result, err = s.List(ctx, r, l)
			return reply, cmp.Or(err, respond.Reserve(r.Answer, reply.Result))
		}
	}
	return reply, mcpwire.Errorf(mcpwire.CodeMethodNotFound, "Method not found: %.64q", r.Message.Method)
}

// setLevel also tells the servers that are running. The others learn the level with their first call.
func (p *Proxy) setLevel(ctx context.Context, s *pipeline.Session, level string) error {
	if mcpwire.Severity(level) < 0 {
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, `"level" must be a log level, such as "debug", "info" or "error"`)
	}
	ctx, cancel := context.WithTimeout(ctx, p.Limits.List)
	defer cancel()
	var told sync.WaitGroup
	s.SetLogLevel(ctx, level, func(client *upstream.Client) {
		for _, w := range s.Workloads.All() {
			told.Go(func() {
				w.Send(ctx, mcpwire.MethodSetLevel, mcpwire.Member{Name: "level", Value: mcpwire.Quote(level)}, client)
			})
		}
	})
	told.Wait()
	return nil
}

// Accept takes a legacy client's notification, or its answer to a question.
func (p *Proxy) Accept(s *session.Session, r *session.Request) {
	switch r.Message.Method {
	case "":
		pipeline.Of(s).Questions.Answer(r.Message, r.Body)
	case mcpwire.NotifyCancelled:
		s.Cancel(mcpwire.Get(r.Message.Params, "requestId"))
	case mcpwire.NotifyRootsChanged:
		for _, w := range pipeline.Of(s).Workloads.All() {
			w.RootsChanged()
		}
	}
}

// Listen sends a legacy client what belongs to no request, until the client or the session ends. Open tells the client
// that it has a stream, which by then is older than any that the client may ask for next.
func (p *Proxy) Listen(ctx context.Context, s *session.Session, r *session.Request, open func()) {
	r.Listening = true
	ctx, err := s.Begin(ctx, r)
	open()
	if err == nil {
		defer s.Finish(r)
		pipeline.Of(s).Listeners.ListenLegacy(ctx, r)
	}
}
