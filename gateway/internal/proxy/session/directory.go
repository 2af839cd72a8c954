package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// The ways in which a request can fail to reach a session.
var (
	ErrNoSession = errors.New("this session has ended or is not yours: send `initialize` to start a new one")
	ErrTooMany   = errors.New("too many open sessions")
	ErrStopping  = errors.New("this gateway is stopping: try again")
)

// Elsewhere is the error for a session whose home is another gateway, which it names.
type Elsewhere string

func (e Elsewhere) Error() string { return "the session is on gateway " + string(e) }

// Kind says how a client names its session.
type Kind string

// The kinds of session.
const (
	Legacy    Kind = "legacy"    // by Mcp-Session-Id
	Named     Kind = "named"     // by Fentaris-Session
	Implied   Kind = "implied"   // by its credential and preference
	Transient Kind = "transient" // not at all: it lasts for one call
)

// identity is what a request must show to get a session. It always holds the user.
type identity struct {
	kind       Kind
	user, name string
	// scope is a legacy session's endpoint, or an implied session's preference.
	scope string
}

// key is where the session is stored. The name does not reach the store.
func (i identity) key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", i.kind, i.user, i.name, i.scope))
	return hex.EncodeToString(sum[:20])
}

// Options are the parts that a Directory works with.
type Options struct {
	DB   *records.DB
	Node interface {
		ID() string
		Alive(gateway string) bool
	}
	Users    interface{ Valid(auth.Principal) bool }
	Current  func() *live.Snapshot
	Observer *observe.Observer
	// NewState is called for each session, with what an earlier home has stored of it.
	NewState func(*Session, Record) State
	// Bindings may be nil. They then lie in their session's record, so they end with it, and a gateway that has lost
	// the session cannot write them.
	Bindings adapter.SessionBindingStore
	// MaxSessions and MaxRequests are for each user. MaxCall is how long a request may take, whatever its progress.
	MaxSessions, MaxRequests int
	MaxCall                  time.Duration
}

// Directory finds sessions, and holds those whose home is this gateway.
type Directory struct {
	Options
	records  *records.Cache[Record]
	opening  singleflight.Group
	refusing atomic.Bool
	// forgetting counts the ended sessions that are leaving the store.
	forgetting sync.WaitGroup

	mu       sync.RWMutex
	sessions map[identity]*Session
	byID     map[string]*Session
	// draining holds the sessions that have ended and still have calls in flight.
	draining map[*Session]struct{}
	tallies  map[string]*tally
	closed   bool
}

// Open returns a Directory, which must be closed.
func Open(ctx context.Context, options Options) (d *Directory, err error) {
	d = &Directory{Options: options, sessions: map[identity]*Session{}, byID: map[string]*Session{}, draining: map[*Session]struct{}{}, tallies: map[string]*tally{}}
	if d.records, err = records.NewCache[Record](ctx, d.DB, "session"); err != nil {
		return nil, err
	}
	d.records.OnChange(d.recordChanged)
	return d, nil
}

// Create starts a legacy session, and returns the token that names it.
func (d *Directory) Create(ctx context.Context, caller Caller, client upstream.Client) (token string, err error) {
	token = rand.Text()
	_, err = d.claim(ctx, identity{Legacy, caller.Principal.User, token, string(caller.Endpoint)},
		&Record{Principal: caller.Principal, Endpoint: caller.Endpoint, Preference: caller.Preference, Client: client})
	return token, err
}

// Find returns the legacy session that a token names. The caller gets the preference that the session began with,
// where it gives none itself.
func (d *Directory) Find(ctx context.Context, caller *Caller, token string) (*Session, error) {
	s, err := d.find(ctx, identity{Legacy, caller.Principal.User, token, string(caller.Endpoint)}, nil)
	if err != nil {
		return nil, err
	}
	caller.Preference.Device = cmp.Or(caller.Preference.Device, s.preference.Device)
	if caller.Preference.Targets == nil {
		caller.Preference.Targets = s.preference.Targets
	}
	return s, nil
}

// FindOrCreate returns the session of a stateless request. The name may be empty.
func (d *Directory) FindOrCreate(ctx context.Context, caller *Caller, name string) (*Session, error) {
	id := identity{kind: Named, user: caller.Principal.User, name: name}
	if name == "" {
		id.kind, id.name, id.scope = Implied, caller.Principal.Credential, caller.Preference.String()
	}
	return d.find(ctx, id, &caller.Principal)
}

// Transient returns a session that is stored nowhere and counts for no one.
func (d *Directory) Transient(who auth.Principal) *Session {
	return d.newSession(identity{kind: Transient, user: who.User}, Record{Principal: who}, &tally{})
}

// find returns a session that is here, takes over one whose home has gone, or else starts one for a creator.
func (d *Directory) find(ctx context.Context, id identity, creator *auth.Principal) (*Session, error) {
	if s := d.local(id); s != nil {
		return s, nil
	}
	key := id.key()
	found, err, _ := d.opening.Do(key, func() (any, error) {
		if s := d.local(id); s != nil {
			return s, nil
		}
		ctx := context.WithoutCancel(ctx) // Other requests share the outcome.
		switch record, stored, err := d.records.Find(ctx, key); {
		case err != nil:
			return nil, err
		case stored && d.isElsewhere(record):
			return nil, Elsewhere(record.Home)
		case creator != nil:
			return d.claim(ctx, id, &Record{Principal: *creator})
		case stored:
			return d.claim(ctx, id, nil)
		}
		return nil, ErrNoSession
	})
	if err != nil {
		return nil, err
	}
	return found.(*Session), nil
}

