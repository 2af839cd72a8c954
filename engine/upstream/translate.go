package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// maxRounds bounds how often a stateless server may ask for more input within one call of a legacy client.
const maxRounds = 32

var (
	emptyObject      = jsontext.Value(`{}`)
	statelessVersion = mcpwire.Quote(mcpwire.StatelessVersion)
)

// encode writes the request as the server's era wants it, copying the params once.
func (c *call) encode() *[]byte {
	var digits [20]byte
	id := strconv.AppendInt(digits[:0], c.id, 10)
	frame := getBuffer()
	out := append(append(*frame, `{"jsonrpc":"2.0","id":`...), id...)
	out = mcpwire.AppendQuote(append(out, `,"method":`...), c.Method)
	if c.era == mcpwire.Stateless || c.meta != nil {
		out = c.Outline.AppendEdit(append(out, `,"params":`...), c.Params, c.translateMeta(id))
	} else if len(c.Params) > 0 {
		out = append(append(out, `,"params":`...), c.Params...)
	}
	*frame = append(out, '}')
	return frame
}

// translateMeta gives a stateless server the facts about the client, and takes them out for a legacy one.
func (c *call) translateMeta(id jsontext.Value) mcpwire.Member {
	var token, version, capabilities, info, level jsontext.Value
	if len(c.token) > 0 {
		token = id
	}
	if c.era == mcpwire.Stateless {
		version, capabilities, info = statelessVersion, or(c.Client.Capabilities, emptyObject), c.Client.Info
		if c.Client.LogLevel != "" {
			level = mcpwire.Quote(c.Client.LogLevel)
		}
	}
	return mcpwire.MetaWith(c.meta,
		mcpwire.Member{Name: mcpwire.MetaProgressToken, Value: token},
		mcpwire.Member{Name: mcpwire.MetaVersion, Value: version},
		mcpwire.Member{Name: mcpwire.MetaCapabilities, Value: capabilities},
		mcpwire.Member{Name: mcpwire.MetaClientInfo, Value: info},
		mcpwire.Member{Name: mcpwire.MetaLogLevel, Value: level})
}

func or(value, fallback jsontext.Value) jsontext.Value {
	if len(value) > 0 {
		return value
	}
	return fallback
}

// relay makes a caller's request, bridging what differs between the caller's era and the server's.
func (c *conn) relay(ctx context.Context, request Request) (Reply, error) {
	if !c.launch.AnyRoot {
		var refused *mcpwire.Error
		if request.Params, refused = (&rootFilter{allowed: c.launch.Roots}).confineResponses(request.Params, request.Outline); refused != nil {
			return Reply{Error: refused}, nil
		}
	}
	if c.greeting.Load().era == mcpwire.Legacy {
		if err := c.followLogLevel(ctx, request.Client); err != nil {
			return Reply{}, err
		}
		return c.roundTrip(ctx, request)
	}
	reply, err := c.roundTrip(ctx, request)
	if request.Client.Era == mcpwire.Stateless || err != nil || !needsInput(reply) {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	for round := range maxRounds {
		answers, refusal := c.gatherInput(ctx, request, mcpwire.Get(reply.Result, "inputRequests"))
		if refusal != nil && ctx.Err() == nil {
			return Reply{Error: refusal}, nil
		}
		if answers == nil {
			// A server that asks for nothing wants to be polled.
			closedWithin(ctx.Done(), time.Duration(round)*100*time.Millisecond)
		}
		if c.ctx.Err() != nil {
			return Reply{}, c.cause().afterSending()
		}
		request.keepAlive()
		request.Params = mcpwire.Edit(request.Params,
			mcpwire.Member{Name: "inputResponses", Value: answers},
			mcpwire.Member{Name: "requestState", Value: mcpwire.Get(reply.Result, "requestState")})
		if reply, err = c.exchange(ctx, c.newCall(request)); err != nil {
			return Reply{}, asFailure(err).afterSending()
		}
		if !needsInput(reply) {
			return reply, nil
		}
	}
	return Reply{}, failuref(reasonProtocol, "asked for input more than the limit of %d times in one call", maxRounds).afterSending()
}

func needsInput(reply Reply) bool {
	return mcpwire.String(reply.Get("resultType")) == mcpwire.ResultInputRequired
}

// gatherInput puts a stateless server's questions to a legacy client, one by one.
func (c *conn) gatherInput(ctx context.Context, request Request, questions jsontext.Value) (jsontext.Value, *mcpwire.Error) {
	var answers jsontext.Value
	count := 0
	for key, question := range mcpwire.Members(questions) {
		if count++; count > maxQuestions {
			return nil, tooManyQuestions()
		}
		method, params := mcpwire.GetString(question, "method"), mcpwire.Get(question, "params")
		if method == mcpwire.MethodElicit && mcpwire.GetString(params, "mode") == "url" {
			id := cmp.Or(mcpwire.GetString(params, "elicitationId"), rand.Text())
			params = mcpwire.Edit(params, mcpwire.Member{Name: "elicitationId", Value: mcpwire.Quote(id)})
		}
		reply := c.ask(ctx, request.Client, request.Peer, method, params)
		if reply.Error != nil {
			return nil, mcpwire.Errorf(mcpwire.CodeInternal, "the server needs an answer to %.64q, and got none: %s", method, reply.Error.Message)
		}
		answers = mcpwire.Edit(answers, mcpwire.Member{Name: string(key), Value: or(reply.Result, emptyObject)})
	}
	return answers, nil
}

// followLogLevel tells a legacy server what a caller wants logged. Where callers differ from request to request, the
// level only ever goes down, and each client's own filter does the rest.
func (c *conn) followLogLevel(ctx context.Context, client *Client) error {
	if client.LogLevel == "" {
		return nil
	}
	wanted, current := int32(mcpwire.Severity(client.LogLevel)+1), c.logLevel.Load()
	varies := c.config.Shared || client.Era == mcpwire.Stateless
	if wanted == 0 || wanted == current || (varies && current != 0 && wanted > current) || !c.greeting.Load().offers("logging") {
		return nil
	}
	_, err := c.request(ctx, mcpwire.MethodSetLevel, mcpwire.Object(mcpwire.Member{Name: "level", Value: mcpwire.Quote(client.LogLevel)}))
	if err != nil {
		unsent := *asFailure(err)
		unsent.sent = false
		return &unsent
	}
	c.logLevel.Store(wanted)
	return nil
}
