package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/clientconfig"
)

// maxImportBytes leaves room for Claude Code's file, which also holds its history.
const maxImportBytes = 64 << 20

func importCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:     "import FILE",
		Short:   "Print HCL for the server list of Claude, Cursor or VS Code",
		Example: "  fentaris import ~/.cursor/mcp.json > servers.hcl",
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := readAtMost(args[0], maxImportBytes+1)
			if err != nil {
				return err
			}
			if len(data) > maxImportBytes {
				return fmt.Errorf("%s is larger than the limit of %d MiB: copy its server list to a file of its own", args[0], maxImportBytes>>20)
			}
			imported, err := clientconfig.Convert(data)
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			return report(cmd, imported, func(w io.Writer) {
				fmt.Fprint(w, imported.HCL)
				for _, text := range imported.Notes {
					note(cmd, "%s", text)
				}
				note(cmd, "Secrets are found by their names and shapes. Read the result before you commit it.")
			})
		},
	})
}
