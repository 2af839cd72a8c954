package upstream

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	maxCalls = 4096
	// maxCallTime ends a call whatever its progress.
	maxCallTime = time.Hour
)

// transport carries the messages of one conn, and hands what arrives to conn.receive.
type transport interface {
	// send takes over frame. The call is nil unless the message is a request. After an error the server does not have it.
	send(ctx context.Context, frame *[]byte, c *call) error
	// abandon tells the server that no one waits for the call any more.
	abandon(c *call)
	// heard reports whether the server is known to have read anything.
	heard() bool
	// established is called once the handshake is over.
	established()
	// close returns when nothing is left of the transport.
	close()
}

// conn is one life of a server: a process, or a session over HTTP.
type conn struct {
	config    *Config
	launch    Launch
	transport transport
	// ctx ends with the conn, and its cause is a *failure.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// solo lasts while only one user has called.
	solo    context.Context
	endSolo context.CancelFunc
	// owner is the lease of the last call that had one.
	owner       atomic.Pointer[budget.Lease]
	incarnation Incarnation
	// greeting is nil until the handshake is over.
	greeting atomic.Pointer[greeting]
	// output takes what the server says that is not MCP, or that no one can be given.
	output output
	// opensAnother reports whether the server would give a new session, and lost is how it rejects this one, once it does.
	opensAnother func(context.Context) bool
	lost         atomic.Pointer[rejection]
	checks       singleflight.Group
	// retired marks a conn that takes no more calls, and ends when those in flight have.
	retired atomic.Bool
	// read says, once the conn has ended, whether the server is known to have read anything.
	read bool
	// answered marks a conn that has served a caller.
	answered atomic.Bool
	// logLevel is the severity, plus one, that a legacy server has been told to log from.
	logLevel atomic.Int32

	mu     sync.Mutex
	lastID int64
	calls  map[int64]*call
	strays strays
	// questions holds the way to give up each of the server's own requests, by its id.
	questions map[string]context.CancelFunc
	answering int
	// user is the first user to call, and manyUsers tells whether another has since.
	user      string
	manyUsers bool
	// listens holds the way to end each subscription of a stateless server, by URI.
	listens map[string]context.CancelFunc
}

// incarnations counts the conns of all servers, so that one is never taken for that of a server which it replaced.
var incarnations atomic.Uint64

func newConn(config *Config, launch Launch) *conn {
	c := &conn{
		config: config, launch: launch, calls: map[int64]*call{},
		questions: map[string]context.CancelFunc{}, listens: map[string]context.CancelFunc{},
	}
	c.output.config, c.output.redactor = config, c.launch.redactor
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.solo, c.endSolo = context.WithCancel(c.ctx)
	c.incarnation = Untracked + Incarnation(incarnations.Add(1))
	return c
}

// call is a request in flight.
type call struct {
	Request
	era mcpwire.Era
	// timeout is how long the server may be silent. Zero waits for as long as the context lasts.
	timeout time.Duration
	// acknowledged, for a subscription, is raised when the server has accepted it.
	acknowledged syncs.Signal
	// check marks a request that only finds out about the server.
	check bool

	id   int64
	meta jsontext.Value
	// token is the caller's own progress token. The server is given the id in its place.
	token jsontext.Value
	done  chan outcome
	began time.Time
	// active is when the server last showed life, as time since began.
	active atomic.Int64
	// asking counts the questions that wait for the caller's answer.
	asking atomic.Int32
	// onAbandon holds what to end if the caller gives up. It is guarded by conn.mu.
	onAbandon []context.CancelFunc
	// caller is the caller's context. unsettled lasts until the call has ended, and the server knows if it was given up.
	caller    context.Context
	unsettled sync.WaitGroup
	// hangUp ends the call's own HTTP request.
	hangUp context.CancelFunc
	// status is that of its HTTP response, and named is set once an answer has borne its id.
	status atomic.Int32
	named  atomic.Bool
	// delivery keeps a call that waits for a token from being sent once it has been given up.
	delivery atomic.Int32
}

type outcome struct {
	reply Reply
	err   error
}

func (c *call) touch() { c.active.Store(int64(time.Since(c.began))) }

// timeLeft returns how much longer the call may wait. Waiting for a person does not count as the server's silence.
func (c *call) timeLeft() time.Duration {
	if c.asking.Load() > 0 {
		c.touch()
	}
	return min(time.Duration(c.active.Load())+c.timeout, maxCallTime) - time.Since(c.began)
}

func (c *conn) cause() *failure { return asFailure(context.Cause(c.ctx)) }

func (c *conn) usable() bool { return c.ctx.Err() == nil && !c.retired.Load() }

// fail ends the conn and every call on it. Only the first cause counts.
func (c *conn) fail(cause *failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(cause) // Under the lock, or a server whose question this ends could answer its call first.
	for id, pending := range c.calls {
		delete(c.calls, id)
		pending.done <- outcome{err: c.cause().afterSending()}
	}
}

// retire makes way for a new conn, but lets each call in flight learn its own fate.
func (c *conn) retire() {
	c.retired.Store(true)
	c.endIfDrained()
}

