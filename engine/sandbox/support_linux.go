package sandbox

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/internal/proctree"
)

// kernel is what this machine offers.
type kernel struct {
	abi                                   int
	seccomp, readsChildren, listsChildren bool
}

var thisKernel = sync.OnceValue(func() kernel {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // Without Yama there is no such file.
	return kernel{landlockABI(), canFilter(), !strings.ContainsAny(string(scope), "23"), proctree.Available()}
})

// Support reports what is enforced on this machine.
func Support() Enforcement { return thisKernel().enforcement() }

func (k kernel) enforcement() Enforcement {
	if k.abi < 1 {
		return Enforcement{Gaps: []string{"this kernel has no Landlock (it needs Linux 5.13 or later, with Landlock enabled)"}}
	}
	e := Enforcement{Files: true, Network: k.seccomp, Mechanism: fmt.Sprintf("Landlock ABI %d", k.abi)}
	switch {
	case !k.seccomp:
		e.noHosts = "it has no seccomp"
	case !k.readsChildren:
		e.noHosts = "kernel.yama.ptrace_scope is above 1"
	}
	if !k.listsChildren {
		e.noLimits = "its /proc hides processes (hidepid, or systemd's ProtectProc), or lists no process's children (CONFIG_PROC_CHILDREN)"
	}
	e.Hosts, e.Limits = e.noHosts == "", e.noLimits == ""
	for _, gap := range []struct {
		open bool
		text string
	}{
		{true, "a server can see whether a file exists, change the permissions and times of its owner's files, and read and change their extended attributes"},
		{k.abi < abiTruncate, "a server can empty its owner's files"},
		{k.abi < abiScopes && !k.seccomp, "a server can signal its owner's other processes"},
		{k.abi < abiSockets, "a server with the network and no hosts can reach Unix sockets, such as the keyring's, the session bus and Docker's"},
		{!k.seccomp, "network = false has no effect, and a server can lower the limits of its owner's other processes, for want of seccomp"},
		{!e.Hosts, "a server with hosts does not start on this machine: " + e.noHosts},
		{!e.Limits, "a server with memory or processes does not start on this machine: " + e.noLimits},
	} {
		if gap.open {
			e.Gaps = append(e.Gaps, gap.text)
		}
	}
	return e
}
