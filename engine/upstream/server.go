package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	maxBackoff = 30 * time.Second
	// worthWaiting is the longest backoff that a caller sits out. During a longer one, calls are refused.
	worthWaiting = time.Second
	aliveEvery   = time.Second
)

// server keeps one conn alive for as long as calls need it.
type server struct {
	config Config
	// ctx ends on Close, and work counts the starts and conns that Close waits for.
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	current atomic.Pointer[conn]
	// chosenLevel is the level of the last logging/setLevel, unless the server is shared.
	chosenLevel atomic.Pointer[string]
	subscribers *subscribers

	mu       sync.Mutex
	starting *start
	// failures counts the starts in a row that served no call. The last of them ended at failedAt, with lastErr.
	failures int
	failedAt time.Time
	lastErr  error
}

// start is an attempt to start the server, shared by all who wait for it.
type start struct {
	done chan struct{}
	conn *conn
	err  error
}

// Open returns a Server that starts at its first call, and again at the first call after a failure.
func Open(config Config) Server {
	config.Code = cmp.Or(config.Code, fault.UpstreamUnavailable)
	config.CallTimeout = cmp.Or(config.CallTimeout, time.Duration(catalog.DefaultCallTimeout))
	config.StartTimeout = cmp.Or(config.StartTimeout, 5*time.Minute)
	config.Patience = cmp.Or(config.Patience, 2*time.Second)
	config.Backoff = cmp.Or(config.Backoff, 250*time.Millisecond)
	config.OutputLimit = cmp.Or(config.OutputLimit, NewOutputLimit())
	config.Copies = cmp.Or(config.Copies, &Copies{})
	s := &server{config: config, subscribers: newSubscribers()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *server) Call(ctx context.Context, request Request) (Reply, error) {
	request.Client, request.Outline = cmp.Or(request.Client, ownClient), request.Outline.Of(request.Params)
	if level := s.chosenLevel.Load(); level != nil && request.Client.LogLevel == "" && request.Client.Era == mcpwire.Legacy {
		request.Client = request.Client.withLogLevel(*level)
	}
	for retried := false; ; retried = true {
		// A new session for a request that cannot use it might take the place of another's.
		if running := s.current.Load(); request.Incarnation > Untracked && (running == nil || !running.usable()) {
			return Reply{}, s.config.fault(restarted())
		}
		c, err := s.connect(ctx, request)
		if err != nil {
			return Reply{}, s.config.fault(err)
		}
		if request.Incarnation != 0 && (retried || request.Incarnation != c.incarnation) {
			return Reply{}, s.config.fault(restarted())
		}
		reply, err := s.dispatch(ctx, c, request)
		if err == nil {
			c.answered.Store(true)
			if _, isList := listShapes[request.Method]; isList {
				reply = c.asList(reply)
			}
			return reply, nil
		}
		// A request that found its process or session gone never ran, so it may go to the next one.
		if f := asFailure(err); retried || f.sent || (f.reason != reasonSessionLost && f.reason != reasonExited) {
			return Reply{}, s.config.fault(err)
		}
	}
}

func restarted() *failure {
	return failuref(reasonRestarted, "was restarted after its lists were read, so the call was not sent")
}

// asList adds what the reader of a page must know: who gave it, and in which era.
func (c *conn) asList(reply Reply) Reply {
	reply.Incarnation = c.incarnation
	if c.greeting.Load().era == mcpwire.Stateless && reply.Error == nil && reply.Get("resultType") == nil {
		reply.Result = mcpwire.Edit(reply.Result, mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultComplete)})
	}
	return reply
}

func (c Client) withLogLevel(level string) *Client {
	c.LogLevel = level
	return &c
}

func (s *server) dispatch(ctx context.Context, c *conn, request Request) (Reply, error) {
	g := c.greeting.Load()
	switch request.Method {
	case mcpwire.MethodInitialize, mcpwire.MethodListen:
		return refusal(mcpwire.CodeMethodNotFound, request.Method+" cannot be passed on to a server"), nil
	case mcpwire.MethodDiscover:
		return Reply{Result: g.result(), Incarnation: c.incarnation}, nil
	case mcpwire.MethodSubscribe:
		return s.subscribers.subscribe(ctx, c, request)
	case mcpwire.MethodUnsubscribe:
		return s.subscribers.unsubscribe(ctx, c, request)
	case mcpwire.MethodSetLevel:
		return s.setLevel(ctx, c, request)
	case mcpwire.MethodPing:
		if g.era == mcpwire.Stateless {
			return emptyReply(), nil
		}
	}
	return c.relay(ctx, request)
}

