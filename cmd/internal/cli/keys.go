package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func keyCommand() *cobra.Command {
	return parentCommand("key", "Create, list, rotate and revoke API keys", keyCreateCommand(), keyListCommand(), keyRotateCommand(), keyRevokeCommand())
}

func keyCreateCommand() *cobra.Command {
	var request adminapi.KeyRequest
	cmd := &cobra.Command{
		Use:   "create [USER]",
		Short: "Create a key, for yourself unless you name a user, and print its token, once",
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset variable in a script must not make a key for its caller, or for every MCP.
			if request.User = strings.Join(args, ""); len(args) > 0 && request.User == "" {
				return errors.New(`"" is no user name: name one, or leave it out for a key of your own`)
			}
			if cmd.Flags().Changed("mcp") && request.MCP == "" {
				return errors.New("--mcp is empty: name an MCP or a toolset, or leave the flag out for a key that reaches all")
			}
			return askAndReport(cmd, adminapi.CreateKey, request, func(w io.Writer, key adminapi.NewKey) {
				terminal.Linef(w, "%s", key.Token)
				warn(cmd, key.Warning)
			})
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "what the key is for")
	cmd.Flags().StringVar((*string)(&request.Role), "role", "", "plan or admin; with neither, the key uses MCP and manages its user's devices and keys")
	cmd.Flags().StringVar(&request.MCP, "mcp", "", "make it good only for /mcp/`NAME`, of an MCP or a toolset")
	cmd.Flags().Var(durationFlag{&request.Expires}, "expires", "how long it lasts, such as 90d (default: until revoked)")
	adviseOnRepeat(cmd, "mcp", "a key is for one endpoint or all, so make one for each, name a toolset, or leave the flag out")
	return addJSONFlag(cmd)
}

// warn notes a warning from the gateway, if it gave one.
func warn(cmd *cobra.Command, warning string) {
	if warning != "" {
		note(cmd, "Warning: %s", warning)
	}
}

func keyListCommand() *cobra.Command {
	var filter adminapi.UserRef
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List your keys, or as an admin everyone's",
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []string{"ID", "USER", "NAME", "ROLE", "CREATED", "EXPIRES", "MCP", "LAST USED", "NOTE"}
			defer warnOfUnknownUser(cmd, filter.User)
			return askAndList(cmd, adminapi.ListKeys, filter, "", header, func(key adminapi.Key) []string {
				return []string{
					key.ID, key.User, key.Name, string(key.Role), terminal.Time(key.CreatedAt), terminal.Time(key.ExpiresAt),
					key.MCP, terminal.Time(key.LastUsed), keyNote(key),
				}
			})
		},
	}
	cmd.Flags().StringVar(&filter.User, "user", "", "only this user's keys")
	return addJSONFlag(cmd)
}

func keyNote(key adminapi.Key) string {
	switch {
	case key.Problem != "":
		return key.Problem
	case key.Successor != "":
		return "rotated into " + key.Successor
	case key.MadeWith != "":
		return "made with " + key.MadeWith
	}
	return ""
}

func keyRotateCommand() *cobra.Command {
	request := adminapi.KeyRotation{Overlap: new(catalog.Duration(adminapi.DefaultOverlap))}
	cmd := &cobra.Command{
		Use:   "rotate ID",
		Short: "Create a key's successor and print its token, once; the old key ends after an overlap",
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID = args[0]
			return askAndReport(cmd, adminapi.RotateKey, request, func(w io.Writer, key adminapi.RotatedKey) {
				terminal.Linef(w, "%s", key.Token)
				if *request.Overlap == 0 {
					note(cmd, "Key %s replaces %s, which has ended.", key.ID, key.Replaces.ID)
				} else {
					note(cmd, "Key %s replaces %s, which ends at %s.", key.ID, key.Replaces.ID, terminal.Time(key.Replaces.ExpiresAt))
				}
				if !key.ExpiresAt.IsZero() {
					note(cmd, "The new key expires at %s.", terminal.Time(key.ExpiresAt))
				}
				warn(cmd, key.Warning)
			})
		},
	}
	cmd.Flags().Var(durationFlag{request.Overlap}, "overlap", "how long the old key goes on working; 0 ends it at once")
	cmd.Flags().Var(durationFlag{&request.Expires}, "expires", "how long the new key lasts (default: until the old one would have expired)")
	return addJSONFlag(cmd)
}

func keyRevokeCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "revoke ID",
		Short: "End a key, with its open sessions and the keys that its holder made with it",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.RevokeKey, adminapi.KeyRef{ID: args[0]}, func(w io.Writer, key adminapi.Key) {
				terminal.Linef(w, "Revoked key %s of %s.", key.ID, key.User)
				warn(cmd, key.Warning)
			})
		},
	})
}
