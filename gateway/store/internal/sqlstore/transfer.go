package sqlstore

import (
	"context"
	"iter"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// Export implements store.Store.
func (s *Store) Export(ctx context.Context) iter.Seq2[store.Item, error] {
	return func(yield func(store.Item, error) bool) {
		for record, err := range s.records(ctx, live+` ORDER BY kind, key`, millis(time.Now())) {
			if !yield(store.Item{Record: &record}, err) || err != nil {
				return
			}
		}
		for entry, err := range s.Audit(ctx, store.AuditQuery{}) {
			if !yield(store.Item{Audit: &entry}, err) {
				return
			}
		}
	}
}

// Import implements store.Store.
func (s *Store) Import(ctx context.Context, epoch int64, items iter.Seq2[store.Item, error]) error {
	return s.transact(ctx, func(t *txn) error {
		for _, table := range []string{"fentaris_records", "fentaris_counters", "fentaris_audit"} {
			if err := t.exec(`DELETE FROM ` + table + ` WHERE tenant = $1`); err != nil {
				return err
			}
		}
		t.revision++
		t.forgotten, t.epoch = t.revision, epoch
		var rows []AuditRow
		size := 0
		for item, err := range items {
			switch {
			case err != nil:
			case item.Record != nil:
				err = t.restore(item.Record)
			case item.Audit != nil:
				row := auditRow(item.Audit)
				t.auditID = max(t.auditID, row.ID)
				if rows, size = append(rows, row), size+len(row.Entry); size >= auditPageBytes {
					err = s.config.InsertAudit(ctx, t.tx, s.tenant, rows)
					rows, size = rows[:0], 0
				}
			}
			if err != nil {
				return err
			}
		}
		return s.config.InsertAudit(ctx, t.tx, s.tenant, rows)
	})
}

func (t *txn) restore(record *store.Record) error {
	if err := checkSize(record.Kind, record.Key, record.Value); err != nil {
		return err
	}
	return t.apply(store.Write{Kind: record.Kind, Key: record.Key, Value: record.Value, Expires: record.Expires})
}
