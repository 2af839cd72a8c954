package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
)

// addVarFlags gives a command that reads a folder the flags that configOptions honours.
func addVarFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringArray("var", nil, "set a variable, as `NAME=VALUE`")
	cmd.Flags().StringArray("var-file", nil, "set variables from a `FILE`, such as prod.vars.hcl")
	return cmd
}

// configOptions gathers the values of variables from the flags and the environment.
func configOptions(cmd *cobra.Command) config.Options {
	vars, _ := cmd.Flags().GetStringArray("var")
	files, _ := cmd.Flags().GetStringArray("var-file")
	return config.Options{Vars: vars, VarFiles: files, Environ: os.Environ()}
}

// dirArgument is the first argument, or else the current folder.
func dirArgument(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

// loadConfig compiles a folder and shows its diagnostics. When it is not valid, the error ends the command silently.
func loadConfig(cmd *cobra.Command, dir string) (*config.Result, error) {
	result := config.Load(dir, configOptions(cmd))
	printDiagnostics(cmd.ErrOrStderr(), dir, result.Diagnostics)
	if result.Catalog == nil {
		return nil, exitStatus(1)
	}
	return result, nil
}

// explainConfigError shows a configuration's errors with their source lines. It returns any other error as it is.
func explainConfigError(cmd *cobra.Command, dir string, err error) error {
	if diagnostics, ok := errors.AsType[config.Diagnostics](err); ok {
		printDiagnostics(cmd.ErrOrStderr(), dir, diagnostics)
		return exitStatus(1)
	}
	return err
}

// printDiagnostics shows diagnostics about the configuration in dir, with paths that an editor can open.
func printDiagnostics(w io.Writer, dir string, diagnostics config.Diagnostics) {
	for _, d := range diagnostics {
		d.File = pathIn(dir, d.File)
		colour := terminal.Red
		if d.Severity == config.Warning {
			colour = terminal.Yellow
		}
		label, rest, _ := strings.Cut(d.String(), " ")
		fmt.Fprintln(w, terminal.Paint(w, colour, label), rest)
	}
}

// pathIn gives the path of a configuration's file from the current folder. A variables file may lie outside dir.
func pathIn(dir, file string) string {
	joined := filepath.Join(dir, file)
	if _, err := os.Lstat(joined); file == "" || err != nil {
		return file
	}
	return joined
}
