package upstream

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// Mask is what to remove from a server's words.
type Mask struct {
	// Secrets go from results, progress and questions. All, which has them too, is for what is stored or logged: errors,
	// log messages and definitions.
	Secrets, All *redact.Redactor
	// Strict is for a device, which no secret may leave. Without it, two things pass as they are: the result of a tool
	// that succeeded, and the state that only the gateway sees and hands back to the server.
	Strict bool
}

// OpenMasked opens a server with open, and cleans all that it says. The mask is asked for each message, since every
// start reads its secrets anew.
func OpenMasked(open func(Config) Server, config Config, mask func() Mask) Server {
	sent, launch := &sentTokens{}, config.Launch
	m := &masked{mask: func() Mask { return sent.extend(mask()) }}
	config.Launch = func(ctx context.Context) (Launch, error) {
		launched, err := launch(ctx)
		if launched.Tokens != nil {
			launched.Tokens, launched.sent = maskedTokens{launched.Tokens, sent}, sent
		}
		return launched, err
	}
	m.config = config
	config.Session = m.peer(config.Session)
	m.Server = open(config)
	return m
}

type masked struct {
	Server
	config Config
	mask   func() Mask
}

func (m *masked) Call(ctx context.Context, request Request) (Reply, error) {
	request.Peer = m.peer(request.Peer)
	reply, err := m.Server.Call(ctx, request)
	if err != nil {
		return Reply{}, m.mask().failure(err)
	}
	return m.mask().reply(request.Method, reply), nil
}

func (m Mask) failure(err error) error {
	known, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return errors.New(m.All.String(err.Error()))
	}
	cleaned := *known
	cleaned.Message, cleaned.Private = m.All.String(known.Message), m.All.String(known.Private)
	return &cleaned
}

func (m Mask) reply(method string, reply Reply) Reply {
	switch {
	case m.All == nil:
	case reply.Error != nil:
		reply.Error = &mcpwire.Error{Code: reply.Error.Code, Message: m.All.String(reply.Error.Message), Data: m.All.JSON(reply.Error.Data)}
	case method == mcpwire.MethodDiscover, method == mcpwire.MethodListTools, method == mcpwire.MethodListPrompts:
		reply.Result = m.result(m.All, reply.Result)
	case method != mcpwire.MethodCallTool, m.Strict, needsInput(reply), reply.Get("isError").Kind() == 't':
		reply.Result = m.result(m.Secrets, reply.Result)
	}
	return reply
}

func (m Mask) result(redactor *redact.Redactor, result jsontext.Value) jsontext.Value {
	cleaned := redactor.JSON(result)
	if m.Strict || len(result) == 0 || &cleaned[0] == &result[0] {
		return cleaned
	}
	return mcpwire.Edit(cleaned,
		mcpwire.Member{Name: "nextCursor", Value: mcpwire.Get(result, "nextCursor")},
		mcpwire.Member{Name: "requestState", Value: mcpwire.Get(result, "requestState")})
}

func (m *masked) peer(next Peer) Peer {
	if next == nil {
		return nil
	}
	return maskedPeer{next, m.mask}
}

type maskedPeer struct {
	next Peer
	mask func() Mask
}

func (p maskedPeer) Notify(method string, params jsontext.Value) {
	redactor := p.mask().Secrets
	if method == mcpwire.NotifyMessage {
		redactor = p.mask().All
	}
	p.next.Notify(method, redactor.JSON(params))
}

func (p maskedPeer) Ask(ctx context.Context, method string, params jsontext.Value) (Reply, error) {
	return p.next.Ask(ctx, method, p.mask().Secrets.JSON(params))
}
