package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Use is the installations of one launch.
type Use struct {
	coordinator *Coordinator
	outputs     map[catalog.Part]string
	versions    map[string]*adapter.InstallVersion
	// dirs and recipes go in pairs.
	dirs      []string
	recipes   []*catalog.Install
	container *containerUse

	verified bool
	once     sync.Once
	releases []func()
}

type containerUse struct{ engine, image, program string }

// Resolve says where a recipe's outputs are, without verifying them. If one of its installations cannot be launched,
// it returns that one's status instead.
func (c *Coordinator) Resolve(mcp string, recipe catalog.Recipe) (*Use, Status) {
	use := &Use{coordinator: c, outputs: map[catalog.Part]string{}, versions: map[string]*adapter.InstallVersion{}}
	for _, need := range NeedsOf(mcp, recipe) {
		r, err := c.load(need.Name)
		if err = cmp.Or(c.Check(need.Name, need.Recipe), recipe.CheckInstalls(), err); err == nil {
			v := r.serving(need.Recipe.Digest())
			if v == nil {
				return nil, r.status(need.Recipe)
			}
			err = use.add(need.Name, v, recipe)
		}
		if err != nil {
			return nil, Status{Name: need.Name, State: adapter.InstallFailed, Reason: c.public(err, "")}
		}
	}
	return use, Status{}
}

func (u *Use) add(name string, v *adapter.InstallVersion, recipe catalog.Recipe) error {
	installed, dir := recipeOf(v), u.coordinator.artifactDir(name, v.Artifact.Folder)
	err := u.coordinator.Check(name, installed) // After a rollback it is another recipe than the one checked so far.
	if err != nil {
		return err
	}
	u.versions[name], u.dirs, u.recipes = v, append(u.dirs, dir), append(u.recipes, installed)
	for output, path := range installed.Outputs {
		part := catalog.Part{Install: name, Output: output}
		if installed.Container == nil {
			path, err = outputPath(installed, dir, output)
		} else if recipe.Stdio.Command[0] == part {
			var engine []byte
			engine, err = os.ReadFile(filepath.Join(dir, engineFile))
			u.container = &containerUse{engine: string(engine), image: installed.Container.Image, program: path}
			path = string(engine) // It is the engine that the policy checks.
		}
		if err != nil {
			return err
		}
		u.outputs[part] = path
	}
	return nil
}

// Fingerprint changes whenever a launch would run other files.
func (u *Use) Fingerprint() (fingerprint string) {
	for _, dir := range u.dirs {
		fingerprint += filepath.Base(dir)
	}
	return fingerprint
}

// Hold verifies the installations, and keeps cleanup from them until Release. Its error may be shown to a caller.
func (u *Use) Hold(ctx context.Context) error {
	c := u.coordinator
	waiting, cancel := context.WithTimeout(ctx, recordWait)
	defer cancel()
	for name, v := range u.versions {
		unlock, err := c.await(waiting, folderKey(v.Artifact.Folder), true, nil)
		if err == nil {
			u.onRelease(unlock)
			err = c.verify(ctx, name, v)
		}
		if err != nil {
			u.Release()
			return fmt.Errorf("the installation %s was not started: %s", name, c.public(err, ""))
		}
	}
	u.verified = true
	return nil
}

// Output returns the path that a reference to an output stands for.
func (u *Use) Output(reference catalog.Part) ([]string, error) {
	path, ok := u.outputs[reference]
	if !ok {
		return nil, fault.New(fault.UnresolvedRuntimeInput, "%s is not a declared output.", reference)
	}
	return []string{path}, nil
}

// IsContainer reports whether a recipe starts a container, which its engine confines on every platform.
func IsContainer(recipe catalog.Recipe) bool {
	return slices.ContainsFunc(NeedsOf("", recipe), func(need Need) bool { return need.Recipe != nil && need.Recipe.Container != nil })
}

// Confine returns what to start for an expanded launch: its container, or its command in the sandbox.
func (u *Use) Confine(launch catalog.Launch, spec sandbox.Spec) (upstream.Launch, error) {
	if !u.verified {
		return upstream.Launch{}, errors.New("the installations have not been verified")
	}
	if u.container != nil {
		return u.coordinator.contain(u, launch, spec)
	}
	for i, dir := range u.dirs {
		install.Expose(u.recipes[i], dir, &launch, &spec)
	}
	wrapped, err := sandbox.Wrap(launch, spec)
	if err == nil {
		u.onRelease(wrapped.Done)
	}
	wrapped.Done = nil // Release stands for it.
	return wrapped, err
}

func (u *Use) onRelease(release func()) { u.releases = append(u.releases, release) }

// Release is called when the workload has ended, or did not start. It may be called again.
func (u *Use) Release() {
	u.once.Do(func() {
		for _, release := range u.releases {
			release()
		}
	})
}
