package proxy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// Caller is who makes a request, and through which door.
type Caller struct {
	Principal auth.Principal
	// Endpoint is the MCP of /mcp/NAME, or empty for /mcp.
	Endpoint string
	Routing  Routing
}

// Routing is where a client asks for its calls to run.
type Routing struct {
	// Targets holds the chosen target of some MCPs.
	Targets map[string]string `json:"targets,omitempty"`
	// Device is the name that session_device() reads.
	Device string `json:"device,omitzero"`
}

// String is the same for routings that mean the same.
func (r Routing) String() string {
	if r.Targets == nil && r.Device == "" {
		return ""
	}
	return fmt.Sprintf("%q %q", r.Targets, strings.ToLower(r.Device))
}

// Stream is the way to a client while its request is open.
type Stream interface {
	// Send queues a message and never blocks. It reports false when the client can take no more.
	Send(message mcpwire.Message) bool
	// Gone is closed when the client has gone.
	Gone() <-chan struct{}
}

// Session is the state that one client's requests share: its pins, its workloads, and what it listens to.
type Session struct {
	proxy     *Proxy
	id        string
	identity  identity
	key       string
	principal auth.Principal
	routing   Routing
	account   *account
	// client is a legacy session's.
	client atomic.Pointer[upstream.Client]
	// forgotten is closed when an ended session has left the store.
	forgotten chan struct{}

	// workloads and detached are guarded by the pool's lock.
	workloads map[*workload]struct{}
	detached  bool

	// pinning is held while a pin is chosen and stored.
	pinning sync.Mutex

	// unsaved is the session's record while the store cannot take it. It is replaced under saving, never changed.
	unsaved atomic.Pointer[sessionRecord]
	saving  sync.Mutex

	mu        sync.Mutex
	ended     *ending
	lastUsed  time.Time
	exchanges []*exchange
	pins      map[string]*pin
	selected  []selectedTarget // newest first
	questions map[string]openQuestion
	asked     int64
	rounds    map[string]*round
	hearing
	// links holds the MCP that handed out each link to the web.
	links map[string]string
}

func (p *Proxy) newSession(id identity, record sessionRecord, holder *account, bindings []adapter.SessionBinding) *Session {
	now := time.Now()
	s := &Session{
		proxy: p, id: record.ID, identity: id, key: id.key(), principal: record.Principal, routing: record.Routing, account: holder,
		forgotten: make(chan struct{}), workloads: map[*workload]struct{}{}, lastUsed: now, selected: record.Selected, pins: map[string]*pin{},
		// Questions are numbered from the clock, so that a late answer to an earlier home of the session fits none.
		asked: now.UnixMilli(),
	}
	record.Client.User, record.Client.Session = id.user, s.id
	s.client.Store(&record.Client)
	for _, binding := range bindings {
		s.pins[binding.Target] = &pin{binding: binding, lastUsed: now}
	}
	return s
}

// ending is why a session or a request ends before its time.
type ending struct {
	reason  string
	code    fault.Code
	message string
	// gentle lets calls in flight finish, and lasting leaves the session in the store.
	gentle, lasting bool
}

func (e *ending) Error() string { return e.message }

func (e *ending) fault() *fault.Error {
	return fault.New(cmp.Or(e.code, fault.UpstreamUnavailable), "%s", e.message).With(fault.Details{Reason: e.reason})
}

const startAgain = ": try again, and reconnect if your client asks."

var (
	endClosed     = &ending{reason: "closed", message: "the client closed the session."}
	endIdle       = &ending{reason: "idle", message: "the session was idle for too long" + startAgain, gentle: true}
	endByOperator = &ending{reason: "ended", message: "the session was ended" + startAgain}
	endRevoked    = &ending{reason: "revoked", code: fault.PolicyDenied, message: "your credential is no longer valid: ask an administrator."}
	endAway       = &ending{reason: "device_away", message: "the session's device is away" + startAgain, gentle: true}
	endExpired    = &ending{reason: "expired", message: "the session expired" + startAgain, gentle: true}
	endMoved      = &ending{reason: "moved", message: "another gateway took over the session: try again.", lasting: true}
	endStopped    = &ending{reason: "stopped", message: "the gateway stopped: try again.", lasting: true}

	endUnapproved = &ending{reason: "stopped", message: "the gateway is stopping, so the call waits for approval no longer and did not run: call again."}
	endCancelled  = &ending{reason: observe.Cancelled, message: "the client cancelled the call."}
	endTooLong    = &ending{reason: observe.TimedOut, message: "the call reached the longest time that any call may take: split the work."}
)

// Close ends the session at its client's wish.
func (s *Session) Close() {
	s.end(endClosed)
	<-s.forgotten
}

