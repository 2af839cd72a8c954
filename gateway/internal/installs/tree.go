package installs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

const recordSuffix = ".json"

// record lies beside a folder that is whole. Its time says when a server last started from that.
type record struct {
	Name        string `json:"name"`
	Digest      string `json:"digest"`
	Measurement string `json:"measurement"`
}

// tree is a folder that has been built.
type tree struct {
	record
	dir string
	// holders, used and the Name are guarded by the lock of Installs.
	holders int
	used    time.Time

	// verifying has an element while a start looks at the folder, and guards stamps.
	verifying chan struct{}
	stamps    stamps
}

func newTree(dir string, r record, used time.Time) *tree {
	return &tree{record: r, dir: dir, used: used, verifying: make(chan struct{}, 1)}
}

// verify reads every file the first time, and again whenever the kernel says that one has been touched. An error means
// that it could not tell.
func (t *tree) verify(ctx context.Context) (intact bool, _ error) {
	select {
	case t.verifying <- struct{}{}:
		defer func() { <-t.verifying }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if t.stamps.hold() {
		return true, nil
	}
	before := stampsOf(t.dir)
	t.stamps = nil
	measurement, err := install.DefaultLimits().Measure(ctx, t.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	if intact = err == nil && measurement == t.Measurement; intact {
		t.stamps = before
	}
	return intact, nil
}

func (t *tree) touch() {
	_ = os.Chtimes(t.dir+recordSuffix, time.Time{}, time.Now()) // It only decides which old version is kept.
}

// forget removes the record, which leaves the folder to the next sweep or start.
func (t *tree) forget() {
	_ = statefile.Remove(t.dir + recordSuffix) // If it stays, the folder is verified before it is used.
}
