package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	// connectLimit is as long as the gateway waits for a provider's answer.
	connectLimit = 15 * time.Minute
	connectPoll  = 500 * time.Millisecond
)

func accountCommand() *cobra.Command {
	return parentCommand("account", "Connect your own accounts to the servers that need them", accountListCommand(), accountConnectCommand(), accountDisconnectCommand())
}

func accountListCommand() *cobra.Command {
	var filter adminapi.UserRef
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List your accounts, and those that you have yet to connect; an admin also sees everyone's",
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer warnOfUnknownUser(cmd, filter.User)
			header := []string{"MCP", "USER", "STATUS", "SCOPES", "CONNECTED", "PROBLEM"}
			return askAndList(cmd, adminapi.ListAccounts, filter, "No account is connected or needed.", header, func(a adminapi.Account) []string {
				connected := ""
				if a.ConnectedAt != nil {
					connected = terminal.Time(*a.ConnectedAt)
				}
				return []string{a.MCP, a.User, string(a.Status), strings.Join(a.Scopes, " "), connected, a.Problem}
			})
		},
	}
	cmd.Flags().StringVar(&filter.User, "user", "", "only this `USER`'s")
	return addJSONFlag(cmd)
}

func accountConnectCommand() *cobra.Command {
	var (
		ref             adminapi.AccountRef
		settings, files []string
		noBrowser       bool
	)
	cmd := &cobra.Command{
		Use:   "connect MCP",
		Short: "Give a server your own values, or sign in to it in the browser",
		RunE: func(cmd *cobra.Command, args []string) error {
			ref.MCP = args[0]
			values, err := accountValues(cmd, settings, files)
			if err != nil {
				return err
			}
			account, err := gatewayclient.Call(cmd.Context(), adminapi.ConnectAccount, adminapi.AccountRequest{AccountRef: ref, Values: values})
			if err == nil && (len(values) == 0 || account.Problem != "") {
				note(cmd, "To connect %s as %s, open %s", account.MCP, account.User, account.URL)
				if !noBrowser {
					login.OpenBrowser(account.URL)
				}
				account, err = awaitConnection(cmd.Context(), account)
			}
			if err != nil {
				return err
			}
			return report(cmd, account, func(w io.Writer) { terminal.Linef(w, "Connected %s for %s.", account.MCP, account.User) })
		},
	}
	cmd.Flags().StringArrayVar(&settings, "set", nil, "give a value, as `FIELD=VALUE`")
	cmd.Flags().StringArrayVar(&files, "set-file", nil, "read a value from a file, as `FIELD=PATH`, or from standard input with FIELD=-")
	cmd.Flags().StringVar(&ref.User, "user", "", "as an admin, for this `USER`")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	return addJSONFlag(cmd)
}

func accountValues(cmd *cobra.Command, settings, files []string) (map[string]string, error) {
	given, err := setupValues(cmd, settings, files)
	values := map[string]string{}
	for field, each := range given {
		if len(each) > 1 {
			return nil, fmt.Errorf("the field %.64q is given twice, and takes one value", field)
		}
		values[field] = each[0]
	}
	return values, err
}

// awaitConnection returns once an account has been connected anew, and lacks nothing.
func awaitConnection(ctx context.Context, before adminapi.Account) (adminapi.Account, error) {
	request := adminapi.AccountRequest{AccountRef: adminapi.AccountRef{MCP: before.MCP, User: before.User}}
	for ticks, limit := time.Tick(connectPoll), time.After(connectLimit); ; {
		select {
		case <-ticks:
		case <-limit:
			return before, fmt.Errorf("%s was not connected within %s: run `fentaris account connect %[1]s` again", before.MCP, connectLimit)
		case <-ctx.Done():
			return before, fmt.Errorf("stopped waiting: the address still works, and `fentaris account list` shows whether %s is connected", before.MCP)
		}
		now, err := gatewayclient.Call(ctx, adminapi.ConnectAccount, request)
		if err != nil && ctx.Err() == nil {
			return now, err
		}
		if now.Status == adminapi.AccountConnected && (before.ConnectedAt == nil || !now.ConnectedAt.Equal(*before.ConnectedAt)) {
			return now, nil
		}
	}
}

func accountDisconnectCommand() *cobra.Command {
	var ref adminapi.AccountRef
	cmd := &cobra.Command{
		Use:   "disconnect MCP",
		Short: "Forget your tokens and values, revoke them at the provider, and stop your servers",
		RunE: func(cmd *cobra.Command, args []string) error {
			ref.MCP = args[0]
			return askAndReport(cmd, adminapi.DisconnectAccount, ref, func(w io.Writer, ended adminapi.AccountDisconnection) {
				terminal.Linef(w, "Disconnected %s for %s.", ended.MCP, ended.User)
				warn(cmd, ended.Warning)
			})
		},
	}
	cmd.Flags().StringVar(&ref.User, "user", "", "as an admin, this `USER`'s")
	return addJSONFlag(cmd)
}
