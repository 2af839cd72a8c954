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