func emptyReply() Reply { return Reply{Result: emptyObject.Clone()} }

func (s *server) setLevel(ctx context.Context, c *conn, request Request) (Reply, error) {
	level := mcpwire.GetString(request.Params, "level")
	if mcpwire.Severity(level) < 0 {
		return refusal(mcpwire.CodeInvalidParams, fmt.Sprintf("%.32q is not a log level", level)), nil
	}
	if !s.config.Shared {
		s.chosenLevel.Store(&level)
	}
	if c.greeting.Load().era == mcpwire.Stateless {
		return emptyReply(), nil
	}
	return emptyReply(), c.followLogLevel(ctx, request.Client.withLogLevel(level))
}

func (s *server) Notify(method string, params jsontext.Value) {
	c := s.current.Load()
	// A client's cancellation names an id that the server never saw; ending the call's context does that job.
	if c == nil || s.config.Shared || c.greeting.Load().era != mcpwire.Legacy || method == mcpwire.NotifyCancelled || method == mcpwire.NotifyInitialized {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answering >= maxQuestions {
		return
	}
	c.answering++
	m := mcpwire.Message{Method: method, Params: params.Clone()}
	go func() {
		_ = c.post(m)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answering--
	}()
}

func (s *server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
	s.config.Copies.leave(s)
	return nil
}

// addWork counts one more piece of work, unless the server has been closed.
func (s *server) addWork() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.work.Add(1)
	return true
}

func stopped() *failure { return failuref(reasonClosed, "was stopped") }

// connect returns a conn that is ready. A caller that gives up leaves the start running for the next one.
func (s *server) connect(ctx context.Context, request Request) (*conn, error) {
	if c := s.current.Load(); c != nil && c.usable() {
		return c, nil
	}
	attempt, err := s.joinStart(request.Client)
	if err != nil {
		return nil, err
	}
	for {
		select {
		case <-attempt.done:
			return attempt.conn, attempt.err
		case <-time.After(aliveEvery):
			request.keepAlive()
		case <-ctx.Done():
			f := interrupted(ctx)
			f.text = "is still starting"
			return nil, f
		}
	}
}

func (r *Request) keepAlive() {
	if r.Alive != nil {
		r.Alive()
	}
}

func (s *server) joinStart(client *Client) (*start, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, stopped()
	}
	if s.starting != nil {
		return s.starting, nil
	}
	attempt := &start{done: make(chan struct{}), conn: s.current.Load()}
	if last := attempt.conn; last != nil {
		if last.usable() {
			close(attempt.done)
			return attempt, nil
		}
		s.current.Store(nil)
		if last.answered.Load() {
			s.failures = 0
		}
		if last.ctx.Err() != nil {
			s.noteFailure(last.cause())
		}
	}
	var wait time.Duration
	if s.failures > 1 {
		wait = syncs.Backoff(s.config.Backoff, maxBackoff, s.failures-2) - time.Since(s.failedAt)
	}
	if wait > worthWaiting {
		refused := *s.config.fault(s.lastErr)
		refused.Message += fmt.Sprintf(" It keeps failing, and is tried again in %s.", wait.Round(time.Second))
		refused.Details.RetryAfterMs = max(wait.Milliseconds(), refused.Details.RetryAfterMs-time.Since(s.failedAt).Milliseconds())
		return nil, &refused
	}
	s.starting = attempt
	s.work.Go(func() {
		closedWithin(s.ctx.Done(), wait)
		c, err := s.startAmongCopies(client)
		s.mu.Lock()
		defer s.mu.Unlock()
		// A refusal to launch costs nothing to repeat, and may be lifted at any moment.
		if _, refused := errors.AsType[*fault.Error](err); err != nil && !refused {
			s.noteFailure(err)
		}
		attempt.conn, attempt.err, s.starting = c, err, nil
		s.current.Store(c)
		close(attempt.done)
	})
	return attempt, nil
}

func (s *server) noteFailure(err error) {
	s.failures++
	s.failedAt, s.lastErr = time.Now(), err
}
