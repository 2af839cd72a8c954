package upstream

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// Limits bound a command together with all its descendants. Zero is no bound. They are enforced on Linux, and anywhere
// else a launch that has any fails.
type Limits struct {
	// Memory is in bytes.
	Memory    int64
	Processes int
	// Helpers is how many processes are not the server's own, and so not counted.
	Helpers int
}

func (l Limits) isSet() bool { return l.Memory > 0 || l.Processes > 0 }

// threads bounds a tree's threads. It is generous, because runtimes start some for each processor of the machine.
func (l Limits) threads() int {
	const least, each = 1024, 64
	if l.Processes == 0 {
		return 0
	}
	return max(least, each*l.Processes)
}

// byCount says how a tree of this size is past its limits, or is "".
func (l Limits) byCount(processes, threads int) string {
	switch {
	case l.Processes == 0:
	case processes > l.Processes+l.Helpers:
		return fmt.Sprintf("was ended for running more processes than its limit of %d", l.Processes)
	case threads >= l.threads():
		return fmt.Sprintf("was ended for running %d threads, the most that its limit on processes allows", l.threads())
	}
	return ""
}

func (l Limits) byMemory() string {
	return "was ended for using more memory than its limit of " + humanize.IBytes(uint64(l.Memory))
}
