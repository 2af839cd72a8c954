package install

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// locationFile holds where a manual output was found, so that a later change to PATH cannot swap it.
func locationFile(output string) string { return fileName(output) + ".location" }

func checkManual(ctx context.Context, job *adapter.InstallJob) error {
	manual := job.Recipe.Manual
	const advice = "follow the instructions that `fentaris edge installation review` shows"
	job.Progress("Checking that it is installed")
	printed, err := job.Run(ctx, adapter.InstallCommand{Args: manual.Check})
	if err != nil {
		return fmt.Errorf("its check did not pass: %s (%w)", advice, err)
	}
	if !strings.Contains(printed, manual.Expect) {
		return printedError{fmt.Errorf("its check did not print %q: %s", manual.Expect, advice), printed}
	}
	for _, output := range slices.Sorted(maps.Keys(job.Recipe.Outputs)) {
		path := job.Recipe.Outputs[output]
		if !filepath.IsAbs(path) {
			path, _ = upstream.LookPath(catalog.Launch{Command: path}) // An empty path fails below.
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("its output %q is missing: %s", output, advice)
		}
		if err := os.WriteFile(filepath.Join(job.Dir, locationFile(output)), []byte(path), 0o600); err != nil {
			return err
		}
	}
	return nil
}
