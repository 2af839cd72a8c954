// Package ownerpolicy reads policy.hcl, the limits that a device's owner and its administrator put on every gateway.
package ownerpolicy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// DefaultMaxWorkloads bounds the servers that run at once when no policy does.
const DefaultMaxWorkloads = 64

// These also bound nesting, which the parser follows on its stack. A real policy has a handful of brackets.
const (
	maxSize     = 32 << 10
	maxBrackets = 500
)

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

func read(path string) ([]byte, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	source, err := io.ReadAll(io.LimitReader(opened, maxSize+1))
	if len(source) > maxSize {
		return nil, fmt.Errorf("%s is over the limit of %d KiB: use patterns in place of long lists", path, maxSize>>10)
	}
	return bytes.TrimPrefix(source, []byte("\uFEFF")), err
}

func parse(path string, source []byte) (file, error) {
	if bytes.Count(source, []byte("("))+bytes.Count(source, []byte("["))+bytes.Count(source, []byte("{")) > maxBrackets {
		return file{}, fmt.Errorf("%s is over the limit of %d brackets", path, maxBrackets)
	}
	// To HCL a lone CR ends no line, so one comment would swallow every limit after it.
	if bytes.Count(source, []byte("\r")) != bytes.Count(source, []byte("\r\n")) {
		return file{}, fmt.Errorf("%s has lines that end in CR alone: save it with LF or CRLF", path)
	}
	parsed := file{path: path}
	syntax, problems := hclsyntax.ParseConfig(source, path, hcl.InitialPos)
	if !problems.HasErrors() {
		problems = nulls(syntax.Body.(*hclsyntax.Body))
	}
	if !problems.HasErrors() {
		problems = gohcl.DecodeBody(syntax.Body, nil, &parsed)
	}
	if problems.HasErrors() {
		return file{}, problems
	}
	if parsed.MaxWorkloads != nil && *parsed.MaxWorkloads < 1 {
		return file{}, fmt.Errorf("%s: max_workloads must be at least 1", path)
	}
	for name, program := range parsed.Resolvers {
		if !filepath.IsAbs(program) {
			return file{}, fmt.Errorf("%s: the resolver %q needs an absolute path", path, name)
		}
	}
	for _, patterns := range []*[]string{parsed.AllowExecutables, parsed.AllowPackages} {
		if patterns == nil {
			continue
		}
		for _, pattern := range *patterns {
			if !doublestar.ValidatePattern(filepath.ToSlash(pattern)) {
				return file{}, fmt.Errorf("%s: %q is not a pattern: close its brackets", path, pattern)
			}
			if patterns == parsed.AllowExecutables && !filepath.IsAbs(pattern) {
				return file{}, fmt.Errorf(`%s: allow_executables takes absolute paths, such as "/usr/local/bin/*", not %q`, path, pattern)
			}
		}
	}
	return parsed, nil
}

// nulls reports each attribute that is null. It would pass for one left out, and so lift the limit that it seems to set.
func nulls(body *hclsyntax.Body) (problems hcl.Diagnostics) {
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		attribute := body.Attributes[name]
		if value, _ := attribute.Expr.Value(nil); value.IsNull() { // Decoding reports what cannot be evaluated.
			problems = append(problems, &hcl.Diagnostic{Severity: hcl.DiagError, Subject: &attribute.SrcRange,
				Summary: name + " is null", Detail: "Give it a value, or remove the line to get the default. An empty list, [], allows nothing."})
		}
	}
	return problems
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(filepath.ToSlash(pattern), filepath.ToSlash(name))
	})
}

// AllowExecutable judges a program by the clean, absolute path that will be started.
func (p Policy) AllowExecutable(path string) error {
	for _, f := range p.files {
		if f.AllowExecutables != nil && !matches(*f.AllowExecutables, path) {
			return fmt.Errorf("%s is not in allow_executables of %s", path, f.path)
		}
	}
	return nil
}

// AllowPackage judges a package that is to be installed or run.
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
