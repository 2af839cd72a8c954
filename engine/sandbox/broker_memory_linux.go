package sandbox

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

const (
	// sharedMemoryFolder is where shm_open(3) and sem_open(3) keep their objects.
	sharedMemoryFolder = "/dev/shm/"
	maxSharedObjects   = 2048
)

// sharedMemory is one process tree's own /dev/shm: it maps paths to anonymous files, which no one else can name and
// which end with the tree.
type sharedMemory map[string]int

func (m sharedMemory) perform(c call) (int, error) {
	object, exists := m[c.file.path]
	switch {
	case c.exclusive() && exists:
		return -1, unix.EEXIST
	case c.verb == verbOpen && exists:
		return reopen(object, c.flags)
	case c.creates():
		if err := m.add(c.file.path, func() (int, error) { return unix.MemfdCreate("shm", unix.MFD_CLOEXEC) }); err != nil {
			return -1, err
		}
		return reopen(m[c.file.path], c.flags)
	case c.verb == verbLink && exists: // sem_open(3) names a semaphore once it is filled in.
		return -1, m.add(c.target.path, func() (int, error) { return unix.FcntlInt(uintptr(object), unix.F_DUPFD_CLOEXEC, 0) })
	case c.verb == verbUnlink && exists:
		delete(m, c.file.path)
		return -1, unix.Close(object)
	}
	return -1, errPass
}

func (m sharedMemory) add(name string, object func() (int, error)) error {
	_, exists := m[name]
	switch folder, _ := path.Split(name); {
	case exists:
		return unix.EEXIST
	case folder != sharedMemoryFolder || !errors.Is(unix.Lstat(name, new(unix.Stat_t)), unix.ENOENT):
		return errPass // The name is someone else's.
	case len(m) >= maxSharedObjects:
		return unix.ENOSPC
	}
	fd, err := object()
	if err == nil {
		m[name] = fd
	}
	return err
}
