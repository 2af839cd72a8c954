package proxy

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
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// The ways in which a request can fail to reach a session.
var (
	ErrNoSession       = errors.New("this session has ended or is not yours: send `initialize` to start a new one")
	ErrNoEndpoint      = errors.New("there is no such MCP, or no policy allows you to use it: see `fentaris tools`")
	ErrTooManySessions = errors.New("too many open sessions")
	ErrStopping        = errors.New("this gateway is stopping: try again")
)

// Elsewhere is the error for a session whose home is another gateway, which it names.
type Elsewhere string

func (e Elsewhere) Error() string { return "the session is on gateway " + string(e) }

// sessionKind says how a client names its session.
type sessionKind string

const (
	legacySession  sessionKind = "legacy"  // by Mcp-Session-Id
	namedSession   sessionKind = "named"   // by Fentaris-Session
	impliedSession sessionKind = "implied" // by its credential and routing
	childSession   sessionKind = "child"   // not at all: it lasts for one call
)

// identity is what a request must show to get a session. It always holds the user.
type identity struct {
	kind       sessionKind
	user, name string
	// scope is a legacy session's endpoint, or an implied session's routing.
	scope string
}

// key is where the session is stored. The name does not reach the store.
func (i identity) key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", i.kind, i.user, i.name, i.scope))
	return hex.EncodeToString(sum[:20])
}

// sessionRecord is what another gateway needs to find a session, or to take it over.
type sessionRecord struct {
	// ID is new for each session, even when its identity is that of one which has ended.
	ID        string          `json:"id"`
	Kind      sessionKind     `json:"kind"`
	Home      string          `json:"home"`
	Principal auth.Principal  `json:"principal"`
	Endpoint  string          `json:"endpoint,omitzero"`
	Routing   Routing         `json:"routing,omitzero"`
	Client    upstream.Client `json:"client,omitzero"`
	Started   time.Time       `json:"started"`
	// LastUsed is written once a minute at most.
	LastUsed time.Time                         `json:"last_used"`
	Expires  time.Time                         `json:"expires"`
	Bindings map[string]adapter.SessionBinding `json:"bindings,omitempty"`
	Selected []selectedTarget                  `json:"selected,omitzero"`
}

// Expiry implements records.Expiring. It clears away the sessions of a gateway that has gone.
func (r sessionRecord) Expiry() time.Time { return r.Expires }

// renewal is how far a record may lag behind its session.
const renewal = time.Minute

func (r *sessionRecord) usedAt(at time.Time, idle catalog.Duration) {
	r.LastUsed, r.Expires = at, at.Add(time.Duration(idle)+2*renewal)
}

// Resume returns the legacy session that a token names. The caller gets the routing that the session began with,
// where it gives none itself.
func (p *Proxy) Resume(ctx context.Context, caller *Caller, token string) (*Session, error) {
	s, err := p.find(ctx, identity{legacySession, caller.Principal.User, token, caller.Endpoint}, nil)
	if err != nil {
		return nil, err
	}
	caller.Routing.Device = cmp.Or(caller.Routing.Device, s.routing.Device)
	if caller.Routing.Targets == nil {
		caller.Routing.Targets = s.routing.Targets
	}
	return s, nil
}

// Imply returns the session of a stateless request, and starts it if need be. The name may be empty.
func (p *Proxy) Imply(ctx context.Context, request *Request, name string) (*Session, error) {
	// A call is spared the check, since policy judges it anyway.
	caller := &request.Caller
	if caller.Endpoint != "" && request.Message.Method != mcpwire.MethodCallTool && !p.viewerOf(caller.Principal.User).view.Reaches(caller.Endpoint) {
		return nil, ErrNoEndpoint
	}
	id := identity{kind: namedSession, user: caller.Principal.User, name: name}
	if name == "" {
		id.kind, id.name, id.scope = impliedSession, caller.Principal.Credential, caller.Routing.String()
	}
	return p.find(ctx, id, func() sessionRecord { return sessionRecord{Principal: caller.Principal} })
}

// find returns a session that is here, takes over one whose home has gone, or else starts the one that fresh describes.
func (p *Proxy) find(ctx context.Context, id identity, fresh func() sessionRecord) (*Session, error) {
	if s := p.local(id); s != nil {
		return s, nil
	}
	key := id.key()
	found, err, _ := p.opening.Do(key, func() (any, error) {
		if s := p.local(id); s != nil {
			return s, nil
		}
		ctx := context.WithoutCancel(ctx) // Other requests share the outcome.
		record, stored, err := p.directory.Find(ctx, key)
		switch {
		case err != nil:
			return nil, err
		case stored && p.isElsewhere(record):
			return nil, Elsewhere(record.Home)
		case !stored && fresh == nil:
			return nil, ErrNoSession
		}
		return p.claim(ctx, id, fresh)
	})
	if err != nil {
		return nil, err
	}
	return found.(*Session), nil
}

func (p *Proxy) local(id identity) *Session {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.sessions[id]
}

func (p *Proxy) isElsewhere(record sessionRecord) bool {
	return record.Home != p.Node.ID() && p.Node.Alive(record.Home)
}

