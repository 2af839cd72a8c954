package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// The first byte of an answer.
const (
	answerGiven   = '+'
	answerRefused = '-'
)

type answerer = func(ctx context.Context, request []byte) ([]byte, error)

// Answer serves a service of one request and one answer.
func (n *Node) Answer(service string, answer answerer) {
	n.answerers.Store(service, answer)
	n.Handle(service, func(stream *edgeproto.Stream) {
		defer stream.Close()
		request, err := stream.Recv(stream.Context())
		if err != nil {
			return
		}
		mark := []byte{answerGiven}
		reply, err := answer(stream.Context(), request)
		if err != nil {
			mark, reply = []byte{answerRefused}, []byte(err.Error())
		}
		_ = stream.Finish(stream.Context(), mark, reply) // The asker has gone.
	})
}

// Ask sends one request to a gateway, which may be this one, and waits for its answer.
func (n *Node) Ask(ctx context.Context, gatewayID, service string, request []byte) ([]byte, error) {
	if own, served := n.answerers.Load(service); served && gatewayID == n.id {
		return own.(answerer)(ctx, request)
	}
	stream, err := n.Open(ctx, gatewayID, service)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if err := stream.Send(ctx, request); err != nil {
		return nil, err
	}
	reply, err := stream.Recv(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the other gateway did not answer: %w", err)
	case len(reply) == 0:
		return nil, errors.New("the other gateway's answer is empty")
	case reply[0] != answerGiven:
		return nil, errors.New(string(reply[1:]))
	}
	return reply[1:], nil
}
