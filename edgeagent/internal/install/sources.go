package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
)

// copyGrant copies a folder's content, or one file under its own name, and measures the copy: the original could
// change between a check and a read.
func copyGrant(ctx context.Context, attempt *install.Attempt, job *adapter.InstallJob) error {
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
	if err := attempt.Copy(ctx, from, inside); err != nil {
		return printedError{errors.New("the source could not be copied"), err.Error()} // Its names are the owner's.
	}
	digest, err := attempt.Limits.Measure(ctx, filepath.Join(job.Dir, inside))
	if err == nil && digest != job.Grant.Digest {
		return changed
	}
	return err
}

// askResolver runs the owner's own program, which may need the owner's credentials. Its output is still held to the pin.
func (b builder) askResolver(ctx context.Context, attempt *install.Attempt, job *adapter.InstallJob) error {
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
	return attempt.Receive(ctx, catalog.Download{SHA256: source.SHA256, Format: source.Format}, func(file io.Writer) error {
		return b.runTrusted(ctx, file, program, source.Reference)
	})
}
