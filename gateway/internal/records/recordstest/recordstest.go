// Package recordstest opens a real database for a test.
package recordstest

import (
	"testing"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// New returns an empty DB on SQLite, which is closed when the test ends.
func New(t testing.TB) *records.DB {
	t.Helper()
	s, err := sqlite.Open(t.Context(), t.TempDir(), "default")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	db, err := records.Open(t.Context(), s, records.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}
