package cli

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func userCommand() *cobra.Command {
	return parentCommand("user", "List people, and shut them out", userListCommand(), userRevokeCommand(), userBlockCommand(), userUnblockCommand())
}

func userListCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "list",
		Short: "List everyone known, with what they hold and whether they are shut out",
		RunE: func(cmd *cobra.Command, _ []string) error {
			none := "No one is known yet. `fentaris key create USER` makes a key."
			header := []string{"USER", "STATUS", "KEYS", "AUTHORIZATIONS", "DEVICES", "LAST USED", "GROUPS"}
			return askAndList(cmd, adminapi.ListUsers, adminapi.None{}, none, header, func(user adminapi.User) []string {
				return []string{
					user.User, string(user.Status), strconv.Itoa(user.Keys), strconv.Itoa(user.Authorizations), strconv.Itoa(user.Devices),
					terminal.Time(user.LastUsed), strings.Join(user.Groups, ", "),
				}
			})
		},
	})
}

func userRevokeCommand() *cobra.Command {
	return addYesFlag(addJSONFlag(&cobra.Command{
		Use:   "revoke USER",
		Short: "End a person's keys, tokens, authorizations, accounts, sessions, join tokens and devices for good",
		RunE: func(cmd *cobra.Command, args []string) error {
			user := args[0]
			if err := confirm(cmd, "End every key, session and device of "+redact.Line(user)+"? No rollback brings them back."); err != nil {
				return err
			}
			return askAndReport(cmd, adminapi.RevokeUser, adminapi.UserRef{User: user}, func(w io.Writer, ended adminapi.UserRevocation) {
				if ended.Unknown {
					terminal.Linef(w, "Found nothing of %s: keys 0, devices 0. Any token issued to that name so far is refused.", user)
				} else {
					terminal.Linef(w, "Revoked %s: keys %d, devices %d, authorizations %d, and every token issued so far.", user, ended.Keys, ended.Devices, ended.Authorizations)
				}
				printEndedAccounts(w, ended)
				warn(cmd, ended.Warning)
			})
		},
	}))
}

func userBlockCommand() *cobra.Command {
	var request adminapi.UserBlock
	cmd := addYesFlag(addJSONFlag(&cobra.Command{
		Use:   "block USER",
		Short: "Revoke a person, and refuse every later token too",
		RunE: func(cmd *cobra.Command, args []string) error {
			request.User = args[0]
			if err := confirm(cmd, "End every key, session and device of "+redact.Line(request.User)+", and keep them out? Unblocking brings none back."); err != nil {
				return err
			}
			return askAndReport(cmd, adminapi.BlockUser, request, func(w io.Writer, ended adminapi.UserRevocation) {
				terminal.Linef(w, "Blocked %s: keys %d, devices %d, authorizations %d, and every token until `fentaris user unblock`.",
					request.User, ended.Keys, ended.Devices, ended.Authorizations)
				printEndedAccounts(w, ended)
				warn(cmd, ended.Warning)
			})
		},
	}))
	cmd.Flags().BoolVar(&request.Force, "force", false, "block a name that nothing here knows")
	return cmd
}

func printEndedAccounts(w io.Writer, ended adminapi.UserRevocation) {
	if ended.Accounts > 0 {
		terminal.Linef(w, "Accounts disconnected: %d.", ended.Accounts)
	}
}

func userUnblockCommand() *cobra.Command {
	cmd := addYesFlag(addJSONFlag(&cobra.Command{
		Use:   "unblock USER",
		Short: "Let a person sign in again; nothing that they had comes back",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.UnblockUser, adminapi.UserRef{User: args[0]}, func(w io.Writer, ref adminapi.UserRef) {
				terminal.Linef(w, "Unblocked %s, who can sign in again or get a new key. Nothing that they had comes back.", ref.User)
			})
		},
	}))
	cmd.Flags().Lookup("yes").Hidden = true // It asks nothing, but a script may pass what it passed to block.
	return cmd
}

// warnOfUnknownUser keeps a mistyped name from passing for someone who has nothing. Only an admin can be told.
func warnOfUnknownUser(cmd *cobra.Command, name string) {
	if name == "" {
		return
	}
	users, err := gatewayclient.Call(cmd.Context(), adminapi.ListUsers, adminapi.None{})
	if err == nil && !slices.ContainsFunc(users, func(user adminapi.User) bool { return user.User == name }) {
		note(cmd, "Warning: nothing here knows the user %q: see `fentaris user list`.", name)
	}
}
