package sandbox

import (
	"errors"
	"fmt"
	"sync"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The versions of Landlock that first restrict each thing.
const (
	abiRefer    = 2
	abiTruncate = 3
	abiIoctl    = 5
	abiScopes   = 6
	abiSockets  = 9
)

const (
	mayRead  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	mayWrite = mayRead | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile |
		ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer
	// fileRights are the only ones that a rule on something other than a folder may hold.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
)

var landlockABI = sync.OnceValue(func() int {
	version, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return version
})

func rulesetAt(abi int) ll.RulesetAttr {
	attr := ll.RulesetAttr{HandledAccessFS: ll.AccessFSRefer - 1}
	for since, right := range map[int]uint64{
		abiRefer: ll.AccessFSRefer, abiTruncate: ll.AccessFSTruncate, abiIoctl: ll.AccessFSIoctlDev, abiSockets: ll.AccessFSResolveUnix,
	} {
		if abi >= since {
			attr.HandledAccessFS |= right
		}
	}
	if abi >= abiScopes {
		attr.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	return attr
}

// restrictFiles binds the calling thread. It uses one ruleset, because a second would forbid renames across folders.
func restrictFiles(o order) error {
	attr := rulesetAt(o.ABI)
	if o.Door != nil && o.ABI >= abiSockets { // No port is allowed: only the broker connects.
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	ruleset, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	for _, group := range []struct {
		paths    []string
		rights   uint64
		required bool
	}{
		{without(o.Needs, o.Hidden), mayRead, false},
		{listable(o.Needs, o.Hidden), ll.AccessFSReadDir, false},
		{allowedDevices(), ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev, false},
		{o.Sockets, ll.AccessFSResolveUnix, false},
		{o.Read, mayRead, true},
		{o.Write, mayWrite, true},
		{o.Own, mayWrite | ll.AccessFSResolveUnix, true},
	} {
		for _, path := range group.paths {
			if err := allow(ruleset, path, group.rights&attr.HandledAccessFS); err != nil && group.required {
				return fmt.Errorf("a granted path is gone or has become a link: %w", err)
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allowedDevices has /dev/tty only if that can lead to no terminal but one that the process makes itself.
func allowedDevices() []string {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	if errors.Is(err, unix.ENXIO) {
		return append([]string{"/dev/tty"}, devices...)
	}
	return devices
}

func allow(ruleset int, path string, rights uint64) error {
	fd, err := openExactly(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	return ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0)
}

// openExactly follows no link, so a folder that is swapped for one after it was checked grants nothing.
func openExactly(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}
