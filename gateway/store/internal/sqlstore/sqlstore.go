// Package sqlstore implements the store contract in the SQL that SQLite and PostgreSQL share.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// Config is what differs between the databases.
type Config struct {
	store.Description
	// Reader and Writer may be the same pool. Writer is nil for a store that only reads.
	Reader, Writer *sql.DB
	// Begin, if set, is the first statement of each transaction.
	Begin string
	// RowLock ends a SELECT that must exclude other writers.
	RowLock string
	// InsertAudit adds rows to the audit table.
	InsertAudit func(ctx context.Context, tx *sql.Tx, tenant string, rows []AuditRow) error
	// MakeRoom, if set, is told of a transaction that failed. It reports whether that was for want of room, changed
	// nothing, and is worth another try. toDelete says that it would have freed more than it takes.
	MakeRoom func(ctx context.Context, cause error, toDelete bool) bool
	// Release closes the pools, and whatever else the adapter holds.
	Release func() error
}

// Store is one tenant's view of a migrated database.
type Store struct {
	config Config
	tenant string
	queue  queue
	// scans admits the queries of the audit log, which may each read all of it.
	scans *semaphore.Weighted
}

// Open returns the store of config's tenant, which it creates if need be.
func Open(ctx context.Context, config Config) (store.Store, error) {
	if config.Tenant == "" {
		return nil, errors.New("a store needs a tenant")
	}
	// An ordinary start writes nothing, since a database whose disk is full may refuse every write.
	var at head
	if config.Writer != nil && at.scan(config.Reader.QueryRowContext(ctx, selectHead, config.Tenant)) != nil {
		const create = `INSERT INTO fentaris_tenants (tenant) VALUES ($1) ON CONFLICT DO NOTHING`
		if _, err := config.Writer.ExecContext(ctx, create, config.Tenant); err != nil {
			return nil, fmt.Errorf("register tenant %q: %w", config.Tenant, err)
		}
	}
	return &Store{config: config, tenant: config.Tenant, scans: semaphore.NewWeighted(maxScans)}, nil
}

// Describe implements store.Store.
func (s *Store) Describe() store.Description { return s.config.Description }

// Close implements store.Store.
func (s *Store) Close() error {
	s.queue.close()
	return s.config.Release()
}

// Tenants lists the tenants that have records.
func Tenants(ctx context.Context, db *sql.DB) ([]string, error) {
	rows, err := db.QueryContext(ctx, `SELECT tenant FROM fentaris_tenants AS t
		WHERE EXISTS (SELECT 1 FROM fentaris_records WHERE tenant = t.tenant AND deleted = 0) ORDER BY tenant`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var tenants []string
	for rows.Next() {
		var tenant string
		if err := rows.Scan(&tenant); err != nil {
			return nil, err
		}
		tenants = append(tenants, tenant)
	}
	return tenants, rows.Err()
}

// VersionTable records the migrations that a database has had.
const VersionTable = "fentaris_migrations"

// CheckFormat reads the format of a database, and refuses one newer than migrations. The query hasTable asks whether
// the table named $1 exists.
func CheckFormat(ctx context.Context, db *sql.DB, hasTable string, migrations fs.FS) (current bool, err error) {
	var migrated bool
	if err := db.QueryRowContext(ctx, hasTable, VersionTable).Scan(&migrated); err != nil || !migrated {
		return false, err
	}
	files, err := fs.Glob(migrations, "*.sql")
	if err != nil {
		return false, err
	}
	var format int
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+VersionTable).Scan(&format); err != nil {
		return false, err
	}
	if format > len(files) {
		return false, fmt.Errorf("%w: it is format %d and this release reads up to %d; upgrade Fentaris, or restore a backup into an empty database",
			store.ErrNewerFormat, format, len(files))
	}
	return format == len(files), nil
}

// Migrate applies the migrations that the database lacks. The caller keeps other processes out.
func Migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, migrations fs.FS) error {
	provider, err := goose.NewProvider(dialect, db, migrations, goose.WithTableName(VersionTable), goose.WithDisableGlobalRegistry(true))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}

// millis is how times are stored; the zero time is 0.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(t.UnixMilli(), 1)
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// blob keeps an empty value from becoming NULL.
func blob[T string | []byte](value T) []byte {
	if len(value) == 0 {
		return []byte{}
	}
	return []byte(value)
}
