// Package records gives typed access to the store: tables of JSON records, and caches that keep a table in memory.
package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/store"
)

var (
	// ErrNotFound means that a record is absent or has expired.
	ErrNotFound = store.ErrNotFound
	// ErrConflict means that a record already exists, or is no longer at the expected revision.
	ErrConflict = store.ErrConflict
	// ErrUnavailable wraps every failure of the database itself.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrUnreadable is what Fresh reports while a cached record cannot be decoded. It may hold a revocation.
	ErrUnreadable = fmt.Errorf("%w: it holds a record that this gateway cannot read; its log says which", ErrUnavailable)
)

// operationTimeout bounds each use of the store, whatever the caller's context allows.
const operationTimeout = 10 * time.Second

// Options are the optional parts of a DB.
type Options struct {
	// Broker tells other gateways of a write at once. Polling finds it anyway.
	Broker broker.Broker
	Logger *slog.Logger
	// Poll is how often a shared store is read for changes: 250 ms by default.
	Poll time.Duration
	// MaxStale is how long a shared store may be out of reach before Fresh fails: 5 s by default.
	MaxStale time.Duration
}

// DB is a store with its caches.
type DB struct {
	store   store.Store
	options Options
	shared  bool
	epoch   int64

	// turn is held while the feed is read and applied, and guards caches.
	turn   chan struct{}
	caches map[string][]follower
	cached sync.Map // the kinds in caches, for those who do not hold the turn

	revision   atomic.Int64 // what the caches have seen
	behind     atomic.Bool  // an own write may be missing from the caches
	failing    atomic.Bool
	unreadable atomic.Int64 // how many records the caches could not decode
	restored   chan struct{}
	opened     time.Time
	readAt     atomic.Int64 // when the last good read of the feed began, as a duration since opened

	wake        syncs.Signal
	stop        context.CancelFunc
	stopped     chan struct{}
	unsubscribe func()
	sweeper     sweeper
}

// Open starts to follow a store. Close leaves the store open.
func Open(ctx context.Context, s store.Store, options Options) (*DB, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Poll = cmp.Or(options.Poll, 250*time.Millisecond)
	options.MaxStale = cmp.Or(options.MaxStale, 5*time.Second)
	db := &DB{
		store: s, options: options, shared: s.Describe().Shared, opened: time.Now(), caches: map[string][]follower{},
		turn: make(chan struct{}, 1), wake: syncs.NewSignal(), stopped: make(chan struct{}),
		restored: make(chan struct{}), unsubscribe: func() {},
	}
	at, err := use(ctx, func(ctx context.Context) (store.Changes, error) { return s.Changes(ctx, 0, nil) })
	if err != nil {
		return nil, err
	}
	db.epoch = at.Epoch
	db.revision.Store(at.Revision)
	if db.shared && options.Broker != nil {
		if db.unsubscribe, err = options.Broker.Subscribe(ctx, changesTopic, db.onRevision); err != nil {
			return nil, err
		}
	}
	ctx, db.stop = context.WithCancel(context.WithoutCancel(ctx))
	db.sweeper.start(ctx, db)
	go db.follow(ctx)
	return db, nil
}

// Close stops following the store.
func (db *DB) Close() {
	db.unsubscribe()
	db.stop()
	db.sweeper.close()
	<-db.stopped
}

// Store returns the store, for the audit log.
func (db *DB) Store() store.Store { return db.store }

// Tenant returns the tenant that all records belong to.
func (db *DB) Tenant() string { return db.store.Describe().Tenant }

// Shared reports whether other gateways write to the store too.
func (db *DB) Shared() bool { return db.shared }

// CanDoWithout reports whether work may go on in memory after this error, such as that of a full disk. Only a gateway
// that is alone may let it: among several, the store is how they agree.
func (db *DB) CanDoWithout(err error) bool { return errors.Is(err, ErrUnavailable) && !db.shared }

// Revision rises whenever a cache may have changed.
func (db *DB) Revision() int64 { return db.revision.Load() }

// Epoch is 0 until the store is restored from a backup, and then the time of that restore in Unix milliseconds.
// It exceeds every number that Advance gave out before, also those that the backup does not know of.
func (db *DB) Epoch() int64 { return db.epoch }

// Advance returns the successor of a stored number that an agent must never see go backwards.
func (db *DB) Advance(previous int64) int64 { return max(previous, db.epoch) + 1 }

// Commit makes all of the writes or none. Caches show them when it returns.
func (db *DB) Commit(ctx context.Context, writes ...Write) error {
	raw := make([]store.Write, len(writes))
	cached := false
	for i, write := range writes {
		if write.err != nil {
			return write.err
		}
		raw[i] = write.raw
		_, isCached := db.cached.Load(write.raw.Kind)
		cached = cached || isCached
	}
	revision, err := use(ctx, func(ctx context.Context) (int64, error) { return db.store.Commit(ctx, raw...) })
	for _, write := range raw {
		db.sweeper.expect(write)
	}
	if cached {
		db.wrote(ctx, revision, err)
	}
	return err
}

// Admit counts one use against every quota, or none. It returns nil when the use is admitted.
func (db *DB) Admit(ctx context.Context, quotas ...store.Quota) (*store.Refusal, error) {
	db.sweeper.by(time.Now().Add(deletionsKept))
	return use(ctx, func(ctx context.Context) (*store.Refusal, error) { return db.store.Admit(ctx, quotas...) })
}

// Next returns 0, 1, 2 and so on for a key, across all gateways.
func (db *DB) Next(ctx context.Context, key string) (int64, error) {
	return use(ctx, func(ctx context.Context) (int64, error) { return db.store.Next(ctx, key) })
}

// use bounds one operation on the store and marks its failure.
func use[T any](ctx context.Context, operation func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	result, err := operation(bounded)
	if err != nil && !refused(err) && !errors.Is(err, ErrUnavailable) && !errors.Is(ctx.Err(), context.Canceled) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return result, err
}

// refused reports whether the store answered that it did nothing.
func refused(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) }
