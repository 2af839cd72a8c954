package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

var (
	// errPass leaves a call to the kernel, and so to Landlock.
	errPass  = errors.New("the broker has nothing to add")
	errLater = errors.New("another goroutine answers the call")
)

// broker makes, for a confined process, the few system calls that Landlock cannot allow without allowing more: its
// rules cover whole folders, files by their inodes, and the network by ports. It also judges the calls that Landlock
// lets act on other processes.
//
// On files, the broker only adds to what Landlock allows. It acts on its own copy of a call, so a process that changes
// the arguments meanwhile gains nothing. It serves one call at a time, on a thread with no capabilities. Only the
// wait for a connection that has been allowed is left to another.
type broker struct {
	memory    sharedMemory
	terminals terminals
	folders   []*fileFolder
	// open lists what Landlock allows already.
	open    []string
	network network
	warned  sync.Once
}

func newBroker(o order) (*broker, error) {
	b := &broker{memory: sharedMemory{}, terminals: terminals{}, open: slices.Concat(o.Read, o.Write, o.Own)}
	if o.Door != nil {
		b.network = network{filter: hostfilter.Asker{Door: *o.Door}, unixSockets: o.ABI >= abiSockets}
	}
	var err error
	b.folders, err = fileFolders(o)
	return b, err
}

// serve answers calls until the listener fails.
func (b *broker) serve(l listener) error {
	for {
		n, err := l.next()
		if err != nil {
			return err
		}
		fd, closeOnExec := -1, false
		if _, onFiles := signatures[n.number]; onFiles {
			fd, closeOnExec, err = b.serveFiles(l, n)
		} else if a, isAimed := aimedCalls[n.number]; isAimed {
			err = judgeAimed(n, a)
		} else {
			fd, err = b.network.perform(l, n)
			closeOnExec = n.integer(1)&unix.SOCK_CLOEXEC != 0
		}
		if !errors.Is(err, errLater) {
			l.answer(n, fd, closeOnExec, err)
		}
	}
}

func (b *broker) serveFiles(l listener, n notification) (fd int, closeOnExec bool, _ error) {
	c, err := l.read(n)
	if errors.Is(err, unix.EPERM) {
		b.warned.Do(func() { warnUnbrokered("this system does not let a process read its child's memory") })
	}
	if err != nil {
		return -1, false, errPass
	}
	fd, err = b.perform(c)
	return fd, c.flags&unix.O_CLOEXEC != 0, err
}

// perform returns the descriptor that a call has opened, or -1.
func (b *broker) perform(c call) (int, error) {
	if c.verb == verbOpenPeer {
		return b.terminals.openPeer(c)
	}
	if c.verb == verbOpen && c.flags&(unix.O_PATH|unix.O_DIRECTORY) != 0 {
		return -1, errPass
	}
	for _, folder := range b.folders {
		if fd, err := folder.perform(c); !errors.Is(err, errPass) {
			return fd, err
		}
	}
	switch folder, name := path.Split(c.file.path); {
	case folder == sharedMemoryFolder && !withinAny(c.file.path, b.open):
		return b.memory.perform(c)
	case c.verb != verbOpen:
	case name == "ptmx" && (folder == "/dev/" || folder == terminalFolder):
		return b.terminals.create(c.flags)
	case folder == terminalFolder:
		return b.terminals.open(name, c.flags)
	case c.descriptor() != "":
		return b.terminals.openHeld(c)
	}
	return -1, errPass
}

// keptFlags are the flags of open(2) that only say how a file is to be used.
const keptFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC | unix.O_NONBLOCK | unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT | unix.O_NOATIME

// ownFlags returns the flags with which the broker opens a file that was asked for with these.
func ownFlags(asked int) int {
	return asked&keptFlags | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_LARGEFILE
}

// reopen opens the very file that a descriptor refers to, whatever has become of its name.
func reopen(handle, flags int) (int, error) {
	return unix.Open("/proc/self/fd/"+strconv.Itoa(handle), ownFlags(flags), 0)
}

// warn writes to the server's log.
func warn(format string, args ...any) {
	_, _ = unix.Write(unix.Stderr, fmt.Appendf(nil, "fentaris sandbox: "+format+"\n", args...))
}

func warnUnbrokered(cause string) {
	warn("%s, so shared memory, terminals and replacing a granted file are refused. If the server needs to save files, give it a folder or path.data.", cause)
}
