package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// A backup is gzip around lines of JSON: a header, the records, the audit entries, and an end mark.
const (
	backupFormat  = "fentaris-backup"
	backupVersion = 1
	// maxLine holds the largest record in base64.
	maxLine = 2 * MaxValueBytes
	// maxNumber leaves an epoch or an id room to go on rising.
	maxNumber = 1 << 62
)

// BackupInfo describes a backup.
type BackupInfo struct {
	Tenant  string    `json:"tenant"`
	Created time.Time `json:"created"`
	// The counts are known once the backup has been written or restored.
	Records      int64 `json:"records"`
	AuditEntries int64 `json:"audit_entries"`
}

type backupHeader struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Tenant  string    `json:"tenant"`
	Created time.Time `json:"created"`
	Epoch   int64     `json:"epoch"`
}

type backupLine struct {
	Record *backupRecord `json:"record,omitzero"`
	Audit  *backupAudit  `json:"audit,omitzero"`
	End    bool          `json:"end,omitzero"`
}

// check refuses what a store would take and then be unable to give back.
func (l *backupLine) check() error {
	writable := func(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() < 9999 }
	switch {
	case l.Record != nil && (l.Audit != nil || !writable(l.Record.Expires)):
		return errors.New("a record is malformed")
	case l.Audit != nil && (l.Audit.ID < 1 || l.Audit.ID > maxNumber || !writable(l.Audit.Time)):
		return fmt.Errorf("audit entry %d has an impossible id or time", l.Audit.ID)
	}
	return nil
}

type backupRecord struct {
	Kind    string    `json:"kind"`
	Key     []byte    `json:"key"`
	Value   []byte    `json:"value"`
	Expires time.Time `json:"expires,omitzero"`
}

// backupAudit keeps the exact bytes of the arguments.
type backupAudit struct {
	plainEntry
	Arguments []byte `json:"arguments,omitzero"`
}

// WriteBackup writes all of a store to w, in a form that any adapter can restore. Gateways may go on using the store.
func WriteBackup(ctx context.Context, w io.Writer, s Store) (BackupInfo, error) {
	info := BackupInfo{Tenant: s.Describe().Tenant, Created: time.Now().UTC()}
	at, err := s.Changes(ctx, 0, nil)
	if err != nil {
		return info, err
	}
	compressor := gzip.NewWriter(w)
	lines := json.NewEncoder(compressor)
	if err := lines.Encode(backupHeader{backupFormat, backupVersion, info.Tenant, info.Created, at.Epoch}); err != nil {
		return info, err
	}
	for item, err := range s.Export(ctx) {
		if err != nil {
			return info, err
		}
		var line backupLine
		if r := item.Record; r != nil {
			line.Record = &backupRecord{r.Kind, []byte(r.Key), r.Value, r.Expires}
			info.Records++
		} else {
			line.Audit = &backupAudit{plainEntry(*item.Audit), item.Audit.Arguments}
			info.AuditEntries++
		}
		if err := lines.Encode(line); err != nil {
			return info, err
		}
	}
	if err := lines.Encode(backupLine{End: true}); err != nil {
		return info, err
	}
	return info, compressor.Close()
}

// Backup is a backup whose header has been read.
type Backup struct {
	BackupInfo
	epoch int64
	lines *bufio.Scanner
}

// ReadBackup reads the header of what WriteBackup wrote.
func ReadBackup(r io.Reader) (*Backup, error) {
	errNotABackup := errors.New("this is not a file that `fentaris backup` wrote")
	decompressor, err := gzip.NewReader(r)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errNotABackup, err)
	}
	lines := bufio.NewScanner(decompressor)
	lines.Buffer(nil, maxLine)
	var header backupHeader
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &header) != nil || header.Format != backupFormat || header.Epoch > maxNumber {
		return nil, errNotABackup
	}
	if header.Version > backupVersion {
		return nil, fmt.Errorf("the backup has format %d and this release reads up to %d; upgrade Fentaris", header.Version, backupVersion)
	}
	return &Backup{BackupInfo: BackupInfo{Tenant: header.Tenant, Created: header.Created}, epoch: header.Epoch, lines: lines}, nil
}

// Restore replaces all of a store with the backup and starts a new epoch. A damaged backup changes nothing.
func (b *Backup) Restore(ctx context.Context, s Store) error {
	if tenant := s.Describe().Tenant; tenant != b.Tenant {
		return fmt.Errorf("the backup is of tenant %q, not %q", b.Tenant, tenant)
	}
	at, err := s.Changes(ctx, 0, nil)
	if err != nil {
		return err
	}
	now := time.Now()
	if err := s.Import(ctx, nextEpoch(max(at.Epoch, b.epoch), now), b.items); err != nil {
		return err
	}
	entry := AuditEntry{Time: now, Action: "restore", Outcome: "ok", Detail: "from the backup of " + b.Created.Format(time.RFC3339)}
	if err := s.AppendAudit(ctx, []AuditEntry{entry}); err != nil {
		return fmt.Errorf("the backup was restored, but the audit log does not say so: %w", err)
	}
	return nil
}

// nextEpoch must exceed every number that was issued after the backup, which it cannot know. Those numbers start at
// the last epoch and rise by less than one a millisecond, so the clock is ahead of them, unless it has been set back.
func nextEpoch(last int64, now time.Time) int64 {
	if epoch := now.UnixMilli(); epoch > last {
		return epoch
	}
	return last + 1<<32
}

func (b *Backup) items(yield func(Item, error) bool) {
	damaged := func(cause error) {
		yield(Item{}, fmt.Errorf("the backup is damaged or cut short (%w); nothing was changed", cause))
	}
	ended := false
	for b.lines.Scan() {
		var line backupLine
		if err := cmp.Or(json.Unmarshal(b.lines.Bytes(), &line), line.check()); err != nil {
			damaged(err)
			return
		}
		var item Item
		if r := line.Record; r != nil {
			item.Record = &Record{Kind: r.Kind, Key: string(r.Key), Value: r.Value, Expires: r.Expires}
			b.Records++
		} else if line.Audit != nil {
			item.Audit = (*AuditEntry)(&line.Audit.plainEntry)
			item.Audit.Arguments = line.Audit.Arguments
			b.AuditEntries++
		}
		if ended = line.End; item != (Item{}) && !yield(item, nil) {
			return
		}
	}
	if err := b.lines.Err(); err != nil { // reading to the end has checked gzip's checksum
		damaged(err)
	} else if !ended {
		damaged(io.ErrUnexpectedEOF)
	}
}
