package proxy

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// Request is one request of a client.
type Request struct {
	Caller
	Message mcpwire.Message
	// Client is what a stateless request says of its client. It is nil in a legacy session.
	Client *upstream.Client
	// Mirror is set when the transport carries a copy of some arguments.
	Mirror Mirror
	// Body covers the message, and Answer what is read for it, until the answer has been written. Either may be nil.
	Body, Answer *budget.Lease
}

// Mirror checks the copy of a tool's arguments that came with a request.
type Mirror interface {
	Check(params []mcpwire.HeaderParam, arguments jsontext.Value) *mcpwire.Error
}

var emptyResult = jsontext.Value("{}")

// Serve answers a request. What comes before the answer goes to the stream. An empty Reply means that the client
// cancelled the request, and gets no answer.
func (s *Session) Serve(ctx context.Context, request *Request, stream Stream) upstream.Reply {
	x := &exchange{Request: request, stream: stream, client: request.Client}
	if x.stateless() {
		x.client.User, x.client.Session = s.identity.user, s.id
		x.client.Capabilities = relayedCapabilities(x.client.Capabilities)
		x.listening = request.Message.Method == mcpwire.MethodListen
	} else {
		// In this era a lost connection is no cancellation: a write that has begun is left to finish.
		ctx, x.client = context.WithoutCancel(ctx), s.client.Load()
	}
	ctx, err := s.begin(ctx, x)
	var reply upstream.Reply
	if err == nil {
		defer s.finish(x)
		reply, err = x.serve(ctx)
	}
	if errors.Is(err, endCancelled) {
		return upstream.Reply{}
	}
	if err != nil {
		reply = refusal(request, err)
	}
	if x.stateless() {
		return asStateless(request.Message.Method, reply)
	}
	return reply
}

// HomeLost is the answer to a request whose session is on a gateway that did not answer.
func HomeLost(request *Request, sent bool) upstream.Reply {
	advice := "the call was not sent: try again."
	if sent {
		advice = "the call may have taken effect: check before you repeat it."
	}
	return unserved(request, fault.New(fault.UpstreamUnavailable, "the gateway that holds this session did not answer, and %s", advice).
		With(fault.Details{Reason: "gateway_lost", Indeterminate: sent}))
}

// DatabaseLost is the answer to a request that cannot be judged without the database.
func DatabaseLost(request *Request) upstream.Reply {
	return unserved(request, fault.New(fault.UpstreamUnavailable, "the gateway cannot reach its database, and the call was not sent: try again shortly.").
		With(fault.Details{Reason: "database_lost"}))
}

func unserved(request *Request, why *fault.Error) upstream.Reply {
	reply := refusal(request, why)
	if request.Client != nil {
		return asStateless(request.Message.Method, reply)
	}
	return reply
}

func (x *exchange) stateless() bool { return x.Request.Client != nil }

func (x *exchange) serve(ctx context.Context) (upstream.Reply, error) {
	result := func(result jsontext.Value, err error) (upstream.Reply, error) {
		return upstream.Reply{Result: result}, err
	}
	if err := x.checkSizes(); err != nil {
		return upstream.Reply{}, err
	}
	switch method, legacy := x.Message.Method, !x.stateless(); {
	case method == mcpwire.MethodCallTool, method == mcpwire.MethodGetPrompt, method == mcpwire.MethodReadResource,
		method == mcpwire.MethodComplete, method == mcpwire.MethodSubscribe && legacy:
		return x.newCall(method, x.Message.Params).run(ctx)
	case method == mcpwire.MethodUnsubscribe && legacy:
		return result(x.unsubscribe(ctx))
	case method == mcpwire.MethodPing && legacy:
		return result(emptyResult, nil)
	case method == mcpwire.MethodSetLevel && legacy:
		return result(x.setLevel(ctx))
	case method == mcpwire.MethodDiscover && !legacy:
		return result(x.counted(x.discover(ctx), nil))
	case method == mcpwire.MethodListen && !legacy:
		return result(x.listen(ctx))
	}
	for l := range listCount {
		if lists[l].method == x.Message.Method {
			return result(x.counted(x.list(ctx, l)))
		}
	}
	return upstream.Reply{}, mcpwire.Errorf(mcpwire.CodeMethodNotFound, "Method not found: %.64q", x.Message.Method)
}

