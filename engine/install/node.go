package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// allScripts has npm run every package's scripts. From version 12 it otherwise skips them, and reports success. Versions
// that do not know the last flag ignore it.
var allScripts = []string{"--ignore-scripts=false", "--foreground-scripts", "--dangerously-allow-all-scripts=true"}

// installNodePackage fetches and runs nothing. Scripts, where declared, run once the integrity is checked.
func (a *Attempt) installNodePackage(ctx context.Context) error {
	p := a.Recipe.NodePackage
	if p.Lock != nil {
		return a.installLocked(ctx)
	}
	if err := os.WriteFile(filepath.Join(a.Dir, "package.json"), []byte(`{"name":"installation","private":true}`), 0o644); err != nil {
		return err
	}
	a.Progress(fmt.Sprintf("Installing %s@%s with npm", p.Package, p.Version))
	// npm 10 prepares a dependency from Git in spite of --ignore-scripts, so it gets a shell that does nothing.
	err := a.runNpm(ctx, "fetched", "install", p.Package+"@"+p.Version, "--ignore-scripts", "--script-shell=true",
		"--save", "--save-exact", "--package-lock=true", "--lockfile-version=3")
	if err != nil {
		return TransientError{err}
	}
	lock, err := statefile.Load[lockFile](filepath.Join(a.Dir, "package-lock.json"))
	if err != nil {
		return err
	}
	if err := lock.check(p); err != nil || !p.Scripts {
		return err
	}
	a.Progress("Running the package's scripts")
	if lock.usesGit() {
		// Such a dependency is prepared only while it is fetched, and the first cache holds it unprepared.
		return a.runNpm(ctx, "prepared", append([]string{"ci"}, allScripts...)...)
	}
	return a.runScripts(ctx)
}

func (a *Attempt) runNpm(ctx context.Context, cache string, args ...string) error {
	command := Command{Network: true, Args: slices.Concat([]string{"npm"}, args, []string{
		"--prefix=.", "--global=false", "--bin-links=true", "--no-audit", "--no-fund", "--no-update-notifier",
		"--cache=" + filepath.Join(a.tempDir(), cache), "--logs-max=0",
	})}
	if p := a.Recipe.NodePackage; p.Registry != "" {
		command.Env = map[string]string{"npm_config_registry": p.Registry}
		if scope, _, scoped := strings.Cut(p.Package, "/"); scoped {
			command.Env["npm_config_"+scope+":registry"] = p.Registry
		}
	}
	_, err := a.Run(ctx, command)
	return err
}

// runScripts does not take npm's word: it adds a package of its own for the while, whose script leaves a mark.
func (a *Attempt) runScripts(ctx context.Context) error {
	const manifest = `{"name":"fentaris-script-check","version":"1.0.0","scripts":{"postinstall":"echo yes > ran"}}`
	check := filepath.Join("node_modules", "fentaris-script-check")
	root, err := os.OpenRoot(a.Dir) // The scripts may leave links.
	if err != nil {
		return err
	}
	defer root.Close()
	if err := errors.Join(root.Mkdir(check, 0o700), root.WriteFile(filepath.Join(check, "package.json"), []byte(manifest), 0o600)); err != nil {
		return err
	}
	if err := a.runNpm(ctx, "fetched", append([]string{"rebuild"}, allScripts...)...); err != nil {
		return err
	}
	if _, err := root.Stat(filepath.Join(check, "ran")); err != nil {
		return errors.New("this machine's npm did not run the scripts: put npm 10, 11 or 12 first on the PATH that Fentaris runs with")
	}
	return root.RemoveAll(check)
}

// lockFile says what npm is to fetch, or has fetched. It checks each integrity against the bytes.
type lockFile struct {
	Version  int                      `json:"lockfileVersion"`
	Packages map[string]lockedPackage `json:"packages"`
}

type lockedPackage struct {
	Name         string            `json:"name,omitzero"`
	Version      string            `json:"version,omitzero"`
	Resolved     string            `json:"resolved,omitzero"`
	Integrity    string            `json:"integrity,omitzero"`
	Dependencies map[string]string `json:"dependencies,omitempty"`
}

// check compares the pin.
func (l lockFile) check(p *catalog.NodePackage) error {
	switch fetched := l.Packages["node_modules/"+p.Package]; {
	case fetched.Version != p.Version:
		return fmt.Errorf("npm installed version %q, and the recipe pins %s", fetched.Version, p.Version)
	case fetched.Integrity == "":
		return errors.New("the registry gives no integrity for the package")
	case p.Integrity != "" && fetched.Integrity != p.Integrity:
		return fmt.Errorf("the package has integrity %s, and the recipe pins %s", fetched.Integrity, p.Integrity)
	}
	return nil
}

func (l lockFile) usesGit() bool {
	for _, fetched := range l.Packages {
		if strings.HasPrefix(fetched.Resolved, "git") {
			return true
		}
	}
	return false
}
