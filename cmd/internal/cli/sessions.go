package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []string{"ID", "USER", "KIND", "CLIENT", "LAST USED", "PINS"}
			return askAndList(cmd, adminapi.ListSessions, query, "No session is open.", header, func(s adminapi.Session) []string {
				var pins []string
				for _, pin := range s.Pins {
					pins = append(pins, pin.Target+": "+pin.Device)
				}
				return []string{s.ID, s.User, s.Kind, s.Client, terminal.Time(s.LastUsedAt), strings.Join(pins, ", ")}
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
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := gatewayclient.Call(cmd.Context(), adminapi.EndSession, adminapi.SessionID{ID: args[0]}); err != nil {
				return err
			}
			note(cmd, "Ended session %s.", args[0])
			return nil
		},
	}
}