// end lets go of all that the session holds. It does not wait. After a gentle end, a harsh one still ends the calls.
func (s *Session) end(why *ending) {
	s.mu.Lock()
	busy := false
	for _, x := range s.exchanges {
		if !why.gentle || x.listening {
			x.cancel(why)
		} else {
			busy = true
		}
	}
	if s.ended != nil {
		s.mu.Unlock()
		return
	}
	s.ended = why
	for id := range s.rounds {
		s.removeRound(id).abandon(why)
	}
	for watched := range s.subscriptions {
		s.account.watched.Add(-watched.size())
	}
	s.mu.Unlock()

	p := s.proxy
	p.pool.detach(s, nil)
	if s.identity.kind == childSession {
		return
	}
	p.Observer.Detail("session.ended", slog.String("session", s.id), slog.String("user", s.identity.user), slog.String("reason", why.reason))
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sessions, s.identity)
	delete(p.byID, s.id)
	p.closeAccount(s.identity.user)
	if busy {
		p.lingering[s] = struct{}{}
	}
	if why.lasting || p.closed {
		close(s.forgotten)
		return
	}
	p.tasks.Go(func() { s.forget(why) })
}

func (s *Session) forget(why *ending) {
	defer close(s.forgotten)
	s.neverSave()
	ctx := context.WithoutCancel(s.proxy.ctx)
	if err := s.proxy.deleteRecord(ctx, s.key, s.id); err != nil {
		s.proxy.Observer.Warn("session.not_deleted", slog.String("session", s.id), slog.Any("error", err))
	}
	s.releasePins(ctx, why.reason, func(adapter.SessionBinding) bool { return true })
}

// exchange is a request that is being served.
type exchange struct {
	*Request
	session *Session
	stream  Stream
	client  *upstream.Client
	started time.Time
	cancel  context.CancelCauseFunc
	// listening marks a stream of notifications. It has no time limit, and does not keep its session from being idle.
	listening bool
	// planned is the device that an approver is shown for a target with no pin yet. The session's lock guards it.
	planned plannedDevice
}

// begin counts a request as in flight until finish, so that it can be cancelled.
func (s *Session) begin(ctx context.Context, x *exchange) (context.Context, error) {
	if limit := s.proxy.Limits.Requests; !s.admitsRequest(x, int(s.account.requests.Add(1))-limit) {
		s.account.requests.Add(-1)
		return nil, fault.New(fault.RateLimited, "you have %d requests in flight, which is the limit: wait for some to end.", limit).
			With(fault.Details{Reason: "concurrency"})
	}
	x.session, x.started = s, time.Now()
	ctx, x.cancel = context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	why := s.ended
	if s.proxy.refusing.Load() && s.identity.kind != childSession {
		why = endStopped
	}
	if why != nil {
		x.cancel(why)
		s.account.requests.Add(-1)
		return nil, why.fault()
	}
	s.exchanges = append(s.exchanges, x)
	if !x.listening {
		s.lastUsed = x.started
	}
	return ctx, nil
}

// admitsRequest reports whether a request may begin that is so far over its user's limit. A continuation may, in the
// place that its parked call holds, or calls that wait for an answer could keep that answer out.
func (s *Session) admitsRequest(x *exchange, over int) bool {
	return over <= 0 || mcpwire.Get(x.Message.Params, "requestState") != nil && over <= s.parkedCalls()
}

func (s *Session) cancelAll(why *ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.exchanges {
		x.cancel(why)
	}
}

func (s *Session) finish(x *exchange) {
	x.cancel(nil)
	s.account.requests.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.exchanges, x); i >= 0 {
		s.exchanges = slices.Delete(s.exchanges, i, i+1)
	}
	if !x.listening {
		s.lastUsed = time.Now()
	}
}

func (s *Session) busySince(before time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.exchanges, func(x *exchange) bool { return !x.listening && x.started.Before(before) })
}

// Accept takes a legacy client's notification, or its answer to a question.
func (s *Session) Accept(request *Request) {
	switch message := request.Message; message.Method {
	case "":
		s.answer(message, request.Body)
	case mcpwire.NotifyCancelled:
		s.cancelRequest(mcpwire.Get(message.Params, "requestId"))
	case mcpwire.NotifyRootsChanged:
		for _, w := range s.proxy.pool.of(s) {
			if !w.shared {
				w.server.Notify(message.Method, nil) // It has nothing to say, and each server would get a copy.
			}
		}
	}
}

// cancelRequest cancels one request: the newest with that id, if a client has used the id twice.
func (s *Session) cancelRequest(id jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range slices.Backward(s.exchanges) {
		if !x.listening && sameID(x.Message.ID, id) {
			x.cancel(endCancelled)
			return
		}
	}
}

func sameID(a, b jsontext.Value) bool {
	return bytes.Equal(a, b) || a.Kind() == '"' && b.Kind() == '"' && mcpwire.String(a) == mcpwire.String(b)
}
