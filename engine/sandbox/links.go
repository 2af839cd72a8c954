package sandbox

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/realpath"
)

// passesThrough reports whether the way to a path, with its links followed, enters one of some canonical folders.
// Whoever may write there decides where it ends.
func passesThrough(path string, folders []string) bool {
	steps, ok := realpath.Steps(path)
	return !ok || slices.ContainsFunc(steps, func(step string) bool { return withinAny(step, folders) })
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// destinations is canonical for paths that need not exist yet.
func destinations(paths []string) (found []string) {
	for _, path := range paths {
		if steps, ok := realpath.Steps(path); ok && path != "" {
			found = append(found, steps[len(steps)-1])
		}
	}
	return found
}
