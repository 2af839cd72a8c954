package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func keyCommand() *cobra.Command {
	return parentCommand("key", "Create, list and revoke API keys", keyCreateCommand(), keyListCommand(), keyRevokeCommand())
}

func keyCreateCommand() *cobra.Command {
	var request adminapi.KeyRequest
	cmd := &cobra.Command{
		Use:   "create USER",
		Short: "Create a key and print its token, once",
		RunE: func(cmd *cobra.Command, args []string) error {
			request.User = args[0]
			return askAndReport(cmd, adminapi.CreateKey, request, func(w io.Writer, key adminapi.NewKey) { fmt.Fprintln(w, redact.Line(key.Token)) })
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "what the key is for")
	cmd.Flags().StringVar((*string)(&request.Role), "role", "", "plan or admin; with neither, the key uses MCP and manages its user's devices")
	cmd.Flags().Var(durationFlag{&request.Expires}, "expires", "how long it lasts, such as 90d (default: until revoked)")
	return addJSONFlag(cmd)
}

func keyListCommand() *cobra.Command {
	var filter adminapi.UserRef
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the keys that work",
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []string{"ID", "USER", "NAME", "ROLE", "CREATED", "EXPIRES"}
			return askAndList(cmd, adminapi.ListKeys, filter, "", header, func(key adminapi.Key) []string {
				return []string{key.ID, key.User, key.Name, string(key.Role), terminal.Time(key.CreatedAt), terminal.Time(key.ExpiresAt)}
			})
		},
	}
	cmd.Flags().StringVar(&filter.User, "user", "", "only this user's keys")
	return addJSONFlag(cmd)
}

func keyRevokeCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "revoke ID",
		Short: "End a key, with its open sessions",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.RevokeKey, adminapi.KeyRef{ID: args[0]}, func(w io.Writer, key adminapi.Key) {
				fmt.Fprintln(w, redact.Line("Revoked key "+key.ID+" of "+key.User+"."))
			})
		},
	})
}

func userCommand() *cobra.Command {
	return parentCommand("user", "Shut a person out", addYesFlag(addJSONFlag(&cobra.Command{
		Use:   "revoke USER",
		Short: "End a person's keys, tokens, sessions, join tokens and devices for good",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := confirm(cmd, "End every key, session and device of "+redact.Line(args[0])+"? No rollback brings them back."); err != nil {
				return err
			}
			return askAndReport(cmd, adminapi.RevokeUser, adminapi.UserRef{User: args[0]}, func(w io.Writer, ended adminapi.UserRevocation) {
				fmt.Fprintf(w, "Revoked %s: keys %d, devices %d, and every token issued so far.\n", redact.Line(args[0]), ended.Keys, ended.Devices)
				note(cmd, "To also stop a new sign-in, remove them at the identity provider, or set `disabled = true` in their user block.")
			})
		},
	})))
}
