package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func (a *Attempt) installCustom(ctx context.Context) error {
	custom := a.Recipe.Custom
	if err := a.fetchSource(ctx); err != nil {
		return err
	}
	for _, step := range custom.Steps {
		a.Progress("Running the step " + step.Name)
		command := Command{Args: step.Run, Env: step.Env, Network: step.Network}
		if step.Script != "" {
			command.Args = []string{"sh", "-ec", step.Script}
		}
		if _, err := a.Run(ctx, command); err != nil {
			return fmt.Errorf("the step %q: %w", step.Name, err)
		}
	}
	return nil
}

func (a *Attempt) fetchSource(ctx context.Context) error {
	switch source := a.Recipe.Custom.Source(); {
	case a.Fetch != nil:
		return a.Fetch(ctx)
	case source == catalog.SourceGit:
		return a.fetchGit(ctx)
	case source == catalog.SourceArchive:
		return a.fetch(ctx, *a.Recipe.Custom.Archive)
	case source == catalog.SourceInline:
		return a.writeInline()
	default:
		return fmt.Errorf("the source %q cannot be fetched here", source)
	}
}

// fetchGit takes a commit's files through an archive, so that they meet the same checks as any other and no hook,
// filter or submodule comes into play.
func (a *Attempt) fetchGit(ctx context.Context) error {
	source := a.Recipe.Custom.Git
	repository, archive := filepath.Join(a.tempDir(), "source.git"), filepath.Join(a.tempDir(), "source.tar.gz")
	git := func(args ...string) error {
		_, err := a.Run(ctx, Command{
			Args:    append([]string{"git", "-c", "core.autocrlf=false", "-c", "gc.auto=0"}, args...),
			Env:     map[string]string{"GIT_DIR": repository, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http"},
			Network: args[0] == "fetch",
		})
		return err
	}
	a.Progress(fmt.Sprintf("Fetching commit %.12s", source.Commit))
	if err := git("init", "--quiet", "--bare", "--object-format="+map[int]string{40: "sha1", 64: "sha256"}[len(source.Commit)]); err != nil {
		return err
	}
	// Some servers give out only branches and tags.
	if git("fetch", "--quiet", "--depth=1", "--", source.URL, source.Commit) != nil {
		if err := git("fetch", "--quiet", "--", source.URL, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
			return TransientError{err}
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
	return unpack(ctx, archive, a.Dir, catalog.FormatTarGz, 0, a.Limits)
}

func (a *Attempt) writeInline() error {
	files := a.Recipe.Custom.Inline
	return unpackWith(a.Dir, DefaultLimits(), func(u *unpacker) error {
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

// Copy copies an entry of a folder, or with "." all of it, under the checks that an archive meets.
func (a *Attempt) Copy(ctx context.Context, from *os.Root, entry string) error {
	return unpackWith(a.Dir, a.Limits, func(u *unpacker) error {
		return fs.WalkDir(from.FS(), entry, func(name string, _ fs.DirEntry, err error) error {
			return errors.Join(err, ctx.Err(), u.copy(name, from, name))
		})
	})
}
