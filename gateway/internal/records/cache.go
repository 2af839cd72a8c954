package records

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// Cache is a table with a copy in memory. This gateway's writes are in the copy when they return, and those of others
// within a second. The values that it hands out are shared: do not change what they point to.
type Cache[T any] struct {
	*Table[T]
	mu        sync.RWMutex
	entries   map[string]*entry[T]
	listeners []func(key string, before, after *T)
	// unreadable holds the keys whose newest record could not be decoded. Only the holder of the turn uses it.
	unreadable map[string]bool
}

type entry[T any] struct {
	value    T
	revision int64
	expires  time.Time
}

func (e *entry[T]) live() bool {
	return e != nil && (e.expires.IsZero() || time.Now().Before(e.expires))
}

func (e *entry[T]) pointer() *T {
	if e == nil {
		return nil
	}
	return &e.value
}

// NewCache loads the table of a kind and keeps it up to date.
func NewCache[T any](ctx context.Context, db *DB, kind string) (*Cache[T], error) {
	c := &Cache[T]{Table: NewTable[T](db, kind), entries: map[string]*entry[T]{}, unreadable: map[string]bool{}}
	db.cached.Store(kind, true)
	err := db.exclusively(ctx, func(ctx context.Context) error {
		all, err := db.store.List(ctx, kind, "")
		if err != nil {
			return err
		}
		for _, record := range all {
			if c.entries[record.Key], err = newEntry[T](record); err != nil {
				return err
			}
			db.sweeper.expect(store.Write{Expires: record.Expires})
		}
		db.caches[kind] = append(db.caches[kind], c)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func newEntry[T any](record store.Record) (*entry[T], error) {
	if bytes.Equal(bytes.TrimSpace(record.Value), []byte("null")) {
		return nil, unreadable(record, errors.New("it is null")) // It would decode as a record with nothing set.
	}
	row, err := decode[T](record)
	if err != nil {
		return nil, err
	}
	return &entry[T]{value: row.Value, revision: record.Revision, expires: record.Expires}, nil
}

// Lookup reads the copy.
func (c *Cache[T]) Lookup(key string) (value T, found bool) {
	c.mu.RLock()
	e := c.entries[key]
	c.mu.RUnlock()
	if !e.live() {
		return value, false
	}
	return e.value, true
}

// Find is Lookup that catches up before it reports a miss, for a record that another gateway may have just made.
func (c *Cache[T]) Find(ctx context.Context, key string) (value T, found bool, err error) {
	if value, found = c.Lookup(key); !found {
		err = c.db.Sync(ctx)
		value, found = c.Lookup(key)
	}
	return value, found, err
}

// All goes through a snapshot of the copy, in no order.
func (c *Cache[T]) All() iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		c.mu.RLock()
		entries := maps.Clone(c.entries)
		c.mu.RUnlock()
		for key, e := range entries {
			if e.live() && !yield(key, e.value) {
				return
			}
		}
	}
}

// OnChange reports each later change, one at a time and in order; before or after is nil when there is no record.
// Changes of one key in quick succession may be merged, and an expiry is reported late.
//
// The listener runs before the write that caused it returns, so it can keep an index. It must therefore be quick, start
// a goroutine for any write to the DB, and take no lock that is held during one.
func (c *Cache[T]) OnChange(listener func(key string, before, after *T)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

func (c *Cache[T]) apply(record store.Record) func() {
	before := c.entries[record.Key] // only the holder of the turn writes
	if before != nil && before.revision == record.Revision {
		return nil
	}
	var after *entry[T]
	var err error
	if !record.Deleted {
		after, err = newEntry[T](record)
		c.db.sweeper.expect(store.Write{Expires: record.Expires})
	}
	if err != nil {
		// It is not a deletion, which would lift a revocation or erase a device. The gateway stops serving instead.
		if !c.unreadable[record.Key] {
			c.unreadable[record.Key] = true
			c.db.unreadable.Add(1)
			c.db.options.Logger.Error("refusing requests until a record can be read", "error", err)
		}
		return nil
	}
	if c.unreadable[record.Key] {
		delete(c.unreadable, record.Key)
		defer c.db.unreadable.Add(-1)
	}
	if before == nil && after == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if after == nil {
		delete(c.entries, record.Key)
	} else {
		c.entries[record.Key] = after
	}
	listeners := c.listeners
	return func() {
		for _, listener := range listeners {
			listener(record.Key, before.pointer(), after.pointer())
		}
	}
}

func (c *Cache[T]) missing(records []store.Record) (deletions []store.Record) {
	gone := maps.Clone(c.unreadable)
	for key := range c.entries {
		gone[key] = true
	}
	for _, record := range records {
		delete(gone, record.Key)
	}
	for key := range gone {
		deletions = append(deletions, store.Record{Kind: c.kind, Key: key, Deleted: true})
	}
	return deletions
}
