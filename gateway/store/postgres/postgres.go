// Package postgres is the store of managed mode, which any number of gateways and tenants share.
package postgres

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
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
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's error quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the database's address is not a URL such as postgres://user:password@host:5432/database, or names a file that cannot be read")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "fentaris"
	}
	reader, writer := pool(config, 8), pool(config, 2)
	release := func() error { return errors.Join(reader.Close(), writer.Close()) }
	var opened store.Store
	if err = reader.PingContext(ctx); err != nil {
		err = fmt.Errorf("connect to PostgreSQL: %w", err)
	} else if err = migrate(ctx, reader); err == nil {
		opened, err = sqlstore.Open(ctx, sqlstore.Config{
			Description: store.Description{Adapter: "postgres", Tenant: tenant, Shared: true},
			Reader:      reader, Writer: writer, InsertAudit: insertAudit, Release: release, RowLock: " FOR UPDATE",
			// A gateway that freezes or is cut off in a transaction must not keep the others from writing.
			Begin: `SET LOCAL idle_in_transaction_session_timeout = '5s'`,
		})
	}
	if err != nil {
		return nil, errors.Join(err, release())
	}
	return opened, nil
}

func pool(config *pgx.ConnConfig, size int) *sql.DB {
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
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
	var migrated bool
	if err := db.QueryRowContext(ctx, `SELECT to_regclass($1) IS NOT NULL`, sqlstore.VersionTable).Scan(&migrated); err != nil {
		return err
	}
	if migrated {
		if current, err := sqlstore.CheckFormat(ctx, db, migrations); err != nil || current {
			return err
		}
	}
	return sqlstore.Migrate(ctx, db, goose.DialectPostgres, migrations)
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
