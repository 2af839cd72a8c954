package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// verify measures an artifact again. One that has changed is marked, and is not launched until it is installed afresh.
func (c *Coordinator) verify(ctx context.Context, name string, v *adapter.InstallVersion) error {
	recipe := recipeOf(v)
	if recipe == nil {
		return errNewer
	}
	measurement, err := c.Verifier.Measure(ctx, recipe, c.artifactDir(name, v.Artifact.Folder))
	if err == nil && measurement == v.Artifact.Measurement {
		return nil
	}
	failure := errors.New("its files were altered after it was installed")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// It could not be measured, which may pass: the launch is refused, and the next one tries again.
		return fmt.Errorf("it could not be verified: %s", c.public(err, ""))
	}
	c.emit("verification", name, v.Digest, outcome(failure), slog.String("reason", failure.Error()))
	_ = c.update(name, func(r record) error { // Unmarked, it is measured and refused again.
		if artifact := &r.version(v.Digest).Artifact; artifact.Folder == v.Artifact.Folder {
			artifact.Fault = failure.Error()
		}
		return nil
	})
	return failure
}

// contentVerifier hashes every file of an installation, since a server's code is mostly not in its outputs.
type contentVerifier struct{ limits *Limits }

func (v contentVerifier) Measure(ctx context.Context, recipe *catalog.Install, dir string) (string, error) {
	measurement, err := measureTree(ctx, dir, *v.limits)
	if err != nil || recipe.Manual == nil {
		return measurement, err
	}
	for _, output := range slices.Sorted(maps.Keys(recipe.Outputs)) {
		path, err := outputPath(recipe, dir, output)
		if err != nil {
			return "", err
		}
		sum, err := hashFile(path)
		if err != nil {
			return "", err
		}
		measurement += " " + sum
	}
	return measurement, nil
}

// measureTree digests the names, kinds, contents and link targets below a folder, or one file.
func measureTree(ctx context.Context, root string, limits Limits) (string, error) {
	type entry struct{ name, content string }
	var entries []*entry
	var size int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	err := filepath.WalkDir(root, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		e := &entry{name: fmt.Sprintf("%q %v", filepath.ToSlash(path[len(root):]), info.Mode().Type())}
		entries = append(entries, e)
		switch {
		case info.Mode().IsRegular():
			size += info.Size()
			e.name += fmt.Sprint(info.Mode()&0o100 != 0)
			group.Go(func() (err error) {
				e.content, err = hashFile(path)
				return err
			})
		case info.Mode()&fs.ModeSymlink != 0:
			e.content, err = os.Readlink(path)
		}
		return errors.Join(err, ctx.Err(), limits.admit(len(entries), size))
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(hash, "%s %q\n", e.name, e.content)
	}
	return "sha256:" + hex.EncodeToString(hash.Sum(nil)), nil
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer[:]) // The wrapper hides WriteTo, which would allocate.
	return hex.EncodeToString(hash.Sum(nil)), err
}

// usage counts what is below a folder that may be changing.
func usage(dir string) (files int, size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if files++; err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return files, size
}

func (l Limits) admit(files int, size int64) error {
	switch {
	case files > l.Files:
		return fmt.Errorf("it has more than the limit of %d files", l.Files)
	case size > l.InstalledBytes:
		return fmt.Errorf("it is larger than the limit of %d MiB", l.InstalledBytes>>20)
	}
	return nil
}

// outputPath returns where an output of anything but a container is.
func outputPath(recipe *catalog.Install, dir, output string) (string, error) {
	if recipe.Manual != nil {
		located, err := os.ReadFile(filepath.Join(dir, locationFile(output)))
		return string(located), err
	}
	declared := recipe.Outputs[output]
	if runtime.GOOS != "windows" {
		return filepath.Join(dir, declared), nil
	}
	if program, ok := strings.CutPrefix(declared, "bin/"); ok && recipe.Python != nil {
		declared = "Scripts/" + program
	}
	path := filepath.Join(dir, declared)
	for _, extension := range []string{".exe", ".cmd"} {
		if _, err := os.Stat(path + extension); err == nil {
			return path + extension, nil
		}
	}
	return path, nil
}

// finishOutputs checks that each output was made and lies inside the installation, and lets those that are files run.
func finishOutputs(recipe *catalog.Install, dir string) error {
	if recipe.Container != nil || recipe.Manual != nil {
		return nil
	}
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	for _, output := range slices.Sorted(maps.Keys(recipe.Outputs)) {
		path, _ := outputPath(recipe, root, output) // Only a manual output can fail.
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return fmt.Errorf("its output %q was not made: there is no %s", output, recipe.Outputs[output])
		}
		if !strings.HasPrefix(resolved, root+string(filepath.Separator)) {
			if recipe.Python != nil && strings.HasPrefix(recipe.Outputs[output], "bin/python") {
				continue // A virtual environment links to the Python that made it.
			}
			return fmt.Errorf("its output %q is a link that points outside the installation", output)
		}
		if info, err := os.Stat(resolved); err != nil {
			return err
		} else if err := os.Chmod(resolved, info.Mode().Perm()|0o500); err != nil {
			return err
		}
	}
	return nil
}
