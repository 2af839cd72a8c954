// Package lastuse knows when each key, authorization and user was last used, at a cost that every request can bear.
package lastuse

import (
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

// Tracker notes uses in memory, and stores them coarsely. Only a use sets its timer, so an idle gateway has none.
type Tracker struct {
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

// Open loads the stored uses. The caller must Close the Tracker.
func Open(ctx context.Context, db *records.DB, observer *observe.Observer) (*Tracker, error) {
	stored, err := records.NewCache[useRecord](ctx, db, "last_use")
	t := &Tracker{db: db, observer: observer, stored: stored, pending: map[string]bool{}}
	t.life, t.end = context.WithCancel(context.WithoutCancel(ctx))
	return t, err
}

// ForgetWith has the use of each credential in the caches end with it, also if that happened while no gateway ran.
func ForgetWith[T any](t *Tracker, prefix string, caches ...*records.Cache[T]) {
	t.exists.Store(prefix, func(id string) bool {
		return slices.ContainsFunc(caches, func(cache *records.Cache[T]) bool {
			_, found := cache.Lookup(id)
			return found
		})
	})
	for _, cache := range caches {
		cache.OnChange(func(id string, _, after *T) {
			if after == nil && !t.Of(prefix+id).IsZero() {
				t.queue(prefix + id)
			}
		})
	}
	for name := range t.stored.All() {
		if strings.HasPrefix(name, prefix) && t.gone(name) {
			t.queue(name)
		}
	}
}

// OfUser returns when any credential of a user's was last accepted, or zero.
func (t *Tracker) OfUser(user string) time.Time { return t.Of(userUse + user) }

// Note records a use by a user, and of a credential if one is named. It takes no lock and allocates nothing, except
// when a write is due.
func (t *Tracker) Note(user, credential string) {
	now := time.Now().UnixNano()
	if noteUse(&t.ofUsers, user, now) {
		t.queue(userUse + user)
	}
	if credential != "" && noteUse(&t.ofCredentials, credential, now) {
		t.queue(credential)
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
func (t *Tracker) seen(name string) *use {
	table := &t.ofCredentials
	if user, ofUser := strings.CutPrefix(name, userUse); ofUser {
		table, name = &t.ofUsers, user
	}
	found, _ := table.Load(name)
	entry, _ := found.(*use)
	return entry
}

// Of returns when a credential, such as "key:ID", was last accepted, or zero.
func (t *Tracker) Of(name string) time.Time {
	stored, _ := t.stored.Lookup(name)
	if entry := t.seen(name); entry != nil {
		if at := entry.at.Load(); at != 0 && time.Unix(0, at).After(stored.At) {
			return time.Unix(0, at).UTC()
		}
	}
	return stored.At
}

// Users returns everyone who has been seen, some of them twice.
func (t *Tracker) Users() (users []string) {
	for name := range t.stored.All() {
		if user, ofUser := strings.CutPrefix(name, userUse); ofUser {
			users = append(users, user)
		}
	}
	for user := range t.ofUsers.Range {
		users = append(users, user.(string))
	}
	return users
}

func (t *Tracker) gone(name string) bool {
	kind, id, _ := strings.Cut(name, ":")
	exists, followed := t.exists.Load(kind + ":")
	return followed && !exists.(func(string) bool)(id)
}

// queue has a record brought up to date, or deleted, in a moment.
func (t *Tracker) queue(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	if len(t.pending) == 0 {
		time.AfterFunc(gatherUses, t.write)
	}
	t.pending[name] = true
}

func (t *Tracker) write() {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	pending := t.pending
	t.pending = map[string]bool{}
	t.mu.Unlock()
	if len(pending) == 0 {
		return
	}
	err := t.commit(t.life, pending)
	if err == nil {
		return
	}
	t.observer.Detail("auth.last_use_unsaved", slog.Any("error", err))
	for name := range pending {
		if entry := t.seen(name); entry != nil {
			entry.due.Store(time.Now().Add(retryUses).UnixNano())
		}
	}
}

func (t *Tracker) commit(ctx context.Context, names map[string]bool) error {
	// Another gateway may have stored a later use, or just made a credential that seems to be gone.
	if err := t.db.Sync(ctx); err != nil {
		return err
	}
	var writes []records.Write
	for name := range names {
		stored, found := t.stored.Lookup(name)
		if t.gone(name) {
			if t.ofCredentials.Delete(name); found {
				writes = append(writes, t.stored.Deleting(name))
			}
		} else if at := t.Of(name); at.After(stored.At) {
			writes = append(writes, t.stored.Putting(name, useRecord{At: at}))
		}
	}
	for batch := range slices.Chunk(writes, maxUseWrites) {
		if err := t.db.Commit(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// Close stores the latest uses.
func (t *Tracker) Close() {
	t.mu.Lock()
	t.closed = true
	for credential := range t.ofCredentials.Range {
		t.pending[credential.(string)] = true
	}
	for user := range t.ofUsers.Range {
		t.pending[userUse+user.(string)] = true
	}
	t.mu.Unlock()
	defer time.AfterFunc(lastUsesTimeout, t.end).Stop()
	t.write()
	t.end()
}
