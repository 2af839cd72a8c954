// Package ownerpolicy reads policy.hcl, the limits that a device's owner and its administrator put on every gateway.
package ownerpolicy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// DefaultMaxWorkloads bounds the servers that run at once when no policy does.
const DefaultMaxWorkloads = 64

// file is one policy.hcl. A nil member was left out, which differs from an empty list.
type file struct {
	path string

	AllowExecutables *[]string         `hcl:"allow_executables,optional"`
	AllowPackages    *[]string         `hcl:"allow_packages,optional"`
	RequireSandbox   bool              `hcl:"require_sandbox,optional"`
	MaxWorkloads     *int              `hcl:"max_workloads,optional"`
	AutoConsent      *bool             `hcl:"auto_consent,optional"`
	Resolvers        map[string]string `hcl:"resolvers,optional"`
}

// Policy is any number of files, each of which binds. The zero value limits nothing.
type Policy struct{ files []file }

// Load reads the files that exist. One that cannot be read is an error, never an absent limit.
func Load(paths ...string) (Policy, error) {
	var policy Policy
	for _, path := range paths {
		source, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			if _, err := os.Lstat(path); err == nil {
				return Policy{}, fmt.Errorf("%s is a link to a file that is missing: put that back, or remove the link", path)
			}
			continue
		}
		if err != nil {
			return Policy{}, err
		}
		parsed, err := parse(path, source)
		if err != nil {
			return Policy{}, err
		}
		policy.files = append(policy.files, parsed)
	}
	return policy, nil
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(filepath.ToSlash(pattern), filepath.ToSlash(name))
	})
}

// AllowExecutable checks a program by the clean, absolute path that will be started.
func (p Policy) AllowExecutable(path string) error {
	for _, f := range p.files {
		if f.AllowExecutables != nil && !matches(*f.AllowExecutables, path) {
			return fmt.Errorf("%s is not in allow_executables of %s", path, f.path)
		}
	}
	return nil
}

// AllowPackage checks a package that is to be installed or run.
func (p Policy) AllowPackage(name string) error {
	for _, f := range p.files {
		if f.AllowPackages != nil && (strings.Contains(name, "..") || !matches(*f.AllowPackages, name)) {
			return fmt.Errorf("the package %s is not in allow_packages of %s", name, f.path)
		}
	}
	return nil
}

// RequireSandbox reports whether a server may run only where its grants are enforced.
func (p Policy) RequireSandbox() bool {
	return slices.ContainsFunc(p.files, func(f file) bool { return f.RequireSandbox })
}

// MaxWorkloads is the most servers that may run at once.
func (p Policy) MaxWorkloads() int {
	var limits []int
	for _, f := range p.files {
		if f.MaxWorkloads != nil {
			limits = append(limits, *f.MaxWorkloads)
		}
	}
	if limits == nil {
		return DefaultMaxWorkloads
	}
	return slices.Min(limits)
}

// automatic reports whether new versions of a package need no one's consent: some file turns that on, none turns it
// off, and the package is listed.
func (p Policy) automatic(name string) bool {
	var on, listed bool
	for _, f := range p.files {
		if f.AutoConsent != nil && !*f.AutoConsent {
			return false
		}
		on, listed = on || f.AutoConsent != nil, listed || f.AllowPackages != nil
	}
	return on && listed && p.AllowPackage(name) == nil
}

// Resolver returns the program that fetches a custom installation's source. A later file's entry wins.
func (p Policy) Resolver(name string) (program string, ok bool) {
	for _, f := range slices.Backward(p.files) {
		if program, ok = f.Resolvers[name]; ok {
			break
		}
	}
	return program, ok
}
