package proxy

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// parked is a legacy server's call that a stateless client made. When the server asks a question, the client's request
// is answered with input_required while the call stays open, and the client's next request picks it up.
type parked struct {
	cancel    context.CancelCauseFunc
	questions chan *question
	done      chan struct{}
	reply     upstream.Reply
	err       error
	// client made the call, and attending is its request that is open now, if one is.
	client    *upstream.Client
	attending atomic.Pointer[call]

	// open and asked belong to the attending request.
	open  []*question
	asked int
}

type question struct {
	key, method string
	params      jsontext.Value
	answer      chan upstream.Reply
	// withdrawn is closed when the server no longer waits.
	withdrawn <-chan struct{}
}

// maxOpenQuestions bounds the inputRequests of one result. Further questions wait for the next.
const maxOpenQuestions = 32

// park sends a call in such a way that it can outlive its request, and releases the workload when it ends.
func (c *call) park(ctx context.Context, w *workload, request upstream.Request) (upstream.Reply, error) {
	k := &parked{questions: make(chan *question), done: make(chan struct{}), client: c.client}
	var lasting context.Context
	lasting, k.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	limit := time.AfterFunc(c.proxy.Limits.Call, func() { k.cancel(endTooLong) })
	k.attending.Store(c)
	request.Peer = k
	holder := c.session.account
	holder.requests.Add(1)
	go func() {
		if k.reply, k.err = w.call(lasting, request); k.err != nil && lasting.Err() != nil {
			k.err = interruption(lasting, k.err)
		}
		limit.Stop()
		k.cancel(nil)
		holder.requests.Add(-1)
		w.release()
		close(k.done)
	}()
	return k.attend(ctx, c)
}

// resume passes on a continuation's answers. Questions that it leaves out are asked again.
func (k *parked) resume(ctx context.Context, c *call) (upstream.Reply, error) {
	k.attending.Store(c)
	k.open = slices.DeleteFunc(k.open, func(q *question) bool {
		if answer := mcpwire.Get(c.responses, q.key); answer.Kind() == '{' {
			q.answer <- upstream.Reply{Result: answer}
			return true
		}
		select {
		case <-q.withdrawn:
			return true
		default:
			return false
		}
	})
	return k.attend(ctx, c)
}

// attend waits until the call ends or needs input.
func (k *parked) attend(ctx context.Context, c *call) (upstream.Reply, error) {
	defer k.attending.Store(nil)
	c.parked = nil
	if len(k.open) == 0 {
		select {
		case <-k.done:
		case q := <-k.questions:
			k.note(q)
		case <-ctx.Done():
			k.cancel(context.Cause(ctx))
			<-k.done
		}
	}
	for waiting := true; waiting && len(k.open) < maxOpenQuestions; {
		select {
		case <-k.done:
			return k.reply, k.err
		case q := <-k.questions:
			k.note(q)
		default:
			waiting = false
		}
	}
	c.parked = k
	requests := make([]mcpwire.Member, len(k.open))
	for i, q := range k.open {
		requests[i] = mcpwire.Member{Name: q.key, Value: mcpwire.Object(
			mcpwire.Member{Name: "method", Value: mcpwire.Quote(q.method)},
			mcpwire.Member{Name: "params", Value: mcpwire.Edit(q.params)})}
	}
	return upstream.Reply{Result: mcpwire.Object(
		mcpwire.Member{Name: complete.Name, Value: mcpwire.Quote(mcpwire.ResultInputRequired)},
		mcpwire.Member{Name: "inputRequests", Value: mcpwire.Object(requests...)})}, nil
}

func (k *parked) note(q *question) {
	k.asked++
	q.key = "input-" + strconv.Itoa(k.asked)
	k.open = append(k.open, q)
}

// Ask implements upstream.Peer.
func (k *parked) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	if !canAnswer(k.client, method) {
		return cannotAnswer(method), nil
	}
	q := &question{method: method, params: params, answer: make(chan upstream.Reply, 1), withdrawn: ctx.Done()}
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
func (k *parked) Notify(method string, params jsontext.Value) {
	c := k.attending.Load()
	if c == nil {
		return
	}
	if method == mcpwire.NotifyProgress {
		token := mcpwire.Get(c.meta, mcpwire.MetaProgressToken)
		if token == nil {
			return
		}
		params = mcpwire.Edit(params, mcpwire.Member{Name: mcpwire.MetaProgressToken, Value: token})
	}
	c.Notify(method, params)
}
