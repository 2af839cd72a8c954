package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func authorizationsCommand() *cobra.Command {
	return parentCommand("authorizations", "See and revoke the clients that people have let in", authorizationsListCommand(), authorizationsRevokeCommand())
}

func authorizationsListCommand() *cobra.Command {
	var filter adminapi.UserRef
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the clients that may act as you; an admin sees everyone's",
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer warnOfUnknownUser(cmd, filter.User)
			header := []string{"ID", "USER", "NAME", "CLIENT", "REDIRECT", "RESOURCE", "CREATED", "LAST USED", "PROBLEM"}
			return askAndList(cmd, adminapi.ListAuthorizations, filter, "No client has been let in.", header, func(a adminapi.Authorization) []string {
				return []string{a.ID, a.User, a.ClientName, a.Client, a.Redirect, a.Resource, terminal.Time(a.Created), terminal.Time(a.LastUsed), a.Problem}
			})
		},
	}
	cmd.Flags().StringVar(&filter.User, "user", "", "only this `USER`'s")
	return addJSONFlag(cmd)
}

func authorizationsRevokeCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "revoke ID",
		Short: "Sign a client out, with its tokens and open sessions",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: args[0]}, func(w io.Writer, a adminapi.Authorization) {
				fmt.Fprintln(w, redact.Line(fmt.Sprintf("Revoked authorization %s: %q no longer acts as %s.", a.ID, a.ClientName, a.User)))
			})
		},
	})
}
