package install

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/edgeagent/internal/sandbox"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Use is the verified installations of one launch. Cleanup leaves them alone until Release.
type Use struct {
	coordinator *Coordinator
	outputs     map[catalog.Part]string
	dirs        []string
	python      bool
	container   *containerUse

	once     sync.Once
	releases []func()
}

type containerUse struct{ dir, image, program string }

// Acquire verifies every installation of a recipe. Its errors are faults that may be shown to a caller.
func (c *Coordinator) Acquire(ctx context.Context, recipe catalog.Recipe) (*Use, error) {
	use := &Use{coordinator: c, outputs: map[catalog.Part]string{}}
	if err := recipe.CheckInstalls(); err != nil {
		return nil, fault.New(fault.Protocol, "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(recipe.Installs)) {
		if err := c.acquire(ctx, use, name, recipe); err != nil {
			use.Release()
			return nil, err
		}
	}
	return use, nil
}

func (c *Coordinator) acquire(ctx context.Context, use *Use, name string, recipe catalog.Recipe) error {
	status := c.Status(name, recipe.Installs[name])
	r, err := c.load(name)
	v := r.version(status.Serving)
	if status.Next() != "" || err != nil || !usable(v) {
		return fault.New(fault.SetupRequired, "%s.", c.Status(name, recipe.Installs[name]).Next())
	}
	refuse := func(err error) error {
		return fault.New(fault.Workload, "the installation %s was not started: %s: run `fentaris edge installation retry %[1]s`.", name, c.public(err, "")).
			With(fault.Details{Reason: "verification"})
	}
	waiting, cancel := context.WithTimeout(ctx, recordWait)
	defer cancel()
	unlock, err := c.await(waiting, folderKey(v.Artifact.Folder), true, nil)
	if err != nil {
		return refuse(err)
	}
	use.onRelease(unlock)
	if err := c.verify(ctx, name, v); err != nil {
		return refuse(err)
	}
	installed, dir := recipeOf(v), c.artifactDir(name, v.Artifact.Folder)
	if err := c.Check(name, installed); err != nil {
		return refuse(err)
	}
	use.dirs, use.python = append(use.dirs, dir), use.python || installed.Python != nil
	for output, path := range installed.Outputs {
		part := catalog.Part{Install: name, Output: output}
		if installed.Container == nil {
			if path, err = outputPath(installed, dir, output); err != nil {
				return refuse(err)
			}
		} else if recipe.Stdio.Command[0] == part {
			use.container = &containerUse{dir: dir, image: installed.Container.Image, program: path}
		}
		use.outputs[part] = path
	}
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

// Contained reports whether the launch is a container, which its engine confines on every platform.
func (u *Use) Contained() bool { return u.container != nil }

// Confine returns what to start for an expanded launch: its container, or its command in the sandbox.
func (u *Use) Confine(launch catalog.Launch, spec sandbox.Spec) (upstream.Launch, error) {
	if u.container != nil {
		return u.coordinator.contain(u, launch, spec)
	}
	if u.python {
		// Where no sandbox keeps it from doing so, Python would alter its own installation.
		env := map[string]string{"PYTHONDONTWRITEBYTECODE": "1"}
		maps.Copy(env, launch.Env)
		launch.Env = env
	}
	spec.Installed = u.dirs
	wrapped, err := sandbox.Wrap(launch, spec)
	return upstream.Launch{Launch: wrapped}, err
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
