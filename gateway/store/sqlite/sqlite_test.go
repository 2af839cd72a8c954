package sqlite

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/storetest"
)

func mustOpen(t testing.TB, dir, tenant string) store.Store {
	t.Helper()
	s, err := Open(t.Context(), dir, tenant)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// All tenants share one file, so that keeping them apart is put to the test.
func TestSQLiteKeepsTheContract(t *testing.T) {
	dir := t.TempDir()
	mustOpen(t, dir, "default")
	path := filepath.Join(dir, databaseFile)
	storetest.Store(t, func(t *testing.T, tenant string) store.Store {
		reader, writer := pool(path, readerOptions, 4), pool(path, writerOptions, 1)
		s, err := open(t.Context(), disk{dir}, tenant, reader, writer, func() error { return errors.Join(reader.Close(), writer.Close()) })
		check(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	})
}

func TestOneProcessWritesAndOthersMayRead(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state é #1 50%")
	first := mustOpen(t, dir, "acme")
	_, err := first.Commit(t.Context(), store.Write{Kind: "k", Key: "a", Value: []byte("1")})
	check(t, err)
	if _, err := Open(t.Context(), dir, "acme"); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second writer: %v", err)
	}
	if tenants, err := Tenants(t.Context(), dir); len(tenants) != 1 || tenants[0] != "acme" {
		t.Fatalf("tenants %q, error %v", tenants, err)
	}
	reader, err := OpenReadOnly(t.Context(), dir, "acme")
	check(t, err)
	_, err = reader.Get(t.Context(), "k", "a")
	check(t, err)
	if _, err := reader.Commit(t.Context(), store.Write{Kind: "k"}); err == nil {
		t.Error("a reader wrote")
	}
	check(t, errors.Join(reader.Close(), first.Close()))
	_, err = mustOpen(t, dir, "acme").Get(t.Context(), "k", "a")
	check(t, err)
}

func TestTheStateIsForItsOwnerOnly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o755))
	mustOpen(t, dir, "default")
	for _, name := range []string{".", databaseFile, databaseFile + "-wal", databaseFile + "-shm", lockFile, reserveFile} {
		info, err := os.Stat(filepath.Join(dir, name))
		check(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	check(t, mustOpen(t, dir, "default").Close())
	path := filepath.Join(dir, databaseFile)
	db := pool(path, writerOptions, 1)
	_, err := db.ExecContext(t.Context(), `INSERT INTO fentaris_migrations (version_id, is_applied) VALUES (999, 1)`)
	check(t, errors.Join(err, db.Close()))
	before, err := os.ReadFile(path)
	check(t, err)
	for range 2 { // the second would find the lock, had the first kept it
		if _, err := Open(t.Context(), dir, "another"); !errors.Is(err, store.ErrNewerFormat) {
			t.Fatalf("got %v", err)
		}
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}

func TestAFullDiskFailsOnlyTheWriteThatDoesNotFit(t *testing.T) {
	dir := t.TempDir()
	check(t, mustOpen(t, dir, "default").Close())
	path := filepath.Join(dir, databaseFile)
	reader, writer := pool(path, readerOptions, 1), pool(path, writerOptions+"&_pragma=max_page_count(100)", 1)
	s, err := open(t.Context(), disk{dir}, "default", reader, writer, func() error { return errors.Join(reader.Close(), writer.Close()) })
	check(t, err)
	defer s.Close()
	const writes = 40
	failed := make(chan bool)
	for i := range writes {
		go func() {
			write, big := store.Write{Kind: "k", Key: string(rune('A' + i))}, i%10 == 0
			if big {
				write.Value = make([]byte, 1<<20)
			}
			_, err := s.Commit(t.Context(), write)
			failed <- (err != nil) != big
		}()
	}
	for range writes {
		if <-failed {
			t.Error("a small write failed, or a big one passed")
		}
	}
	if kept, err := s.List(t.Context(), "k", ""); len(kept) != 36 {
		t.Errorf("kept %d records, error %v", len(kept), err)
	}
}

func calls(count int) []store.AuditEntry {
	batch := make([]store.AuditEntry, count)
	for i := range batch {
		batch[i] = store.AuditEntry{
			Time: time.Now(), Action: store.ActionCall, User: "alice", Credential: "key_0123456789", MCP: "filesystem", Kind: "tool",
			Name: "read_text_file", Decision: "allow", Rule: "policy.developers", Target: "personal", Device: "Mac Studio", Outcome: "ok",
		}
	}
	return batch
}

func BenchmarkWriteFiveThousandAuditEntries(b *testing.B) {
	s := mustOpen(b, b.TempDir(), "default")
	for b.Loop() {
		check(b, s.AppendAudit(b.Context(), calls(5000)))
	}
}

func BenchmarkReadAMillionAuditEntries(b *testing.B) {
	s := mustOpen(b, b.TempDir(), "default")
	for range 100 {
		check(b, s.AppendAudit(b.Context(), calls(10_000)))
	}
	for b.Loop() {
		read := 0
		for _, err := range s.Audit(b.Context(), store.AuditQuery{Action: store.ActionCall, Since: time.Now().Add(-time.Hour)}) {
			if read++; err != nil {
				b.Fatal(err)
			}
		}
		if read != 1_000_000 {
			b.Fatalf("read %d", read)
		}
	}
}

// A reader that is the last to close writes a checkpoint, so it needs the setting too.
func TestEveryConnectionFlushesTheDrivesCache(t *testing.T) {
	for _, options := range []string{writerOptions, readerOptions} {
		db := pool(filepath.Join(t.TempDir(), databaseFile), options, 1)
		var full bool
		check(t, errors.Join(db.QueryRowContext(t.Context(), "PRAGMA fullfsync").Scan(&full), db.Close()))
		if !full {
			t.Errorf("fullfsync is off with %s", options)
		}
	}
}
