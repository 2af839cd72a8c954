package upstream

import (
	"bytes"
	"context"
	"regexp"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// maxQuestions bounds the requests of a server that wait for a client's answer.
const maxQuestions = 64

// receiveOrLog is receive for a stream, on which what cannot be used is logged and passed over.
func (c *conn) receiveOrLog(l line, stream *call) {
	if !c.receive(l, stream) {
		c.output.add(l)
	}
}

// receive acts on what a server sent, and reports whether that is the end of it. The transport names the call if it
// knows which one the message belongs to.
func (c *conn) receive(l line, stream *call) bool {
	if l.refusal != nil {
		return c.reject(l.text, l.tail, stream, reasonBusy, l.refusal)
	}
	if l.tooLong() {
		return c.reject(l.text, l.tail, stream, reasonTooLarge, mcpwire.TooLarge())
	}
	if jsontext.Value(l.text).Kind() == '[' && mcpwire.Validate(l.text) == nil {
		// Only 2025-03-26 has batches.
		understood := false
		for element := range mcpwire.Elements(l.text) {
			understood = (element.Kind() == '{' && c.receive(line{text: element}, stream)) || understood
		}
		return understood
	}
	m, err := parseLeniently(l.text)
	switch {
	case err != nil:
		return c.reject(l.text[:min(len(l.text), edgeBytes)], lastEdge(l.text), stream, reasonProtocol, err)
	case m.IsResponse():
		return c.response(m, l, stream)
	case m.IsRequest():
		c.question(m, stream)
	default:
		c.notification(m, stream)
	}
	return true
}

// response finds the call that an answer is for, and reports whether it named one.
func (c *conn) response(m mcpwire.Message, l line, stream *call) bool {
	id, reply := numberOf(m.ID), Reply{Result: m.Result, Error: m.Error, Outline: m.Outline}
	c.mu.Lock()
	ours := id > 0 && id <= c.lastID
	if pending := c.calls[id]; pending != nil {
		pending.named.Store(true)
	}
	if ours && id >= c.strays.postedAfter {
		c.strays.postedAfter = 0
	}
	c.mu.Unlock()
	switch {
	case stream != nil && stream != outsideCalls:
		c.deliver(stream.id, reply, l)
	case ours:
		c.deliver(id, reply, l)
	default:
		if m.ID == nil && len(l.text) <= budget.Small { // Any other id is that of someone else's request.
			c.stray(reply)
		}
		return false
	}
	return true
}

// numberOf reads one of our own ids, which a careless server may have turned into a string or a float. No call has the id 0.
func numberOf(id jsontext.Value) int64 {
	number, _ := strconv.ParseInt(string(bytes.TrimSuffix(bytes.Trim(id, `"`), []byte(".0"))), 10, 64)
	return number
}

// trailingID finds the id of a message that ends with it, as those of the TypeScript SDK do.
var trailingID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`,\s*"id"\s*:\s*(\d+|"[\w.-]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$`)
})

// reject fails the one call that an unusable message answers, which it finds from the message's two ends.
func (c *conn) reject(head, tail []byte, stream *call, reason string, problem error) bool {
	marker := []byte(`"jsonrpc"`)
	if jsontext.Value(head).Kind() != '{' || (!bytes.Contains(head, marker) && !bytes.Contains(tail, marker)) {
		return false
	}
	start, _ := mcpwire.Parse(head)
	id := start.ID
	if match := trailingID().FindSubmatch(tail); id == nil && match != nil {
		id = match[1]
	}
	if mcpwire.Get(head, "method") != nil || mcpwire.Get(head, "params") != nil {
		if id != nil && mcpwire.Validate(id) == nil {
			c.answer(id, nil, func(context.Context) Reply { return refusal(mcpwire.CodeInvalidRequest, problem.Error()) })
		}
		return true
	}
	number := numberOf(id)
	if stream != nil && stream != outsideCalls {
		number = stream.id
	}
	c.finish(number, outcome{err: c.unusable(reason, problem)})
	return number != 0
}

