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

// Mirror is a table with a copy in memory. This gateway's writes are in the copy when they return, and those of others
// within a second. The values that it hands out are shared: do not change what they point to.
type Mirror[T any] struct {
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

// NewMirror loads the table of a kind and keeps it up to date.
func NewMirror[T any](ctx context.Context, db *DB, kind string) (*Mirror[T], error) {
	m := &Mirror[T]{Table: NewTable[T](db, kind), entries: map[string]*entry[T]{}, unreadable: map[string]bool{}}
	db.mirrored.Store(kind, true)
	var unreadable error
	err := db.exclusively(ctx, func(ctx context.Context) error {
		all, err := db.store.List(ctx, kind, "")
		if err != nil {
			return err
		}
		for _, record := range all {
			if m.entries[record.Key], unreadable = newEntry[T](record); unreadable != nil {
				return nil
			}
			db.sweeper.expect(store.Write{Expires: record.Expires})
		}
		db.mirrors[kind] = append(db.mirrors[kind], m)
		return nil
	})
	if err == nil {
		err = unreadable
	}
	if err != nil {
		return nil, err
	}
	return m, nil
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
func (m *Mirror[T]) Lookup(key string) (value T, found bool) {
	m.mu.RLock()
	e := m.entries[key]
	m.mu.RUnlock()
	if !e.live() {
		return value, false
	}
	return e.value, true
}

// Find is Lookup that catches up before it reports a miss, for a record that another gateway may have just made.
func (m *Mirror[T]) Find(ctx context.Context, key string) (value T, found bool, err error) {
	if value, found = m.Lookup(key); !found {
		err = m.db.Sync(ctx)
		value, found = m.Lookup(key)
	}
	return value, found, err
}

// All goes through a snapshot of the copy, in no order.
func (m *Mirror[T]) All() iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		m.mu.RLock()
		entries := maps.Clone(m.entries)
		m.mu.RUnlock()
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
func (m *Mirror[T]) OnChange(listener func(key string, before, after *T)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listeners = append(m.listeners, listener)
}

func (m *Mirror[T]) apply(record store.Record) func() {
	before := m.entries[record.Key] // only the holder of the turn writes
	if before != nil && before.revision == record.Revision {
		return nil
	}
	var after *entry[T]
	var err error
	if !record.Deleted {
		after, err = newEntry[T](record)
		m.db.sweeper.expect(store.Write{Expires: record.Expires})
	}
	if err != nil {
		// It is not a deletion, which would lift a revocation or erase a device. The gateway stops serving instead.
		if !m.unreadable[record.Key] {
			m.unreadable[record.Key] = true
			m.db.unreadable.Add(1)
			m.db.options.Logger.Error("refusing requests until a record can be read", "error", err)
		}
		return nil
	}
	if m.unreadable[record.Key] {
		delete(m.unreadable, record.Key)
		defer m.db.unreadable.Add(-1)
	}
	if before == nil && after == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if after == nil {
		delete(m.entries, record.Key)
	} else {
		m.entries[record.Key] = after
	}
	listeners := m.listeners
	return func() {
		for _, listener := range listeners {
			listener(record.Key, before.pointer(), after.pointer())
		}
	}
}

func (m *Mirror[T]) missing(records []store.Record) (deletions []store.Record) {
	gone := maps.Clone(m.unreadable)
	for key := range m.entries {
		gone[key] = true
	}
	for _, record := range records {
		delete(gone, record.Key)
	}
	for key := range gone {
		deletions = append(deletions, store.Record{Kind: m.kind, Key: key, Deleted: true})
	}
	return deletions
}
