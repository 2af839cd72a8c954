package ownerpolicy

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/meter"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// These also bound nesting, which the parser follows on its stack. A real policy has a handful of brackets.
const (
	maxSize     = 32 << 10
	maxBrackets = 500
)

// maxSteps is many times what the longest file of plain lists takes.
const maxSteps = 1_000_000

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
		problems = evaluate(syntax.Body.(*hclsyntax.Body))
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
			if err := checkPattern(pattern); err != nil {
				return file{}, fmt.Errorf("%s: %q is not a pattern: %w", path, pattern, err)
			}
			if patterns == parsed.AllowExecutables && !filepath.IsAbs(pattern) {
				return file{}, fmt.Errorf(`%s: allow_executables takes absolute paths, such as "/usr/local/bin/*", not %q`, path, pattern)
			}
		}
	}
	return parsed, nil
}

// evaluate replaces each attribute's expression by its value, within a budget.
func evaluate(body *hclsyntax.Body) (problems hcl.Diagnostics) {
	report := func(at hcl.Range, summary, detail string) {
		problems = append(problems, &hcl.Diagnostic{Severity: hcl.DiagError, Subject: &at, Summary: summary, Detail: detail})
	}
	steps := meter.Meter{Budget: meter.Budget{Values: maxSteps, Work: maxSteps}, Refused: func(cause error, at hcl.Range, _ string) {
		report(at, "The policy computes too much", fmt.Sprintf("Write plain values: %v.", cause))
	}}
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		attribute := body.Attributes[name]
		value, mistakes := steps.Value(attribute.Expr, nil)
		if problems = append(problems, mistakes...); !steps.Print(value, attribute.SrcRange) {
			break
		}
		// It would pass for one left out, and so lift the limit that it seems to set.
		if value.IsNull() {
			report(attribute.SrcRange, name+" is null", "Give it a value, or remove the line to get the default. An empty list, [], allows nothing.")
		}
		attribute.Expr = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: attribute.Expr.Range()}
	}
	return problems
}

// checkPattern holds a pattern to the rules of path_matches, which bound what its braces stand for.
func checkPattern(pattern string) error {
	_, err := policy.Functions()["path_matches"].ReturnTypeForValues([]cty.Value{cty.UnknownVal(cty.String), cty.StringVal(filepath.ToSlash(pattern))})
	return err
}
