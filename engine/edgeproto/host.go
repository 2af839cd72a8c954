package edgeproto

import (
	"context"
	"errors"
	"sync"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// OpenWorkload returns the server of one workload, or a *fault.Error that says why there is none. Session reaches the
// client outside any call. The context ends with the workload, and the server is then closed.
type OpenWorkload func(ctx context.Context, route Route, session upstream.Peer) (upstream.Server, error)

// ServeCalls returns the agent's half of carrying calls, for the link that welcome opened. It refuses a route for
// another device or generation. Open must check the rest of a route against the device's own state.
func ServeCalls(welcome Welcome, open OpenWorkload) func(*Stream) {
	h := &host{welcome: welcome, open: open, workloads: map[uint64]hosted{}, requests: budget.ForRequests(), answers: budget.ForAnswers()}
	return h.serve
}

type host struct {
	welcome Welcome
	open    OpenWorkload
	headers headerMemo
	// The device keeps its own count, since it does not trust the gateway to.
	requests, answers *budget.Budget

	mu        sync.Mutex
	last      uint64
	workloads map[uint64]hosted
}

type hosted struct {
	server upstream.Server
	user   string
}

func (h *host) workload(number uint64) hosted {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.workloads[number]
}

func (h *host) serve(s *Stream) {
	first, err := receiveEnvelope(s.Context(), s, &h.headers, func(number uint64) *budget.Lease { return h.requests.Lease(h.workload(number).user) })
	defer first.lease.Release()
	switch {
	case errors.As(err, new(noRoom)):
		Decline(s, fault.New(fault.Capacity, "on the device, %v, so the call did not run: send fewer large calls at once.", err).
			With(fault.Details{Reason: "busy"}))
	case err != nil:
		Decline(s, fault.New(fault.Protocol, "the device could not read the request: %v.", err))
	case first.kind == kindAttach:
		h.attach(s, first.header)
	case first.kind == kindCall:
		h.call(s, first)
	default:
		Decline(s, fault.New(fault.Protocol, "the device does not know this kind of request: upgrade its agent."))
	}
}

// Decline answers the workload or call that a stream carries with an error, and ends the stream.
func Decline(s *Stream, err error) { answer(0, upstream.Reply{}, err).finish(s) }

// attach keeps a workload for as long as its stream lasts.
func (h *host) attach(s *Stream, request header) {
	route := request.Route
	if request.Envelope != EnvelopeVersion || route == nil || route.DeviceID != h.welcome.DeviceID || route.Generation != h.welcome.Generation {
		Decline(s, fault.New(fault.Protocol, "the device refused a request that was meant for another device, connection or envelope version."))
		return
	}
	session := h.peerOn(s, route.Subject)
	defer session.sender.Release()
	session.listen.Do(func() {}) // This goroutine reads, below.
	server, err := h.open(s.Context(), *route, session)
	if err != nil {
		Decline(s, err)
		return
	}
	h.mu.Lock()
	h.last++
	number := h.last
	h.workloads[number] = hosted{server, route.Subject}
	h.mu.Unlock()

	stop := sync.OnceFunc(func() {
		h.mu.Lock()
		delete(h.workloads, number)
		h.mu.Unlock()
		_ = server.Close() // The gateway has moved on.
	})
	defer stop()
	if (envelope{kind: kindAttached, number: number}).send(context.Background(), s) == nil {
		session.read(func(e envelope) {
			switch e.kind {
			case kindNotify:
				server.Notify(e.header.Method, e.body)
			case kindDetach:
				stop()
				s.Close()
			}
		})
	}
}

func (h *host) call(s *Stream, request envelope) {
	workload := h.workload(request.number)
	if workload.server == nil {
		Decline(s, fault.New(fault.Unavailable, "the server's session on the device has ended: call again."))
		return
	}
	ctx := s.Context()
	if ctx.Err() != nil {
		return // It was cancelled before it began.
	}
	if request.header.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.header.Deadline.Duration())
		defer cancel()
	}
	if request.header.Correlation != (Correlation{}) {
		ctx = WithCorrelation(ctx, request.header.Correlation)
	}
	if request.header.Client == nil {
		request.header.Client = &upstream.Client{}
	}
	peer := h.peerOn(s, workload.user)
	defer peer.owner.Release()
	defer peer.sender.Release()
	peer.sender.Adopt(request.lease)
	reply, err := workload.server.Call(ctx, upstream.Request{
		Method: request.header.Method, Params: request.body, Outline: request.outline, Client: request.header.Client, Peer: peer,
		Incarnation: request.header.Incarnation, Body: peer.sender, Answer: peer.owner, Alive: func() { peer.post(envelope{kind: kindAlive}) },
	})
	peer.flush(s.Context())
	answer(0, reply, err).finish(s)
}

func (h *host) peerOn(s *Stream, user string) *farPeer {
	return &farPeer{outbox: outbox{stream: s, owner: h.answers.Lease(user)}, sender: h.requests.Lease(user)}
}
