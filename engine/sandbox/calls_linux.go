package sandbox

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// verb is what a system call does.
type verb int

const (
	verbOpen verb = iota
	verbOpenPeer
	verbLink
	verbUnlink
	verbRename
)

// argument is the meaning of one argument of a system call.
type argument int

const (
	argUnused argument = iota
	argAt
	argPath
	argTargetAt
	argTarget
	argFlags
	argMode
)

// signature describes a system call on files that the broker hears of.
type signature struct {
	verb      verb
	arguments []argument
	// flags are those that the call implies.
	flags int
}

// signatures has this architecture's calls, by their numbers. The older ones are gone from newer architectures.
var signatures = func() map[uint32]signature {
	all := map[uint32]signature{
		unix.SYS_OPENAT:    {verb: verbOpen, arguments: []argument{argAt, argPath, argFlags, argMode}},
		unix.SYS_IOCTL:     {verb: verbOpenPeer, arguments: []argument{argAt, argUnused, argFlags}},
		unix.SYS_LINKAT:    {verb: verbLink, arguments: []argument{argAt, argPath, argTargetAt, argTarget}},
		unix.SYS_UNLINKAT:  {verb: verbUnlink, arguments: []argument{argAt, argPath, argFlags}},
		unix.SYS_RENAMEAT2: {verb: verbRename, arguments: []argument{argAt, argPath, argTargetAt, argTarget, argFlags}},
	}
	for _, older := range []struct {
		numbers map[string]uint32
		signature
	}{
		{map[string]uint32{"amd64": 2, "arm": 5}, signature{verbOpen, []argument{argPath, argFlags, argMode}, 0}},
		{map[string]uint32{"amd64": 85, "arm": 8}, signature{verbOpen, []argument{argPath, argMode}, unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC}},
		{map[string]uint32{"amd64": 86, "arm": 9}, signature{verbLink, []argument{argPath, argTarget}, 0}},
		{map[string]uint32{"amd64": 87, "arm": 10}, signature{verbUnlink, []argument{argPath}, 0}},
		{map[string]uint32{"amd64": 82, "arm": 38}, signature{verbRename, []argument{argPath, argTarget}, 0}},
		{map[string]uint32{"amd64": 264, "arm": 329, "arm64": 38}, signature{verbRename, []argument{argAt, argPath, argTargetAt, argTarget}, 0}},
	} {
		if number, ok := older.numbers[runtime.GOARCH]; ok {
			all[number] = older.signature
		}
	}
	return all
}()

// fileRules have the broker hear of each call that it may have to make. Unless files are granted, that leaves out plain
// reading, which is most of them.
func fileRules(filesGranted bool) (rules []rule) {
	for number, s := range signatures {
		switch flags := slices.Index(s.arguments, argFlags); {
		case s.verb == verbOpenPeer:
			rules = append(rules, askBroker(number, allowed, is(1, unix.TIOCGPTPEER)))
		case s.verb == verbOpen && s.flags == 0 && !filesGranted: // shm_open(3) reads with O_NOFOLLOW.
			rules = append(rules, askBroker(number, allowed, hasNone(flags, unix.O_DIRECTORY), hasAny(flags, unix.O_ACCMODE|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NOCTTY)))
		case s.verb != verbRename || filesGranted:
			rules = append(rules, askBroker(number, allowed))
		}
	}
	if filesGranted { // What goes through io_uring would pass the broker by.
		rules = append(rules, decide(unix.SYS_IO_URING_SETUP, missing))
	}
	return rules
}

// call is a system call of a confined thread, which waits for the answer.
type call struct {
	verb   verb
	thread int
	// target is the new name, in a link or a rename.
	file, target location
	flags        int
	mode         uint32
}

// location is a path, and the caller's descriptor of the folder that it starts from.
type location struct {
	at   int32
	path string
}

func (c call) creates() bool   { return c.verb == verbOpen && c.flags&unix.O_CREAT != 0 }
func (c call) exclusive() bool { return c.creates() && c.flags&unix.O_EXCL != 0 }
func (c call) writes() bool    { return c.flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 }

// folderOf returns the path by which the broker finds the folder that holds a file.
func (c call) folderOf(file location) string {
	switch folder, _ := path.Split(file.path); {
	case path.IsAbs(folder):
		return folder
	case file.at == unix.AT_FDCWD:
		return fmt.Sprintf("/proc/%d/cwd/%s", c.thread, folder)
	default:
		return fmt.Sprintf("/proc/%d/fd/%d/%s", c.thread, file.at, folder)
	}
}

// descriptor returns the number of the caller's descriptor that a path such as /dev/stdout stands for, or "".
func (c call) descriptor() string {
	if folder, number := path.Split(c.file.path); folder == "/dev/fd/" || folder == "/proc/self/fd/" {
		return number
	}
	return map[string]string{"/dev/stdin": "0", "/dev/stdout": "1", "/dev/stderr": "2"}[c.file.path]
}

// property returns the value of a line "name: value" in one of the caller's files under /proc, or "".
func (c call) property(file, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.thread, file))
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
