package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// Need is a recipe that an MCP on this device refers to.
type Need struct {
	MCP, Name string
	Recipe    *catalog.Install
}

// NeedsOf lists a recipe's installations, by name.
func NeedsOf(mcp string, recipe catalog.Recipe) (needs []Need) {
	for _, name := range slices.Sorted(maps.Keys(recipe.Installs)) {
		needs = append(needs, Need{MCP: mcp, Name: name, Recipe: recipe.Installs[name]})
	}
	return needs
}

// Removal is what a cleanup freed of one installation.
type Removal struct {
	Name    string
	Folders int
	Bytes   int64
	// InUse counts what is no longer needed, and stays because a server runs from it or an attempt is under way.
	InUse int
}

// Retain records all that is needed, in place of what was needed before.
func (c *Coordinator) Retain(needs []Need) error {
	names, err := c.Store.Names()
	byName := map[string][]Need{}
	for _, name := range names {
		byName[name] = nil
	}
	for _, need := range needs {
		if catalog.ValidInstallName(need.Name) && need.Recipe != nil {
			byName[need.Name] = append(byName[need.Name], need)
		}
	}
	for name, needs := range byName {
		if failure := c.update(name, func(r record) error { return r.retain(needs) }); !errors.Is(failure, errNewer) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (r record) retain(needs []Need) error {
	holders := map[string][]string{}
	for _, need := range needs {
		digest := r.add(need.Recipe).Digest
		holders[digest] = append(holders[digest], need.MCP)
	}
	result := errUnchanged
	for _, v := range r.Versions {
		if mcps := slices.Compact(slices.Sorted(slices.Values(holders[v.Digest]))); !slices.Equal(mcps, v.RetainedBy) {
			v.RetainedBy, result = mcps, nil
		}
	}
	// What was only ever offered leaves no trace, so that a gateway cannot fill the disk with offers.
	r.Versions = slices.DeleteFunc(r.Versions, func(v *adapter.InstallVersion) bool {
		return len(v.RetainedBy) == 0 && v.Approval.State == ""
	})
	// The gateway may have gone back to a version that is still here.
	for _, digest := range slices.Sorted(maps.Keys(holders)) {
		if serving := r.serving(digest); serving != nil && result == nil && holders[r.Active] == nil {
			r.activate(serving.Digest)
		}
	}
	return result
}

// Recover ends the attempts whose process died, and removes what they and dead workloads left.
func (c *Coordinator) Recover(ctx context.Context) error {
	names, err := c.Store.Names()
	for _, name := range names {
		if r, err := c.load(name); err == nil && !slices.ContainsFunc(r.Versions, attempted) {
			continue
		}
		unlock, failure := c.Lock.TryLock(workKey(name), false)
		if unlock != nil {
			failure = c.settle(name)
			unlock()
		}
		if !errors.Is(failure, errNewer) {
			err = errors.Join(err, failure)
		}
	}
	return errors.Join(err, c.sweepContainers(ctx))
}

// settle is Recover for one name. The caller holds the work lock.
func (c *Coordinator) settle(name string) error {
	r, err := c.load(name)
	if err != nil {
		return err
	}
	// Files go first, because the disk may be too full to take the record.
	r.interrupt(time.Now())
	if _, err := c.sweep(r); err != nil {
		return err
	}
	return c.update(name, func(r record) error {
		result := errUnchanged
		for _, digest := range r.interrupt(time.Now()) {
			c.emit("attempt", name, digest, slog.String("outcome", "interrupted"))
			result = nil
		}
		return result
	})
}

// Cleanup removes the files that no MCP needs and no server runs from, of one installation or, for "", of all. The
// version before a needed one stays, for a rollback.
func (c *Coordinator) Cleanup(ctx context.Context, only string) ([]Removal, error) {
	names, err := namesIn(c.path("artifacts"), "")
	removals := []Removal{}
	for _, name := range names {
		if only != "" && name != only {
			continue
		}
		removal := Removal{Name: name, InUse: 1}
		unlock, failure := c.Lock.TryLock(workKey(name), false)
		if unlock != nil {
			removal, failure = c.clean(name, false)
			unlock()
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		} else if removal.Folders+removal.InUse > 0 {
			removals = append(removals, removal)
		}
	}
	return removals, errors.Join(err, c.sweepContainers(ctx))
}

// clean forgets the artifacts that are not needed and then removes them, so that a crash leaves only orphans. wanted
// keeps the last two versions even if no MCP has been recorded as needing one. The caller holds the work lock.
func (c *Coordinator) clean(name string, wanted bool) (Removal, error) {
	var after record
	var inUse int
	err := c.update(name, func(r record) error {
		after = r
		result := errUnchanged
		if len(r.interrupt(time.Now())) > 0 {
			result = nil
		}
		for _, v := range r.Versions {
			if v.Artifact.Folder == "" || r.needed(v, wanted || r.retained()) {
				continue
			}
			if c.idle(v.Artifact.Folder) {
				v.Artifact, result = adapter.InstallArtifact{}, nil
			} else {
				inUse++
			}
		}
		return result
	})
	if err != nil {
		return Removal{}, err
	}
	removal, err := c.sweep(after)
	removal.InUse += inUse
	return removal, err
}

func (c *Coordinator) idle(folder string) bool {
	unlock, _ := c.Lock.TryLock(folderKey(folder), false) // In doubt, it is in use.
	if unlock != nil {
		unlock()
	}
	return unlock != nil
}

func (c *Coordinator) orphans(r record) ([]string, error) {
	folders, err := list(c.artifactDir(r.Name, ""))
	return slices.DeleteFunc(folders, func(folder string) bool {
		made, isScratch := strings.CutSuffix(folder, ".scratch")
		return r.refersTo(made) && (!isScratch || slices.ContainsFunc(r.Versions, running))
	}), err
}

// sweep removes the folders that a record does not refer to. The caller holds the work lock.
func (c *Coordinator) sweep(r record) (Removal, error) {
	removal := Removal{Name: r.Name}
	orphans, err := c.orphans(r)
	for _, folder := range orphans {
		unlock, failure := c.Lock.TryLock(folderKey(folder), false)
		if unlock == nil {
			removal.InUse++
			err = cmp.Or(err, failure)
			continue
		}
		_, size := install.Usage(c.artifactDir(r.Name, folder))
		failure = statefile.RemoveTree(c.artifactDir(r.Name, folder))
		unlock()
		if err = cmp.Or(err, failure); failure == nil {
			_ = os.Remove(c.path("locks", folderKey(folder))) // No folder has this name again.
			removal.Folders, removal.Bytes = removal.Folders+1, removal.Bytes+size
		}
	}
	if removal.Folders > 0 {
		c.emit("cleanup", r.Name, r.Active, slog.Int("folders", removal.Folders), slog.Int64("bytes", removal.Bytes))
	}
	return removal, err
}

// Clear removes every installation and approval, for a device that leaves its gateway.
func (c *Coordinator) Clear(ctx context.Context) error {
	names, err := c.Store.Names()
	for _, name := range names {
		err = errors.Join(err, c.Store.Save(adapter.InstallRecord{Format: recordFormat, Name: name}))
	}
	_, failure := c.Cleanup(ctx, "")
	return errors.Join(err, failure)
}
