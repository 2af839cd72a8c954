package proxy

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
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
	client    *upstream.Client
	// body and answer keep the call's bytes counted between two requests.
	body, answer *budget.Lease

	mu sync.Mutex
	// attending is the client's request that is open now, if one is.
	attending *call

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

// park sends a call in such a way that it can outlive its request.
func (c *call) park(ctx context.Context, w *workload, request upstream.Request) (upstream.Reply, error) {
	k := &parked{
		questions: make(chan *question), done: make(chan struct{}), client: c.client, attending: c,
		body: c.Body.Another(), answer: c.Answer.Another(),
	}
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	k.cancel = cancel
	limit := time.AfterFunc(c.proxy.Limits.Call, func() { cancel(endTooLong) }) // A stopped timer may linger, so it must not hold k.
	request.Peer, request.Answer = k, k.answer
	first := *c
	w.hold()
	go func() {
		defer w.release()
		if k.reply, k.err = w.call(lasting, request); k.err != nil && lasting.Err() != nil {
			k.err = interruption(lasting, k.err)
		}
		limit.Stop()
		k.cancel(nil)
		k.body.Release()
		if first.unattended = k.end(); first.unattended {
			first.record(lasting, k.reply, k.err)
		}
	}()
	reply, err := k.attend(ctx, c)
	if c.parked != nil {
		k.body.Adopt(c.Body)
	}
	return reply, err
}

// end marks the call as done, and reports whether no request is there to record that.
func (k *parked) end() (unattended bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.done)
	return k.attending == nil
}

// leave lets the attending request go, unless the call is done.
func (k *parked) leave() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	select {
	case <-k.done:
		return false
	default:
		k.attending = nil
		return true
	}
}

// discard ends a call that no client will come back for.
func (k *parked) discard(why *ending) {
	k.cancel(why)
	k.answer.Release()
}

// resume passes on a continuation's answers. Questions that it leaves out are asked again.
func (k *parked) resume(ctx context.Context, c *call) (upstream.Reply, error) {
	k.mu.Lock()
	k.attending = c
	k.mu.Unlock()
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
		case q := <-k.questions:
			k.note(q)
		default:
			waiting = false
		}
	}
	if !k.leave() {
		c.Answer.Adopt(k.answer)
		return k.reply, k.err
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
	k.mu.Lock()
	c := k.attending
	k.mu.Unlock()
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
