package hclspec

import (
	"fmt"
	"iter"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
)

const (
	maxDiagnostics = 1000
	// maxSuggestions keeps many unknown names among many known ones from costing their product.
	maxSuggestions = 100
)

// reporter collects diagnostics.
type reporter struct {
	diagnostics hcl.Diagnostics
	seen        map[diagnosticKey]bool
	// errors counts repeats too, so that a rise shows that a block has a mistake.
	errors, suggestions int
	overflowed          bool
	// broken is set when part of the configuration was not read, so a name that seems unknown may be declared there.
	broken bool
}

// diagnosticKey folds the reports of one mistake that for_each repeats.
type diagnosticKey struct {
	at      hcl.Range
	summary string
}

func (r *reporter) add(diagnostics ...*hcl.Diagnostic) {
	for _, d := range diagnostics {
		if d.Severity == hcl.DiagError {
			r.errors++
		}
		key := diagnosticKey{summary: d.Summary}
		if d.Subject != nil {
			key.at = *d.Subject
		}
		switch {
		case r.seen[key]:
		case len(r.diagnostics) >= maxDiagnostics && d.Severity != hcl.DiagError:
		case len(r.diagnostics) >= maxDiagnostics:
			r.overflowed = true
		default:
			if r.seen == nil {
				r.seen = map[diagnosticKey]bool{}
			}
			r.seen[key] = true
			r.diagnostics = append(r.diagnostics, d)
		}
	}
}

func (r *reporter) report() hcl.Diagnostics {
	if r.overflowed {
		return append(r.diagnostics, &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Too many mistakes",
			Detail: fmt.Sprintf("Only the first %d are shown.", maxDiagnostics)})
	}
	return r.diagnostics
}

func (r *reporter) errorAt(at hcl.Range, summary, format string, args ...any) {
	r.add(errorAt(at, summary, format, args...))
}

func (r *reporter) warnAt(at hcl.Range, summary, format string, args ...any) {
	warning := errorAt(at, summary, format, args...)
	warning.Severity = hcl.DiagWarning
	r.add(warning)
}

func errorAt(at hcl.Range, summary, format string, args ...any) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: strings.TrimSpace(fmt.Sprintf(format, args...)), Subject: &at}
}

func (r *reporter) duplicate(what string, at, first hcl.Range) {
	if at == first {
		r.errorAt(at, "Duplicate "+what, "Two instances of this for_each declare it. Make each one differ.")
		return
	}
	r.errorAt(at, "Duplicate "+what, "It is also declared at %s:%d. Remove or rename one of them.", first.Filename, first.Start.Line)
}

// suggest asks whether the nearest candidate was meant, or returns otherwise when none is near.
func (r *reporter) suggest(unknown string, candidates iter.Seq[string], otherwise string) string {
	if r.suggestions++; r.suggestions > maxSuggestions || len(unknown) > maxNameBytes {
		return otherwise
	}
	best, limit := "", min(max(len(unknown)/3, 1)+1, 3)
	folded := strings.ToLower(unknown)
	for candidate := range candidates {
		if gap := len(candidate) - len(unknown); gap > limit || -gap > limit {
			continue
		}
		distance := levenshtein.Distance(folded, strings.ToLower(candidate), nil)
		if distance < len(unknown) && (distance < limit || distance == limit && (best == "" || candidate < best)) {
			best, limit = candidate, distance
		}
	}
	if best == "" {
		return otherwise
	}
	return fmt.Sprintf("Did you mean %q?", best)
}
