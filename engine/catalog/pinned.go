package catalog

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// The bounds of an installation's recipe.
const (
	maxInlineBytes  = 256 << 10
	maxInlineFiles  = 64
	maxScriptBytes  = 32 << 10
	maxInstallSteps = 32
	maxOutputs      = 32
	maxInstalls     = 16
)

var (
	installName   = lazyRegexp(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
	npmName       = lazyRegexp(`^(@[a-z0-9][a-z0-9._-]*/[a-z0-9_]|[A-Za-z0-9])[A-Za-z0-9._-]{0,213}$`)
	npmVersion    = lazyRegexp(`^(0|[1-9]\d{0,14})\.(0|[1-9]\d{0,14})\.(0|[1-9]\d{0,14})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)
	npmIntegrity  = lazyRegexp(`^sha512-[A-Za-z0-9+/]{86}==$`)
	pythonName    = lazyRegexp(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`)
	pythonVersion = lazyRegexp(`^(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?$`)
	archiveSuffix = lazyRegexp(`(?i)\.(tgz|tar|tar\.\w+|tbz|txz|tlz|zip|whl)$`)
	sha256Hex     = lazyRegexp(`^[0-9a-f]{64}$`)
	gitCommit     = lazyRegexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	imageByDigest = lazyRegexp(`^[a-z0-9][a-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?@sha256:[0-9a-f]{64}$`)
	platformName  = lazyRegexp(`^(linux|darwin|windows|freebsd)/(amd64|arm64|arm|386|riscv64|ppc64le|s390x|loong64)$`)
	variableName  = lazyRegexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	absolutePath  = lazyRegexp(`^(/|[A-Za-z]:[/\\])`)
)

// InstallProblem is one reason to refuse an installation.
type InstallProblem struct {
	// Block is the way to the block at fault, by types and labels, such as binary, platform, linux/amd64.
	Block []string
	// Attribute is empty when the block as a whole is at fault.
	Attribute string
	Detail    string
}

func (p InstallProblem) Error() string {
	place := strings.Trim(strings.Join(p.Block, ".")+"."+p.Attribute, ".")
	return strings.TrimPrefix(place+": "+p.Detail, ": ")
}

// ValidInstallName reports whether an installation or an output may have this name.
func ValidInstallName(name string) bool { return installName().MatchString(name) }

// Problems returns all that is unpinned or malformed. A device installs nothing that has one, whoever sent it.
func (i *Install) Problems() []InstallProblem {
	var problems []InstallProblem
	at := inspection{problems: &problems}
	at.expect(i.Provider() != "", "", "Give exactly one of node_package, python, binary, container, manual and custom.")
	at.expect(i.Timeout >= 0 && i.Timeout <= Duration(2*time.Hour), "timeout", `It is at most "2h".`)
	provider := at.in(string(i.Provider()))
	switch i.Provider() {
	case ProviderNodePackage:
		provider.nodePackage(i.NodePackage)
	case ProviderPython:
		provider.python(i.Python)
	case ProviderBinary:
		for _, platform := range slices.Sorted(maps.Keys(i.Binary)) {
			download := provider.in("platform", platform)
			download.expect(platformName().MatchString(platform), "", `%q is not a platform: write one such as "linux/amd64", "darwin/arm64" or "windows/amd64".`, platform)
			download.download(i.Binary[platform])
			download.expect(i.Binary[platform].Format != FormatFile || len(i.Outputs) <= 1, "", "A download that is one file has one output, whose path it is saved under.")
		}
	case ProviderContainer:
		provider.expect(imageByDigest().MatchString(i.Container.Image), "image", "%q is not pinned: write NAME@sha256: and the 64 hex digits of the image's digest. A tag can move.", i.Container.Image)
	case ProviderManual:
		provider.expect(strings.TrimSpace(i.Manual.Instructions) != "" && len(i.Manual.Instructions) <= maxScriptBytes, "instructions", "Tell the device's owner what to do, in at most 32 KiB.")
		provider.expect(isCommand(i.Manual.Check), "check", `Give a command that succeeds once the software is there, such as ["git", "--version"].`)
	case ProviderCustom:
		provider.custom(i.Custom)
	}
	at.outputs(i)
	return problems
}

// CheckInstalls returns what is wrong with how a launch uses its installations.
func (r Recipe) CheckInstalls() error {
	if len(r.Installs) > maxInstalls {
		return fmt.Errorf("an MCP uses at most %d installations", maxInstalls)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Installs)) {
		switch install := r.Installs[name]; {
		case install == nil || r.Stdio == nil:
			return fmt.Errorf("the installation %s must be started by a stdio block", name)
		case install.Container != nil:
			return r.checkContainer(name)
		}
	}
	return nil
}