// claim makes this gateway the home of a session, by compare-and-set.
func (p *Proxy) claim(ctx context.Context, id identity, fresh func() sessionRecord) (*Session, error) {
	holder, err := p.openAccount(id.user)
	if err != nil {
		return nil, err
	}
	var adopted bool
	var unsaved *sessionRecord
	record, err := p.directory.Upsert(ctx, id.key(), func(record *sessionRecord, found bool) error {
		if found && p.isElsewhere(*record) {
			return Elsewhere(record.Home)
		}
		// A record that names this gateway, which does not hold it, is that of a session which has just ended.
		if adopted = found && record.Home != p.Node.ID() && p.Users.Valid(record.Principal); !adopted {
			if fresh == nil {
				return ErrNoSession
			}
			*record = fresh()
			record.ID, record.Kind, record.Started = "ses_"+strings.ToLower(rand.Text()[:16]), id.kind, time.Now()
		}
		record.Home = p.Node.ID()
		record.usedAt(time.Now(), p.Catalog.Current().Catalog.Gateway.SessionIdle)
		unsaved = record
		return nil
	})
	if unsaved != nil && !adopted && p.canDoWithoutStore(err) {
		record, err = *unsaved, nil
	} else {
		unsaved = nil
	}
	var bindings []adapter.SessionBinding
	if err == nil && adopted {
		bindings, err = p.Bindings.Bindings(ctx, record.ID)
	}
	s := p.newSession(id, record, holder, bindings)
	s.unsaved.Store(unsaved)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.closed {
		err = ErrStopping
	}
	if err != nil {
		p.closeAccount(id.user)
		return nil, err
	}
	p.sessions[id], p.byID[s.id] = s, s
	p.Observer.Detail("session.started", slog.String("session", s.id), slog.String("user", id.user), slog.Bool("adopted", adopted))
	return s, nil
}

func (p *Proxy) openAccount(user string) (*account, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	holder := p.accounts[user]
	switch {
	case p.closed:
		return nil, ErrStopping
	case holder == nil:
		holder = &account{}
		p.accounts[user] = holder
	case holder.sessions >= p.Limits.Sessions:
		return nil, fmt.Errorf("%w: the limit is %d for each user; close some, or see `fentaris sessions list`", ErrTooManySessions, p.Limits.Sessions)
	}
	holder.sessions++
	return holder, nil
}

// closeAccount undoes openAccount. The caller holds p.mu.
func (p *Proxy) closeAccount(user string) {
	if p.accounts[user].sessions--; p.accounts[user].sessions == 0 {
		delete(p.accounts, user)
	}
}

func (p *Proxy) withID(id string) *Session {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.byID[id]
}

// recordChanged lets go of a session that has been ended or taken over elsewhere.
func (p *Proxy) recordChanged(_ string, before, after *sessionRecord) {
	if before == nil {
		return
	}
	switch s := p.withID(before.ID); {
	case s == nil:
	case after == nil || after.ID != before.ID:
		s.end(endByOperator)
	case after.Home != p.Node.ID():
		s.end(endMoved)
	}
}

// updateRecord changes the session's record, if the session is still this gateway's.
func (s *Session) updateRecord(ctx context.Context, change func(*sessionRecord)) error {
	if s.changeUnsaved(change) {
		return nil
	}
	_, err := s.proxy.directory.Update(ctx, s.key, func(record *sessionRecord) error {
		if record.ID != s.id || record.Home != s.proxy.Node.ID() {
			return records.ErrNotFound
		}
		change(record)
		return nil
	})
	return err
}

// deleteRecord removes the record under a key, unless a newer session has taken its place.
func (p *Proxy) deleteRecord(ctx context.Context, key, id string) error {
	err := records.Retry(ctx, func() error {
		row, err := p.directory.Row(ctx, key)
		if err != nil || row.Value.ID != id {
			return err
		}
		return p.DB.Commit(ctx, p.directory.Deleting(key).At(row.Revision))
	})
	if errors.Is(err, records.ErrNotFound) {
		return nil
	}
	return err
}

// recordOf searches the directory by ID.
func (p *Proxy) recordOf(id string) (key string, record sessionRecord, found bool) {
	if s := p.withID(id); s != nil {
		key = s.key
		if unsaved := s.unsaved.Load(); unsaved != nil {
			return key, *unsaved, true
		}
		record, found = p.directory.Lookup(key)
		return key, record, found && record.ID == id
	}
	for key, record := range p.directory.All() {
		if record.ID == id {
			return key, record, true
		}
	}
	return "", sessionRecord{}, false
}

// recordedBindings is the default adapter.SessionBindingStore. Bindings lie in their session's record, so they end
// with it, and a gateway that has lost the session cannot write them.
type recordedBindings struct{ proxy *Proxy }

func (b recordedBindings) SaveBinding(ctx context.Context, binding adapter.SessionBinding) error {
	s := b.proxy.withID(binding.Session)
	if s == nil {
		return ErrNoSession
	}
	return s.updateRecord(ctx, func(record *sessionRecord) {
		if record.Bindings == nil {
			record.Bindings = map[string]adapter.SessionBinding{}
		}
		record.Bindings[binding.Target] = binding
	})
}

func (b recordedBindings) Bindings(_ context.Context, session string) ([]adapter.SessionBinding, error) {
	_, record, _ := b.proxy.recordOf(session)
	return slices.Collect(maps.Values(record.Bindings)), nil
}

func (b recordedBindings) DeleteBinding(ctx context.Context, session, target string) error {
	if s := b.proxy.withID(session); s != nil {
		return s.updateRecord(ctx, func(record *sessionRecord) { delete(record.Bindings, target) })
	}
	return nil
}
