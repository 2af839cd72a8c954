package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is how many links the kernel follows in one path.
const maxLinks = 40

// passesThrough reports whether the way to a path, with its links followed, enters one of some canonical folders.
// Whoever may write there decides where it ends.
func passesThrough(path string, folders []string) bool {
	path, err := filepath.Abs(path)
	if err != nil {
		return true
	}
	at, rest := rootOf(path)
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		if rest = rest[1:]; withinAny(next, folders) {
			return true
		}
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return true
		}
		root, steps := rootOf(target)
		if rest = append(steps, rest...); filepath.IsAbs(target) {
			at = root
		}
	}
	return false
}

func rootOf(path string) (root string, steps []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}
