package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func sessionsCommand() *cobra.Command {
	return parentCommand("sessions", "See and end the sessions of MCP clients", sessionsListCommand(), sessionsEndCommand())
}

func sessionsListCommand() *cobra.Command {
	var query adminapi.SessionQuery
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List open sessions, and the devices that they are pinned to",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := ask(cmd, adminapi.ListSessions, query)
			if err != nil {
				return err
			}
			return report(cmd, sessions, func(w io.Writer) {
				if len(sessions) == 0 {
					note(cmd, "No session is open.")
					return
				}
				var rows [][]string
				for _, s := range sessions {
					var pins []string
					for _, pin := range s.Pins {
						pins = append(pins, pin.Target+": "+pin.Device)
					}
					rows = append(rows, []string{s.ID, s.User, s.Kind, s.Client, timestamp(s.LastUsedAt), strings.Join(pins, ", ")})
				}
				printTable(w, []string{"ID", "USER", "KIND", "CLIENT", "LAST USED", "PINS"}, rows)
			})
		},
	}
	cmd.Flags().StringVar(&query.User, "user", "", "only this `USER`'s")
	return addJSONFlag(cmd)
}

func sessionsEndCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "end ID",
		Short: "End a session, with its calls, pins and servers",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := ask(cmd, adminapi.EndSession, adminapi.SessionID{ID: args[0]}); err != nil {
				return err
			}
			note(cmd, "Ended session %s.", args[0])
			return nil
		},
	}
}

// explainLive asks the daemon, which also knows of devices, servers and the lock.
func explainLive(cmd *cobra.Command, question adminapi.Question) error {
	e, err := ask(cmd, adminapi.Explain, question)
	if err != nil {
		return err
	}
	return report(cmd, e, func(w io.Writer) {
		printExplanation(w, question.Tool, e.Explanation)
		fmt.Fprintln(w, "\n"+paint(w, bold, fmt.Sprintf("Now, on catalog %d", e.Version)))
		if e.Listed {
			fmt.Fprintln(w, "  The tool is listed.")
		} else {
			fmt.Fprintln(w, "  The tool is not listed.")
		}
		switch {
		case e.Stage != "":
			fmt.Fprintln(w, redact.Line(fmt.Sprintf("  The first stage that fails is %q. %s", e.Stage, cmp.Or(e.Problem, e.Reason))))
		case e.Device != "":
			fmt.Fprintln(w, redact.Line(fmt.Sprintf("  A new session's call would run on %q.", e.Device)))
		default:
			fmt.Fprintln(w, "  A call would run on the gateway.")
		}
	})
}
