package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxMade bounds the files that a process tree has made beside granted ones, and not yet renamed or removed.
const maxMade = 64

// fileFolder is a folder of which single files are granted. The broker opens those by name, so that a grant outlasts
// the replacement of its file, and lets the process make the temporary files and journals that go with them. Whatever
// else is there stays closed.
type fileFolder struct {
	fd int
	// writable has the name of each granted file.
	writable map[string]bool
	// made holds a handle on each file that this process tree has made.
	made    map[string]int
	advised bool
}

// fileFolders returns the folders of the granted files, apart from those that a granted folder covers as well.
func fileFolders(o order) ([]*fileFolder, error) {
	var folders []*fileFolder
	byPath := map[string]*fileFolder{}
	for _, file := range o.Files {
		parent, writable := path.Dir(file), slices.Contains(o.Write, file)
		if withinAny(parent, o.Write) || !writable && withinAny(parent, o.Read) {
			continue
		}
		if byPath[parent] == nil {
			fd, err := openExactly(parent)
			if err != nil {
				return nil, fmt.Errorf("a granted path is gone or has become a link: %w", err)
			}
			byPath[parent] = &fileFolder{fd: fd, writable: map[string]bool{}, made: map[string]int{}}
			folders = append(folders, byPath[parent])
		}
		byPath[parent].writable[path.Base(file)] = writable
	}
	return folders, nil
}

// role is what a name in the folder is to the grants. The zero value is a mere neighbour.
type role struct {
	granted, scratch, writable bool
	// companion is the ending of a name such as "app.db-wal".
	companion string
}

func (f *fileFolder) roleOf(name string) (r role) {
	if writable, ok := f.writable[name]; ok {
		return role{granted: true, writable: writable}
	}
	for file, writable := range f.writable {
		ending, follows := strings.CutPrefix(name, file)
		if _, known := companions[ending]; follows && known {
			return role{companion: ending, writable: writable}
		}
		if writable && isScratch(name, file) {
			r = role{scratch: true, writable: true}
		}
	}
	return r
}

func (f *fileFolder) perform(c call) (int, error) {
	_, name := path.Split(c.file.path)
	switch r := f.roleOf(name); {
	case c.verb == verbRename:
		return -1, f.rename(c)
	case r == role{} && !c.creates() || !f.holds(c, c.file):
	case c.verb == verbOpen:
		return f.open(c, name, r)
	case c.verb == verbUnlink && c.flags == 0 && r.writable && !r.granted:
		return -1, f.remove(name, r)
	}
	return -1, errPass
}

// holds reports whether a path, as the caller means it, names something in this folder.
func (f *fileFolder) holds(c call, file location) bool {
	var named, own unix.Stat_t
	return unix.Stat(c.folderOf(file), &named) == nil && unix.Fstat(f.fd, &own) == nil && sameFile(named, own)
}

func (f *fileFolder) open(c call, name string, r role) (int, error) {
	if c.writes() && !r.writable {
		return -1, f.refuse(r)
	}
	if c.creates() {
		if fd, err := f.create(c, name, r); !errors.Is(err, unix.EEXIST) || c.exclusive() {
			return fd, err
		}
	}
	handle, err := f.find(name, r)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	return reopen(handle, c.flags)
}

func (f *fileFolder) create(c call, name string, r role) (int, error) {
	for made := range f.made {
		if !f.hasMade(made) {
			f.forget(made)
		}
	}
	if len(f.made) >= maxMade && !r.granted {
		return -1, unix.EDQUOT
	}
	umask, err := strconv.ParseUint(c.property("status", "Umask"), 8, 32)
	if err != nil {
		return -1, errPass // The caller has gone.
	}
	fd, err := unix.Openat(f.fd, name, ownFlags(c.flags)|unix.O_CREAT|unix.O_EXCL, c.mode&0o777&^uint32(umask))
	if err != nil || r.granted {
		return fd, err
	}
	// A second descriptor of the open file would share its locks.
	handle, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	f.forget(name)
	f.made[name] = handle
	return fd, nil
}

// find returns a handle on a file that is there, if the process may use it.
func (f *fileFolder) find(name string, r role) (int, error) {
	handle, err := unix.Openat(f.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, errPass
	}
	var stat unix.Stat_t
	regular := unix.Fstat(handle, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
	if regular && (r.granted || f.isMade(name, stat) || r.companion != "" && startsAsCompanion(handle, r.companion)) {
		return handle, nil
	}
	unix.Close(handle)
	return -1, f.refuse(r)
}

func startsAsCompanion(handle int, ending string) bool {
	fd, err := reopen(handle, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var header [headerSize]byte
	size, err := unix.Read(fd, header[:])
	return err == nil && isCompanionContent(ending, header[:size])
}

func (f *fileFolder) remove(name string, r role) error {
	handle, err := f.find(name, r)
	if err != nil {
		return err
	}
	unix.Close(handle)
	f.forget(name)
	return unix.Unlinkat(f.fd, name, 0)
}

// rename puts a file that the process has made in the place of a granted one.
func (f *fileFolder) rename(c call) error {
	_, from := path.Split(c.file.path)
	_, to := path.Split(c.target.path)
	switch {
	case !f.writable[to] || c.flags&^unix.RENAME_NOREPLACE != 0 || !f.holds(c, c.target):
		return errPass
	case !f.holds(c, c.file):
		return unix.EXDEV // Programs then copy it.
	case !f.hasMade(from):
		return errPass
	}
	err := unix.Renameat2(f.fd, from, f.fd, to, uint(c.flags))
	if err == nil {
		f.forget(from)
	}
	return err
}

// hasMade reports whether a name still leads to the file that the process made.
func (f *fileFolder) hasMade(name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(f.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && f.isMade(name, stat)
}

func (f *fileFolder) isMade(name string, found unix.Stat_t) bool {
	var made unix.Stat_t
	handle, ok := f.made[name]
	return ok && unix.Fstat(handle, &made) == nil && sameFile(made, found)
}

func (f *fileFolder) forget(name string) {
	if handle, ok := f.made[name]; ok {
		unix.Close(handle)
		delete(f.made, name)
	}
}

// refuse leaves a call to Landlock, and says once in the server's log why a file beside a writable one is closed.
func (f *fileFolder) refuse(r role) error {
	if !r.granted && !f.advised && slices.Contains(slices.Collect(maps.Values(f.writable)), true) {
		f.advised = true
		warn("the server wants a file beside the one that it was granted, and may only make temporary files and journals there. " +
			"Remove any that an earlier run left, or have the recipe use a folder or path.data.")
	}
	return errPass
}

func sameFile(a, b unix.Stat_t) bool { return a.Dev == b.Dev && a.Ino == b.Ino }

// regularFiles returns those of the paths that are files.
func regularFiles(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || !info.Mode().IsRegular()
	})
}
