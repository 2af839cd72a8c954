package upstream

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/internal/cgroup"
	"github.com/fentaris/fentaris-go/engine/internal/proctree"
)

const (
	// A tree is looked at the more often, the sooner it could pass its limit by filling memory at fillRate.
	soonestLook, latestLook = 20 * time.Millisecond, 100 * time.Millisecond
	fillRate                = 2 << 30
	// idleLook is for a tree that seems to rest, since a look can miss a process.
	idleLook = time.Second
	// secondLook is the wait before memory is counted again. A fork in the middle of one count shows the same pages twice.
	secondLook = 20 * time.Millisecond
)

// ownCgroup is claimed by the first launch that has limits.
var ownCgroup = sync.OnceValue(cgroup.Claim)

// prepareLimits completes an order that has limits.
func prepareLimits(o *order) error {
	if !proctree.Available() {
		return errors.New("this kernel does not list a process's children, so memory and processes cannot be limited")
	}
	o.Cgroup = ownCgroup()
	return nil
}

// limiter is the launcher's hold on its tree. Where the tree has a cgroup, the kernel keeps it within its memory and
// its threads. The launcher looks in any case, since a process might find a way out of that.
type limiter struct {
	Limits
	group cgroup.Group
	found atomic.Pointer[string]
	// tree is what the watch last saw.
	tree []proctree.Process
}

// start starts the command, in a cgroup if it can have one.
func (l *limiter) start(o order, attributes *syscall.ProcAttr) (int, error) {
	arguments := append([]string{o.Path}, o.Args...)
	if o.Cgroup == "" {
		return syscall.ForkExec(o.Path, arguments, attributes)
	}
	if group, err := cgroup.New(o.Cgroup, l.Memory, l.threads()); err == nil {
		folder, _ := unix.Open(string(group), unix.O_PATH|unix.O_CLOEXEC, 0) // With none, the start fails.
		defer unix.Close(folder)
		attributes.Sys.UseCgroupFD, attributes.Sys.CgroupFD = true, folder
		if pid, err := syscall.ForkExec(o.Path, arguments, attributes); err == nil {
			l.group = group
			return pid, nil
		}
		group.Remove() // Some containers forbid clone3(2).
	}
	attributes.Sys.UseCgroupFD = false
	return syscall.ForkExec(o.Path, arguments, attributes)
}

// watch returns true once the tree is past a limit, and false once it is empty.
func (l *limiter) watch(empty <-chan struct{}) bool {
	var looked time.Time
	var ran time.Duration
	for wait := soonestLook; l.isSet() && !closedWithin(empty, wait); {
		// A tree that has not run has not grown.
		before := ran
		if ran = processorTime(l.tree); ran == before && time.Since(looked) < idleLook {
			continue
		}
		looked = time.Now()
		var excess string
		if excess, wait = l.look(); excess != "" {
			l.found.Store(&excess)
			return true
		}
	}
	return false
}

func processorTime(tree []proctree.Process) (sum time.Duration) {
	for _, process := range tree {
		sum += process.ProcessorTime()
	}
	return sum
}

func (l *limiter) look() (excess string, next time.Duration) {
	var tree []proctree.Process
	var threads int
	var resident int64
	for process := range proctree.Descendants(os.Getpid()) {
		tree, threads = append(tree, process), threads+process.Threads
		if excess := l.byCount(len(tree), threads); excess != "" {
			return excess, 0
		}
		if l.Memory > 0 {
			resident += process.Resident()
		}
	}
	switch l.tree = tree; {
	case l.Memory == 0, resident <= l.Memory && l.group != "":
		return "", latestLook
	case resident <= l.Memory:
		untilFull := time.Duration(min(l.Memory-resident, fillRate) * int64(time.Second) / fillRate)
		return "", min(max(untilFull, soonestLook), latestLook)
	}
	began, shares := time.Now(), make([]int64, len(tree))
	for i, process := range tree {
		shares[i] = process.Share()
	}
	next = max(soonestLook, 10*time.Since(began)) // A large tree that shares much is slow to count.
	if l.holdsTooMuch(tree, shares) {
		return l.byMemory(), 0
	}
	return "", next
}

func (l *limiter) holdsTooMuch(tree []proctree.Process, shares []int64) bool {
	var sum int64
	for _, share := range shares {
		sum += share
	}
	if sum <= l.Memory || slices.Max(shares) > l.Memory {
		return sum > l.Memory
	}
	time.Sleep(secondLook)
	for i, process := range tree {
		sum -= max(shares[i]-process.Share(), 0)
	}
	return sum > l.Memory
}

// excess says which limit has ended the tree, or is "".
func (l *limiter) excess() string {
	if found := l.found.Load(); found != nil {
		return *found
	}
	if l.group != "" && l.group.OutOfMemory() {
		return l.byMemory()
	}
	return ""
}

func (l *limiter) kill() {
	if l.group != "" {
		l.group.Kill()
	}
}

func (l *limiter) release() {
	if l.group != "" {
		l.group.Remove()
	}
}
