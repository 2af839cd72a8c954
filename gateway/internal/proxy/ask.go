package proxy

import (
	"context"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const (
	// maxQuestions bounds the questions that one session has been asked and has not answered.
	maxQuestions = 256
	// maxUncountedAnswer bounds the answer to a question that belongs to no call, and so to no lease.
	maxUncountedAnswer = 256 << 10
)

type openQuestion struct {
	answered chan upstream.Reply
	// call covers the request that the question belongs to, and takes over the answer's room. It may be nil.
	call *budget.Lease
}

func canAnswer(client *upstream.Client, method string) bool {
	needed := mcpwire.CapabilityFor(method)
	return needed != "" && mcpwire.Get(client.Capabilities, needed) != nil
}

func canBeAsked(client *upstream.Client) bool {
	return canAnswer(client, mcpwire.MethodElicit) || canAnswer(client, mcpwire.MethodSample) || canAnswer(client, mcpwire.MethodListRoots)
}

func cannotAnswer(method string) upstream.Reply {
	return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeMethodNotFound, "the client cannot answer %.64q", method)}
}

func unanswered(why string) upstream.Reply {
	return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeInternal, "the client did not answer: %s", why)}
}

// ask puts a server's question to a legacy client, under an id of the session's own.
func (s *Session) ask(ctx context.Context, stream Stream, call *budget.Lease, method string, params jsontext.Value) (upstream.Reply, error) {
	answered := make(chan upstream.Reply, 1)
	s.mu.Lock()
	if len(s.questions) >= maxQuestions {
		s.mu.Unlock()
		return unanswered("it has too many questions open"), nil
	}
	if s.questions == nil {
		s.questions = map[string]openQuestion{}
	}
	s.asked++
	id := strconv.AppendInt(nil, s.asked, 10)
	s.questions[string(id)] = openQuestion{answered, call}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, string(id))
	}()

	if !stream.Send(mcpwire.Message{ID: id, Method: method, Params: params}) {
		return unanswered("it has disconnected"), nil
	}
	select {
	case reply := <-answered:
		return reply, nil
	case <-stream.Gone():
		return unanswered("it has disconnected"), nil
	case <-ctx.Done():
		stream.Send(mcpwire.Message{Method: mcpwire.NotifyCancelled, Params: mcpwire.Object(mcpwire.Member{Name: "requestId", Value: id})})
		return upstream.Reply{}, ctx.Err()
	}
}

func (s *Session) answer(response mcpwire.Message, body *budget.Lease) {
	s.mu.Lock()
	question, open := s.questions[string(response.ID)]
	delete(s.questions, string(response.ID))
	s.mu.Unlock()
	switch {
	case !open:
	case question.call == nil && len(response.Append(nil)) > maxUncountedAnswer:
		question.answered <- unanswered(fmt.Sprintf("outside a call, an answer has a limit of %d KiB", maxUncountedAnswer>>10))
	default:
		question.call.Adopt(body)
		question.answered <- upstream.Reply{Result: response.Result, Error: response.Error}
	}
}

// askOutsideCall puts a question that belongs to no request, on any stream that the client has open.
func (s *Session) askOutsideCall(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	var stream Stream
	s.mu.Lock()
	for _, x := range s.exchanges {
		if stream == nil || x.listening {
			stream = x.stream
		}
	}
	s.mu.Unlock()
	if s.identity.kind != legacySession || stream == nil || !canAnswer(s.client.Load(), method) {
		return cannotAnswer(method), nil
	}
	return s.ask(ctx, stream, nil, method, params)
}
