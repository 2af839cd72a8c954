// Package proctree reads from Linux's /proc which processes descend from one, and how much memory they hold.
package proctree

import (
	"iter"
	"os"
	"strconv"
	"strings"
)

// Process is a running process, or one that has ended and not been collected.
type Process struct {
	ID      int
	Threads int
	// thread is the folder of one that still runs, as the first need not. Starter is that of the thread that made it.
	thread, starter string
}

// Available reports whether this kernel lists a process's children.
func Available() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
}

// Descendants yields parents before their children. A process's children are known before it is yielded, so it may be
// killed then. What starts or changes its parent meanwhile can be missed.
func Descendants(root int) iter.Seq[Process] {
	return func(yield func(Process) bool) {
		for queue := []Process{{ID: root}}; len(queue) > 0; queue = queue[1:] {
			p, tasks := queue[0], "/proc/"+strconv.Itoa(queue[0].ID)+"/task/"
			for _, thread := range names(tasks) {
				p.Threads, p.thread = p.Threads+1, tasks+thread
				for child := range strings.FieldsSeq(read(p.thread + "/children")) {
					if id, err := strconv.Atoi(child); err == nil {
						queue = append(queue, Process{ID: id, starter: p.thread})
					}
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
	parent, _ := strconv.Atoi(stat("/proc/"+strconv.Itoa(id), statParent))
	return parent
}

// Resident returns the bytes that a process holds, in memory or in swap, and that no file on a disk backs. It is quick,
// and counts whole what the process shares with others.
func (p Process) Resident() int64 {
	return kibibytes(read(p.thread+"/status"), "RssAnon", "RssShmem", "VmSwap")
}

// Share is like Resident, but divides what is shared among those who share it. Its cost grows with the memory.
func (p Process) Share() int64 {
	// Between vfork(2) and exec, a child runs in the memory of a parent that waits for it.
	const notYetExecuted = 0x40
	if flags, _ := strconv.Atoi(stat(p.thread, statFlags)); flags&notYetExecuted != 0 && stat(p.starter, statState) == "D" {
		return 0
	}
	if rollup := read(p.thread + "/smaps_rollup"); strings.Contains(rollup, "Pss_Anon") {
		return kibibytes(rollup, "Pss_Anon", "Pss_Shmem", "SwapPss")
	}
	return p.Resident() // A process can close that file to others.
}

// The places of a stat file's fields, after the name.
const statState, statParent, statFlags = 0, 1, 6

func stat(folder string, field int) string {
	// The line is "id (name) state parent ...", and the name may hold anything.
	line := read(folder + "/stat")
	if fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:]); field < len(fields) {
		return fields[field]
	}
	return ""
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

// read and names give nothing of a process that has gone.
func read(file string) string {
	text, _ := os.ReadFile(file)
	return string(text)
}

func names(folder string) []string {
	open, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer open.Close()
	found, _ := open.Readdirnames(0)
	return found
}
