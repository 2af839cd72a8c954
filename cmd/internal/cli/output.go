package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// addJSONFlag gives a command the --json flag that report honours.
func addJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json")
	return wanted
}

// report writes a command's result: value under --json, and otherwise what text writes.
func report[T any](cmd *cobra.Command, value T, text func(w io.Writer)) error {
	if wantsJSON(cmd) {
		return terminal.JSON(cmd.OutOrStdout(), value)
	}
	text(cmd.OutOrStdout())
	return nil
}

// note writes one line of progress or advice to standard error. Its arguments may hold anyone's text.
func note(cmd *cobra.Command, format string, args ...any) {
	terminal.Notef(cmd.ErrOrStderr(), format, args...)
}

// askAndReport performs one operation on the gateway, and reports its result.
func askAndReport[In, Out any](cmd *cobra.Command, route adminapi.Route[In, Out], in In, text func(io.Writer, Out)) error {
	out, err := gatewayclient.Call(cmd.Context(), route, in)
	if err != nil {
		return err
	}
	return report(cmd, out, func(w io.Writer) { text(w, out) })
}

// askAndList reports a list from the gateway as a table. If none is set, it is the note that replaces an empty table.
func askAndList[In, Item any](cmd *cobra.Command, route adminapi.Route[In, []Item], in In, none string, header []string, cells func(Item) []string) error {
	return askAndReport(cmd, route, in, func(w io.Writer, items []Item) {
		if len(items) == 0 && none != "" {
			note(cmd, "%s", none)
			return
		}
		var rows [][]string
		for _, item := range items {
			rows = append(rows, cells(item))
		}
		terminal.Table(w, header, rows)
	})
}
