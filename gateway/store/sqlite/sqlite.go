// Package sqlite is the store of local mode: one file in an owner-only folder, written by one process.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/internal/sqlstore"
)

const (
	databaseFile = "fentaris.db"
	lockFile     = "fentaris.lock"

	// On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore fullfsync.
	commonOptions = "_pragma=busy_timeout(5000)&_pragma=fullfsync(1)"
	readerOptions = commonOptions + "&_pragma=query_only(1)"
	writerOptions = commonOptions + "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=journal_size_limit(16777216)&_txlock=immediate"
)

//go:embed migrations/*.sql
var embedded embed.FS

var migrations, _ = fs.Sub(embedded, "migrations")

// ErrLocked means that another process has the state folder open.
var ErrLocked = errors.New("another gateway is using the state folder")

// Open returns a tenant's store in the state folder dir, which it creates and migrates as needed. It holds the folder's
// lock until Close, or until the process ends.
func Open(ctx context.Context, dir, tenant string) (_ store.Store, err error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, fmt.Errorf("prepare the state folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o600))
	if held, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the state folder: %w", err)
	} else if !held {
		return nil, fmt.Errorf("%w %s: stop it, or set FENTARIS_STATE_DIR to another folder", ErrLocked, dir)
	}
	disk{dir}.makeRoomToStart()
	path := filepath.Join(dir, databaseFile)
	reader, writer := pool(path, readerOptions, 4), pool(path, writerOptions, 1)
	release := func() error { return errors.Join(reader.Close(), writer.Close(), lock.Unlock()) }
	defer func() {
		if err != nil {
			err = errors.Join(disk{dir}.explain(fmt.Errorf("open %s: %w", path, err)), release())
		}
	}()

	// SQLite would make the file readable by all, and gives its journal the same mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(file.Close(), os.Chmod(path, 0o600)); err != nil {
		return nil, err
	}
	if current, err := checkFormat(ctx, reader); err != nil {
		return nil, err
	} else if !current {
		if err := sqlstore.Migrate(ctx, writer, goose.DialectSQLite3, migrations); err != nil {
			return nil, err
		}
	}
	disk{dir}.refill()
	return open(ctx, disk{dir}, tenant, reader, writer, release)
}

// OpenReadOnly returns a store that only reads, which may be used beside the gateway that has dir open.
func OpenReadOnly(ctx context.Context, dir, tenant string) (store.Store, error) {
	reader, err := inspect(ctx, dir)
	if err != nil {
		return nil, err
	}
	return open(ctx, disk{dir}, tenant, reader, nil, reader.Close)
}

// Tenants lists the tenants that have records in the state folder. The error is fs.ErrNotExist if it has no database.
func Tenants(ctx context.Context, dir string) ([]string, error) {
	reader, err := inspect(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return sqlstore.Tenants(ctx, reader)
}

func inspect(ctx context.Context, dir string) (*sql.DB, error) {
	path := filepath.Join(dir, databaseFile)
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	disk{dir}.makeRoomToStart()
	reader := pool(path, readerOptions, 2)
	current, err := checkFormat(ctx, reader)
	if err == nil && !current {
		// With one format so far, this is a database whose first start was cut short.
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(disk{dir}.explain(fmt.Errorf("open %s: %w", path, err)), reader.Close())
	}
	return reader, nil
}

func open(ctx context.Context, d disk, tenant string, reader, writer *sql.DB, release func() error) (store.Store, error) {
	return sqlstore.Open(ctx, sqlstore.Config{
		Description: store.Description{Adapter: "sqlite", Tenant: tenant},
		Reader:      reader, Writer: writer, InsertAudit: d.insertAudit, Release: release,
		MakeRoom: func(ctx context.Context, cause error, toDelete bool) bool {
			return d.makeRoom(ctx, writer, cause, toDelete)
		},
	})
}

func pool(path, options string, size int) *sql.DB {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	db, _ := sql.Open("sqlite", address.String()) // fails only for an unknown driver
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

func checkFormat(ctx context.Context, db *sql.DB) (current bool, err error) {
	return sqlstore.CheckFormat(ctx, db, `SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1`, migrations)
}

func (d disk) insertAudit(ctx context.Context, tx *sql.Tx, tenant string, rows []sqlstore.AuditRow) error {
	if err := d.admitAudit(ctx, tx, rows); err != nil {
		return err
	}
	whole := len(rows) - len(rows)%rowsAtOnce
	if err := insertRows(ctx, tx, tenant, rows[:whole], rowsAtOnce); err != nil {
		return err
	}
	return insertRows(ctx, tx, tenant, rows[whole:], 1)
}

// rowsAtOnce share the cost of running a statement.
const rowsAtOnce = 32

// insertRows takes a multiple of each, and inserts so many with one statement.
func insertRows(ctx context.Context, tx *sql.Tx, tenant string, rows []sqlstore.AuditRow, each int) error {
	if len(rows) == 0 {
		return nil
	}
	// A failure undoes the whole transaction. Saying OR FAIL spares SQLite a journal for each statement.
	insert, err := tx.PrepareContext(ctx, `INSERT OR FAIL INTO fentaris_audit (tenant, id, micros, action, subject, mcp, entry) VALUES `+
		strings.Repeat(`, (?, ?, ?, ?, ?, ?, ?)`, each)[1:])
	if err != nil {
		return err
	}
	defer insert.Close()
	// The driver starts a goroutine for each statement whose context can end. The transaction still ends with ctx.
	ctx = context.WithoutCancel(ctx)
	var values []any
	for group := range slices.Chunk(rows, each) {
		values = values[:0]
		for _, row := range group {
			values = append(values, tenant, row.ID, row.Micros, row.Action, row.User, row.MCP, row.Entry)
		}
		if _, err := insert.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return nil
}
