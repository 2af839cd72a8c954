package edgeproto

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const (
	// attachTimeout bounds the wait for a device to accept a workload, which starts no process.
	attachTimeout = 30 * time.Second
	// detachTimeout is enough for a device to kill a server that will not leave.
	detachTimeout = 3 * time.Second
	// timeoutGrace lets a device report a timeout itself, which it can explain better.
	timeoutGrace = 3 * time.Second
)

// Remote is the gateway's half of carrying calls: a workload on a device, as an upstream.Server. The device learns of
// it at the first call. Set the exported fields before that.
type Remote struct {
	Route Route
	// Device is the public name, for messages.
	Device  string
	Version Version
	// Open returns a new stream to the device. A *fault.Error from it reaches the caller.
	Open func(context.Context, Purpose) (*Stream, error)
	// Session gets what belongs to no call. It may be nil.
	Session upstream.Peer
	// CallTimeout, if set, is how long the device may be silent on a call. It does not rely on the device to keep it.
	CallTimeout time.Duration

	headers headerMemo
	// owner is the lease of the last call that had one.
	owner atomic.Pointer[budget.Lease]

	mu       sync.Mutex
	attached *attachment
	closed   bool
}

// attachment is the workload's own stream, which ends with it. Its fields are set when ready is closed.
type attachment struct {
	ready  chan struct{}
	cancel context.CancelFunc
	number uint64
	err    error
	outbox outbox
}

// Call implements upstream.Server.
func (r *Remote) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	workload, err := r.attach(ctx)
	if err != nil {
		return upstream.Reply{}, r.failure(ctx, err, false)
	}
	s, err := r.Open(ctx, ForCall)
	if err != nil {
		return upstream.Reply{}, r.failure(ctx, err, false)
	}
	defer s.Close()
	defer context.AfterFunc(workload.outbox.stream.Context(), s.Close)()

	call := envelope{
		kind: kindCall, number: workload.number, body: request.Params,
		header: header{Method: request.Method, Client: request.Client, Incarnation: request.Incarnation}, memo: &r.headers,
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.header.Deadline = max(ToMillis(time.Until(deadline)), 1)
	}
	if r.Version >= V2 {
		call.header.Correlation = CorrelationOf(ctx)
	}
	if request.Answer != nil {
		r.owner.Store(request.Answer)
	}
	client := &nearPeer{stream: s, peer: request.Peer, owner: r.owner.Load}
	if r.CallTimeout > 0 {
		defer s.limitSilence(r.CallTimeout + timeoutGrace)()
	}
	sent, end, err := client.exchange(ctx, call)
	if err == nil {
		defer end.lease.Release()
		request.Answer.Adopt(end.lease)
		var reply upstream.Reply
		if reply, err = end.outcome(); err == nil {
			return reply, nil
		}
	}
	return upstream.Reply{}, r.failure(ctx, err, sent)
}

// exchange sends a call and waits for its answer.
func (p *nearPeer) exchange(ctx context.Context, call envelope) (sent bool, end envelope, err error) {
	err = call.send(ctx, p.stream)
	if sent = !errors.Is(err, ErrNotSent); err == nil {
		end, err = p.relay(ctx)
	} else if errors.Is(err, io.EOF) {
		// The device has refused the call by its start, and said why.
		refusal, _ := p.relay(ctx)
		if refusal.lease.Release(); refusal.kind == kindFault {
			return sent, refusal, nil
		}
	}
	return sent, end, err
}

