package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func approvalsCommand() *cobra.Command {
	return parentCommand("approvals", "See and decide the calls that wait for a person",
		approvalsListCommand(),
		verdictCommand("approve", "Let one waiting call run", true),
		verdictCommand("deny", "Refuse one waiting call", false),
	)
}

func approvalsListCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "list",
		Short: "Show each waiting call with its exact arguments",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return askAndReport(cmd, adminapi.ListApprovals, adminapi.None{}, func(w io.Writer, waiting []adminapi.Approval) {
				if len(waiting) == 0 {
					fmt.Fprintln(w, "No call is waiting.")
				}
				for _, call := range waiting {
					where := call.MCP
					if call.Device != "" {
						where += fmt.Sprintf(" on %q", call.Device)
					} else if call.Target == catalog.Cloud {
						where += " in the cloud"
					}
					fmt.Fprintln(w, terminal.Paint(w, terminal.Bold, redact.Line(call.ID)), redact.Line(fmt.Sprintf("%s calls %s of %s. It waits for %s, %s more.",
						call.User+throughClient(call.Client), call.Name, where, call.Awaited(), time.Until(call.ExpiresAt).Round(time.Second))))
					if len(call.After) > 0 {
						terminal.Linef(w, "  It waits because %s has seen %s.", call.User, seenLabels(call.After))
					}
					fmt.Fprintln(w, "  "+redact.Line(cmp.Or(string(call.Arguments), "no arguments")))
				}
			})
		},
	})
}

func verdictCommand(verb, short string, approve bool) *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:   verb + " ID",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			user, err := parseAs(as)
			if err != nil {
				return err
			}
			return askAndReport(cmd, adminapi.DecideApproval, adminapi.ApprovalVerdict{ID: args[0], Approve: approve, As: user}, func(w io.Writer, call adminapi.Approval) {
				state := call.State
				if state == "pending" {
					state = "still waiting, for " + call.Awaited()
				}
				terminal.Linef(w, "The call of %s by %s is %s.", call.Name, call.User, state)
			})
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "as the operator of the local daemon, decide for `user:NAME`")
	return addJSONFlag(cmd)
}
