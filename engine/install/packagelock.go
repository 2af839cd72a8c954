package install

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/internal/npmtree"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// installLocked has npm fetch the lock's archives and decide nothing. Who depends on whom, and what programs a package
// has, is then read from those archives: whoever wrote the recipe is not believed.
func (a *Attempt) installLocked(ctx context.Context) error {
	p := a.Recipe.NodePackage
	packages, err := a.forThisPlatform(ctx, p.Lock.Packages)
	if err != nil {
		return err
	}
	a.Progress(fmt.Sprintf("Installing %s@%s with npm, from its lock", p.Package, p.Version))
	lock := lockFor(packages)
	manifest, lockPath := filepath.Join(a.Dir, "package.json"), filepath.Join(a.Dir, "package-lock.json")
	if err := errors.Join(statefile.Save(manifest, lock.Packages[""]), statefile.Save(lockPath, lock)); err != nil {
		return err
	}
	if err := a.runNpm(ctx, "fetched", "ci", "--ignore-scripts", "--package-lock=true"); err != nil {
		if output := a.Output(); strings.Contains(output, "EINTEGRITY") {
			return errors.New("a package from the registry does not have the integrity that the lock pins")
		}
		return TransientError{err}
	}
	if err := holdToManifests(a.Dir, p.Package, packages); err != nil {
		return err
	}
	// Without its locks npm reads each package's own manifest.
	err = errors.Join(
		statefile.Save(manifest, lockedPackage{Name: lock.Packages[""].Name, Dependencies: map[string]string{p.Package: p.Version}}),
		statefile.Remove(lockPath), statefile.Remove(filepath.Join(a.Dir, "node_modules", ".package-lock.json")))
	if err != nil {
		return err
	}
	if !p.Scripts {
		return a.runNpm(ctx, "fetched", "rebuild", "--ignore-scripts", "--offline")
	}
	a.Progress("Running the package's scripts")
	return a.runScripts(ctx)
}

// forThisPlatform leaves out the optional packages of other platforms. npm is not left to, because it also passes over an
// optional package whose bytes are wrong.
func (a *Attempt) forThisPlatform(ctx context.Context, all map[string]catalog.PinnedPackage) (map[string]catalog.PinnedPackage, error) {
	var system, cpu string
	kept := map[string]catalog.PinnedPackage{}
	for _, place := range slices.Sorted(maps.Keys(all)) { // A package comes before those inside it.
		p := all[place]
		if len(p.OS)+len(p.CPU) > 0 && system == "" {
			// Node may be built for another processor than this program is.
			printed, err := a.Run(ctx, Command{Args: []string{"node", "-p", "['runs-on', process.platform, process.arch].join(' ')"}})
			if err != nil {
				return nil, err
			}
			_, printed, _ = strings.Cut(printed, "runs-on ")
			if n, _ := fmt.Sscan(printed, &system, &cpu); n != 2 {
				return nil, errors.New("node did not say what platform it runs on")
			}
		}
		parent, _ := npmtree.Split(place)
		if _, inside := kept[parent]; (inside || parent == "") && admits(p.OS, system) && admits(p.CPU, cpu) {
			kept[place] = p
		} else if !p.Optional {
			return nil, fmt.Errorf("it needs %s, which is not made for %s on %s", place, system, cpu)
		}
	}
	return kept, nil
}

// admits reads a list of npm's, in which "!name" excludes one.
func admits(list []string, name string) bool {
	namesSome := slices.ContainsFunc(list, func(item string) bool { return !strings.HasPrefix(item, "!") })
	return !slices.Contains(list, "!"+name) && (!namesSome || slices.Contains(list, name) || slices.Contains(list, "any"))
}

// lockFor returns a lock file in which each package needs exactly those that lie inside it. With no address in it, npm
// asks the registry that it is set to use.
func lockFor(packages map[string]catalog.PinnedPackage) lockFile {
	lock := lockFile{Version: 3, Packages: map[string]lockedPackage{"": {Name: "installation", Dependencies: map[string]string{}}}}
	for _, place := range slices.Sorted(maps.Keys(packages)) {
		p := packages[place]
		lock.Packages[place] = lockedPackage{Name: p.Name, Version: p.Version, Integrity: p.Integrity, Dependencies: map[string]string{}}
		parent, name := npmtree.Split(place)
		if lock.Packages[parent].Dependencies[name] = p.Version; p.Name != "" {
			lock.Packages[parent].Dependencies[name] = "npm:" + p.Name + "@" + p.Version
		}
	}
	return lock
}

// holdToManifests refuses a tree that lacks a dependency, or holds a package that the named one does not lead to: a lock
// must not bring in what its owner never allowed. An optional one of those served another platform, and is removed.
func holdToManifests(dir, name string, packages map[string]catalog.PinnedPackage) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	read := map[string]*npmtree.Package{}
	at := func(place string) *npmtree.Package {
		if _, known := read[place]; !known {
			read[place] = readPackage(root.FS(), place, packages)
		}
		return read[place]
	}
	reached, err := npmtree.Walk(name, at)
	if err != nil {
		return fmt.Errorf("the lock does not fit its packages: %w", err)
	}
	for _, place := range slices.Backward(slices.Sorted(maps.Keys(packages))) {
		switch _, ok := reached[place]; {
		case at(place) == nil:
			return fmt.Errorf("npm did not install %s", place)
		case ok:
		case !packages[place].Optional:
			return fmt.Errorf("the lock holds %s, on which %s does not depend", place, name)
		default:
			if err := root.RemoveAll(place); err != nil {
				return err
			}
		}
	}
	return nil
}

func readPackage(tree fs.FS, place string, packages map[string]catalog.PinnedPackage) *npmtree.Package {
	text, err := fs.ReadFile(tree, place+"/package.json")
	if err != nil {
		return nil
	}
	found := &npmtree.Package{}
	_ = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &found.Manifest) // Like npm, it passes over a member of the wrong type.
	if pinned, ok := packages[place]; ok {
		_, name := npmtree.Split(place)
		found.Name = cmp.Or(pinned.Name, name)
	}
	return found
}
