package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/hclspec"
)

// runTests runs the test blocks in the order of the files. Each failing call is an error.
func (c *checker) runTests(now time.Time) []TestResult {
	results := make([]TestResult, len(c.Tests))
	for i, test := range c.Tests {
		result := TestResult{Name: test.Name, Passed: true, Pos: test.Pos}
		subject := c.set.Subject(test.User, test.Claims)
		for _, call := range test.Calls {
			e := Explain(c.Catalog, c.set, c.table, Question{Subject: subject, Tool: call.Tool, Args: call.Args, Now: cmp.Or(test.Now, now)})
			failure := mismatch(call, e)
			if failure != "" {
				result.Passed = false
				c.report(hcl.DiagError, call.Range, fmt.Sprintf("Test %q fails", test.Name), "%s", failure)
			}
			result.Calls = append(result.Calls, CallResult{call.Tool, failure, catalog.Pos{File: call.Range.Filename, Line: call.Range.Start.Line}})
		}
		results[i] = result
	}
	return results
}

func mismatch(call hclspec.Call, e Explanation) string {
	switch {
	case e.Decision != call.Expect:
		failure := fmt.Sprintf("Expected %s for %s, got %s. %s", call.Expect, e.User, e.Decision, e.Reason)
		if i := slices.IndexFunc(e.Rules, func(r RuleOutcome) bool { return r.Error != "" }); i >= 0 {
			failure += fmt.Sprintf(" The condition at %s failed (%s); try() gives it a value to fall back on.", place(e.Rules[i].Pos), e.Rules[i].Error)
		}
		return failure
	case e.Code == fault.PlacementAmbiguous:
		return fmt.Sprintf("The call cannot be placed. %s: %s", e.Code, e.Problem)
	case call.Target != "" && call.Target != e.Target:
		because := "No placement covers them."
		if len(e.Placements) > 0 {
			because = fmt.Sprintf("The placement at %s wins.", place(e.Placements[0].Pos))
		}
		return fmt.Sprintf("Expected the target %q for %s, got %q. %s", call.Target, e.User, e.Target, because)
	}
	return ""
}
