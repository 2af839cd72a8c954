package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

func installCustom(ctx context.Context, job *adapter.InstallJob, sources map[catalog.SourceKind]adapter.InstallSource) error {
	custom := job.Recipe.Custom
	if err := sources[custom.Source()].Fetch(ctx, job); err != nil {
		return err
	}
	for _, step := range custom.Steps {
		job.Progress("Running the step " + step.Name)
		command := adapter.InstallCommand{Args: step.Run, Env: step.Env, Network: step.Network}
		if step.Script != "" {
			command.Args = []string{"sh", "-ec", step.Script}
		}
		if _, err := job.Run(ctx, command); err != nil {
			return fmt.Errorf("the step %q: %w", step.Name, err)
		}
	}
	return nil
}

// fetchGit takes a commit's files through an archive, so that they meet the same checks as any other and no hook,
// filter or submodule comes into play.
func (b builder) fetchGit(ctx context.Context, job *adapter.InstallJob) error {
	source := job.Recipe.Custom.Git
	repository, archive := filepath.Join(tempDir(job), "source.git"), filepath.Join(tempDir(job), "source.tar.gz")
	git := func(args ...string) error {
		_, err := job.Run(ctx, adapter.InstallCommand{
			Args:    append([]string{"git", "-c", "core.autocrlf=false", "-c", "gc.auto=0"}, args...),
			Env:     map[string]string{"GIT_DIR": repository, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http"},
			Network: args[0] == "fetch",
		})
		return err
	}
	job.Progress(fmt.Sprintf("Fetching commit %.12s", source.Commit))
	if err := git("init", "--quiet", "--bare", "--object-format="+map[int]string{40: "sha1", 64: "sha256"}[len(source.Commit)]); err != nil {
		return err
	}
	// Some servers give out only branches and tags.
	if git("fetch", "--quiet", "--depth=1", "--", source.URL, source.Commit) != nil {
		if err := git("fetch", "--quiet", "--", source.URL, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
			return transient{err}
		}
	}
	if git("cat-file", "-e", source.Commit+"^{commit}") != nil {
		return fmt.Errorf("the repository has no commit %s", source.Commit)
	}
	attributes := filepath.Join(repository, "info", "attributes")
	if err := errors.Join(os.MkdirAll(filepath.Dir(attributes), 0o700), os.WriteFile(attributes, []byte("* -export-ignore -export-subst\n"), 0o600)); err != nil {
		return err
	}
	if err := git("archive", "--format=tar.gz", "--output="+archive, source.Commit); err != nil {
		return err
	}
	return unpack(ctx, archive, job.Dir, catalog.FormatTarGz, 0, b.Limits)
}

func writeInline(_ context.Context, job *adapter.InstallJob) error {
	files := job.Recipe.Custom.Inline
	return unpackWith(job.Dir, DefaultLimits, func(u *unpacker) error {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			var mode fs.FileMode
			if strings.HasPrefix(files[name], "#!") {
				mode = 0o755
			}
			if err := u.add(name, mode, int64(len(files[name])), strings.NewReader(files[name])); err != nil {
				return err
			}
		}
		return nil
	})
}

// copyGrant copies a folder's content, or one file under its own name, and measures the copy: the original could
// change between a check and a read.
func (b builder) copyGrant(ctx context.Context, job *adapter.InstallJob) error {
	changed := fmt.Errorf("the source has changed since it was approved: approve it again with `fentaris edge installation approve %s --source PATH`", job.Name)
	source, inside := job.Grant.Path, "."
	info, err := os.Lstat(source)
	if err != nil {
		return changed
	}
	if !info.IsDir() {
		source, inside = filepath.Dir(source), filepath.Base(source)
	}
	from, err := os.OpenRoot(source)
	if err != nil {
		return err
	}
	defer from.Close()
	job.Progress("Copying the source")
	err = unpackWith(job.Dir, b.Limits, func(u *unpacker) error {
		return fs.WalkDir(from.FS(), inside, func(name string, _ fs.DirEntry, err error) error {
			return errors.Join(err, ctx.Err(), u.copy(name, from, name))
		})
	})
	if err != nil {
		return printedError{errors.New("the source could not be copied"), err.Error()} // Its names are the owner's.
	}
	digest, err := measureTree(ctx, filepath.Join(job.Dir, inside), b.Limits)
	if err == nil && digest != job.Grant.Digest {
		return changed
	}
	return err
}

// askResolver runs the owner's own program, which may need the owner's credentials. Its output is still held to the pin.
func (b builder) askResolver(ctx context.Context, job *adapter.InstallJob) error {
	source := job.Recipe.Custom.Resolver
	policy, err := b.Policy()
	if err != nil {
		return err
	}
	program, ok := policy.Resolver(source.Name)
	if !ok {
		return fmt.Errorf("this device has no resolver %q: add it to resolvers in the agent's policy.hcl", source.Name)
	}
	job.Progress("Asking the resolver " + source.Name)
	return b.receive(ctx, job, catalog.Download{SHA256: source.SHA256, Format: source.Format}, func(file io.Writer) error {
		return b.runTrusted(ctx, file, program, source.Reference)
	})
}