// DeviceOnlyInstall names an installation that needs a device's owner or its container engine, and the part of it that
// does. Both are empty if there is none.
func (r Recipe) DeviceOnlyInstall() (name, part string) {
	for _, name := range slices.Sorted(maps.Keys(r.Installs)) {
		switch install := r.Installs[name]; {
		case install.Container != nil:
			return name, "a container"
		case install.Manual != nil:
			return name, "a manual installation"
		case install.Custom != nil && (install.Custom.Grant != nil || install.Custom.Resolver != nil):
			return name, "a " + string(install.Custom.Source()) + " source"
		}
	}
	return "", ""
}

func (r Recipe) checkContainer(name string) error {
	uses := 0
	for part := range r.References() {
		if part.Install != "" {
			uses++
		}
	}
	if command := r.Stdio.Command; uses != 1 || len(r.Installs) != 1 || len(command) != 1 || command[0].Install != name {
		return fmt.Errorf("the installation %s is a container: its output must be the whole command, and the only output that the MCP uses", name)
	}
	for _, part := range slices.Concat(slices.Concat(r.Stdio.Args...), r.Stdio.Cwd) {
		if r.Setup[part.Setup].Kind == FieldSecret {
			return fmt.Errorf("setup.%s is a secret, and would show on the command line of the container %s: pass it in env", part.Setup, name)
		}
	}
	return nil
}

// inspection collects the problems of one block.
type inspection struct {
	problems *[]InstallProblem
	block    []string
}

func (at inspection) in(block ...string) inspection {
	return inspection{at.problems, slices.Concat(at.block, block)}
}

func (at inspection) expect(ok bool, attribute, format string, args ...any) {
	if !ok {
		*at.problems = append(*at.problems, InstallProblem{at.block, attribute, fmt.Sprintf(format, args...)})
	}
}

func (at inspection) nodePackage(p *NodePackage) {
	before := len(*at.problems)
	at.expect(npmName().MatchString(p.Package) && !archiveSuffix().MatchString(p.Package), "package", `%q is not the name of an npm package, such as "@scope/name". The version has its own attribute.`, p.Package)
	at.expect(npmVersion().MatchString(p.Version) && !archiveSuffix().MatchString(p.Version), "version", `%q is not pinned: write an exact version such as "1.4.2". Ranges and tags can move.`, p.Version)
	at.expect(p.Integrity == "" || npmIntegrity().MatchString(p.Integrity), "integrity", "Write the sha512-… value that `npm view PACKAGE@VERSION dist.integrity` prints.")
	if p.Registry != "" {
		at.url("registry", p.Registry)
	}
	if p.Lock != nil && len(*at.problems) == before {
		err := p.Lock.check(p)
		at.expect(err == nil, "package_lock", "The lock cannot be used: %v.", err)
	}
}

func (at inspection) python(p *PythonPackage) {
	at.expect(pythonName().MatchString(p.Package) && !archiveSuffix().MatchString(p.Package), "package", "%q is not the name of a Python package. The version and extras have their own attributes.", p.Package)
	at.expect(pythonVersion().MatchString(p.Version) && !archiveSuffix().MatchString(p.Version), "version", `%q is not pinned: write an exact version such as "1.4.2". Ranges and wildcards can move.`, p.Version)
	for _, extra := range p.Extras {
		at.expect(pythonName().MatchString(extra), "extras", "%q is not the name of an extra.", extra)
	}
	for _, sum := range p.SHA256 {
		at.sha256(sum)
	}
	if p.Index != "" {
		at.url("index", p.Index)
	}
}

func (at inspection) download(d Download) {
	at.url("url", d.URL)
	at.sha256(d.SHA256)
	at.expect(d.Format == FormatFile || d.Format == FormatTarGz || d.Format == FormatZip, "format", `Only a plain file, a .tar.gz and a .zip can be installed. If the address does not show which this is, set format to "file", "tar.gz" or "zip".`)
	at.expect(d.StripComponents == 0 || d.Format != FormatFile && d.StripComponents > 0, "strip_components", "It is a count of leading folders to drop, and applies only to an archive.")
}

func (at inspection) sha256(sum string) {
	at.expect(sha256Hex().MatchString(sum), "sha256", "It is not pinned: write the 64 hex digits that sha256sum prints for the file.")
}

