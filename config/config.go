// Package config turns a folder of HCL files into a checked catalog: it reads, compiles, tests, formats and watches.
package config

import (
	"context"
	"errors"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Result is what compiling a configuration found.
type Result struct {
	// Sources is what was compiled. It is nil when the folder could not be read.
	Sources *Sources
	// Catalog is sealed. It is nil when there is any error, a failing test included.
	Catalog *catalog.Catalog
	// Diagnostics holds the errors and then the warnings, each in the order of the files.
	Diagnostics Diagnostics
	// Tests is empty when an error kept the tests from running.
	Tests []TestResult
}

// TestResult is the outcome of one test block.
type TestResult struct {
	Name   string       `json:"name"`
	Passed bool         `json:"passed"`
	Calls  []CallResult `json:"calls"`
	catalog.Pos
}

// CallResult is the outcome of one call of a test.
type CallResult struct {
	Tool string `json:"tool"`
	// Failure says how the outcome differs from what was expected. It is empty when the call passed.
	Failure string `json:"failure,omitzero"`
	catalog.Pos
}

// Err returns the errors as Diagnostics, or nil when the configuration is valid.
func (r *Result) Err() error {
	if failures := r.Diagnostics.Errors(); len(failures) > 0 {
		return failures
	}
	return nil
}

// Load reads and compiles a folder. A failure to read it is a diagnostic like any other.
func Load(dir string, options Options) *Result { return ifValid(load(dir, options)) }

// LoadUntested is Load for finding out why a test fails: it returns the catalog even then, beside the failures. Never
// serve that catalog.
func LoadUntested(dir string, options Options) (*catalog.Catalog, Diagnostics) {
	result, cat := load(dir, options)
	return cat, result.Diagnostics.Errors()
}

func load(dir string, options Options) (*Result, *catalog.Catalog) {
	sources, err := Read(dir, options)
	if diagnostics, ok := errors.AsType[Diagnostics](err); ok {
		return &Result{Diagnostics: diagnostics}, nil
	} else if err != nil {
		return &Result{Diagnostics: Diagnostics{{Severity: Error, Summary: "Cannot read the configuration", Detail: err.Error()}}}, nil
	}
	return compile(context.Background(), sources, false)
}