// setLevel also tells the servers that are running. The others learn the level with their first call.
func (x *exchange) setLevel(ctx context.Context) (jsontext.Value, error) {
	s, client := x.session, *x.client
	if client.LogLevel = mcpwire.GetString(x.Message.Params, "level"); mcpwire.Severity(client.LogLevel) < 0 {
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, `"level" must be a log level, such as "debug", "info" or "error"`)
	}
	s.client.Store(&client)
	ctx, cancel := context.WithTimeout(ctx, s.proxy.Limits.List)
	defer cancel()
	var told sync.WaitGroup
	params := mcpwire.Object(mcpwire.Member{Name: "level", Value: mcpwire.Quote(client.LogLevel)})
	for _, w := range s.proxy.pool.of(s) {
		// The gateway filters by level too, so a server that refuses changes nothing for the client.
		told.Go(func() {
			_, _ = w.server.Call(ctx, upstream.Request{Method: x.Message.Method, Params: params, Client: &client})
		})
	}
	_ = s.updateRecord(ctx, func(record *sessionRecord) { record.Client.LogLevel = client.LogLevel }) // Only a takeover reads it.
	told.Wait()
	return emptyResult, nil
}

// wantsLog reports whether a client has asked for log messages as severe as this one. A legacy client that has not
// said gets them all.
func wantsLog(client *upstream.Client, params jsontext.Value) bool {
	if client.LogLevel == "" {
		return client.Era == mcpwire.Legacy
	}
	return mcpwire.Severity(mcpwire.GetString(params, "level")) >= mcpwire.Severity(client.LogLevel)
}

// refusal is the answer to a request that the gateway failed itself.
func refusal(request *Request, err error) upstream.Reply {
	if invalid, ok := errors.AsType[*mcpwire.Error](err); ok {
		return upstream.Reply{Error: invalid}
	}
	failure := toldTo(request.Principal, err)
	described := ErrorOf(failure)
	if request.Message.Method != mcpwire.MethodCallTool {
		return upstream.Reply{Error: described}
	}
	result := mcpwire.AppendQuote([]byte(`{"content":[{"type":"text","text":`), failure.Error())
	result = append(append(result, `}],"isError":true,"_meta":{"fentaris/error":`...), described.Data...)
	return upstream.Reply{Result: append(result, "}}"...)}
}

// ErrorOf returns a failure as a JSON-RPC error.
func ErrorOf(failure *fault.Error) *mcpwire.Error {
	// Unlike other readers, a client may count on details being there.
	data, _ := json.Marshal(struct {
		Code    fault.Code    `json:"code"`
		Message string        `json:"message"`
		Details fault.Details `json:"details"`
	}{failure.Code, failure.Message, failure.Details}, jsontext.AllowInvalidUTF8(true))
	return &mcpwire.Error{Code: mcpwire.CodeFentaris, Message: failure.Error(), Data: data}
}

// toldTo returns a failure as someone may read it. Only an administrator gets what is private.
func toldTo(who auth.Principal, err error) *fault.Error {
	failure := fault.From(err, fault.UpstreamUnavailable)
	if who.IsAdmin() || who.Actor != "" {
		return failure.Disclosed()
	}
	return failure
}

var (
	complete     = mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultComplete)}
	privateCache = mcpwire.Member{Name: "cacheScope", Value: mcpwire.Quote("private")}
)

// asStateless adds what the stateless era requires of a result. Nothing is cached for long or shared: the next
// request may meet another policy, and the next user another result.
func asStateless(method string, reply upstream.Reply) upstream.Reply {
	if reply.Error != nil {
		if reply.Error.Code == mcpwire.CodeResourceNotFound {
			reply.Error = &mcpwire.Error{Code: mcpwire.CodeInvalidParams, Message: reply.Error.Message, Data: reply.Error.Data}
		}
		return reply
	}
	var changes []mcpwire.Member
	kind := mcpwire.GetString(reply.Result, complete.Name)
	if kind == "" {
		changes = append(changes, complete)
	}
	cacheable := method == mcpwire.MethodDiscover || method == mcpwire.MethodReadResource || strings.HasSuffix(method, "/list")
	if cacheable && kind != mcpwire.ResultInputRequired {
		changes = append(changes, privateCache)
		if mcpwire.Get(reply.Result, "ttlMs").Kind() != '0' {
			changes = append(changes, mcpwire.Member{Name: "ttlMs", Value: jsontext.Value("0")})
		}
	}
	if changes != nil {
		reply.Result = mcpwire.Edit(reply.Result, changes...)
	}
	return reply
}
