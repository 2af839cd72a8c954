package ownerpolicy

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var (
	// runners fetch a package and run it in one step.
	runners      = []string{"npx", "bunx", "pnpx", "uvx"}
	harmlessFlag = []string{"-y", "--yes", "-q", "--quiet"}
	// packageSpec is a name with a version or a tag. It takes no address, path or alias, which could bring anything.
	packageSpec  = regexp.MustCompile(`^((?:@[\w.-]+/)?\w[\w.-]*)(?:(?:@|==)(\w[\w.+-]*))?$`)
	exactVersion = regexp.MustCompile(`^\d[\w.+-]*$`)
)

func isRunner(command string) bool {
	base := strings.ToLower(filepath.Base(command))
	return slices.Contains(runners, strings.TrimSuffix(base, filepath.Ext(base)))
}

// packageArgument finds the package among a runner's arguments. Its index is -1 when that is not plain to see.
func packageArgument(args []string) (index int, name, version string) {
	index = slices.IndexFunc(args, func(arg string) bool { return !slices.Contains(harmlessFlag, arg) })
	if index >= 0 {
		if found := packageSpec.FindStringSubmatch(args[index]); found != nil {
			return index, found[1], found[2]
		}
	}
	return -1, "", ""
}

// AllowLaunch judges a launch whose command is an absolute path, and the package that it would fetch.
func (p Policy) AllowLaunch(launch catalog.Launch) error {
	if err := p.AllowExecutable(launch.Command); err != nil || !isRunner(launch.Command) {
		return err
	}
	index, name, _ := packageArgument(launch.Args)
	if index >= 0 {
		return p.AllowPackage(name)
	}
	for _, f := range p.files {
		if f.AllowPackages != nil {
			return fmt.Errorf("allow_packages of %s is set, and the arguments of %s do not start with a plain package name", f.path, filepath.Base(launch.Command))
		}
	}
	return nil
}

// AutoConsent reports whether two recipes differ only in the versions of packages that may change unattended.
func (p Policy) AutoConsent(agreed, desired catalog.Recipe) bool {
	return p.withoutVersions(agreed).Digest() == p.withoutVersions(desired).Digest()
}

func (p Policy) withoutVersions(recipe catalog.Recipe) catalog.Recipe {
	recipe.Installs = maps.Clone(recipe.Installs)
	for name, declared := range recipe.Installs {
		if declared == nil {
			continue
		}
		install := *declared
		if node := install.NodePackage; node != nil && p.automatic(node.Package) && exactVersion.MatchString(node.Version) {
			bare := *node
			bare.Version, bare.Integrity, install.NodePackage = "\x00", "", &bare
		}
		if python := install.Python; python != nil && p.automatic(python.Package) && exactVersion.MatchString(python.Version) {
			bare := *python
			bare.Version, bare.SHA256, install.Python = "\x00", nil, &bare
		}
		recipe.Installs[name] = &install
	}
	if recipe.Stdio == nil || !isRunner(recipe.Stdio.Command.String()) {
		return recipe
	}
	stdio := *recipe.Stdio
	args := make([]string, len(stdio.Args))
	for i, arg := range stdio.Args {
		args[i] = arg.String()
	}
	if index, name, version := packageArgument(args); index >= 0 && exactVersion.MatchString(version) && p.automatic(name) {
		stdio.Args = slices.Clone(stdio.Args)
		stdio.Args[index], recipe.Stdio = catalog.Text(name+"@\x00"), &stdio
	}
	return recipe
}