func (at inspection) url(attribute, address string) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		at.expect(false, attribute, "Write an address that starts with https://.")
		return
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	at.expect(u.Scheme == "https" || u.Hostname() == "localhost" || ip.IsLoopback(), attribute, "It must be https, unless it is on loopback.")
	at.expect(u.User == nil, attribute, "It cannot hold a user or password, because every device sees it. Use a resolver for a private source.")
}

func (at inspection) custom(c *Custom) {
	source := at.in(string(c.Source()))
	const archiveOnly = `It is "tar.gz" or "zip". For one plain file use the binary provider.`
	switch c.Source() {
	case SourceGit:
		source.url("url", c.Git.URL)
		source.expect(gitCommit().MatchString(c.Git.Commit), "commit", "%q is not pinned: write the full commit id that `git rev-parse` prints. Branches and tags can move.", c.Git.Commit)
	case SourceArchive:
		source.download(*c.Archive)
		source.expect(c.Archive.Format != FormatFile, "format", archiveOnly)
	case SourceInline:
		size := 0
		for _, name := range slices.Sorted(maps.Keys(c.Inline)) {
			source.expect(isInside(name), "files", `%q is not a path inside the installation, such as "bin/server".`, name)
			size += len(name) + len(c.Inline[name])
		}
		source.expect(size <= maxInlineBytes && len(c.Inline) <= maxInlineFiles, "files", "Inline content is at most %d files and 256 KiB. Use git or archive for more.", maxInlineFiles)
	case SourceGrant:
		source.expect(strings.TrimSpace(c.Grant.Description) != "", "description", "Tell the device's owner which folder or file to choose.")
	case SourceResolver:
		source.expect(installName().MatchString(c.Resolver.Name), "name", "Write the name of a resolver in the agent's policy.hcl.")
		source.expect(isCommand([]string{c.Resolver.Reference}) && c.Resolver.Reference[0] != '-', "reference", "Write what the resolver is to fetch. It cannot start with a dash.")
		source.sha256(c.Resolver.SHA256)
		source.expect(c.Resolver.Format == FormatTarGz || c.Resolver.Format == FormatZip, "format", archiveOnly)
	default:
		at.expect(false, "", "Give exactly one of git, archive, inline (with a file), grant and resolver.")
	}
	at.expect(len(c.Steps) <= maxInstallSteps, "", "An installation has at most %d steps.", maxInstallSteps)
	for _, step := range c.Steps {
		at.in("step", step.Name).step(step)
	}
}

func (at inspection) step(s Step) {
	at.expect(s.Name != "" && len(s.Name) <= 64, "", "A step's name has 1 to 64 bytes.")
	at.expect((len(s.Run) > 0) != (s.Script != ""), "", "Give exactly one of run and script.")
	at.expect(len(s.Run) == 0 || isCommand(s.Run), "run", `Write a program and its arguments, such as ["make", "server"], in at most 32 KiB.`)
	at.expect(len(s.Script) <= maxScriptBytes, "script", "A script is at most 32 KiB.")
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		at.expect(variableName().MatchString(name), "env", "%q is not the name of an environment variable.", name)
	}
}

func (at inspection) outputs(i *Install) {
	at.expect(len(i.Outputs) > 0 && len(i.Outputs) <= maxOutputs, "", `Declare 1 to %d outputs, such as output "server" { path = "bin/server" }.`, maxOutputs)
	for _, name := range slices.Sorted(maps.Keys(i.Outputs)) {
		output, path := at.in("output", name), i.Outputs[name]
		output.expect(ValidInstallName(name), "", "An output's name has up to 64 letters, digits, - and _, and starts with a letter or _.")
		switch i.Provider() {
		case ProviderContainer:
			output.expect(path == "" || path[0] == '/', "path", "Write the absolute path of a program in the image, or leave it out for the image's entry point.")
		case ProviderManual:
			output.expect(absolutePath().MatchString(path) || isInside(path) && !strings.Contains(path, "/"), "path", "Write an absolute path, or the name of a command on the device's PATH.")
		default:
			output.expect(isInside(path), "path", `%q is not a path inside the installation, such as "bin/server".`, path)
		}
	}
}

// isInside reports whether a path stays below its folder on every platform.
func isInside(path string) bool {
	return fs.ValidPath(path) && path != "." && !strings.ContainsAny(path, "\\:\x00")
}

func isCommand(words []string) bool {
	line := strings.Join(words, " ")
	return len(words) > 0 && words[0] != "" && len(line) <= maxScriptBytes && !strings.Contains(line, "\x00")
}

// lazyRegexp compiles at the first use. Each server's launcher and broker start this program, and need none.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
