package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// validation is what `validate --json` prints.
type validation struct {
	Valid       bool               `json:"valid"`
	Digest      string             `json:"digest"`
	Diagnostics config.Diagnostics `json:"diagnostics"`
}

func validateCommand() *cobra.Command {
	var format string
	var strict bool
	cmd := &cobra.Command{
		Use:   "validate [DIR]",
		Short: "Check a configuration and run its tests",
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "text" && format != "github" {
				return fmt.Errorf("--format takes text or github, not %q", format)
			}
			if format == "github" && wantsJSON(cmd) {
				return errors.New("choose one of --json and --format github")
			}
			dir := dirArgument(args)
			result := config.Load(dir, configOptions(cmd))
			v := validation{Valid: result.Catalog != nil && (!strict || len(result.Diagnostics) == 0), Diagnostics: result.Diagnostics}
			if result.Catalog != nil {
				v.Digest = result.Catalog.Digest()
			}
			err := report(cmd, v, func(w io.Writer) {
				if format == "github" {
					annotate(w, dir, result.Diagnostics)
				} else {
					printDiagnostics(cmd.ErrOrStderr(), dir, result.Diagnostics)
				}
				printVerdict(cmd, result, v.Valid)
			})
			return cmp.Or(err, exitIf(!v.Valid, 1))
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "text, or github to annotate a pull request")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return addVarFlags(addJSONFlag(cmd))
}

func printVerdict(cmd *cobra.Command, result *config.Result, valid bool) {
	warnings := howMany(len(result.Diagnostics.Warnings()), "warning")
	switch cat := result.Catalog; {
	case cat == nil:
		note(cmd, "The configuration is not valid: %s, %s.", howMany(len(result.Diagnostics.Errors()), "error"), warnings)
	case !valid:
		note(cmd, "The configuration has %s, which --strict does not accept.", warnings)
	default:
		w := cmd.OutOrStdout()
		fmt.Fprintf(w, "%s %s, %s passed, %s.\n", terminal.Paint(w, terminal.Green, "The configuration is valid:"),
			howMany(len(cat.MCPs), "MCP"), howMany(len(result.Tests), "test"), warnings)
	}
}

func howMany(count int, thing string) string {
	if count == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", count, thing)
}

var (
	escapeMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	escapeProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// annotate writes diagnostics as GitHub Actions commands, whose paths start at the top of the checkout.
func annotate(w io.Writer, dir string, diagnostics config.Diagnostics) {
	for _, d := range diagnostics {
		properties := ""
		if d.File != "" {
			file := pathIn(dir, d.File)
			absolute, _ := filepath.Abs(file)
			if inside, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), absolute); err == nil && filepath.IsLocal(inside) {
				file = inside
			}
			properties = "file=" + escapeProperty.Replace(redact.Line(filepath.ToSlash(file))) + ","
		}
		if d.Line > 0 {
			properties += fmt.Sprintf("line=%d,col=%d,", d.Line, max(d.Column, 1))
		}
		fmt.Fprintf(w, "::%s %stitle=%s::%s\n", d.Severity, properties, escapeProperty.Replace(redact.Line(d.Summary)),
			escapeMessage.Replace(redact.Text(d.Summary+". "+d.Detail)))
	}
}

func testCommand() *cobra.Command {
	return addVarFlags(addJSONFlag(&cobra.Command{
		Use:   "test [DIR]",
		Short: "Run a configuration's test blocks, and show each result",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := dirArgument(args)
			result := config.Load(dir, configOptions(cmd))
			if result.Catalog == nil && len(result.Tests) == 0 {
				printDiagnostics(cmd.ErrOrStderr(), dir, result.Diagnostics)
				return errors.New("no test was run, because the configuration is not valid")
			}
			printDiagnostics(cmd.ErrOrStderr(), dir, result.Diagnostics.Warnings())
			return cmp.Or(report(cmd, result.Tests, func(w io.Writer) { printTests(w, dir, result.Tests) }), exitIf(result.Catalog == nil, 1))
		},
	}))
}

func printTests(w io.Writer, dir string, tests []config.TestResult) {
	if len(tests) == 0 {
		fmt.Fprintln(w, "There are no test blocks.")
		return
	}
	failed := 0
	for _, test := range tests {
		if test.Passed {
			fmt.Fprintf(w, "%s  %s\n", terminal.Paint(w, terminal.Green, "PASS"), redact.Line(test.Name))
			continue
		}
		failed++
		fmt.Fprintf(w, "%s  %s\n", terminal.Paint(w, terminal.Red, "FAIL"), redact.Line(test.Name))
		for _, call := range test.Calls {
			if call.Failure != "" {
				fmt.Fprintf(w, "      %s\n", redact.Line(fmt.Sprintf("%s:%d: %s: %s", pathIn(dir, call.File), call.Line, call.Tool, call.Failure)))
			}
		}
	}
	fmt.Fprintf(w, "\n%d passed, %d failed.\n", len(tests)-failed, failed)
}
