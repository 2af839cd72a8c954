package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// DefaultInstallTimeout is how long one attempt to install may take, unless the installation says otherwise.
const DefaultInstallTimeout = Duration(10 * time.Minute)

// Provider names a way to install.
type Provider string

// The six providers.
const (
	ProviderNodePackage Provider = "node_package"
	ProviderPython      Provider = "python"
	ProviderBinary      Provider = "binary"
	ProviderContainer   Provider = "container"
	ProviderManual      Provider = "manual"
	ProviderCustom      Provider = "custom"
)

// SourceKind names where a custom installation's files come from.
type SourceKind string

// The five sources.
const (
	SourceGit      SourceKind = "git"
	SourceArchive  SourceKind = "archive"
	SourceInline   SourceKind = "inline"
	SourceGrant    SourceKind = "grant"
	SourceResolver SourceKind = "resolver"
)

// Install is a pinned way to put a server on a device, or in the cloud. Exactly one provider is set.
type Install struct {
	NodePackage *NodePackage   `json:"node_package,omitzero"`
	Python      *PythonPackage `json:"python,omitzero"`
	// Binary maps a platform, such as "linux/amd64", to its download.
	Binary    map[string]Download `json:"binary,omitempty"`
	Container *Container          `json:"container,omitzero"`
	Manual    *Manual             `json:"manual,omitzero"`
	Custom    *Custom             `json:"custom,omitzero"`
	// Outputs maps each output's name to its path inside the installation. A container's output is a program in the
	// image, or empty for its entry point. A manual output is an absolute path or a command on the PATH.
	Outputs map[string]string `json:"outputs,omitempty"`
	// Timeout is zero for DefaultInstallTimeout.
	Timeout Duration `json:"timeout,omitzero"`
}

// NodePackage is one version of an npm package.
type NodePackage struct {
	Package   string `json:"package"`
	Version   string `json:"version"`
	Integrity string `json:"integrity,omitzero"`
	// Registry is empty for the one that npm is configured with on the device.
	Registry string `json:"registry,omitzero"`
	// Scripts lets the package and its dependencies run their lifecycle scripts.
	Scripts bool `json:"scripts,omitzero"`
	// Lock, if set, pins the dependencies too.
	Lock *PackageLock `json:"package_lock,omitzero"`
}

// PythonPackage is one version of a Python distribution, installed from wheels.
type PythonPackage struct {
	Package string   `json:"package"`
	Version string   `json:"version"`
	Extras  []string `json:"extras,omitempty"`
	// SHA256 lists the wheels that are accepted. Empty accepts any of that version.
	SHA256 []string `json:"sha256,omitempty"`
	// Index is empty for the one that pip is configured with on the device.
	Index string `json:"index,omitzero"`
}

// Format says how a download is unpacked.
type Format string

// The formats.
const (
	FormatFile  Format = "file"
	FormatTarGz Format = "tar.gz"
	FormatZip   Format = "zip"
)

// Download is a file that is known by its digest.
type Download struct {
	URL    string `json:"url"`
	SHA256 string `json:"sha256"`
	Format Format `json:"format"`
	// StripComponents is how many leading folders are dropped from each name in an archive.
	StripComponents int `json:"strip_components,omitzero"`
}

// Container is an image, written NAME@sha256:DIGEST.
type Container struct {
	Image string `json:"image"`
}

// Manual is software that the device's owner installs.
type Manual struct {
	Instructions string `json:"instructions"`
	// Check is a command that succeeds once the software is there, and whose output holds Expect.
	Check  []string `json:"check"`
	Expect string   `json:"expect,omitzero"`
}

// Custom is one source and the steps that build it. Exactly one source is set.
type Custom struct {
	Git     *GitSource `json:"git,omitzero"`
	Archive *Download  `json:"archive,omitzero"`
	// Inline maps the name of a file to its content.
	Inline   map[string]string `json:"inline,omitempty"`
	Grant    *GrantSource      `json:"grant,omitzero"`
	Resolver *ResolverSource   `json:"resolver,omitzero"`
	Steps    []Step            `json:"steps,omitempty"`
}

// GitSource is the files of one commit.
type GitSource struct {
	URL    string `json:"url"`
	Commit string `json:"commit"`
}

// GrantSource is a folder or file that the device's owner names. Approving it pins its content.
type GrantSource struct {
	Description string `json:"description"`
}

// ResolverSource is what a program, named in the agent's own policy, prints when it is given a reference.
type ResolverSource struct {
	Name      string `json:"name"`
	Reference string `json:"reference"`
	SHA256    string `json:"sha256"`
	Format    Format `json:"format"`
}

// Step is a command, or a script for sh, that runs among the source's files.
type Step struct {
	Name    string            `json:"name"`
	Run     []string          `json:"run,omitempty"`
	Script  string            `json:"script,omitzero"`
	Env     map[string]string `json:"env,omitempty"`
	Network bool              `json:"network,omitzero"`
}

// Digest identifies the installation, and is what a device's owner approves.
func (i *Install) Digest() string { return digestOf(i) }

// Provider returns the provider that is set, or "" unless there is exactly one.
func (i *Install) Provider() Provider {
	return theOne(map[Provider]bool{
		ProviderNodePackage: i.NodePackage != nil, ProviderPython: i.Python != nil, ProviderBinary: len(i.Binary) > 0,
		ProviderContainer: i.Container != nil, ProviderManual: i.Manual != nil, ProviderCustom: i.Custom != nil,
	})
}

// Source returns the source that is set, or "" unless there is exactly one.
func (c *Custom) Source() SourceKind {
	return theOne(map[SourceKind]bool{
		SourceGit: c.Git != nil, SourceArchive: c.Archive != nil, SourceInline: len(c.Inline) > 0,
		SourceGrant: c.Grant != nil, SourceResolver: c.Resolver != nil,
	})
}

func theOne[T ~string](set map[T]bool) T {
	maps.DeleteFunc(set, func(_ T, isSet bool) bool { return !isSet })
	if len(set) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(set))[0]
}

// Summary says in a few words what is installed, such as "npm package left-pad@1.3.0".
func (i *Install) Summary() string {
	switch i.Provider() {
	case ProviderNodePackage:
		return fmt.Sprintf("npm package %s@%s", i.NodePackage.Package, i.NodePackage.Version)
	case ProviderPython:
		return fmt.Sprintf("Python package %s==%s", i.Python.Package, i.Python.Version)
	case ProviderBinary:
		return "binary for " + strings.Join(slices.Sorted(maps.Keys(i.Binary)), ", ")
	case ProviderContainer:
		return "container image " + i.Container.Image
	case ProviderManual:
		return "software that the owner installs"
	case ProviderCustom:
		return "custom build from " + i.Custom.origin()
	}
	return "an unknown kind of installation"
}

func (c *Custom) origin() string {
	switch c.Source() {
	case SourceGit:
		return fmt.Sprintf("%s at %.12s", c.Git.URL, c.Git.Commit)
	case SourceArchive:
		return c.Archive.URL
	case SourceInline:
		return "files in the recipe"
	case SourceGrant:
		return "files that the owner chooses"
	case SourceResolver:
		return fmt.Sprintf("%s, through the resolver %s", c.Resolver.Reference, c.Resolver.Name)
	}
	return "an unknown source"
}

// TimeLimit is how long one attempt may take.
func (i *Install) TimeLimit() time.Duration {
	return time.Duration(cmp.Or(i.Timeout, DefaultInstallTimeout))
}