// failure explains why a call that was or was not sent has no reply.
func (r *Remote) failure(ctx context.Context, err error, sent bool) *fault.Error {
	known, ok := errors.AsType[*fault.Error](err)
	if !ok {
		details, advice := fault.Details{Indeterminate: sent, Reason: "disconnected"}, "The call was not sent: try again."
		if sent {
			advice = "The call may have taken effect: check before you repeat it."
		}
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			known, details.Reason = fault.New(fault.Workload, "the call to %q was cancelled. %s", r.Device, advice), "cancelled"
		case errors.Is(err, context.DeadlineExceeded):
			known, details.Reason = fault.New(fault.Workload, "%q did not answer in time. %s", r.Device, advice), "timeout"
		case errors.Is(err, errTimedOut):
			known, details.Reason = fault.New(fault.Workload, "%q gave neither an answer nor progress within the call_timeout of %s. %s", r.Device, r.CallTimeout, advice), "timeout"
		case errors.As(err, new(noRoom)):
			known, details.Reason = fault.New(fault.Capacity, "there is no room for the answer of %q: %v. %s", r.Device, err, advice), "busy"
		case errors.Is(err, ErrProtocol):
			known, details.Reason = fault.New(fault.Protocol, "%q sent what the protocol does not allow (%v). %s", r.Device, err, advice), ""
		case errors.Is(err, ErrBusy):
			known, details.Reason = fault.New(fault.Capacity, "%q has too many sessions and calls open. %s", r.Device, advice), ""
		default:
			known = fault.New(fault.Unavailable, "the connection to %q was lost. %s", r.Device, advice)
		}
		known.Details = details
	}
	details := known.Details
	details.MCP, details.Target, details.Device = r.Route.MCP, r.Route.Target, r.Device
	return known.With(details)
}

// attach returns the workload, and asks the device for it if that has not been done. Callers share one attempt.
func (r *Remote) attach(ctx context.Context) (*attachment, error) {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return nil, ErrClosed
	}
	if r.attached == nil {
		lifetime, cancel := context.WithCancel(context.Background())
		r.attached = &attachment{ready: make(chan struct{}), cancel: cancel}
		go r.keep(lifetime, r.attached)
	}
	workload := r.attached
	r.mu.Unlock()
	select {
	case <-workload.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if workload.err != nil {
		return nil, workload.err
	}
	if workload.outbox.stream.Context().Err() != nil {
		r.detach(workload)
		return nil, fault.New(fault.Unavailable, "the connection to %q was interrupted, and the server's state there is gone. The call was not sent: try again.",
			r.Device).With(fault.Details{Reason: "reconnected"})
	}
	return workload, nil
}

func (r *Remote) detach(workload *attachment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attached == workload {
		r.attached = nil
	}
}

// keep opens the workload's stream and relays it until either side ends it.
func (r *Remote) keep(lifetime context.Context, workload *attachment) {
	defer workload.cancel()
	opening, cancel := context.WithTimeout(lifetime, attachTimeout)
	s, err := r.Open(opening, ForWorkload)
	session := &nearPeer{stream: s, peer: r.Session, owner: r.owner.Load}
	if err == nil {
		defer s.Close()
		workload.outbox.stream = s
		workload.number, err = r.request(opening, session)
	}
	cancel()
	if workload.err = err; err != nil {
		r.detach(workload)
	}
	close(workload.ready)
	if err == nil {
		end, _ := session.relay(lifetime) // The next call finds the stream ended.
		end.lease.Release()
	}
}

func (r *Remote) request(ctx context.Context, session *nearPeer) (number uint64, err error) {
	request := envelope{kind: kindAttach, header: header{Envelope: EnvelopeVersion, Route: &r.Route}}
	if err := request.send(ctx, session.stream); err != nil {
		return 0, err
	}
	reply, err := session.relay(ctx)
	if reply.lease.Release(); err != nil || reply.kind == kindAttached {
		return reply.number, err
	}
	if _, err := reply.outcome(); err != nil {
		return 0, err
	}
	return 0, io.ErrUnexpectedEOF
}

// accepted reports whether the device has taken the workload.
func (a *attachment) accepted() bool {
	select {
	case <-a.ready:
		return a.err == nil
	default:
		return false
	}
}

// Notify implements upstream.Server.
func (r *Remote) Notify(method string, params jsontext.Value) {
	r.mu.Lock()
	workload := r.attached
	r.mu.Unlock()
	if workload != nil && workload.accepted() {
		workload.outbox.Notify(method, params.Clone())
	}
}

// Close has the device stop the workload, and fails the calls in flight. It returns when the device has done so, or
// has had its time; one that cannot be reached stops the workload when it notices.
func (r *Remote) Close() error {
	r.mu.Lock()
	r.closed = true
	workload := r.attached
	r.mu.Unlock()
	if workload == nil {
		return nil
	}
	defer workload.cancel()
	if workload.accepted() {
		ctx, cancel := context.WithTimeout(workload.outbox.stream.Context(), detachTimeout)
		defer cancel()
		workload.outbox.post(envelope{kind: kindDetach})
		<-ctx.Done()
	}
	return nil
}
