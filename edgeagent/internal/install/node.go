package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/statefile"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

var (
	certificateSetting = regexp.MustCompile(`(?m)(?:^|:)[\s\x{FEFF}]*(?:cafile|certfile|keyfile|cert|client-cert)\s*=\s*"?([^"\r\n]+)`)
	variableReference  = regexp.MustCompile(`\$\{(\w+)\??\}`)
)

// installNodePackage fetches with the owner's npm settings and runs nothing. Scripts, where declared, run afterwards:
// once the integrity is checked, and without those settings, which may hold tokens.
func installNodePackage(ctx context.Context, job *adapter.InstallJob) error {
	p := job.Recipe.NodePackage
	if err := os.WriteFile(filepath.Join(job.Dir, "package.json"), []byte(`{"name":"installation","private":true}`), 0o644); err != nil {
		return err
	}
	npm := func(args ...string) []string {
		return append(append([]string{"npm"}, args...), "--prefix=.", "--global=false", "--bin-links=true", "--no-audit", "--no-fund",
			"--no-update-notifier", "--cache="+filepath.Join(tempDir(job), "npm"), "--logs-max=0")
	}
	command := npmSettings()
	command.Args = npm("install", p.Package+"@"+p.Version, "--ignore-scripts", "--save", "--save-exact", "--package-lock=true", "--lockfile-version=3")
	if p.Registry != "" {
		command.Args = append(command.Args, "--registry="+p.Registry)
		if scope, _, scoped := strings.Cut(p.Package, "/"); scoped {
			command.Args = append(command.Args, "--"+scope+":registry="+p.Registry)
		}
	}
	job.Progress(fmt.Sprintf("Installing %s@%s with npm", p.Package, p.Version))
	if _, err := job.Run(ctx, command); err != nil {
		return transient{err}
	}
	if err := checkLockFile(job.Dir, p); err != nil || !p.Scripts {
		return err
	}
	job.Progress("Running the package's scripts")
	_, err := job.Run(ctx, adapter.InstallCommand{Args: npm("rebuild", "--ignore-scripts=false", "--foreground-scripts"), Network: true})
	return err
}

func npmSettings() adapter.InstallCommand {
	command := adapter.InstallCommand{Env: ownerEnv("NPM_CONFIG_"), Network: true}
	settings := cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), "~/.npmrc")
	text := readSettings(settings)
	command.Read = append(certificates(text), settings, os.Getenv("NPM_CONFIG_CAFILE"), os.Getenv("npm_config_cafile"))
	for _, match := range variableReference.FindAllStringSubmatch(text, -1) {
		if value, ok := os.LookupEnv(match[1]); ok && match[1] != "HOME" {
			command.Env[match[1]] = value
		}
	}
	return command
}

// readSettings returns the text of a package manager's settings, or none. It is the manager that reports a bad file.
func readSettings(path string) string {
	if relative, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		path = filepath.Join(home, relative)
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// certificates returns the files that the settings of npm or pip name.
func certificates(settings string) (files []string) {
	for _, match := range certificateSetting.FindAllStringSubmatch(settings, -1) {
		files = append(files, strings.TrimSpace(match[1]))
	}
	return files
}

// checkLockFile compares the pin with what npm fetched, whose integrity npm has checked against the bytes.
func checkLockFile(dir string, p *catalog.NodePackage) error {
	lock, err := statefile.Load[struct {
		Packages map[string]struct {
			Version   string `json:"version"`
			Integrity string `json:"integrity"`
		} `json:"packages"`
	}](filepath.Join(dir, "package-lock.json"))
	fetched := lock.Packages["node_modules/"+p.Package]
	switch {
	case err != nil:
		return err
	case fetched.Version != p.Version:
		return fmt.Errorf("npm installed version %q, and the recipe pins %s", fetched.Version, p.Version)
	case fetched.Integrity == "":
		return errors.New("the registry gives no integrity for the package")
	case p.Integrity != "" && fetched.Integrity != p.Integrity:
		return fmt.Errorf("the package has integrity %s, and the recipe pins %s", fetched.Integrity, p.Integrity)
	}
	return nil
}