func (c *conn) unusable(reason string, problem error) *failure {
	text := problem.Error()
	if wire, ok := problem.(*mcpwire.Error); ok { //nolint:errorlint // mcpwire never wraps
		text = wire.Message
	}
	return failuref(reason, "sent an answer that cannot be used: %s", c.launch.redactor().String(text)).afterSending()
}

func (c *conn) notification(m mcpwire.Message, stream *call) {
	switch m.Method {
	case mcpwire.NotifyProgress:
		pending := c.find(numberOf(mcpwire.Get(m.Params, mcpwire.MetaProgressToken)))
		if pending == nil {
			return
		}
		pending.touch()
		if pending.Peer != nil && len(pending.token) > 0 {
			pending.Peer.Notify(m.Method, mcpwire.Edit(m.Params, mcpwire.Member{Name: mcpwire.MetaProgressToken, Value: pending.token}))
		}
	case mcpwire.NotifyCancelled:
		c.withdrawn(mcpwire.Get(m.Params, "requestId"))
	case mcpwire.NotifyAcknowledged:
		c.acknowledge(numberOf(mcpwire.Get(m.Params, mcpwire.Meta, mcpwire.MetaSubscriptionID)))
	case mcpwire.NotifyToolsChanged, mcpwire.NotifyPromptsChanged, mcpwire.NotifyResourcesChanged, mcpwire.NotifyResourceUpdated:
		if mcpwire.Get(m.Params, mcpwire.Meta, mcpwire.MetaSubscriptionID) != nil {
			m.Params = mcpwire.EditMeta(m.Params, mcpwire.Member{Name: mcpwire.MetaSubscriptionID})
		}
		if c.config.Session != nil {
			c.config.Session.Notify(m.Method, m.Params)
		}
	default:
		if _, peer := c.addressee(m.Method, stream); peer != nil {
			peer.Notify(m.Method, m.Params)
		}
	}
}

