package cloudsandbox

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
)

// controls reports whether writing at a canonical path could change the gateway's program or its configuration.
func (s *Sandbox) controls(real string, isFile bool) bool {
	program, _ := os.Executable()
	if slices.ContainsFunc([]string{program, s.Watched}, func(path string) bool { return path != "" && leadsThrough(path, real) }) {
		return true
	}
	return s.Watched != "" && liesIn(real, s.Watched) && (!isFile || mayConfigure(real) || isLinkedAsConfiguration(real, s.Watched))
}

// mayConfigure reports whether a configuration could read a file of this name. Any .json may be a package_lock.
func mayConfigure(path string) bool {
	return slices.Contains([]string{".hcl", ".json"}, filepath.Ext(path)) || filepath.Base(path) == config.LockFileName || filepath.Base(path) == statefile.PrivateMark
}

func isLinkedAsConfiguration(real, watched string) (linked bool) {
	root, _ := place(watched) // liesIn has placed it.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || statefile.IsPrivate(path)):
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink && mayConfigure(path) && leadsThrough(path, real):
			linked = true
			return fs.SkipAll
		}
		return nil
	})
	return linked
}

// onPath reports whether writing at a canonical path could put a program on the gateway's PATH.
func onPath(real string, isFile bool) bool {
	return slices.ContainsFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		placed, _ := place(folder) // To a shell, an empty entry is the working folder.
		return leadsThrough(folder, real) || isFile && isSame(placed, filepath.Dir(real))
	})
}

// codeOf returns where a stdio server's code may lie: its program, the files that its arguments spell out, and its sandbox.read.
func codeOf(filler *cloudvalues.Filler) (paths []string) {
	mcp := filler.Catalog.MCPs[filler.MCP]
	stdio := mcp.Recipe.Stdio
	cwd, noCwd := stdio.Cwd.Expand(filler.Resolve)
	addFile := func(path string) {
		if !filepath.IsAbs(path) {
			if noCwd != nil {
				return // It lies in an installation or in path.data, which no grant holds.
			}
			path = filepath.Join(cwd, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	if command, err := stdio.Command.Expand(filler.Resolve); err == nil {
		if filepath.Base(command) == command {
			command, _ = exec.LookPath(command) // The start says what is missing.
		}
		addFile(command)
	}
	for _, arg := range stdio.Args {
		if len(arg) == 1 && arg[0].Text != "" {
			addFile(arg[0].Text)
		}
	}
	if mcp.CloudSandbox {
		paths = append(paths, readPaths(mcp.Recipe.Sandbox)...)
	}
	return paths
}
