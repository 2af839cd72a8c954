package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	recordFormat = 1
	recordWait   = 30 * time.Second
)

var errNewer = errors.New("its record was written by a newer Fentaris: upgrade this agent")

// fileName keeps apart names that differ only in letter case.
func fileName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// namesIn returns the installations that have an entry in a folder, named by fileName and an extension.
func namesIn(dir, extension string) (names []string, err error) {
	files, err := list(dir)
	for _, file := range files {
		if name := file[:max(strings.LastIndex(file, "-"), 0)]; file == fileName(name)+extension {
			names = append(names, name)
		}
	}
	return names, err
}

// fileStore is a folder with one JSON file for each record.
type fileStore string

func (s fileStore) path(name string) string { return filepath.Join(string(s), fileName(name)+".json") }

func (s fileStore) Names() ([]string, error) { return namesIn(string(s), ".json") }

func (s fileStore) Load(name string) (adapter.InstallRecord, error) {
	return statefile.Load[adapter.InstallRecord](s.path(name))
}

func (s fileStore) Save(record adapter.InstallRecord) error {
	if len(record.Versions) == 0 {
		return statefile.Remove(s.path(record.Name))
	}
	return statefile.Save(s.path(record.Name), record)
}

// fileLock is a folder with one locked file for each key.
type fileLock string

func (l fileLock) TryLock(key string, shared bool) (func(), error) {
	return statefile.TryLock(filepath.Join(string(l), key), shared)
}

// recordsKey is held for one change to any record.
const recordsKey = "records"

// A name's work lock is held for a whole attempt. A folder's lock is shared by the workloads that run from it.
func workKey(name string) string     { return "work-" + fileName(name) }
func folderKey(folder string) string { return "folder-" + folder }

// await takes a lock, and calls waiting, if there is one, each time that it has to wait.
func (c *Coordinator) await(ctx context.Context, key string, shared bool, waiting func()) (func(), error) {
	for failures := 0; ; failures++ {
		if unlock, err := c.Lock.TryLock(key, shared); unlock != nil || err != nil {
			return unlock, err
		}
		if waiting != nil {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another fentaris command is changing this installation: %w", ctx.Err())
		case <-time.After(syncs.Backoff(time.Millisecond, 100*time.Millisecond, failures)):
		}
	}
}

func (c *Coordinator) load(name string) (record, error) {
	stored, err := c.Store.Load(name)
	if err == nil && stored.Format > recordFormat {
		err = errNewer
	}
	if slices.Contains(stored.Versions, nil) {
		stored.Versions, err = nil, cmp.Or(err, errors.New("its record is damaged: restore or remove it, under install/records in the state folder"))
	}
	stored.Format, stored.Name = recordFormat, name
	return record{&stored}, err
}

// errUnchanged ends an update that has nothing to save.
var errUnchanged = errors.New("unchanged")

// update changes a record under its lock. It takes no context, because a cancelled attempt must still be recorded.
func (c *Coordinator) update(name string, change func(record) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), recordWait)
	defer cancel()
	unlock, err := c.await(ctx, recordsKey, false, nil)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := c.load(name)
	if err != nil {
		return err
	}
	if err := change(r); errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	return c.Store.Save(*r.InstallRecord)
}

// list returns the names in a folder, which need not exist.
func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}
