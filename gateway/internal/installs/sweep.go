package installs

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// sweepGap is the least time between two sweeps.
const sweepGap = 100 * time.Millisecond

var errStopping = errors.New("the gateway is stopping. Try again")

// open reads the folder in the gateway's slot, once.
func (i *Installs) open() error {
	slot, err := i.Sandbox.Slot()
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.ctx.Err() != nil:
		return errStopping
	case err != nil || i.dir != "":
		return err
	}
	i.dir = filepath.Join(slot, "installs")
	leftovers := i.load()
	i.running.Go(func() { i.discard(leftovers) })
	i.due.Raise()
	return nil
}

// load takes up each folder that has a record, and returns all else that is there.
func (i *Installs) load() (leftovers []string) {
	entries, _ := os.ReadDir(i.dir) // There may be none. If it cannot be read, the first build says why.
	kept := map[string]bool{}
	for _, entry := range entries {
		path := filepath.Join(i.dir, entry.Name())
		dir, isRecord := strings.CutSuffix(path, recordSuffix)
		if !isRecord {
			continue
		}
		r, err := statefile.Load[record](path)
		info, _ := entry.Info()
		if err == nil && info != nil && r.Measurement != "" && i.versions[r.Digest] == nil {
			t := newTree(dir, r, info.ModTime())
			i.versions[r.Digest], i.trees[t], kept[dir], kept[path] = &version{tree: t}, true, true, true
		}
	}
	for _, entry := range entries {
		if path := filepath.Join(i.dir, entry.Name()); !kept[path] {
			leftovers = append(leftovers, path)
		}
	}
	return leftovers
}

func (i *Installs) discard(paths []string) {
	for _, path := range paths {
		if err := statefile.RemoveTree(path); err != nil {
			i.Observer.Log.Warn("an installation's files could not be removed", "error", err.Error())
		}
	}
}

// sweep removes the folders that no server runs from and none will. A record goes before its folder, so a crash leaves
// only what the next start removes.
func (i *Installs) sweep() {
	i.mu.Lock()
	idle := len(i.versions)+len(i.trees) == 0
	i.mu.Unlock()
	if idle {
		return
	}
	for _, t := range i.unneeded(neededBy(i.Current())) {
		t.forget()
		_, size := install.Usage(t.dir)
		i.discard([]string{t.dir})
		i.emit(t.Name, t.Digest, "cleanup", slog.Int("folders", 1), slog.Int64("bytes", size))
	}
}

// needs holds the installations that the cloud may be asked for.
type needs struct{ names, digests map[string]bool }

func neededBy(cat *catalog.Catalog) needs {
	n := needs{map[string]bool{}, map[string]bool{}}
	for _, mcp := range cat.MCPs {
		for name, recipe := range mcp.Recipe.Installs {
			if mcp.CloudSandbox && !n.names[name] {
				n.names[name], n.digests[recipe.Digest()] = true, true
			}
		}
	}
	return n
}

// unneeded takes trees out of use, and ends the builds that no one wants. Of each installation that is still needed, the
// earlier version that was used last stays, so that a rollback fetches nothing.
func (i *Installs) unneeded(needed needs) (trees []*tree) {
	i.mu.Lock()
	defer i.mu.Unlock()
	previous := map[string]*tree{}
	for digest, v := range i.versions {
		if t := v.tree; t != nil && !needed.digests[digest] && needed.names[t.Name] && (previous[t.Name] == nil || t.used.After(previous[t.Name].used)) {
			previous[t.Name] = t
		}
	}
	for digest, v := range i.versions {
		switch {
		case needed.digests[digest] || v.waiting > 0:
		case v.build != nil:
			v.build.cancel()
		case v.tree == nil || v.tree.holders == 0 && previous[v.tree.Name] != v.tree:
			delete(i.versions, digest)
		}
	}
	for t := range i.trees {
		if v := i.versions[t.Digest]; t.holders == 0 && (v == nil || v.tree != t) {
			delete(i.trees, t)
			trees = append(trees, t)
		}
	}
	return trees
}
