package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/fentaris/fentaris-go/gateway/store/internal/sqlstore"
)

// SQLite needs free space even to open a database and to delete from it. So a file holds some in reserve, and the audit
// log, which alone grows without end, never takes the last of the disk.
const (
	reserveFile = "fentaris.reserve"
	// maxReserve exceeds the write-ahead log, all of which may have to move into the database before it takes a deletion.
	maxReserve = 8 << 20
	// roomToStart is for SQLite's shared memory, the operator channel and a few writes.
	roomToStart = 256 << 10
)

var errNoRoomForAudit = errors.New("the disk is nearly full, and the rest is kept for keys, sessions and applies: free some of it, or lower `retain` or `max_size` in the audit block")

// disk is the state folder's file system.
type disk struct{ dir string }

// space is the state of a disk, in bytes.
type space struct{ free, reserved, wanted int64 }

// measure reports false for a file system that does not tell.
func (d disk) measure() (s space, known bool) {
	free, total, err := diskSpace(d.dir)
	return space{free: free, reserved: d.sizeOf(reserveFile), wanted: min(maxReserve, total/8)}, err == nil && total > 0
}

func (d disk) sizeOf(name string) int64 {
	info, err := os.Stat(filepath.Join(d.dir, name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// refill completes the reserve, if as much again stays free. Without one, all works but the start on a full disk.
func (d disk) refill() {
	s, known := d.measure()
	missing := s.wanted - s.reserved
	if known && missing > 0 && s.free >= missing+s.wanted {
		d.growReserve(missing)
	}
}

// growReserve adds as many of these bytes as fit.
func (d disk) growReserve(missing int64) {
	if file, err := os.OpenFile(filepath.Join(d.dir, reserveFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		_, _ = io.CopyN(file, rand.Reader, missing) // Zeros would take no room on a file system that compresses.
		_ = file.Close()
	}
}

// makeRoomToStart gives up half of the reserve on a full disk, so that there is some for the next start too.
func (d disk) makeRoomToStart() {
	if s, known := d.measure(); known && s.free < roomToStart {
		d.shrinkReserve(max(0, min(s.reserved/2, s.reserved-roomToStart)))
	}
}

func (d disk) shrinkReserve(size int64) (shrunk bool) {
	return d.sizeOf(reserveFile) > size && os.Truncate(filepath.Join(d.dir, reserveFile), size) == nil
}

// admitAudit refuses rows that would leave less free than the reserve's size, unless they fit where others were deleted.
func (d disk) admitAudit(ctx context.Context, tx *sql.Tx, rows []sqlstore.AuditRow) error {
	d.refill()
	s, known := d.measure()
	if !known || len(rows) == 0 {
		return nil
	}
	var size, reusable int64
	const pages = `SELECT page_count * page_size, freelist_count * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
	if err := tx.QueryRowContext(ctx, pages).Scan(&size, &reusable); err != nil {
		return err
	}
	growth := -reusable
	for _, row := range rows {
		growth += int64(2*len(row.Entry) + 100)
	}
	onlyInLog := max(0, size-d.sizeOf(databaseFile))
	if growth > 0 && s.free-onlyInLog-growth < 2*s.wanted-s.reserved {
		return errNoRoomForAudit
	}
	return nil
}

// makeRoom implements sqlstore.Config.MakeRoom. After a checkpoint the write-ahead log is used again from its start.
func (d disk) makeRoom(ctx context.Context, writer *sql.DB, cause error, toDelete bool) bool {
	if !isFull(cause) && !errors.Is(cause, errNoRoomForAudit) {
		return false
	}
	released := toDelete && d.shrinkReserve(0)
	_, err := writer.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
	if isFull(err) {
		err = d.checkpointOnLoan(ctx, writer)
	}
	return released || err == nil
}

// checkpointOnLoan is for a log that has taken the room which the database needs to take the log's pages. The reserve
// lends that room, and the emptied log pays it back.
func (d disk) checkpointOnLoan(ctx context.Context, writer *sql.DB) error {
	if lent := d.sizeOf(reserveFile); d.shrinkReserve(0) {
		defer d.growReserve(lent)
	}
	_, err := writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	return err
}

func isFull(err error) bool {
	failure, ok := errors.AsType[*driver.Error](err)
	return ok && failure.Code() == codes.SQLITE_FULL
}

// explain adds the likely cause to a failure to open the database.
func (d disk) explain(err error) error {
	if s, known := d.measure(); known && s.free < roomToStart {
		return errors.Join(err, errors.New("its disk is full: free 8 MiB there, and start again"))
	}
	return err
}