func (d *Directory) local(id identity) *Session {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.sessions[id]
}

func (d *Directory) withID(id string) *Session {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.byID[id]
}

func (d *Directory) isElsewhere(record Record) bool {
	return record.Home != d.Node.ID() && d.Node.Alive(record.Home)
}

// claim makes this gateway the home of a session, by compare-and-set: of the stored one, or else of a fresh one.
func (d *Directory) claim(ctx context.Context, id identity, fresh *Record) (*Session, error) {
	user, err := d.countIn(id.user)
	if err != nil {
		return nil, err
	}
	var adopted bool
	var unsaved *Record
	record, err := d.records.Upsert(ctx, id.key(), func(record *Record, found bool) error {
		if found && d.isElsewhere(*record) {
			return Elsewhere(record.Home)
		}
		// A record that names this gateway, which does not hold it, is that of a session which has just ended.
		if adopted = found && record.Home != d.Node.ID() && d.Users.Valid(record.Principal); !adopted {
			if fresh == nil {
				return ErrNoSession
			}
			*record = *fresh
			record.ID, record.Kind, record.Started = "ses_"+strings.ToLower(rand.Text()[:16]), id.kind, time.Now()
		}
		record.Home = d.Node.ID()
		record.usedAt(time.Now(), d.idle())
		unsaved = record
		return nil
	})
	if unsaved != nil && !adopted && d.DB.CanDoWithout(err) {
		record, err = *unsaved, nil
	} else {
		unsaved = nil
	}
	if err == nil && adopted {
		err = d.readBindings(ctx, &record)
	}
	s := d.newSession(id, record, user)
	s.unsaved.Store(unsaved)

	d.mu.Lock()
	if err == nil && d.closed {
		err = ErrStopping
	}
	if err != nil {
		d.countOut(id.user)
		d.mu.Unlock()
		return nil, err
	}
	d.sessions[id], d.byID[s.ID] = s, s
	d.mu.Unlock()
	d.Observer.Detail("session.started", slog.String("session", s.ID), slog.String("user", id.user), slog.Bool("adopted", adopted))
	return s, nil
}

func (d *Directory) idle() time.Duration {
	return time.Duration(d.Current().Catalog.Gateway.SessionIdle)
}

func (d *Directory) countIn(user string) (*tally, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch held := d.tallies[user]; {
	case d.closed:
		return nil, ErrStopping
	case held == nil:
		d.tallies[user] = &tally{}
	case held.sessions >= d.MaxSessions:
		return nil, fmt.Errorf("%w: the limit is %d for each user; close some, or see `fentaris sessions list`", ErrTooMany, d.MaxSessions)
	}
	d.tallies[user].sessions++
	return d.tallies[user], nil
}

// countOut undoes countIn. The caller holds the lock.
func (d *Directory) countOut(user string) {
	if d.tallies[user].sessions--; d.tallies[user].sessions == 0 {
		delete(d.tallies, user)
	}
}

func (d *Directory) remove(s *Session, why *CloseReason, busy bool) {
	d.Observer.Detail("session.ended", slog.String("session", s.ID), slog.String("user", s.User), slog.String("reason", why.Name))
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sessions, s.identity)
	delete(d.byID, s.ID)
	d.countOut(s.User)
	if busy {
		d.draining[s] = struct{}{}
	}
	if why.lasting || d.closed {
		close(s.forgotten)
	} else {
		d.forgetting.Go(func() { s.forget(why) })
	}
}

// All returns the sessions whose home is this gateway, with those that are draining.
func (d *Directory) All() []*Session {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.AppendSeq(slices.Collect(maps.Values(d.sessions)), maps.Keys(d.draining))
}

// Count returns the number of open sessions whose home is this gateway.
func (d *Directory) Count() int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return len(d.sessions)
}

// Sweep ends the requests and the sessions whose time is up, or whose credential has expired.
func (d *Directory) Sweep(now time.Time) {
	// A gateway that is partitioned cannot hear of a revocation, so it keeps no stream open either.
	idle, partitioned := d.idle(), d.DB.Fresh() != nil
	for _, s := range d.All() {
		unused, over := s.cancelOverdue(now, partitioned)
		if over {
			d.mu.Lock()
			delete(d.draining, s)
			d.mu.Unlock()
			continue
		}
		if s.CheckCredentials(); unused > idle {
			s.End(Idle)
		}
	}
}

// AwaitCalls waits for the calls that are in flight now, or for ctx.
func (d *Directory) AwaitCalls(ctx context.Context) {
	now := time.Now()
	busy := func(r *Request) bool { return !r.Listening && !r.Started.After(now) }
	for _, s := range d.All() {
		for slices.ContainsFunc(s.Requests(), busy) && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Refuse has new calls refused unsent, so that none is cut short, and waits for the others. When ctx ends it fails
// them, while their clients can still be told.
func (d *Directory) Refuse(ctx context.Context) {
	d.refusing.Store(true)
	d.AwaitCalls(ctx)
	for _, s := range d.All() {
		for _, r := range s.Requests() {
			r.Cancel(Stopped)
		}
	}
}

// Close ends every session. They stay in the store, for another gateway or this one's next start to take over.
func (d *Directory) Close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	for _, s := range d.All() {
		s.End(Stopped)
	}
	d.forgetting.Wait()
}
