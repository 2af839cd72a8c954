package records

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Expiring is implemented by a record type whose values stop existing at some time. Zero means never.
type Expiring interface{ Expiry() time.Time }

// Row is a record with its key and the revision that a conditional write names.
type Row[T any] struct {
	Key      string
	Value    T
	Revision int64
}

// Write is one part of a DB.Commit. Tables make them.
type Write struct {
	raw store.Write
	err error
}

// At makes the write depend on the record being at the revision of a Row. Revision 0 means that it must be absent.
func (w Write) At(revision int64) Write {
	if w.raw.If = revision; revision == 0 {
		w.raw.If = store.Absent
	}
	return w
}

// Table is the records of one kind, stored as JSON.
type Table[T any] struct {
	db   *DB
	kind string
}

// NewTable returns the table of a kind. The kind is part of the stored format.
func NewTable[T any](db *DB, kind string) *Table[T] { return &Table[T]{db: db, kind: kind} }

// Get reads a value from the store, or returns ErrNotFound.
func (t *Table[T]) Get(ctx context.Context, key string) (T, error) {
	row, err := t.Row(ctx, key)
	return row.Value, err
}

// Row is Get with the revision.
func (t *Table[T]) Row(ctx context.Context, key string) (Row[T], error) {
	record, err := use(ctx, func(ctx context.Context) (store.Record, error) { return t.db.store.Get(ctx, t.kind, key) })
	if err != nil {
		return Row[T]{}, err
	}
	return decode[T](record)
}

// List reads the records whose keys start with prefix, in order of their keys.
func (t *Table[T]) List(ctx context.Context, prefix string) ([]Row[T], error) {
	all, err := use(ctx, func(ctx context.Context) ([]store.Record, error) { return t.db.store.List(ctx, t.kind, prefix) })
	if err != nil {
		return nil, err
	}
	rows := make([]Row[T], len(all))
	for i, record := range all {
		if rows[i], err = decode[T](record); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Create adds a record, or returns ErrConflict if the key is taken.
func (t *Table[T]) Create(ctx context.Context, key string, value T) error {
	return t.db.Commit(ctx, t.Creating(key, value))
}

// Put adds or replaces a record.
func (t *Table[T]) Put(ctx context.Context, key string, value T) error {
	return t.db.Commit(ctx, t.Putting(key, value))
}

// Delete removes a record, if there is one.
func (t *Table[T]) Delete(ctx context.Context, key string) error {
	return t.db.Commit(ctx, t.Deleting(key))
}

// Update changes a record by compare-and-set and returns the new value, or ErrNotFound. It calls change again when
// another writer got there first. An error from change is returned as it is, and nothing is written.
func (t *Table[T]) Update(ctx context.Context, key string, change func(*T) error) (T, error) {
	return t.Upsert(ctx, key, func(value *T, found bool) error {
		if !found {
			return ErrNotFound
		}
		return change(value)
	})
}

// Upsert is Update that starts from the zero value when there is no record.
func (t *Table[T]) Upsert(ctx context.Context, key string, change func(value *T, found bool) error) (value T, _ error) {
	var refusal error
	err := Retry(ctx, func() error {
		row, err := t.Row(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if refusal = change(&row.Value, err == nil); refusal != nil {
			return nil
		}
		if err = t.db.Commit(ctx, t.Putting(key, row.Value).At(row.Revision)); err == nil {
			value = row.Value
		}
		return err
	})
	return value, cmp.Or(err, refusal)
}

// Retry runs attempt, which reads and then commits, until it returns anything but ErrConflict or ten seconds pass.
func Retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(operationTimeout)
	for failures := 0; ; failures++ {
		if err := attempt(); !errors.Is(err, ErrConflict) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(rand.N(syncs.Backoff(time.Millisecond, 50*time.Millisecond, failures))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Putting is Put as part of a commit.
func (t *Table[T]) Putting(key string, value T) Write {
	write := Write{raw: store.Write{Kind: t.kind, Key: key}}
	write.raw.Value, write.err = json.Marshal(&value)
	if expiring, ok := any(&value).(Expiring); ok {
		write.raw.Expires = expiring.Expiry()
	}
	return write
}

// Creating is Create as part of a commit.
func (t *Table[T]) Creating(key string, value T) Write { return t.Putting(key, value).At(0) }

// Deleting is Delete as part of a commit.
func (t *Table[T]) Deleting(key string) Write {
	return Write{raw: store.Write{Op: store.Delete, Kind: t.kind, Key: key}}
}

// Checking writes nothing. With At, it makes a commit depend on a record that it does not change.
func (t *Table[T]) Checking(key string) Write {
	return Write{raw: store.Write{Op: store.Check, Kind: t.kind, Key: key}}
}

func decode[T any](record store.Record) (Row[T], error) {
	row := Row[T]{Key: record.Key, Revision: record.Revision}
	if err := json.Unmarshal(record.Value, &row.Value); err != nil {
		return Row[T]{}, unreadable(record, err)
	}
	return row, nil
}

func unreadable(record store.Record, cause error) error {
	return fmt.Errorf("%w: its %s record %.100q cannot be read (%w): upgrade this gateway if a newer one wrote it, or else restore a backup",
		ErrUnavailable, record.Kind, record.Key, cause)
}
