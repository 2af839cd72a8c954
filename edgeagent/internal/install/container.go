package install

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// engineFile holds the path of the podman or docker that has the image.
const engineFile = "engine"

func (b builder) installContainer(ctx context.Context, job *adapter.InstallJob) error {
	engine, err := upstream.LookPath(catalog.Launch{Command: "podman"})
	if err != nil {
		if engine, err = upstream.LookPath(catalog.Launch{Command: "docker"}); err != nil {
			return errors.New("neither podman nor docker is on the agent's PATH: install one")
		}
	}
	image := job.Recipe.Container.Image
	if b.runTrusted(ctx, nil, engine, "image", "inspect", image) != nil {
		job.Progress("Pulling the image with " + filepath.Base(engine))
		if err := b.runTrusted(ctx, nil, engine, "pull", "--quiet", image); err != nil {
			return install.TransientError{Err: err}
		}
	}
	return os.WriteFile(filepath.Join(job.Dir, engineFile), []byte(engine), 0o600)
}

// contain returns the launch of a container. The engine runs outside the sandbox, so the recipe's variables reach it
// only as a file for the container: never on its command line, and never in its own environment.
func (c *Coordinator) contain(use *Use, launch catalog.Launch, spec sandbox.Spec) (upstream.Launch, error) {
	engine := use.container.engine
	spec, err := sandbox.Prepare(spec)
	if err != nil {
		return upstream.Launch{}, err
	}
	name := "fentaris-" + strings.ToLower(rand.Text()[:16])
	dir := c.path("containers", name)
	args, err := containerArgs(name, filepath.Join(dir, "env"), use.container, launch, spec)
	if err != nil {
		return upstream.Launch{}, err
	}
	var env strings.Builder
	env.WriteString("HOME=" + spec.Home + "\n")
	for _, variable := range slices.Sorted(maps.Keys(launch.Env)) {
		// A line that is not NAME=VALUE would make the engine copy variables from the agent.
		if strings.ContainsAny(variable+launch.Env[variable], "\r\n") || strings.ContainsAny(variable, "=*# \t") || variable == "" {
			return upstream.Launch{}, fmt.Errorf("the variable %q cannot be given to a container: it must be one line", variable)
		}
		env.WriteString(variable + "=" + launch.Env[variable] + "\n")
	}
	unlock, err := c.Lock.TryLock(folderKey(name), true)
	if unlock == nil {
		return upstream.Launch{}, errors.Join(errors.New("the container's name is taken"), err)
	}
	use.onRelease(func() {
		_ = os.RemoveAll(dir) // What is left is swept at the next start.
		unlock()
		_ = os.Remove(c.path("locks", folderKey(name)))
	})
	err = errors.Join(statefile.Write(filepath.Join(dir, engineFile), []byte(engine)), statefile.Write(filepath.Join(dir, "env"), []byte(env.String())))
	return upstream.Launch{
		Launch:  catalog.Launch{Command: engine, Args: args, Env: ownerEnv()},
		Finally: removeContainer(engine, name),
	}, err
}

func isPodman(engine string) bool { return strings.HasPrefix(filepath.Base(engine), "podman") }

func removeContainer(engine, name string) []string {
	if isPodman(engine) {
		return []string{engine, "rm", "--force", "--time=0", name}
	}
	return []string{engine, "rm", "--force", name}
}

func containerArgs(name, envFile string, container *containerUse, launch catalog.Launch, spec sandbox.Spec) ([]string, error) {
	args := []string{
		"run", "--rm", "--interactive", "--name=" + name, "--pull=never", "--log-driver=none", "--env-file=" + envFile,
		"--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only", "--tmpfs=/tmp",
	}
	// The process is the owner, so that it can use the grants and what it writes is the owner's.
	if uid := os.Getuid(); uid >= 0 {
		args = append(args, fmt.Sprintf("--user=%d:%d", uid, os.Getgid()))
		if uid > 0 && isPodman(container.engine) {
			args = append(args, "--userns=keep-id")
		}
	}
	if spec.Declared.NoNetwork {
		args = append(args, "--network=none")
	}
	mounts := map[string]string{}
	for _, path := range slices.Concat(spec.Read, spec.Declared.Read) {
		mounts[path] = "ro"
	}
	for _, path := range slices.Concat(spec.Write, []string{spec.Home}) {
		mounts[path] = "rw"
	}
	if spec.Data != "" {
		mounts[spec.Data] = "rw"
	}
	for _, path := range slices.Sorted(maps.Keys(mounts)) {
		if strings.Contains(path, ":") {
			return nil, errors.New("a path with a colon cannot be mounted into a container")
		}
		args = append(args, "--volume="+path+":"+path+":"+mounts[path])
	}
	if launch.Cwd != "" {
		args = append(args, "--workdir="+launch.Cwd)
	}
	if container.program != "" {
		args = append(args, "--entrypoint="+container.program)
	}
	return slices.Concat(args, []string{container.image}, launch.Args), nil
}

// sweepContainers removes the containers, and their files of variables, that an agent left when it died.
func (c *Coordinator) sweepContainers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	names, err := list(c.path("containers"))
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !c.idle(name) }) {
		if engine, failure := os.ReadFile(c.path("containers", name, engineFile)); failure == nil {
			_ = c.builder.runTrusted(ctx, nil, removeContainer(string(engine), name)...) // Most often it has gone already.
		}
		err = errors.Join(err, os.RemoveAll(c.path("containers", name)))
		_ = os.Remove(c.path("locks", folderKey(name)))
	}
	return err
}
