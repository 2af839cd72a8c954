//go:build unix

package sqlite

import "golang.org/x/sys/unix"

func diskSpace(dir string) (free, total int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(dir, &stat)
	block := int64(stat.Bsize) //nolint:unconvert // The types differ by platform.
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block, err
}
