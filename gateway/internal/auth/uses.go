package auth

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	// userUse and a user's name are the key of their record. A credential's is the credential.
	userUse = "user:"
	// usePrecision lets the requests of a busy credential read its time far more often than they write it.
	usePrecision = 10 * time.Millisecond
	// storedUsePrecision is how far the store, and so the other gateways, may be behind a use.
	storedUsePrecision = 10 * time.Minute
	// gatherUses lets uses that come together share a commit, of at most maxUseWrites.
	gatherUses   = 100 * time.Millisecond
	maxUseWrites = 1000
	// retryUses is how long after a failed write the next use tries again.
	retryUses = time.Minute
	// lastUsesTimeout bounds what a stop waits for the store.
	lastUsesTimeout = 2 * time.Second
)

type useRecord struct {
	At time.Time `json:"at"`
}

// use is what this gateway has seen of one credential or user, in Unix nanoseconds.
type use struct {
	at atomic.Int64
	// due is the time from which a use is worth a write.
	due atomic.Int64
}

// uses knows when each key, authorization and user was last used. Only a use sets its timer, so an idle gateway has none.
type uses struct {
	db       *records.DB
	observer *observe.Observer
	stored   *records.Cache[useRecord]
	// ofCredentials and ofUsers hold a *use by name. They are apart so that noting one builds no string.
	ofCredentials, ofUsers sync.Map
	// exists says, by the prefix of a kind of credential, whether there is one with an id.
	exists sync.Map

	// writing is held while pending is written, for which life is the context.
	writing sync.Mutex
	life    context.Context
	end     context.CancelFunc

	mu      sync.Mutex
	pending map[string]bool
	closed  bool
}

func openUses(ctx context.Context, options Options) (*uses, error) {
	stored, err := records.NewCache[useRecord](ctx, options.DB, "last_use")
	u := &uses{db: options.DB, observer: options.Observer, stored: stored, pending: map[string]bool{}}
	u.life, u.end = context.WithCancel(context.WithoutCancel(ctx))
	return u, err
}

// forgetUsesWith has the use of each credential in the caches end with it, also if that happened while no gateway ran.
func forgetUsesWith[T any](u *uses, prefix string, caches ...*records.Cache[T]) {
	u.exists.Store(prefix, func(id string) bool {
		return slices.ContainsFunc(caches, func(cache *records.Cache[T]) bool {
			_, found := cache.Lookup(id)
			return found
		})
	})
	for _, cache := range caches {
		cache.OnChange(func(id string, _, after *T) {
			if after == nil && !u.last(prefix+id).IsZero() {
				u.queue(prefix + id)
			}
		})
	}
	for name := range u.stored.All() {
		if strings.HasPrefix(name, prefix) && u.gone(name) {
			u.queue(name)
		}
	}
}

// LastUsed returns when a key or an authorization, named as in Principal.Credential, was last accepted, or zero.
func (s *Service) LastUsed(credential string) time.Time { return s.uses.last(credential) }

// Close stores the latest uses.
func (s *Service) Close() { s.uses.close() }

// note takes no lock and allocates nothing, except when a write is due.
func (u *uses) note(who Principal) {
	if who.Method == ByOperator {
		return // The operator is no user, and has no credential that could be forgotten.
	}
	now, holder := time.Now().UnixNano(), cmp.Or(who.Actor, who.User)
	if noteUse(&u.ofUsers, holder, now) {
		u.queue(userUse + holder)
	}
	// The credential of a provider's token names its client, which many people share.
	if who.Method != ByOIDC && who.Method != ByAnonymous && noteUse(&u.ofCredentials, who.Credential, now) {
		u.queue(who.Credential)
	}
}

// noteUse reports whether a write is due.
func noteUse(seen *sync.Map, name string, now int64) bool {
	found, known := seen.Load(name)
	if !known {
		found, _ = seen.LoadOrStore(strings.Clone(name), &use{})
	}
	entry := found.(*use)
	if now-entry.at.Load() >= int64(usePrecision) {
		entry.at.Store(now)
	}
	due := entry.due.Load()
	return now >= due && entry.due.CompareAndSwap(due, now+int64(storedUsePrecision))
}

// seen returns what this gateway has seen under a record's key, or nil.
func (u *uses) seen(name string) *use {
	table := &u.ofCredentials
	if user, ofUser := strings.CutPrefix(name, userUse); ofUser {
		table, name = &u.ofUsers, user
	}
	found, _ := table.Load(name)
	entry, _ := found.(*use)
	return entry
}

func (u *uses) last(name string) time.Time {
	stored, _ := u.stored.Lookup(name)
	if entry := u.seen(name); entry != nil {
		if at := entry.at.Load(); at != 0 && time.Unix(0, at).After(stored.At) {
			return time.Unix(0, at).UTC()
		}
	}
	return stored.At
}

// users returns everyone who has been seen, some of them twice.
func (u *uses) users() (users []string) {
	for name := range u.stored.All() {
		if user, ofUser := strings.CutPrefix(name, userUse); ofUser {
			users = append(users, user)
		}
	}
	for user := range u.ofUsers.Range {
		users = append(users, user.(string))
	}
	return users
}

func (u *uses) gone(name string) bool {
	kind, id, _ := strings.Cut(name, ":")
	exists, followed := u.exists.Load(kind + ":")
	return followed && !exists.(func(string) bool)(id)
}

// queue has a record brought up to date, or deleted, in a moment.
func (u *uses) queue(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return
	}
	if len(u.pending) == 0 {
		time.AfterFunc(gatherUses, u.write)
	}
	u.pending[name] = true
}

func (u *uses) write() {
	u.writing.Lock()
	defer u.writing.Unlock()
	u.mu.Lock()
	pending := u.pending
	u.pending = map[string]bool{}
	u.mu.Unlock()
	if len(pending) == 0 {
		return
	}
	err := u.commit(u.life, pending)
	if err == nil {
		return
	}
	u.observer.Detail("auth.last_use_unsaved", slog.Any("error", err))
	for name := range pending {
		if entry := u.seen(name); entry != nil {
			entry.due.Store(time.Now().Add(retryUses).UnixNano())
		}
	}
}

func (u *uses) commit(ctx context.Context, names map[string]bool) error {
	// Another gateway may have stored a later use, or just made a credential that seems to be gone.
	if err := u.db.Sync(ctx); err != nil {
		return err
	}
	var writes []records.Write
	for name := range names {
		stored, found := u.stored.Lookup(name)
		if u.gone(name) {
			if u.ofCredentials.Delete(name); found {
				writes = append(writes, u.stored.Deleting(name))
			}
		} else if at := u.last(name); at.After(stored.At) {
			writes = append(writes, u.stored.Putting(name, useRecord{At: at}))
		}
	}
	for batch := range slices.Chunk(writes, maxUseWrites) {
		if err := u.db.Commit(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

func (u *uses) close() {
	u.mu.Lock()
	u.closed = true
	for credential := range u.ofCredentials.Range {
		u.pending[credential.(string)] = true
	}
	for user := range u.ofUsers.Range {
		u.pending[userUse+user.(string)] = true
	}
	u.mu.Unlock()
	defer time.AfterFunc(lastUsesTimeout, u.end).Stop()
	u.write()
	u.end()
}
