package config

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// GitCommit returns the commit that the folder is checked out at, with "-dirty" if its configuration differs from
// that commit. It is empty when there is no Git, or the folder is in no repository.
func GitCommit(ctx context.Context, dir string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	commit, err := git(ctx, dir, nil, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return ""
	}
	status := []string{"status", "--porcelain", "--untracked-files=all", "--", "*.hcl", LockFileName}
	if sources, err := Read(dir, Options{}); err == nil {
		for name := range sources.Attachments {
			status = append(status, ":(literal)"+name)
		}
	}
	if changed, err := git(ctx, dir, nil, status...); err != nil || changed != "" {
		return commit + "-dirty"
	}
	return commit
}

// ReadAt is Read for the folder as a Git revision has it. A variables file comes from that revision too, if it is
// there. When the revision does not have the folder, the sources hold no file.
func ReadAt(ctx context.Context, dir, revision string, options Options) (*Sources, error) {
	top, err := git(ctx, dir, nil, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("find the Git repository of %s: %w", dir, err)
	}
	commit, err := git(ctx, dir, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return nil, fmt.Errorf("Git knows no commit %q here: check the name, and in a shallow clone fetch it first", revision)
	}
	scratch, err := os.MkdirTemp("", "fentaris-base-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	copied := filepath.Join(scratch, "tree")
	if err := os.Mkdir(copied, 0o700); err != nil {
		return nil, err
	}
	if tree, err := git(ctx, dir, nil, "rev-parse", "--verify", "--quiet", commit+":./"); err == nil {
		// An index of its own leaves the user's index and work tree alone.
		env := []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index"), "GIT_LFS_SKIP_SMUDGE=1"}
		if _, err = git(ctx, top, env, "read-tree", "--no-sparse-checkout", tree); err == nil {
			_, err = git(ctx, top, env, "checkout-index", "--all", "--prefix="+copied+"/")
		}
		if err != nil {
			return nil, fmt.Errorf("read %s at %s: %w", dir, revision, err)
		}
	}
	sources, err := Read(copied, options)
	if err != nil {
		return nil, err
	}
	for i, file := range slices.Backward(options.VarFiles) {
		folder, name := filepath.Dir(file), "./"+filepath.Base(file)
		if text, err := git(ctx, folder, nil, "cat-file", "--filters", commit+":"+name); err == nil {
			sources.VarFiles[i].Text = normalise(text + "\n")
		} else if _, err := git(ctx, folder, nil, "ls-files", "--error-unmatch", "--", name); err == nil {
			sources.VarFiles = slices.Delete(sources.VarFiles, i, i+1) // It was added since.
		}
	}
	return sources, nil
}

func git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	// Without these, `git status` takes the lock that the watcher waits for, and may start a program.
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-c", "core.fsmonitor=false", "-C", dir}, args...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return strings.TrimRight(string(out), "\r\n"), nil
}
