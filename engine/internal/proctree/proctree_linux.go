// Package proctree reads from Linux's /proc which processes descend from one, and how much memory they hold.
package proctree

import (
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a running process, or one that has ended and not been collected.
type Process struct {
	ID      int
	Threads int
	// starter is the thread of its parent that made it.
	starter int
}

// Available reports whether this kernel lists a process's children. Where /proc hides the first process, it also hides
// any that has closed itself to debuggers, with all that descends from it.
func Available() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil && Process{ID: 1}.read(1, "stat") != ""
}

// Descendants yields parents before their children. A process's children are known before it is yielded, so it may be
// killed then. What starts or changes its parent meanwhile can be missed.
func Descendants(root int) iter.Seq[Process] {
	return func(yield func(Process) bool) {
		for queue := []Process{{ID: root}}; len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			for _, thread := range p.threads() {
				p.Threads++
				for _, child := range numbers(strings.Fields(p.read(thread, "children"))) {
					queue = append(queue, Process{ID: child, starter: thread})
				}
			}
			if p.ID != root && p.Threads > 0 && !yield(p) {
				return
			}
		}
	}
}

// Parent returns the parent of a process or thread, or 0 if that is gone.
func Parent(id int) int {
	// The line is "id (name) state parent ...", and the name may hold anything.
	line := Process{ID: id}.read(id, "stat")
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(fields) < 2 {
		return 0
	}
	parent, _ := strconv.Atoi(fields[1])
	return parent
}

// ProcessorTime returns how long all of a process's threads have run, or 0 if it is gone. It reads no file.
func (p Process) ProcessorTime() time.Duration {
	const runTime = 2 // See clock_getcpuclockid(3).
	var spent unix.Timespec
	_ = unix.ClockGettime(int32(^p.ID<<3|runTime), &spent)
	return time.Duration(spent.Nano())
}

// Resident returns the bytes that a process holds, in memory or in swap, and that no file on a disk backs. It is quick,
// and counts whole what the process shares with others.
func (p Process) Resident() int64 {
	_, status := p.status()
	return residentIn(status)
}

func residentIn(status string) int64 { return kibibytes(status, "RssAnon", "RssShmem", "VmSwap") }

// Share is like Resident, but divides what is shared among those who share it. Its cost grows with the memory.
func (p Process) Share() int64 {
	thread, status := p.status()
	// Between vfork(2) and exec, a child runs in its parent's memory.
	const compareMemory = 1
	if order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(p.starter), uintptr(thread), compareMemory, 0, 0, 0); order == 0 && errno == 0 {
		return 0
	}
	if rollup := p.read(thread, "smaps_rollup"); strings.Contains(rollup, "Pss_Anon") {
		return kibibytes(rollup, "Pss_Anon", "Pss_Shmem", "SwapPss")
	}
	return residentIn(status) // A process can close that file to others.
}

// status is that of a thread which still runs, since only such a one shows the memory. Mostly it is the first.
func (p Process) status() (thread int, text string) {
	const tries = 3
	for try, threads := 0, []int{p.ID}; try <= tries; try, threads = try+1, p.threads() {
		for _, thread := range threads {
			if text := p.read(thread, "status"); strings.Contains(text, "\nRssAnon:") {
				return thread, text
			}
		}
	}
	return p.ID, ""
}

// kibibytes adds up lines of the form "name: 12 kB", in bytes.
func kibibytes(text string, names ...string) (sum int64) {
	for _, name := range names {
		_, rest, _ := strings.Cut(text, "\n"+name+":")
		number, _, _ := strings.Cut(rest, "kB")
		value, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
		sum += value << 10
	}
	return sum
}

// read and threads give nothing of what has gone.
func (p Process) read(thread int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/%s", p.ID, thread, file))
	return string(text)
}

func (p Process) threads() []int {
	folder, err := os.Open(fmt.Sprintf("/proc/%d/task", p.ID))
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	return numbers(names)
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if number, err := strconv.Atoi(word); err == nil {
			found = append(found, number)
		}
	}
	return found
}
