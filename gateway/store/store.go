// Package store is the contract between the gateway and its database. The packages sqlite and postgres implement it,
// and storetest checks an implementation.
package store

import (
	"context"
	"errors"
	"iter"
	"time"
)

// The limits of one record.
const (
	MaxKeyBytes   = 1024
	MaxValueBytes = 256 << 20
)

var (
	// ErrNotFound means that a record is absent, deleted or expired.
	ErrNotFound = errors.New("no such record")
	// ErrConflict means that a condition of a commit did not hold. Nothing was written.
	ErrConflict = errors.New("the record was changed by another writer")
	// ErrFeedGone means that deletions since the given revision have been forgotten: read everything again.
	ErrFeedGone = errors.New("the change feed no longer reaches back that far")
	// ErrNewerFormat means that a later release of Fentaris wrote the database, which was left untouched.
	ErrNewerFormat = errors.New("the database has a newer format")
)

// Store holds the state of one tenant, and shows nothing of any other. Every method is safe for concurrent use and
// returns when its context ends. A write that returned nil is durable; one that returned an error other than
// ErrConflict or ErrNotFound may or may not have happened.
type Store interface {
	// Get returns a record, or ErrNotFound.
	Get(ctx context.Context, kind, key string) (Record, error)
	// List returns the records of a kind whose keys start with prefix, in byte order of their keys.
	List(ctx context.Context, kind, prefix string) ([]Record, error)
	// Commit makes all of the writes or none, and returns the revision that they share. Conditions are judged against
	// the state before the commit. Revisions rise in the order in which commits become visible.
	Commit(ctx context.Context, writes ...Write) (revision int64, err error)
	// Take deletes a record and returns its value, with the revision of the deletion. Of any number of callers exactly
	// one gets it, and the rest get ErrNotFound.
	Take(ctx context.Context, kind, key string) (Record, error)
	// Changes returns the latest state of each record of these kinds that was written or deleted after since.
	// With no kinds it reports only the position of the feed.
	Changes(ctx context.Context, since int64, kinds []string) (Changes, error)
	// Sweep deletes expired records, as changes in the feed, and forgets deletions made before the given time.
	Sweep(ctx context.Context, forgetBefore time.Time) error

	// Admit counts one use against every quota, or against none if any is spent. It returns nil when the use is admitted.
	Admit(ctx context.Context, quotas ...Quota) (*Refusal, error)
	// Next returns 0, 1, 2 and so on for a key, each to one caller. It gives the turns of a round-robin pool.
	Next(ctx context.Context, key string) (int64, error)

	// AppendAudit adds all of the entries or none, and does not keep the slice. Their ids rise in the order in which
	// they become visible.
	AppendAudit(ctx context.Context, entries []AuditEntry) error
	// Audit streams the entries that match, and ends after an error.
	Audit(ctx context.Context, query AuditQuery) iter.Seq2[AuditEntry, error]
	// PruneAudit deletes the entries older than before, and returns how many.
	PruneAudit(ctx context.Context, before time.Time) (int64, error)

	// Export streams every record as it was at one moment, and then the audit log.
	Export(ctx context.Context) iter.Seq2[Item, error]
	// Import replaces everything with items and starts the given epoch, or on any error changes nothing.
	Import(ctx context.Context, epoch int64, items iter.Seq2[Item, error]) error

	// Describe says what the adapter is. It does no I/O.
	Describe() Description
	Close() error
}

// Description identifies an adapter in status and health.
type Description struct {
	Adapter string
	Tenant  string
	// Shared says that several gateways may use the store at once, which managed mode requires.
	Shared bool
}

// Record is a value under a kind and a key. Keys and values are arbitrary bytes.
type Record struct {
	Kind, Key string
	Value     []byte
	// Revision is that of the commit that last wrote the record. It is never used again, even after a deletion.
	Revision int64
	// Expires is when the record stops existing, to the millisecond. Zero means never.
	Expires time.Time
	// Deleted is set only in the change feed.
	Deleted bool
}

// The values of Write.If other than a revision.
const (
	Always  int64 = 0
	Absent  int64 = -1
	Present int64 = -2
)

// Op is what a Write does.
type Op int

// The operations. Check writes nothing: it only adds its condition to the commit.
const (
	Put Op = iota
	Delete
	Check
)

// Write is one part of a commit.
type Write struct {
	Op        Op
	Kind, Key string
	Value     []byte
	Expires   time.Time
	// If is Always, Absent, Present, or the revision that the record must have.
	If int64
}

// Changes is a stretch of the change feed.
type Changes struct {
	// Records are in order of revision.
	Records []Record
	// Revision is where the next stretch starts. No commit up to it is missing.
	Revision int64
	// Epoch is zero until the first Import, and then that import's epoch.
	Epoch int64
}

// Quota allows Limit uses of Key in a window of length Per, which opens at the first use after the last one closed.
type Quota struct {
	Key   string
	Limit int64
	Per   time.Duration
}

// Refusal names the spent quota that reopens last.
type Refusal struct {
	// Quota is an index into the quotas given to Admit.
	Quota      int
	RetryAfter time.Duration
}

// Item is one element of an export: exactly one field is set.
type Item struct {
	Record *Record
	Audit  *AuditEntry
}
