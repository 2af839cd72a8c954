package cgroup

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// isDelegated reports whether a group's manager has handed it over. Being able to write it says nothing: root can write
// every group, and a user all those of their own systemd.
func isDelegated(folder string) bool {
	var mark [1]byte
	for _, name := range []string{"user.delegate", "trusted.delegate"} { // systemd's marks
		if size, err := unix.Getxattr(folder, name, mark[:]); err == nil && size == 1 && mark[0] == '1' {
			return true
		}
	}
	return os.Geteuid() != 0 && isOwn(folder) && !isOwn(filepath.Dir(folder))
}

func isOwn(folder string) bool {
	var stat unix.Stat_t
	return unix.Stat(folder, &stat) == nil && int(stat.Uid) == os.Geteuid()
}
