package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// A query that calls held() sends a channel here, and goes on once that is closed.
var held = make(chan chan struct{})

func init() {
	sqlite.MustRegisterScalarFunction("held", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		release := make(chan struct{})
		held <- release
		<-release
		return false, nil
	})
}

func TestTwoScansOfTheAuditLogRunAtATime(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir, "acme")
	check(t, s.AppendAudit(t.Context(), []store.AuditEntry{{Time: time.Now(), Action: "call"}}))
	db := pool(filepath.Join(dir, databaseFile), writerOptions, 1)
	defer db.Close()
	_, err := db.ExecContext(t.Context(), `ALTER TABLE fentaris_audit RENAME TO log; CREATE VIEW fentaris_audit AS SELECT * FROM log WHERE held()`)
	check(t, err)
	scan := func(ctx context.Context, query store.AuditQuery) error {
		for _, err := range s.Audit(ctx, query) {
			return err
		}
		return nil
	}

	var scans sync.WaitGroup
	defer scans.Wait()
	for range 2 {
		scans.Go(func() { _ = scan(t.Context(), store.AuditQuery{}) })
		defer close(<-held)
	}
	for _, query := range []store.AuditQuery{{}, {Since: time.Unix(1, 0)}} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		ended := make(chan error, 1)
		scans.Go(func() { ended <- scan(ctx, query) })
		select {
		case release := <-held:
			close(release)
			t.Errorf("a third scan ran: %+v", query)
		case err := <-ended:
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a third scan did not wait: %v", err)
			}
		}
		cancel()
	}
}
