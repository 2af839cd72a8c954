// Package account keeps each person's own account at the servers that the gateway reaches in the cloud: the tokens of
// their sign-in, and the values that they have given. Both are stored encrypted, and mirrored in memory.
package account

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"sync"
	"weak"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// The gateway's addresses for connecting. PagePath is followed by an MCP's name.
const (
	PagePath     = "/_fentaris/console/accounts/"
	CallbackPath = "/_fentaris/oauth/callback"
	MetadataPath = "/_fentaris/oauth/client.json"
)

// Options are the parts that a Service works with.
type Options struct {
	DB       *records.DB
	Keys     *encryption.Keys
	Current  func() *live.Snapshot
	Secret   cloudvalues.SecretReader
	Origin   func() string
	Users    interface{ Valid(auth.Principal) bool }
	Audit    *audit.Recorder
	Observer *observe.Observer
}

// ID names an account.
type ID struct{ User, MCP string }

// key is part of the stored format. No MCP's name has a slash.
func (id ID) key() string { return id.MCP + "/" + id.User }

// Service holds everyone's accounts.
type Service struct {
	Options
	accounts      *records.Cache[record]
	byUser        *records.Index[record]
	signIns       *records.Table[signIns]
	registrations *records.Table[registration]
	issuers       *records.Table[firstIssuer]
	leases        *leases

	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// keepers are those that some server or refresh still uses.
	keepers map[connection]weak.Pointer[keeper]
	// machines holds the token source of each MCP that uses client credentials.
	machines map[string]machine
	// changed is closed, and replaced, whenever an account changes in more than its tokens.
	changed chan struct{}
}

// Open loads the accounts, and starts to encrypt anew those whose key is being retired.
func Open(ctx context.Context, options Options) (_ *Service, err error) {
	db := options.DB
	s := &Service{
		Options: options, signIns: records.NewTable[signIns](db, "account_sign_in"), registrations: records.NewTable[registration](db, "account_client"),
		issuers: records.NewTable[firstIssuer](db, "account_issuer"),
		keepers: map[connection]weak.Pointer[keeper]{}, machines: map[string]machine{}, changed: make(chan struct{}),
	}
	if s.accounts, err = records.NewCache[record](ctx, db, "account"); err != nil {
		return nil, err
	}
	s.byUser = records.NewIndex(s.accounts, func(r record) string { return r.User })
	s.OnChange(func(ID) {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(s.changed)
		s.changed = make(chan struct{})
	})
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.leases = newLeases(ctx, db)
	s.run(func() { s.rotate(ctx) })
	return s, nil
}

// Close waits for the refreshes in flight, since a token that was rotated and not stored is lost.
func (s *Service) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.stop()
	s.tasks.Wait()
}

// run starts a task that Close waits for, unless that has been called.
func (s *Service) run(task func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.tasks.Go(task)
	}
	return !s.closed
}

// OnChange reports each account that is connected, ends or comes to need its owner, on any gateway. The listener must be quick.
func (s *Service) OnChange(listener func(ID)) {
	s.accounts.OnChange(func(_ string, before, after *record) {
		switch {
		case after == nil:
			listener(before.id())
		case before == nil || before.Generation != after.Generation || before.standing != after.standing:
			listener(after.id())
		}
	})
}

// Generation identifies the connection that a person's calls use now. Without one, it says what they must do. It reads
// only memory.
func (s *Service) Generation(snapshot *live.Snapshot, id ID) (int64, error) {
	r, _ := s.accounts.Lookup(id.key())
	if found := s.judge(snapshot, id, &r); found != nil && !found.usable {
		return 0, s.failure(id, found)
	}
	return r.Generation, nil
}

// Due says why a person should connect, though some of their calls may work without, or is nil.
func (s *Service) Due(snapshot *live.Snapshot, id ID) error {
	r, _ := s.accounts.Lookup(id.key())
	if found := s.judge(snapshot, id, &r); found != nil {
		return s.failure(id, found)
	}
	return nil
}

// Doubted asks for new values, from a person whose server does not start with those that they gave.
func (s *Service) Doubted(id ID) error { return s.failure(id, doubted) }

// Await returns when a person has connected since a generation and nothing is Due, or when ctx ends.
func (s *Service) Await(ctx context.Context, id ID, since int64) {
	for ctx.Err() == nil {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if s.current(connection{id, since}) == nil && s.Due(s.Current(), id) == nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Link returns the page on which a person connects. It is no secret and no credential.
func (s *Service) Link(id ID) string {
	return s.Origin() + PagePath + url.PathEscape(id.MCP) + "?for=" + id.Addressee()
}

// HasLink reports whether a failure has a Link, and so whether its person may be able to mend it by connecting.
func HasLink(err error) bool { return err != nil && fault.From(err, "").Details.URL != "" }

// Addressee tells a page whom its link was made for, without naming them.
func (id ID) Addressee() string {
	sum := sha256.Sum256([]byte("fentaris account " + id.key()))
	return fmt.Sprintf("%x", sum[:8])
}

func (s *Service) failure(id ID, found *need) *fault.Error {
	details := fault.Details{MCP: id.MCP, Reason: found.reason}
	if err := s.Keys.Usable(); err != nil {
		details.Reason = "no_key"
		return fault.New(fault.UpstreamUnavailable, "%s needs your own account, but %v. Ask your operator.", id.MCP, err).With(details)
	}
	details.URL = s.Link(id)
	return fault.New(fault.AccountRequired, "%s needs your own account, and %s. Open %s in your browser, and then try again.", id.MCP, found.why, details.URL).With(details)
}

// note writes to the audit log what someone, or with no one the provider, did to an account.
func (s *Service) note(who auth.Principal, action string, id ID, detail string) {
	entry := store.AuditEntry{
		Action: action, User: id.User, Credential: who.Credential, Client: who.Client, MCP: id.MCP, Detail: detail,
		CatalogVersion: s.Current().Version, Outcome: observe.OK,
	}
	if who.User != "" && who.User != id.User {
		entry.Detail += "; made by " + who.User
	}
	s.Audit.Record(entry)
}
