// Package postgres is the store of managed mode, which any number of gateways and tenants share.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/internal/sqlstore"
)

//go:embed migrations/*.sql
var embedded embed.FS

var migrations, _ = fs.Sub(embedded, "migrations")

// migrationLock is the advisory lock under which one gateway migrates: "fentaris" in ASCII.
const migrationLock int64 = 0x66656e7461726973

// Open returns a tenant's store in the database at a postgres:// URL, which it migrates as needed.
func Open(ctx context.Context, url, tenant string) (store.Store, error) {
	return open(ctx, url, tenant, func(config *sqlstore.Config) error { return migrate(ctx, config.Reader) })
}

// OpenReadOnly returns a store that only reads, and neither migrates nor creates anything. The error is
// store.ErrNotFound if the tenant has no records.
func OpenReadOnly(ctx context.Context, url, tenant string) (store.Store, error) {
	return open(ctx, url, tenant, func(config *sqlstore.Config) error {
		config.Writer = nil
		if current, err := checkFormat(ctx, config.Reader); err != nil || !current {
			return cmp.Or(err, store.ErrNotFound)
		}
		if tenants, err := sqlstore.Tenants(ctx, config.Reader); !slices.Contains(tenants, tenant) {
			return cmp.Or(err, store.ErrNotFound)
		}
		return nil
	})
}

func open(ctx context.Context, url, tenant string, prepare func(*sqlstore.Config) error) (store.Store, error) {
	server, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's error quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the database's address is not a URL such as postgres://user:password@host:5432/database, or names a file that cannot be read")
	}
	server.ConnectTimeout = cmp.Or(server.ConnectTimeout, 5*time.Second)
	server.RuntimeParams["application_name"] = cmp.Or(server.RuntimeParams["application_name"], "fentaris")
	reader, writer := pool(server, 8), pool(server, 2)
	config := sqlstore.Config{
		Description: store.Description{Adapter: "postgres", Tenant: tenant, Shared: true},
		Reader:      reader, Writer: writer, InsertAudit: insertAudit, RowLock: " FOR UPDATE",
		// A gateway that freezes or is cut off in a transaction must not keep the others from writing.
		Begin:   `SET LOCAL idle_in_transaction_session_timeout = '5s'`,
		Release: func() error { return errors.Join(reader.Close(), writer.Close()) },
	}
	var opened store.Store
	if err = reader.PingContext(ctx); err != nil {
		err = fmt.Errorf("connect to PostgreSQL: %w", err)
	} else if err = prepare(&config); err == nil {
		opened, err = sqlstore.Open(ctx, config)
	}
	if err != nil {
		return nil, errors.Join(err, config.Release())
	}
	return opened, nil
}

func pool(config *pgx.ConnConfig, size int) *sql.DB {
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	// After a failover the old connections are silent, and each would cost a whole timeout. This drops them during the first.
	db.SetConnMaxIdleTime(8 * time.Second)
	// After a silent failover every idle connection would cost a timeout. This way they are gone before the first ends.
	db.SetConnMaxIdleTime(4 * time.Second)
	return db
}

// migrate holds a transaction's lock on one connection while it works on others.
func migrate(ctx context.Context, db *sql.DB) error {
	lock, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Rollback() }()
	if _, err := lock.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, migrationLock); err != nil {
		return fmt.Errorf("wait for another gateway's migration: %w", err)
	}
	if current, err := checkFormat(ctx, db); err != nil || current {
		return err
	}
	return sqlstore.Migrate(ctx, db, goose.DialectPostgres, migrations)
}

func checkFormat(ctx context.Context, db *sql.DB) (current bool, err error) {
	var migrated bool
	if err := db.QueryRowContext(ctx, `SELECT to_regclass($1) IS NOT NULL`, sqlstore.VersionTable).Scan(&migrated); err != nil || !migrated {
		return false, err
	}
	return sqlstore.CheckFormat(ctx, db, migrations)
}

func insertAudit(ctx context.Context, tx *sql.Tx, tenant string, rows []sqlstore.AuditRow) error {
	n := len(rows)
	ids, micros, entries := make([]int64, n), make([]int64, n), make([][]byte, n)
	actions, users, mcps := make([]string, n), make([]string, n), make([]string, n)
	for i, row := range rows {
		ids[i], micros[i], actions[i], users[i], mcps[i], entries[i] = row.ID, row.Micros, row.Action, row.User, row.MCP, row.Entry
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO fentaris_audit (tenant, id, micros, action, subject, mcp, entry)
		SELECT $1::text, * FROM unnest($2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::bytea[])`,
		tenant, ids, micros, actions, users, mcps, entries)
	return err
}
