package proxy

import (
	"context"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// maxQuestions bounds the questions that one session has been asked and has not answered.
const maxQuestions = 256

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
func (s *Session) ask(ctx context.Context, stream Stream, method string, params jsontext.Value) (upstream.Reply, error) {
	answered := make(chan upstream.Reply, 1)
	s.mu.Lock()
	if len(s.questions) >= maxQuestions {
		s.mu.Unlock()
		return unanswered("it has too many questions open"), nil
	}
	if s.questions == nil {
		s.questions = map[string]chan upstream.Reply{}
	}
	s.asked++
	id := strconv.AppendInt(nil, s.asked, 10)
	s.questions[string(id)] = answered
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

func (s *Session) answer(response mcpwire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered := s.questions[string(response.ID)]; answered != nil {
		delete(s.questions, string(response.ID))
		answered <- upstream.Reply{Result: response.Result, Error: response.Error}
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
	return s.ask(ctx, stream, method, params)
}
