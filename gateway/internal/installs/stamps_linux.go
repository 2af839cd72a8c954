package installs

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// settled is the age from which a change time is trusted: a file system's clock is coarse, so a second change that soon
// after the first could get the same.
const settled = 2 * time.Second

// stamps has the inode and the change time of all that is in a folder. No process can set either, and a folder's own
// change time covers what is added to it.
type stamps []stamp

type stamp struct {
	path    string
	inode   uint64
	changed int64
}

func stampOf(path string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return stamp{path, stat.Ino, stat.Ctim.Nano()}, err
}

// stampsOf gives none for a folder that cannot be read, or has only just changed.
func stampsOf(dir string) (all stamps) {
	recent := time.Now().Add(-settled).UnixNano()
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, walked error) error {
		s, err := stampOf(path)
		if all = append(all, s); walked != nil || err != nil || s.changed > recent {
			all = nil
			return fs.SkipAll
		}
		return nil
	})
	return all
}

// hold reports whether nothing has changed since they were taken.
func (all stamps) hold() bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(was stamp) bool {
		now, err := stampOf(was.path)
		return err != nil || now != was
	})
}
