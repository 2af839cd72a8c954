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
	packageSpec = regexp.MustCompile(`^((?:@[\w.-]+/)?\w[\w.-]*)(?:(?:@|==)(\w[\w.+-]*))?$`)
	// archiveName is what a runner takes for a file in the working folder, whatever comes before the suffix.
	archiveName = regexp.MustCompile(`(?i)\.(tgz|tar|tar\.\w+|tbz|txz|tlz|zip|whl)$`)
	// packageVariables make npx run something other than the package in its arguments.
	packageVariables = []string{"npm_config_package", "npm_config_call"}
)

func programName(command string) string {
	base := strings.ToLower(filepath.Base(command))
	return strings.TrimSuffix(base, filepath.Ext(base))
}

func isRunner(command string) bool { return slices.Contains(runners, programName(command)) }

// isExact reports whether a runner's argument names one version, by the rule that an install block is held to.
func isExact(command, spec, version string) bool {
	pinned := catalog.Install{Outputs: map[string]string{"server": "server"}}
	if programName(command) == "uvx" {
		pinned.Python = &catalog.PythonPackage{Package: "any", Version: version}
	} else if strings.HasSuffix(spec, "@"+version) {
		pinned.NodePackage = &catalog.NodePackage{Package: "any", Version: version}
	}
	return len(pinned.Problems()) == 0
}

// packageArgument finds the package among a runner's arguments. Its index is -1 when that is not plain to see.
func packageArgument(args []string) (index int, name, version string) {
	index = slices.IndexFunc(args, func(arg string) bool { return !slices.Contains(harmlessFlag, arg) })
	if index >= 0 && !archiveName.MatchString(args[index]) {
		if found := packageSpec.FindStringSubmatch(args[index]); found != nil {
			return index, found[1], found[2]
		}
	}
	return -1, "", ""
}

// AllowLaunch checks a launch whose command is an absolute path, and the package that it would fetch.
func (p Policy) AllowLaunch(launch catalog.Launch) error {
	if err := p.AllowExecutable(launch.Command); err != nil || !isRunner(launch.Command) {
		return err
	}
	index, name, _ := packageArgument(launch.Args)
	problem := fmt.Sprintf("the arguments of %s do not start with a plain package name", filepath.Base(launch.Command))
	for variable := range launch.Env {
		if slices.Contains(packageVariables, strings.ToLower(variable)) {
			index, problem = -1, "the variable "+variable+" could name another package"
		}
	}
	if index >= 0 {
		return p.AllowPackage(name)
	}
	for _, f := range p.files {
		if f.AllowPackages != nil {
			return fmt.Errorf("allow_packages of %s is set, and %s", f.path, problem)
		}
	}
	return nil
}

// AutoConsent reports whether two recipes differ only in the versions of packages that may change unattended.
func (p Policy) AutoConsent(agreed, desired catalog.Recipe) bool {
	return p.withoutVersions(agreed).Digest() == p.withoutVersions(desired).Digest()
}

// anyVersion stands for each exact version. It is one itself, so nothing that is not exact can pass for it.
const anyVersion = "0.0.0"

func (p Policy) withoutVersions(recipe catalog.Recipe) catalog.Recipe {
	recipe.Installs = maps.Clone(recipe.Installs)
	for name, declared := range recipe.Installs {
		if declared == nil {
			continue
		}
		install := *declared
		if node := install.NodePackage; node != nil && p.automatic(node.Package) && isExact("npx", "@"+node.Version, node.Version) {
			bare := *node
			bare.Version, bare.Integrity, install.NodePackage = anyVersion, "", &bare
			if node.Lock != nil { // It holds only what the package depends on, but its loss must be agreed to.
				bare.Lock = &catalog.PackageLock{}
			}
		}
		if python := install.Python; python != nil && p.automatic(python.Package) && isExact("uvx", "@"+python.Version, python.Version) {
			bare := *python
			bare.Version, bare.SHA256, install.Python = anyVersion, nil, &bare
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
	if index, name, version := packageArgument(args); index >= 0 && isExact(stdio.Command.String(), args[index], version) && p.automatic(name) {
		stdio.Args = slices.Clone(stdio.Args)
		stdio.Args[index], recipe.Stdio = catalog.Text(name+"@"+anyVersion), &stdio
	}
	return recipe
}
