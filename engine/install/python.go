package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// describePython prints whether pip is recent enough to fill another environment, and the interpreter behind any shim:
// pyenv's would try to write to its own folder after pip has run.
const describePython = `import sys
try:
    import pip
    recent = int(pip.__version__.split(".")[0]) >= 23
except ImportError:
    recent = False
sys.stdout.buffer.write(("\n%s %s" % (recent, sys.executable)).encode())`

// installPython makes a virtual environment and fills it from wheels, so that none of a package's code runs.
func (a *Attempt) installPython(ctx context.Context) error {
	p := a.Recipe.Python
	system, own := "python3", filepath.Join(a.Dir, "bin", "python")
	if runtime.GOOS == "windows" {
		system, own = "python", filepath.Join(a.Dir, "Scripts", "python.exe")
	}
	a.Progress("Making a virtual environment")
	described, err := a.Run(ctx, Command{Args: []string{system, "-c", describePython}})
	if err != nil {
		return err
	}
	recentPip, system, _ := strings.Cut(described[strings.LastIndex(described, "\n")+1:], " ")
	// Using the system's pip saves installing one into the environment, and verifying it before every launch.
	venv, program := []string{system, "-m", "venv", "--without-pip", a.Dir}, []string{system, "-m", "pip", "--python", own}
	if recentPip != "True" {
		venv, program = []string{system, "-m", "venv", a.Dir}, []string{own, "-m", "pip"}
	}
	if _, err := a.Run(ctx, Command{Args: venv}); err != nil {
		return err
	}
	pip := func(args ...string) error {
		command := Command{Network: true}
		if p.Index != "" {
			// The recipe's index is then the only one: any other could supply a package of the same name.
			// pip reads no file if this is Python's name for the null device, which on Windows is in lower case.
			command.Env = map[string]string{"PIP_CONFIG_FILE": strings.ToLower(os.DevNull), "PIP_INDEX_URL": p.Index, "PIP_CERT": os.Getenv("PIP_CERT")}
		}
		command.Args = slices.Concat(program, args, []string{"--only-binary=:all:", "--no-input", "--no-cache-dir", "--disable-pip-version-check"})
		if _, err := a.Run(ctx, command); err != nil {
			return TransientError{err}
		}
		return nil
	}
	a.Progress(fmt.Sprintf("Installing %s %s with pip", p.Package, p.Version))
	wheels := filepath.Join(a.tempDir(), "wheel")
	if err := pip("download", p.Package+"=="+p.Version, "--no-deps", "--dest", wheels); err != nil {
		return err
	}
	files, err := os.ReadDir(wheels)
	if err != nil || len(files) != 1 {
		return errors.Join(errors.New("pip did not fetch one wheel"), err)
	}
	wheel := filepath.Join(wheels, files[0].Name())
	sum, err := hashFile(wheel)
	if err != nil {
		return err
	}
	if len(p.SHA256) > 0 && !slices.Contains(p.SHA256, sum) {
		return fmt.Errorf("%s has sha256 %s, which the recipe does not list", files[0].Name(), sum)
	}
	if len(p.Extras) > 0 {
		wheel += "[" + strings.Join(p.Extras, ",") + "]"
	}
	return pip("install", wheel, "--no-user")
}
