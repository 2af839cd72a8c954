package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/atomicfile"
	"github.com/fentaris/fentaris-go/engine/redact"
)

func fmtCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "fmt [DIR]",
		Short: "Give files the canonical layout, and list those that changed",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := dirArgument(args)
			changed, err := config.Format(dir)
			diagnostics, partial := errors.AsType[config.Diagnostics](err)
			if err != nil && !partial {
				return err
			}
			printDiagnostics(cmd.ErrOrStderr(), dir, diagnostics)
			var names []string
			for _, file := range changed {
				if !check {
					if err := replaceFile(file.Path, file.Text); err != nil {
						return err
					}
				}
				names = append(names, pathIn(dir, file.Name))
			}
			err = report(cmd, names, func(w io.Writer) {
				for _, name := range names {
					fmt.Fprintln(w, redact.Line(name))
				}
			})
			switch {
			case check && len(names) > 0:
				note(cmd, "Run `fentaris fmt` to lay out %s.", howMany(len(names), "file"))
				return exitStatus(1)
			case partial:
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "change nothing, and fail if a file would change")
	return addJSONFlag(cmd)
}

// replaceFile swaps in a file's new text whole, so that neither a crash nor a watching daemon meets half of it.
func replaceFile(path, text string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(path, []byte(text), info.Mode().Perm())
}
