// Package sandbox confines a process, on a device or in the cloud, to the system, its own program, a private home and
// what it was granted, and says how much of that the operating system enforces.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// Spec is what a process may touch, besides the system and its own program.
type Spec struct {
	// Read and Write are grants. Their paths are canonical: one that has come to pass through a link is refused.
	Read, Write []string
	// Declared is a recipe's sandbox block. What is missing of its Read is skipped. An entry that starts with "~/" is in
	// the owner's home, and is linked into Home, where the process will look for it.
	Declared catalog.Sandbox
	// Installed lists folders that the process may read and run from. They may lie in a hidden folder.
	Installed []string
	// Home and Temp are private and writable, and are made if missing. They may lie in a hidden folder, as may Work,
	// the folder that an installation's step builds in.
	Home, Temp, Work string
	// Data, if set, is one more folder like Home.
	Data string
	// Hidden lists folders and files that stay out of reach, such as the agent's state, also if they are made later. No grant may hold one or lie in one.
	Hidden []string
	// Withheld lists files that stay out of reach unless they are granted, though they lie in the system or a toolchain.
	Withheld []string

	// Visited, if set, hears of each connection or request that Declared's hosts allow or refuse, and must not block.
	// Redactor keeps secrets out of what it is told.
	Visited  func(Visit)
	Redactor *redact.Redactor
}

// Visit is one try at a host.
type Visit struct {
	// Host is written as in a sandbox block.
	Host    string
	Allowed bool
}

// private lists the folders that are the process's own.
func (s Spec) private() []string {
	return slices.DeleteFunc([]string{s.Home, s.Temp, s.Work, s.Data}, func(folder string) bool { return folder == "" })
}

// Prepare makes the private folders, checks the grants, and returns the spec with every path canonical. It is the part
// of Wrap that a container needs too.
func Prepare(spec Spec) (Spec, error) {
	if spec.Home == "" || spec.Temp == "" {
		return Spec{}, errors.New("a sandbox needs a home and a temporary folder")
	}
	for _, folder := range []string{spec.Home, spec.Temp, spec.Data} {
		if folder == "" {
			continue
		}
		// The last process may have changed the mode.
		if err := cmp.Or(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
			return Spec{}, fmt.Errorf("make the server's private folder: %w", err)
		}
	}
	spec.Hidden = destinations(spec.Hidden)
	declared, err := linkDeclared(spec)
	if err != nil {
		return Spec{}, err
	}
	spec.Declared.Read = declared
	for _, granted := range slices.Concat(spec.Read, spec.Write, declared) {
		if slices.ContainsFunc(spec.Hidden, func(hidden string) bool { return within(hidden, granted) || within(granted, hidden) }) {
			return Spec{}, fault.New(fault.Grant, "a granted path holds the agent's state folder, or lies in it: grant a narrower folder.")
		}
	}
	for _, granted := range slices.Concat(spec.Read, spec.Write) {
		if !slices.Equal(canonical(granted), []string{granted}) {
			return Spec{}, fault.New(fault.Grant, "a granted path is gone or has become a link: run `fentaris edge setup` again.")
		}
	}
	return spec, nil
}

func privateFolders(spec Spec) map[string]string {
	env := map[string]string{"HOME": spec.Home, "TMPDIR": spec.Temp}
	if runtime.GOOS == "windows" {
		env["USERPROFILE"], env["TEMP"], env["TMP"] = spec.Home, spec.Temp, spec.Temp
		return env
	}
	for name, folder := range map[string]string{"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share", "STATE": ".local/state"} {
		env["XDG_"+name+"_HOME"] = filepath.Join(spec.Home, folder)
	}
	if spec.Declared.NoNetwork {
		env["npm_config_offline"] = "true" // npx would otherwise retry for minutes.
	}
	return env
}

// linkDeclared returns the canonical paths of what the recipe declares.
func linkDeclared(spec Spec) ([]string, error) {
	// The process owns its home and may have planted links there, so every change goes through a Root.
	home, err := os.OpenRoot(spec.Home)
	if err != nil {
		return nil, fmt.Errorf("open the server's private folder: %w", err)
	}
	defer home.Close()
	var paths []string
	writable := slices.Concat(spec.Write, canonical(spec.private()...))
	for _, declared := range spec.Declared.Read {
		relative, inHome := strings.CutPrefix(declared, "~/")
		if inHome || declared == "~" {
			owner, err := os.UserHomeDir()
			if err != nil {
				return nil, fmt.Errorf("find %s: %w", declared, err)
			}
			declared = filepath.Join(owner, declared[1:])
		}
		found := canonical(declared)
		if len(found) > 0 && !withinAny(found[0], slices.Concat(writable, spec.Read)) && passesThrough(declared, writable) {
			return nil, fault.New(fault.Grant, "a path in the recipe's sandbox.read leads, by a link, out of a folder that the server may write: remove that link.")
		}
		paths = append(paths, found...)
		if relative = filepath.Clean(relative); inHome && len(found) > 0 && home.MkdirAll(filepath.Dir(relative), 0o700) == nil {
			_ = home.Symlink(declared, relative) // What the process has put there stays.
		}
	}
	return paths, nil
}

// canonical returns those of the paths that exist, absolute and with no link in them.
func canonical(paths ...string) []string {
	var found []string
	for _, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
				found = append(found, resolved)
			}
		}
	}
	return found
}

func within(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}
