package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Locate returns the absolute path of the program that a launch starts. The command "fentaris" is the running binary.
func Locate(launch catalog.Launch) (string, error) {
	command := launch.Command
	switch {
	case command == "fentaris":
		return os.Executable()
	case filepath.Base(command) == command:
		if found := search(command, searchPath(launch)); found != "" {
			return found, nil
		}
		return "", fmt.Errorf("the command %q was not found in PATH (%s): install it, or give its full path", command, searchPath(launch))
	case !filepath.IsAbs(command):
		command = filepath.Join(launch.Cwd, command)
	}
	found, err := exec.LookPath(command)
	if err != nil {
		return "", fmt.Errorf("the command %q is missing or cannot be run", filepath.Base(command))
	}
	return filepath.Abs(found)
}

func searchPath(launch catalog.Launch) string { return cmp.Or(launch.Env["PATH"], os.Getenv("PATH")) }

func search(command, path string) string {
	for _, folder := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(folder, command)); err == nil && filepath.IsAbs(folder) {
			return found
		}
	}
	return ""
}
