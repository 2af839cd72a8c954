package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// The audit log is read and pruned in pages, so that neither a slow reader nor a big deletion holds the database.
const (
	auditPage      = 2000
	auditPageBytes = 4 << 20
	prunePage      = 5000
)

// maxScans leaves connections for the records and the change feed, without which a gateway stops serving.
const maxScans = 2

// AuditRow is a row of the audit table: the columns that queries filter by, and the whole entry.
type AuditRow struct {
	ID, Micros        int64
	Action, User, MCP string
	Entry             []byte
}

// column makes text acceptable to PostgreSQL. The entry keeps the exact bytes.
func column(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func auditRow(entry *store.AuditEntry) AuditRow {
	return AuditRow{
		ID: entry.ID, Micros: entry.Time.UnixMicro(), Entry: packEntry(entry),
		Action: column(entry.Action), User: column(entry.User), MCP: column(entry.MCP),
	}
}

// AppendAudit implements store.Store.
func (s *Store) AppendAudit(ctx context.Context, entries []store.AuditEntry) error {
	rows := make([]AuditRow, len(entries))
	for i := range entries {
		rows[i] = auditRow(&entries[i])
	}
	return s.write(ctx, func(t *txn) error {
		for i := range rows {
			t.auditID++
			rows[i].ID = t.auditID
		}
		return s.config.InsertAudit(t.ctx, t.tx, s.tenant, rows)
	})
}

// Audit implements store.Store.
func (s *Store) Audit(ctx context.Context, query store.AuditQuery) iter.Seq2[store.AuditEntry, error] {
	return func(yield func(store.AuditEntry, error) bool) {
		query, err := s.bound(ctx, query)
		var page []store.AuditEntry
		for err == nil && query.Limit > 0 {
			if page, err = s.auditPage(ctx, query, page[:0]); len(page) == 0 {
				break
			}
			for i := range page {
				if !yield(page[i], nil) {
					return
				}
			}
			query.Limit -= len(page)
			if last := page[len(page)-1].ID; query.NewestFirst {
				query.BeforeID = last
			} else {
				query.AfterID = last
			}
		}
		if err != nil {
			yield(store.AuditEntry{}, err)
		}
	}
}

// bound gives a query a range of ids and a limit, so that it skips what is too old and ends though the log grows.
func (s *Store) bound(ctx context.Context, query store.AuditQuery) (store.AuditQuery, error) {
	if query.Limit <= 0 {
		query.Limit = math.MaxInt
	}
	var at head
	if err := at.scan(s.config.Reader.QueryRowContext(ctx, selectHead, s.tenant)); err != nil {
		return query, err
	}
	if query.BeforeID == 0 || query.BeforeID > at.auditID {
		query.BeforeID = at.auditID + 1
	}
	if query.Since.IsZero() || query.AfterID > 0 {
		return query, nil
	}
	if err := s.scans.Acquire(ctx, 1); err != nil {
		return query, err
	}
	defer s.scans.Release(1)
	until, last := int64(math.MaxInt64), at.auditID
	if !query.Until.IsZero() {
		until = query.Until.UnixMicro()
	}
	// The additions keep the planners on the index of times.
	const span = `SELECT coalesce(min(id + 0) - 1, $4), coalesce(max(id + 0), $4) FROM fentaris_audit WHERE tenant = $1 AND micros >= $2 AND micros < $3`
	err := s.config.Reader.QueryRowContext(ctx, span, s.tenant, query.Since.UnixMicro(), until, at.auditID).Scan(&query.AfterID, &last)
	query.BeforeID = min(query.BeforeID, last+1)
	return query, err
}

func (s *Store) auditPage(ctx context.Context, query store.AuditQuery, page []store.AuditEntry) ([]store.AuditEntry, error) {
	text, args := `SELECT id, entry FROM fentaris_audit WHERE tenant = $1 AND id > $2 AND id < $3`, []any{s.tenant, query.AfterID, query.BeforeID}
	filter := func(wanted bool, condition string, value any) {
		if wanted {
			args = append(args, value)
			text += fmt.Sprintf(" AND %s $%d", condition, len(args))
		}
	}
	filter(query.Action != "", "action =", column(query.Action))
	filter(query.User != "", "subject =", column(query.User))
	filter(query.MCP != "", "mcp =", column(query.MCP))
	filter(!query.Since.IsZero(), "micros + 0 >=", query.Since.UnixMicro())
	filter(!query.Until.IsZero(), "micros + 0 <", query.Until.UnixMicro())
	text += " ORDER BY id"
	if query.NewestFirst {
		text += " DESC"
	}
	if err := s.scans.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.scans.Release(1)
	rows, err := s.config.Reader.QueryContext(ctx, fmt.Sprintf("%s LIMIT %d", text, min(query.Limit, auditPage)), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var id int64
	var packed sql.RawBytes
	for size := 0; size < auditPageBytes && rows.Next(); size += len(packed) {
		if err := rows.Scan(&id, &packed); err != nil {
			return nil, err
		}
		page = append(page, store.AuditEntry{ID: id})
		if !unpackEntry(packed, &page[len(page)-1]) {
			return nil, fmt.Errorf("audit entry %d is damaged", id)
		}
	}
	return page, rows.Err()
}

// PruneAudit implements store.Store.
func (s *Store) PruneAudit(ctx context.Context, before time.Time) (int64, error) {
	const prune = `DELETE FROM fentaris_audit WHERE tenant = $1 AND id IN
		(SELECT id FROM fentaris_audit WHERE tenant = $1 AND micros < $2 ORDER BY micros LIMIT $3)`
	var total int64
	for page := int64(prunePage); ; {
		var deleted int64
		err := s.write(ctx, func(t *txn) error {
			result, err := t.tx.ExecContext(t.ctx, prune, s.tenant, before.UnixMicro(), page)
			if err == nil {
				deleted, err = result.RowsAffected()
			}
			return err
		})
		if page > 1 && s.madeRoom(ctx, err, true) {
			page = max(1, page/8) // A deletion is written to the journal first, and a smaller one may fit.
			continue
		}
		if err != nil {
			return total, err
		}
		if total += deleted; deleted < page {
			return total, nil
		}
	}
}
