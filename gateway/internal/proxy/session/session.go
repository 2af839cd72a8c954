// Package session knows whose a session is, which gateway is its home, which of its requests are in flight, and when
// it ends. What else a session holds is its State, of which this package knows nothing.
package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
)

// Session is what one client's requests share.
type Session struct {
	ID, User string
	Kind     Kind
	State    State

	directory  *Directory
	identity   identity
	key        string
	principal  auth.Principal
	preference Preference
	tally      *tally
	// client is a legacy session's.
	client atomic.Pointer[upstream.Client]
	// parked counts the calls that wait between two requests.
	parked atomic.Int64
	// forgotten is closed when an ended session has left the store.
	forgotten chan struct{}

	// unsaved is the session's record while the store cannot take it. It is replaced under saving, never changed.
	unsaved atomic.Pointer[Record]
	saving  sync.Mutex

	mu       sync.Mutex
	ended    *CloseReason
	lastUsed time.Time
	requests []*Request
}

// State is what other packages keep for a session.
type State interface {
	// Free lets go of what is in memory. It is called once, when the session ends, and must not wait.
	Free(why *CloseReason)
	// Forget lets go of what is stored. It is not called for a session that another gateway may take over.
	Forget(ctx context.Context, why *CloseReason)
}

// tally is what one user holds. It exists while they have a session.
type tally struct {
	// sessions is guarded by the directory's lock.
	sessions int
	// requests counts those in flight, and the parked calls.
	requests, watched atomic.Int64
}

func (d *Directory) newSession(id identity, record Record, user *tally) *Session {
	s := &Session{
		ID: record.ID, User: id.user, Kind: id.kind, directory: d, identity: id, key: id.key(), principal: record.Principal,
		preference: record.Preference, tally: user, forgotten: make(chan struct{}), lastUsed: time.Now(),
	}
	record.Client.User, record.Client.Session = s.User, s.ID
	s.client.Store(&record.Client)
	s.State = d.NewState(s, record)
	return s
}

// Child returns a session for one call, which is stored nowhere. Its request counts with its parent's.
func (s *Session) Child(who auth.Principal, client upstream.Client) *Session {
	return s.directory.newSession(identity{kind: Transient, user: who.User}, Record{ID: s.ID + "/" + rand.Text(), Principal: who, Client: client}, s.tally)
}

// Client is what a legacy client has said of itself.
func (s *Session) Client() *upstream.Client { return s.client.Load() }

// SetLogLevel changes a legacy client's level. Changed is given the client as it is now, before the store is.
func (s *Session) SetLogLevel(ctx context.Context, level string, changed func(*upstream.Client)) {
	client := *s.Client()
	client.LogLevel = level
	s.client.Store(&client)
	changed(&client)
	_ = s.update(ctx, func(record *Record) { record.Client.LogLevel = level }) // Only a takeover reads it.
}

// Watched is the size of the subscriptions of all the user's sessions.
func (s *Session) Watched() *atomic.Int64 { return &s.tally.watched }

// CountParked notes, with 1 or -1, a call that no request counts for until its client comes back.
func (s *Session) CountParked(change int64) {
	s.parked.Add(change)
	s.tally.requests.Add(change)
}

// Begin counts a request as in flight until Finish, so that it can be cancelled.
func (s *Session) Begin(ctx context.Context, r *Request) (context.Context, error) {
	limit := s.directory.MaxRequests
	// A continuation takes the place of its parked call, or calls that wait for an answer could keep that answer out.
	if over := s.tally.requests.Add(1) - int64(limit); over > 0 && (over > s.parked.Load() || mcpwire.Get(r.Message.Params, "requestState") == nil) {
		s.tally.requests.Add(-1)
		return nil, fault.New(fault.RateLimited, "you have %d requests in flight, which is the limit: wait for some to end.", limit).
			With(fault.Details{Reason: "concurrency"})
	}
	if r.Stateless() {
		r.Client.User, r.Client.Session = s.User, s.ID
	} else {
		r.Client = s.Client()
	}
	r.Started = time.Now()
	ctx, r.Cancel = context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	why := s.ended
	if s.directory.refusing.Load() && s.Kind != Transient {
		why = Stopped
	}
	if why != nil {
		r.Cancel(why)
		s.tally.requests.Add(-1)
		return nil, why.Fault()
	}
	s.requests = append(s.requests, r)
	if !r.Listening {
		s.lastUsed = r.Started
	}
	return ctx, nil
}

// Finish undoes Begin.
func (s *Session) Finish(r *Request) {
	r.Cancel(nil)
	s.tally.requests.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.requests, r); i >= 0 {
		s.requests = slices.Delete(s.requests, i, i+1)
	}
	if !r.Listening {
		s.lastUsed = time.Now()
	}
}

// Requests returns those in flight, oldest first.
func (s *Session) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Cancel cancels one request: the newest with that id, if a client has used the id twice.
func (s *Session) Cancel(id jsontext.Value) {
	for _, r := range slices.Backward(s.Requests()) {
		if other := r.Message.ID; !r.Listening && (bytes.Equal(id, other) || id.Kind() == '"' && other.Kind() == '"' && mcpwire.String(id) == mcpwire.String(other)) {
			r.Cancel(Cancelled)
			return
		}
	}
}

func (s *Session) status() (lastUsed time.Time, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastUsed, s.ended != nil
}

// Close is End for a stored session, and waits until it has left the store.
func (s *Session) Close(why *CloseReason) {
	s.End(why)
	<-s.forgotten
}

// End lets go of all that the session holds. It does not wait. After a graceful end, another still ends the calls.
func (s *Session) End(why *CloseReason) {
	s.mu.Lock()
	busy, first := false, s.ended == nil
	for _, r := range s.requests {
		if !why.graceful || r.Listening {
			r.Cancel(why)
		} else {
			busy = true
		}
	}
	s.ended = cmp.Or(s.ended, why)
	s.mu.Unlock()
	if !first {
		return
	}
	if s.State.Free(why); s.Kind != Transient {
		s.directory.remove(s, why, busy)
	}
}

// CheckCredentials ends the requests whose credential is no longer valid, and the session if its own is not. It
// reports whether the session goes on.
func (s *Session) CheckCredentials() bool {
	if !s.directory.Users.Valid(s.principal) {
		s.End(Revoked)
		return false
	}
	for _, r := range s.Requests() {
		if !s.directory.Users.Valid(r.Principal) {
			r.Cancel(Revoked)
		}
	}
	return true
}

// cancelOverdue ends the requests whose time is up. It returns how long the session has been unused, and whether it has
// ended and has no request left.
func (s *Session) cancelOverdue(now time.Time, partitioned bool) (unused time.Duration, over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		switch expires := r.Principal.Expires; {
		case r.Listening && (partitioned || !expires.IsZero() && now.After(expires)):
			r.Cancel(nil) // The client opens it again, with the token that it has now.
		case r.Listening:
		case now.Sub(r.Started) > s.directory.MaxCall:
			r.Cancel(Overdue)
		default:
			s.lastUsed = now
		}
	}
	return now.Sub(s.lastUsed), s.ended != nil && len(s.requests) == 0
}

// Endpoint returns the one that a legacy session is bound to. Any other session may serve them all.
func (s *Session) Endpoint() endpoint.Endpoint {
	if s.Kind == Legacy {
		return endpoint.Endpoint(s.identity.scope)
	}
	return endpoint.All
}
