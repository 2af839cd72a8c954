package install

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

// OutputPath returns where an output that lies inside its installation is.
func OutputPath(recipe *catalog.Install, dir, output string) string {
	declared := recipe.Outputs[output]
	if runtime.GOOS != "windows" {
		return filepath.Join(dir, declared)
	}
	if program, ok := strings.CutPrefix(declared, "bin/"); ok && recipe.Python != nil {
		declared = "Scripts/" + program
	}
	path := filepath.Join(dir, declared)
	for _, extension := range []string{".exe", ".cmd"} {
		if _, err := os.Stat(path + extension); err == nil {
			return path + extension
		}
	}
	return path
}

// Expose lets a server run from an installation, which it cannot change.
func Expose(recipe *catalog.Install, dir string, launch *catalog.Launch, spec *sandbox.Spec) {
	spec.Installed = append(slices.Clip(spec.Installed), dir)
	if recipe.Python != nil {
		// Where no sandbox keeps it from doing so, Python would alter its own installation.
		env := map[string]string{"PYTHONDONTWRITEBYTECODE": "1"}
		maps.Copy(env, launch.Env)
		launch.Env = env
	}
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
		resolved, err := filepath.EvalSymlinks(OutputPath(recipe, root, output))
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
