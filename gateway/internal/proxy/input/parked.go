package input

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
)

// Parked is a legacy server's call that a stateless client made. When the server asks a question, the client's request
// is answered with input_required while the call stays open, and the client's next request picks it up.
type Parked struct {
	cancel    context.CancelCauseFunc
	questions chan *question
	done      chan struct{}
	reply     upstream.Reply
	err       error
	// body and answer keep the call's bytes counted between two requests.
	body, answer *budget.Lease

	mu sync.Mutex
	// waiter is the client's request that is open now, if one is.
	waiter *Peer

	// open and asked belong to the waiter.
	open  []*question
	asked int
}

type question struct {
	key, method string
	params      jsontext.Value
	answer      chan upstream.Reply
	// call ends when the server no longer waits.
	call context.Context
}

// maxOpenQuestions bounds the inputRequests of one result. Further questions wait for the next.
const maxOpenQuestions = 32

// Park sends a call in such a way that it can outlive its request, for at most limit. It returns the Parked if the reply
// asks for input. Unattended is given the outcome of a call that ends between two requests.
func (p *Peer) Park(ctx context.Context, w *workload.Workload, request upstream.Request, limit time.Duration,
	unattended func(context.Context, upstream.Reply, error),
) (upstream.Reply, *Parked, error) {
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	k := &Parked{
		cancel: cancel, questions: make(chan *question), done: make(chan struct{}), waiter: p,
		body: p.Body.Another(), answer: p.Answer.Another(),
	}
	timer := time.AfterFunc(limit, func() { cancel(session.Overdue) }) // A stopped timer may linger, so it must not hold k.
	request.Peer, request.Answer = k, k.answer
	w.Hold()
	syncs.GoDeep(func() {
		defer w.Release()
		k.reply, k.err = w.Call(lasting, request)
		k.err = session.Cause(lasting, k.err)
		timer.Stop()
		cancel(nil)
		k.body.Release()
		if waiter := k.end(); waiter == nil {
			unattended(lasting, k.reply, k.err)
		}
	})
	reply, parked, err := k.wait(ctx, p)
	if parked != nil {
		k.body.Adopt(p.Body)
	}
	return reply, parked, err
}

// end marks the call as done, and returns the request that is there to record that, if one is.
func (k *Parked) end() *Peer {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.done)
	return k.waiter
}

// leave lets the waiter go, unless the call is done.
func (k *Parked) leave() (left bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	select {
	case <-k.done:
		return false
	default:
		k.waiter = nil
		return true
	}
}

// Discard ends a call that no client will come back for. A nil Parked has nothing to end.
func (k *Parked) Discard(why *session.CloseReason) {
	if k != nil {
		k.cancel(why)
		k.answer.Release()
	}
}

// Resume passes on a continuation's answers, and returns as Park does. Questions that it leaves out are asked again.
func (k *Parked) Resume(ctx context.Context, p *Peer, responses jsontext.Value) (upstream.Reply, *Parked, error) {
	k.mu.Lock()
	k.waiter = p
	k.mu.Unlock()
	open := k.open
	k.open = nil
	for _, q := range open {
		if answer := mcpwire.Get(responses, q.key); answer.Kind() == '{' {
			q.answer <- p.forServer(q.method, upstream.Reply{Result: answer})
		} else if q.call.Err() == nil {
			k.open = append(k.open, q)
		}
	}
	return k.wait(ctx, p)
}

// wait returns when the call ends or needs input.
func (k *Parked) wait(ctx context.Context, p *Peer) (upstream.Reply, *Parked, error) {
	for done := false; !done && len(k.open) == 0; {
		select {
		case <-k.done:
			done = true
		case q := <-k.questions:
			k.note(p, q)
		case <-ctx.Done():
			k.cancel(context.Cause(ctx))
			<-k.done
		}
	}
	for more := true; more && len(k.open) < maxOpenQuestions; {
		select {
		case q := <-k.questions:
			k.note(p, q)
		default:
			more = false
		}
	}
	if left := k.leave(); !left {
		p.Answer.Adopt(k.answer)
		return k.reply, nil, k.err
	}
	requests := make([]mcpwire.Member, len(k.open))
	for i, q := range k.open {
		requests[i] = mcpwire.Member{Name: q.key, Value: mcpwire.Object(
			mcpwire.Member{Name: "method", Value: mcpwire.Quote(q.method)},
			mcpwire.Member{Name: "params", Value: mcpwire.Edit(q.params)})}
	}
	return upstream.Reply{Result: mcpwire.Object(
		mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultInputRequired)},
		mcpwire.Member{Name: "inputRequests", Value: mcpwire.Object(requests...)})}, k, nil
}

// note takes a question that the waiter's Filter passes.
func (k *Parked) note(p *Peer, q *question) {
	var passes bool
	if q.params, passes = p.Filter.Question(q.method, q.params); !passes {
		q.answer <- backend.CannotAnswer(q.method)
		return
	}
	k.asked++
	q.key = "input-" + strconv.Itoa(k.asked)
	k.open = append(k.open, q)
}

// Ask implements upstream.Peer.
func (k *Parked) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	q := &question{method: method, params: params, answer: make(chan upstream.Reply, 1), call: ctx}
	for post := k.questions; ; {
		select {
		case post <- q:
			post = nil
		case reply := <-q.answer:
			return reply, nil
		case <-k.done:
			return unanswered("the call has ended"), nil
		case <-ctx.Done():
			return upstream.Reply{}, ctx.Err()
		}
	}
}

// Notify implements upstream.Peer. Each round trip has its own progress token, and between two no one listens.
func (k *Parked) Notify(method string, params jsontext.Value) {
	k.mu.Lock()
	p := k.waiter
	k.mu.Unlock()
	switch {
	case p == nil:
	case method != mcpwire.NotifyProgress:
		p.Notify(method, params)
	case p.ProgressToken != nil:
		p.Notify(method, mcpwire.Edit(params, mcpwire.Member{Name: mcpwire.MetaProgressToken, Value: p.ProgressToken}))
	}
}
