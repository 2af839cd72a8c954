package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	maxBatch     = 256
	maxQueued    = 50_000
	batchTimeout = 15 * time.Second
)

var (
	errClosed   = errors.New("the store is closed")
	errReadOnly = errors.New("the store was opened for reading only")
	errBacklog  = errors.New("50,000 writes are already waiting for the database")
)

// A job is one write. It may return ErrConflict or ErrNotFound, before it has changed anything, without harm to the
// jobs that share its transaction.
type job struct {
	ctx  context.Context
	run  func(*txn) error
	done chan error
}

// queue gathers the writes that arrive during one transaction into the next, so that they share a flush to disk.
type queue struct {
	mu       sync.Mutex
	jobs     []job
	draining bool
	closed   bool
	worker   sync.WaitGroup
}

func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.worker.Wait()
}

// write runs a job and waits for its transaction. After an error the caller must not read what run assigns.
func (s *Store) write(ctx context.Context, run func(*txn) error) error {
	next := job{ctx: ctx, run: run, done: make(chan error, 1)}
	if err := s.enqueue(next); err != nil {
		return err
	}
	select {
	case err := <-next.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) enqueue(next job) error {
	q := &s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return errClosed
	case len(q.jobs) >= maxQueued:
		return errBacklog
	}
	q.jobs = append(q.jobs, next)
	if !q.draining {
		q.draining = true
		q.worker.Go(s.drain)
	}
	return nil
}

func (s *Store) drain() {
	q := &s.queue
	for {
		q.mu.Lock()
		if len(q.jobs) == 0 {
			q.jobs, q.draining = nil, false
			q.mu.Unlock()
			return
		}
		size := min(len(q.jobs), maxBatch)
		batch := slices.Clone(q.jobs[:size])
		q.jobs = slices.Delete(q.jobs, 0, size)
		q.mu.Unlock()
		s.runBatch(batch)
	}
}

func (s *Store) runBatch(batch []job) {
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	results := make([]error, len(batch))
	culprit := -1
	runAll := func(t *txn) error {
		culprit = -1
		for i, next := range batch {
			if results[i] = next.ctx.Err(); results[i] != nil {
				continue
			}
			results[i] = next.run(t)
			if err := results[i]; err != nil && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrNotFound) {
				culprit = i
				return err
			}
		}
		return nil
	}
	err := s.transact(ctx, runAll)
	if s.madeRoom(ctx, err, false) {
		err = s.transact(ctx, runAll)
	}
	if culprit >= 0 && len(batch) > 1 && ctx.Err() == nil {
		// Nothing was committed, so the others lose nothing to one write that is too big for the disk.
		batch[culprit].done <- err
		s.runBatch(slices.Delete(batch, culprit, culprit+1))
		return
	}
	for i, next := range batch {
		if err != nil {
			results[i] = err
		}
		next.done <- results[i]
	}
}

func (s *Store) madeRoom(ctx context.Context, cause error, toDelete bool) bool {
	return cause != nil && s.config.MakeRoom != nil && s.config.MakeRoom(ctx, cause, toDelete)
}

// head is a tenant's row. Every writer locks it, which makes revisions and audit ids visible in order.
type head struct {
	revision, forgotten, auditID, epoch int64
}

type txn struct {
	head
	ctx    context.Context
	tx     *sql.Tx
	tenant string
	now    int64
}

const selectHead = `SELECT revision, forgotten, audit_id, epoch FROM fentaris_tenants WHERE tenant = $1`

func (h *head) scan(row *sql.Row) error {
	return row.Scan(&h.revision, &h.forgotten, &h.auditID, &h.epoch)
}

func (s *Store) transact(ctx context.Context, run func(*txn) error) error {
	if s.config.Writer == nil {
		return errReadOnly
	}
	tx, err := s.config.Writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if s.config.Begin != "" {
		if _, err := tx.ExecContext(ctx, s.config.Begin); err != nil {
			return err
		}
	}
	t := &txn{ctx: ctx, tx: tx, tenant: s.tenant}
	if err := t.scan(tx.QueryRowContext(ctx, selectHead+s.config.RowLock, s.tenant)); err != nil {
		return err
	}
	t.now = millis(time.Now())
	before := t.head
	if err := run(t); err != nil {
		return err
	}
	if t.head != before {
		const update = `UPDATE fentaris_tenants SET revision = $2, forgotten = $3, audit_id = $4, epoch = $5 WHERE tenant = $1`
		if err := t.exec(update, t.revision, t.forgotten, t.auditID, t.epoch); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// exec runs a statement whose first parameter is the tenant.
func (t *txn) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, query, append([]any{t.tenant}, args...)...)
	return err
}

// row runs a query whose first parameter is the tenant.
func (t *txn) row(query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.ctx, query, append([]any{t.tenant}, args...)...)
}

// written is write for a change that has a result. That may be read only if the write succeeded.
func written[T any](ctx context.Context, s *Store, change func(*txn) (T, error)) (none T, _ error) {
	var result T
	if err := s.write(ctx, func(t *txn) (err error) {
		result, err = change(t)
		return err
	}); err != nil {
		return none, err
	}
	return result, nil
}
