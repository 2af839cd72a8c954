package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// A deleted record stays for a while as a row, so that the change feed can report it.
const (
	selectRecords = `SELECT kind, key, value, revision, expires, deleted FROM fentaris_records WHERE tenant = $1`
	live          = ` AND deleted = 0 AND (expires = 0 OR expires > $2)`
	oneKey        = ` AND kind = $3 AND key = $4`
	putRecord     = `INSERT INTO fentaris_records (tenant, kind, key, revision, expires, deleted, value) VALUES ($1, $2, $3, $4, $5, 0, $6)
		ON CONFLICT (tenant, kind, key) DO UPDATE SET revision = excluded.revision, expires = excluded.expires, deleted = 0, value = excluded.value`
	deleteRecords = `UPDATE fentaris_records SET deleted = $2, revision = $3, expires = 0, value = NULL WHERE tenant = $1 AND deleted = 0`
)

func scanRecord(scan func(...any) error) (store.Record, error) {
	var record store.Record
	var expires, deleted int64
	err := scan(&record.Kind, &record.Key, &record.Value, &record.Revision, &expires, &deleted)
	if errors.Is(err, sql.ErrNoRows) {
		err = store.ErrNotFound
	}
	record.Expires, record.Deleted = fromMillis(expires), deleted != 0
	return record, err
}

func (s *Store) records(ctx context.Context, where string, args ...any) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		rows, err := s.config.Reader.QueryContext(ctx, selectRecords+where, append([]any{s.tenant}, args...)...)
		if err != nil {
			yield(store.Record{}, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if record, err := scanRecord(rows.Scan); !yield(record, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(store.Record{}, err)
		}
	}
}

func collect(records iter.Seq2[store.Record, error]) ([]store.Record, error) {
	var all []store.Record
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		all = append(all, record)
	}
	return all, nil
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, kind, key string) (store.Record, error) {
	return scanRecord(s.config.Reader.QueryRowContext(ctx, selectRecords+live+oneKey, s.tenant, millis(time.Now()), kind, blob(key)).Scan)
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, kind, prefix string) ([]store.Record, error) {
	if prefix == "" {
		return collect(s.records(ctx, live+` AND kind = $3 ORDER BY key`, millis(time.Now()), kind))
	}
	last := prefix + strings.Repeat("\xff", store.MaxKeyBytes)
	return collect(s.records(ctx, live+` AND kind = $3 AND key >= $4 AND key <= $5 ORDER BY key`, millis(time.Now()), kind, blob(prefix), blob(last)))
}

func checkSize(kind, key string, value []byte) error {
	switch {
	case len(key) > store.MaxKeyBytes:
		return fmt.Errorf("the key of a %s record has %d bytes; the limit is %d", kind, len(key), store.MaxKeyBytes)
	case len(value) > store.MaxValueBytes:
		return fmt.Errorf("a %s record has %d bytes; the limit is %d", kind, len(value), store.MaxValueBytes)
	}
	return nil
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, writes ...store.Write) (int64, error) {
	for _, write := range writes {
		if err := checkSize(write.Kind, write.Key, write.Value); err != nil {
			return 0, err
		}
	}
	return written(ctx, s, func(t *txn) (int64, error) {
		for _, write := range writes {
			if err := t.check(write); err != nil {
				return 0, err
			}
		}
		t.revision++
		for _, write := range writes {
			if err := t.apply(write); err != nil {
				return 0, err
			}
		}
		return t.revision, nil
	})
}

func (t *txn) check(write store.Write) error {
	if write.If == store.Always {
		return nil
	}
	found := store.Absent
	err := t.row(`SELECT revision FROM fentaris_records WHERE tenant = $1`+live+oneKey, t.now, write.Kind, blob(write.Key)).Scan(&found)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if write.If == found || write.If == store.Present && found != store.Absent {
		return nil
	}
	return store.ErrConflict
}

func (t *txn) apply(write store.Write) error {
	switch write.Op {
	case store.Put:
		return t.exec(putRecord, write.Kind, blob(write.Key), t.revision, millis(write.Expires), blob(write.Value))
	case store.Delete:
		return t.exec(deleteRecords+` AND kind = $4 AND key = $5`, t.now, t.revision, write.Kind, blob(write.Key))
	default:
		return nil
	}
}

// Take implements store.Store.
func (s *Store) Take(ctx context.Context, kind, key string) (store.Record, error) {
	return written(ctx, s, func(t *txn) (store.Record, error) {
		taken, err := scanRecord(t.row(selectRecords+live+oneKey, t.now, kind, blob(key)).Scan)
		if err != nil {
			return taken, err
		}
		t.revision++
		taken.Revision = t.revision
		return taken, t.apply(store.Write{Op: store.Delete, Kind: kind, Key: key})
	})
}

// Changes implements store.Store.
func (s *Store) Changes(ctx context.Context, since int64, kinds []string) (store.Changes, error) {
	var at head
	if err := at.scan(s.config.Reader.QueryRowContext(ctx, selectHead, s.tenant)); err != nil {
		return store.Changes{}, err
	}
	changes := store.Changes{Revision: at.revision, Epoch: at.epoch}
	if len(kinds) == 0 || at.revision == since {
		return changes, nil
	}
	// There is no upper bound: a record that was rewritten after the head was read must not drop out of this stretch.
	args, marks := []any{since}, make([]string, len(kinds))
	for i, kind := range kinds {
		args, marks[i] = append(args, kind), "$"+strconv.Itoa(i+3)
	}
	// The concatenation keeps the planners on the index of revisions.
	where := ` AND revision > $2 AND kind || '' IN (` + strings.Join(marks, ", ") + `) ORDER BY revision`
	var err error
	if changes.Records, err = collect(s.records(ctx, where, args...)); err == nil {
		err = at.scan(s.config.Reader.QueryRowContext(ctx, selectHead, s.tenant))
	}
	// Only now is it certain that no sweep or import took a deletion out of what was read.
	if err == nil && (since < at.forgotten || since > changes.Revision) {
		return store.Changes{}, store.ErrFeedGone
	}
	return changes, err
}

// Sweep implements store.Store.
func (s *Store) Sweep(ctx context.Context, forgetBefore time.Time) error {
	return s.write(ctx, func(t *txn) error {
		const old = ` FROM fentaris_records WHERE tenant = $1 AND deleted > 0 AND deleted < $2`
		var forgotten int64
		if err := t.row(`SELECT coalesce(max(revision), 0)`+old, millis(forgetBefore)).Scan(&forgotten); err != nil {
			return err
		}
		t.forgotten = max(t.forgotten, forgotten)
		if err := t.exec(`DELETE`+old, millis(forgetBefore)); err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM fentaris_counters WHERE tenant = $1 AND expires <= $2`, t.now); err != nil {
			return err
		}
		t.revision++
		return t.exec(deleteRecords+` AND expires > 0 AND expires <= $2`, t.now, t.revision)
	})
}