func (c *conn) endIfDrained() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pending := range c.calls {
		if pending.acknowledged == nil {
			return
		}
	}
	c.cancel(failuref(reasonSessionLost, "ended its session"))
}

// exchange sends one request and waits for its answer.
func (c *conn) exchange(ctx context.Context, pending *call) (Reply, error) {
	if ctx.Err() != nil {
		return Reply{}, interrupted(ctx)
	}
	pending.unsettled.Add(1)
	defer pending.unsettled.Done()
	if err := c.register(ctx, pending); err != nil {
		return Reply{}, err
	}
	if err := c.transport.send(ctx, pending.encode(), pending); err != nil {
		c.take(pending.id)
		return Reply{}, err
	}
	var timer *time.Timer
	var expired <-chan time.Time
	if pending.timeout > 0 {
		timer = time.NewTimer(min(pending.timeout, maxCallTime))
		defer timer.Stop()
		expired = timer.C
	}
	for {
		select {
		case o := <-pending.done:
			return o.reply, o.err
		case <-ctx.Done():
			return c.abandon(pending, interrupted(ctx))
		case <-expired:
			if left := pending.timeLeft(); left > 0 {
				timer.Reset(left)
			} else if time.Since(pending.began) >= maxCallTime {
				return c.abandon(pending, failuref(reasonTimeout, "did not finish within the limit of one hour"))
			} else {
				return c.abandon(pending, failuref(reasonTimeout, "gave neither an answer nor progress for %s", pending.timeout))
			}
		}
	}
}

func (c *conn) register(ctx context.Context, pending *call) error {
	pending.caller, pending.done, pending.began = ctx, make(chan outcome, 1), time.Now()
	meta := pending.Outline.Get(pending.Params, mcpwire.Meta)
	pending.meta, pending.token = meta, append(jsontext.Value(nil), mcpwire.Get(meta, mcpwire.MetaProgressToken)...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return c.cause()
	}
	if len(c.calls) >= maxCalls {
		return failuref(reasonBusy, "has reached the limit of %d calls in flight", maxCalls)
	}
	if user := pending.Client.User; user != "" && user != c.user {
		if c.user, c.manyUsers = user, c.manyUsers || c.user != ""; c.manyUsers {
			c.endSolo()
		}
	}
	if pending.Answer != nil {
		c.owner.Store(pending.Answer)
	}
	c.lastID++
	pending.id = c.lastID
	c.calls[pending.id] = pending
	return nil
}

// take removes a call from those in flight. Whoever gets it is the one to end it.
func (c *conn) take(id int64) *call {
	c.mu.Lock()
	pending := c.calls[id]
	delete(c.calls, id)
	anyStrays := len(c.strays.replies) > 0
	c.mu.Unlock()
	if anyStrays && pending != nil && pending.named.Load() {
		c.settleStrays()
	}
	if c.retired.Load() {
		c.endIfDrained()
	}
	return pending
}

func (c *conn) find(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[id]
}

func (c *conn) finish(id int64, o outcome) {
	if pending := c.take(id); pending != nil {
		pending.done <- o
	}
}

func (c *conn) abandon(pending *call, why *failure) (Reply, error) {
	if c.take(pending.id) == nil {
		o := <-pending.done
		return o.reply, o.err
	}
	if pending.delivery.Swap(givenUp) == awaitsToken {
		pending.hangUp()
		return Reply{}, &failure{reason: why.reason, text: "was not sent the call, which ended while its token was being renewed", next: "Try again."}
	}
	c.mu.Lock()
	if !pending.check && pending.acknowledged == nil && c.greeting.Load() != nil {
		c.strays.replies, c.strays.abandonedAt = nil, time.Now()
	}
	for _, end := range pending.onAbandon {
		end()
	}
	c.mu.Unlock()
	pending.unsettled.Go(func() { c.transport.abandon(pending) })
	return Reply{}, why.afterSending()
}

func (c *conn) sendCancelled(pending *call) {
	// A handshake is never cancelled: a server that ignored it might choke on this as well.
	if pending.Method != mcpwire.MethodInitialize && pending.Method != mcpwire.MethodDiscover {
		params := mcpwire.Object(mcpwire.Member{Name: "requestId", Value: strconv.AppendInt(nil, pending.id, 10)})
		_ = c.post(mcpwire.Message{Method: mcpwire.NotifyCancelled, Params: params})
	}
}

// post sends a notification or a response.
func (c *conn) post(m mcpwire.Message) error {
	c.mu.Lock()
	c.strays.postedAfter = c.lastID + 1
	c.mu.Unlock()
	frame := getBuffer()
	*frame = m.Append(*frame)
	return c.transport.send(c.ctx, frame, nil)
}

// request makes a request of Fentaris's own.
func (c *conn) request(ctx context.Context, method string, params jsontext.Value) (Reply, error) {
	return c.roundTrip(ctx, Request{Method: method, Params: params, Client: ownClient})
}

func (c *conn) newCall(request Request) *call {
	return &call{Request: request, era: c.greeting.Load().era, timeout: c.config.CallTimeout}
}
