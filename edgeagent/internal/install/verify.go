package install

import (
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
	"slices"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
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
	c.emit("verification", name, v.Digest, failed, slog.String("reason", failure.Error()))
	_ = c.update(name, func(r record) error { // Unmarked, it is measured and refused again.
		if artifact := &r.version(v.Digest).Artifact; artifact.Folder == v.Artifact.Folder {
			artifact.Fault = failure.Error()
		}
		return nil
	})
	return failure
}

// contentVerifier hashes every file of an installation, since a server's code is mostly not in its outputs.
type contentVerifier struct{ limits *install.Limits }

func (v contentVerifier) Measure(ctx context.Context, recipe *catalog.Install, dir string) (string, error) {
	measurement, err := v.limits.Measure(ctx, dir)
	if err != nil || recipe.Manual == nil {
		return measurement, err
	}
	for _, output := range slices.Sorted(maps.Keys(recipe.Outputs)) {
		path, err := outputPath(recipe, dir, output)
		if err != nil {
			return "", err
		}
		sum, err := sha256Of(path)
		if err != nil {
			return "", err
		}
		measurement += " " + sum
	}
	return measurement, nil
}

func sha256Of(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// outputPath returns where an output of anything but a container is.
func outputPath(recipe *catalog.Install, dir, output string) (string, error) {
	if recipe.Manual == nil {
		return install.OutputPath(recipe, dir, output), nil
	}
	located, err := os.ReadFile(filepath.Join(dir, locationFile(output)))
	return string(located), err
}