// addressee finds who a log message or a question is for, and the call that it is part of, if any.
//
// Over stdio nothing says which call caused it, and its cause may be a call that has already ended. So a shared
// server's is passed on only while a single user has ever called, and a single session is calling.
func (c *conn) addressee(method string, stream *call) (*call, Peer) {
	if stream != nil && stream.Peer != nil {
		return stream, stream.Peer
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config.Shared && (c.manyUsers || stream != nil) {
		return nil, nil
	}
	var best *call
	for _, pending := range c.calls {
		if pending.Peer == nil {
			continue
		}
		if best != nil && c.config.Shared && pending.Client.Session != best.Client.Session {
			return nil, nil
		}
		if best == nil || pending.likelierThan(best, method) {
			best = pending
		}
	}
	switch {
	case best != nil:
		return best, best.Peer
	case c.config.Shared:
		return nil, nil
	}
	return nil, c.config.Session
}

// likelierThan ranks calls of one client as the cause of a message: one that can take it, then one that is not
// already waiting for an answer, then the newest.
func (c *call) likelierThan(other *call, method string) bool {
	if mine, theirs := c.Client.takes(method), other.Client.takes(method); mine != theirs {
		return mine
	}
	if mine, theirs := c.asking.Load(), other.asking.Load(); mine != theirs {
		return mine < theirs
	}
	return c.id > other.id
}

// takes reports whether the client has said that it can handle a message.
func (c *Client) takes(method string) bool {
	if method == mcpwire.NotifyMessage {
		return c.Era == mcpwire.Legacy || c.LogLevel != ""
	}
	capability := mcpwire.CapabilityFor(method)
	return capability == "" || mcpwire.Get(c.Capabilities, capability).Kind() == '{'
}

// question passes a legacy server's request to its client.
func (c *conn) question(m mcpwire.Message, stream *call) {
	if m.Method == mcpwire.MethodPing {
		c.answer(m.ID, nil, func(context.Context) Reply { return Reply{Result: emptyObject} })
		return
	}
	cause, peer := c.addressee(m.Method, stream)
	if cause == nil {
		c.answer(m.ID, nil, func(ctx context.Context) Reply { return c.ask(ctx, nil, peer, m.Method, m.Params) })
		return
	}
	giveUp := c.answer(m.ID, cause.Body, func(ctx context.Context) Reply {
		cause.asking.Add(1)
		defer cause.asking.Add(-1)
		defer cause.touch()
		reply := c.ask(ctx, cause.Client, peer, m.Method, m.Params)
		if reply.Error != nil && cause.caller.Err() != nil {
			cause.unsettled.Wait() // A server that read the refusal before the cancellation would carry on.
		}
		// Servers ask for roots as they start, and the call that happened to be in flight may have ended since.
		if reply.Error != nil && m.Method == mcpwire.MethodListRoots && !c.config.Shared && c.config.Session != nil && c.find(cause.id) == nil {
			return c.ask(ctx, cause.Client, c.config.Session, m.Method, m.Params)
		}
		return reply
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	cause.onAbandon = append(cause.onAbandon[max(0, len(cause.onAbandon)-maxQuestions):], giveUp)
}

// answer works out and sends the response to a server's request, off the goroutine that reads. Past the limit it
// refuses, and past twice the limit, when not even refusals are being read, it drops the request. Covered, which may
// be nil, is retained until the response is written.
func (c *conn) answer(id jsontext.Value, covered *budget.Lease, work func(context.Context) Reply) context.CancelFunc {
	ctx, cancel := context.WithTimeout(c.ctx, maxCallTime)
	key := string(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answering >= 2*maxQuestions {
		cancel()
		return cancel
	}
	if c.answering++; c.answering > maxQuestions {
		work = func(context.Context) Reply { return Reply{Error: tooManyQuestions()} }
	}
	c.questions[key] = cancel
	written := covered.Retain()
	go func() {
		defer cancel()
		defer written()
		reply := work(ctx)
		c.mu.Lock()
		_, wanted := c.questions[key]
		delete(c.questions, key)
		c.mu.Unlock()
		if wanted {
			_ = c.post(mcpwire.Message{ID: id, Result: reply.Result, Error: reply.Error})
		}
		c.mu.Lock()
		c.answering--
		c.mu.Unlock()
	}()
	return cancel
}

// withdrawn handles a server's cancellation: of its own request, or in the stateless era of a subscription.
func (c *conn) withdrawn(id jsontext.Value) {
	c.mu.Lock()
	cancel := c.questions[string(id)]
	delete(c.questions, string(id))
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	} else if pending := c.find(numberOf(id)); pending != nil && pending.acknowledged != nil {
		c.finish(pending.id, outcome{})
	}
}

// ask puts a question to a client, or refuses at once if there is none that can answer. The client may be unknown.
func (c *conn) ask(ctx context.Context, client *Client, peer Peer, method string, params jsontext.Value) Reply {
	switch {
	case mcpwire.CapabilityFor(method) == "":
		return refusal(mcpwire.CodeMethodNotFound, "a client has no such method")
	case peer == nil:
		return refusal(mcpwire.CodeMethodNotFound,
			`no client can be asked: Fentaris is only listing what the server offers, or the process is shared, and a server that asks needs isolation = "session"`)
	case client != nil && !client.takes(method):
		return refusal(mcpwire.CodeMethodNotFound, "the client does not support "+mcpwire.CapabilityFor(method))
	}
	reply, err := peer.Ask(ctx, method, params)
	if err != nil {
		return refusal(mcpwire.CodeInternal, "the client did not answer: "+err.Error())
	}
	if method == mcpwire.MethodListRoots && reply.Error == nil && !c.launch.AnyRoot {
		reply.Result = (&rootFilter{allowed: c.launch.Roots}).confine(reply.Result)
	}
	return reply
}

func refusal(code int, message string) Reply {
	return Reply{Error: &mcpwire.Error{Code: code, Message: message}}
}

func tooManyQuestions() *mcpwire.Error {
	return mcpwire.Errorf(mcpwire.CodeInternal, "more than the limit of %d requests wait for the client", maxQuestions)
}
