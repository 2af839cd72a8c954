// Package cgroup makes control groups of version 2, below one that has been delegated to this program.
package cgroup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	mount = "/sys/fs/cgroup"
	// ownLeaf holds this program's processes, since a group that has limited groups below it may hold none.
	ownLeaf    = "fentaris"
	treePrefix = "server-"
)

// Claim makes the group that was delegated to this process ready for New, and returns its folder. It returns "" if there
// is none, or if that cannot limit both memory and processes.
func Claim() string {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	_, own, found := strings.Cut("\n"+string(memberships), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	folder := filepath.Join(mount, own)
	if filepath.Base(folder) == ownLeaf && !isDelegated(folder) {
		folder = filepath.Dir(folder)
	}
	controllers := words(folder, "cgroup.controllers")
	if !found || !isDelegated(folder) || !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids") {
		return ""
	}
	leaf := filepath.Join(folder, ownLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return ""
	}
	for range 5 { // A process may start another before it is moved.
		for _, process := range words(folder, "cgroup.procs") {
			_ = write(leaf, "cgroup.procs", process) // It may have ended.
		}
		if write(folder, "cgroup.subtree_control", "+memory +pids") == nil {
			removeAbandoned(folder)
			return folder
		}
	}
	return ""
}

// removeAbandoned removes the groups of launchers that were killed.
func removeAbandoned(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if launcher, ours := strings.CutPrefix(entry.Name(), treePrefix); ours {
			if _, err := os.Stat("/proc/" + launcher); err != nil {
				Group(filepath.Join(folder, entry.Name())).Remove()
			}
		}
	}
}

// Group is the folder of one process tree's group.
type Group string

// New makes the calling process a group to start a tree in. A memory of zero is no limit. Tasks are threads.
func New(claimed string, memory int64, tasks int) (Group, error) {
	folder := filepath.Join(claimed, treePrefix+strconv.Itoa(os.Getpid()))
	Group(folder).Remove() // Numbers come round again.
	err := os.Mkdir(folder, 0o755)
	if err == nil && tasks > 0 {
		err = write(folder, "pids.max", strconv.Itoa(tasks))
	}
	if err == nil && memory > 0 {
		err = cmp.Or(write(folder, "memory.max", strconv.FormatInt(memory, 10)), write(folder, "memory.oom.group", "1"))
		// The file is missing where the kernel does not count swap.
		if swapErr := write(folder, "memory.swap.max", "0"); !errors.Is(swapErr, fs.ErrNotExist) {
			err = cmp.Or(err, swapErr)
		}
	}
	if err != nil {
		Group(folder).Remove()
		return "", err
	}
	return Group(folder), nil
}

// OutOfMemory reports whether the kernel has ended the tree for passing the group's own limit.
func (g Group) OutOfMemory() bool {
	events := words(string(g), "memory.events")
	happened := func(event string) bool {
		at := slices.Index(events, event)
		return at >= 0 && at+1 < len(events) && events[at+1] != "0"
	}
	return happened("oom") && happened("oom_kill")
}

// Kill ends all of the group's processes at once. Before Linux 5.14 it does nothing.
func (g Group) Kill() { _ = write(string(g), "cgroup.kill", "1") }

// Remove removes the group if it is empty. Claim tries again.
func (g Group) Remove() { _ = os.Remove(string(g)) }

func words(folder, file string) []string {
	text, _ := os.ReadFile(filepath.Join(folder, file)) // What cannot be read offers nothing.
	return strings.Fields(string(text))
}

// write makes no file, unlike os.WriteFile.
func write(folder, file, value string) error {
	open, err := os.OpenFile(filepath.Join(folder, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = open.WriteString(value)
	return errors.Join(err, open.Close())
}
