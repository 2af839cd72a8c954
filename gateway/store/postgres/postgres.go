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
	"github.com/jackc/pgx/v5/pgconn"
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

// insufficientPrivilege is PostgreSQL's code for "permission denied".
const insufficientPrivilege = "42501"

// migrationWait is how long a gateway waits for another's migration.
const migrationWait = 2 * time.Minute

// Open returns a tenant's store in the database at a postgres:// URL, which it migrates as needed. It uses only a
// primary: of several hosts, whichever is the primary when it connects.
func Open(ctx context.Context, url, tenant string) (store.Store, error) {
	return open(ctx, url, tenant, requirePrimary, func(config *sqlstore.Config) error { return migrate(ctx, config.Reader) })
}

// OpenReadOnly returns a store that only reads, and neither migrates nor creates anything. The error is
// store.ErrNotFound if the tenant has no records.
func OpenReadOnly(ctx context.Context, url, tenant string) (store.Store, error) {
	return open(ctx, url, tenant, nil, func(config *sqlstore.Config) error {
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

// requirePrimary keeps a gateway from taking a standby's answers, which may lack a revocation, for the current state.
func requirePrimary(ctx context.Context, conn *pgconn.PgConn) error {
	if err := pgconn.ValidateConnectTargetSessionAttrsPrimary(ctx, conn); err != nil {
		return fmt.Errorf("a gateway needs the primary: %w", err)
	}
	return nil
}

// readCommitted overrides the server's default. At a stricter level, a writer fails when it has waited for another.
func readCommitted(ctx context.Context, conn *pgconn.PgConn) error {
	return conn.Exec(ctx, `SET default_transaction_isolation = 'read committed'`).Close()
}

func open(ctx context.Context, url, tenant string, validate pgconn.ValidateConnectFunc, prepare func(*sqlstore.Config) error) (store.Store, error) {
	server, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's error quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the database's address is not a URL such as postgres://user:password@host:5432/database, or names a file that cannot be read")
	}
	if server.AfterConnect = readCommitted; validate != nil {
		server.ValidateConnect = validate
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
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == insufficientPrivilege {
		err = fmt.Errorf("%w: use an account that owns the fentaris_ tables, or may create them", err)
	}
	if err != nil {
		return nil, errors.Join(err, config.Release())
	}
	return opened, nil
}

func pool(config *pgx.ConnConfig, size int) *sql.DB {
	// The driver's own threshold is a second. A server restarts faster, and the next operation would fail for it.
	db := stdlib.OpenDB(*config, stdlib.OptionShouldPing(func(_ context.Context, conn stdlib.ShouldPingParams) bool {
		return conn.IdleDuration > 50*time.Millisecond
	}))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	// After a silent failover every idle connection would cost a timeout. This way they are gone before the first ends.
	db.SetConnMaxIdleTime(4 * time.Second)
	return db
}

// migrate holds a transaction's lock on one connection while it works on others.
func migrate(ctx context.Context, db *sql.DB) error {
	// An ordinary start takes no lock, so a gateway that vanishes while starting holds up no other.
	if current, err := checkFormat(ctx, db); err != nil || current {
		return err
	}
	lock, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Rollback() }()
	waiting, cancel := context.WithTimeout(ctx, migrationWait)
	defer cancel()
	if _, err := lock.ExecContext(waiting, `SELECT pg_advisory_xact_lock($1)`, migrationLock); err != nil {
		return fmt.Errorf("wait for another gateway's migration (its session holds an advisory lock in pg_locks): %w", err)
	}
	if current, err := checkFormat(ctx, db); err != nil || current {
		return err
	}
	return sqlstore.Migrate(ctx, db, goose.DialectPostgres, migrations)
}

func checkFormat(ctx context.Context, db *sql.DB) (current bool, err error) {
	return sqlstore.CheckFormat(ctx, db, `SELECT to_regclass($1) IS NOT NULL`, migrations)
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
