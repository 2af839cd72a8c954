package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	terminalFolder = "/dev/pts/"
	maxTerminals   = 256
)

// terminals maps the numbers of the pseudo-terminals that a process tree has made to handles on their devices. A
// handle neither keeps its terminal open nor leads to a later one that gets the same number.
type terminals map[string]int

// create returns the master of a new terminal.
func (t terminals) create(flags int) (int, error) {
	t.forgetClosed()
	if len(t) >= maxTerminals {
		return -1, unix.ENOSPC
	}
	master, err := unix.Open("/dev/ptmx", ownFlags(flags), 0)
	if err != nil {
		return -1, err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	name, device := strconv.Itoa(int(number)), -1
	if err == nil {
		device, err = unix.Open(terminalFolder+name, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		unix.Close(master)
		return -1, err
	}
	t.forgetClosed() // The number may have come free just now.
	t[name] = device
	return master, nil
}

func (t terminals) open(name string, flags int) (int, error) {
	if device, ok := t[name]; ok && isLinked(device) {
		return reopen(device, flags)
	}
	return -1, errPass
}

// openPeer serves TIOCGPTPEER, which opens the other side of a master.
func (t terminals) openPeer(c call) (int, error) {
	return t.open(c.property(fmt.Sprint("fdinfo/", c.file.at), "tty-index"), c.flags)
}

// openHeld serves a path such as /dev/stdout, if it leads to one of the terminals.
func (t terminals) openHeld(c call) (int, error) {
	held, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", c.thread, c.descriptor()))
	if name, ok := strings.CutPrefix(held, terminalFolder); ok {
		return t.open(name, c.flags)
	}
	return -1, errPass
}

func (t terminals) forgetClosed() {
	for name, device := range t {
		if !isLinked(device) {
			unix.Close(device)
			delete(t, name)
		}
	}
}

func isLinked(handle int) bool {
	var stat unix.Stat_t
	return unix.Fstat(handle, &stat) == nil && stat.Nlink > 0
}
