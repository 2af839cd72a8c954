// Package realpath says where a path on this machine really leads, and whether that is inside a folder.
package realpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Within reports whether path is root or lies below it. Both are canonical. Files are compared, not names, so that
// neither letter case nor a second mount hides the answer.
func Within(path, root string) bool {
	rootInfo, err := os.Stat(root)
	if err != nil {
		return false
	}
	for {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, rootInfo) {
			return true
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false
		}
		path = parent
	}
}

// Leads returns where a path that may not exist yet leads, once the links in its existing part are followed.
func Leads(path string) (string, bool) {
	for rest := ""; ; {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(real, rest), true
		}
		if _, err := os.Lstat(path); err == nil {
			return "", false // A link to nothing could come to lead anywhere.
		}
		parent, last := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
		if parent == "" || last == ".." {
			return "", false
		}
		path, rest = parent, filepath.Join(last, rest)
	}
}

// maxLinks is how many links the kernel follows in one path.
const maxLinks = 40

// Steps returns each folder, link and file that is met on the way to a path, which need not exist. None has a link
// before its last name. It fails for links that never end.
func Steps(path string) (steps []string, ok bool) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, false
	}
	at, rest := rootOf(path)
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		steps, rest = append(steps, next), rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return nil, false
		}
		root, names := rootOf(target)
		if rest = append(names, rest...); filepath.IsAbs(target) {
			at = root
		}
	}
	return steps, true
}

func rootOf(path string) (root string, names []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}
