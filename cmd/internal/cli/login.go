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
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func loginCommand() *cobra.Command {
	var request login.Request
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login URL",
		Short: "Sign in to a gateway in the browser; other commands then use that gateway",
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, err := login.Current()
			if err != nil {
				return err
			}
			if request.Gateway, err = gatewayclient.At(args[0], ""); err != nil {
				return err
			}
			request.Open = func(url string) {
				note(cmd, "Sign in at this address:\n\n  %s\n", url)
				if !noBrowser {
					login.OpenBrowser(url)
				}
			}
			request.Warn = func(text string) { note(cmd, "Warning: %s", text) }
			credential, err := login.SignIn(cmd.Context(), request)
			if err != nil {
				return err
			}
			who, err := whoHolds(cmd, credential)
			if err == nil {
				err = replaceSignIn(cmd, folder, credential)
			}
			if err != nil {
				current, _ := folder.Load()                   // A damaged one has nothing to lose.
				_ = credential.Revoke(cmd.Context(), current) // No one holds its tokens, and the first error matters more.
				return err
			}
			role := "You have no role."
			if who.Role != "" {
				role = "Your role is " + string(who.Role) + "."
			}
			return report(cmd, who, func(w io.Writer) {
				fmt.Fprintln(w, redact.Line("Signed in to "+credential.URL+" as "+who.User+". "+role))
			})
		},
	}
	cmd.Flags().StringVar(&request.Issuer, "issuer", "", "sign in directly at this identity provider (default: at the gateway if it issues tokens, else at its only provider)")
	cmd.Flags().IntVar(&request.Port, "port", 0, "the port of the redirect address http://127.0.0.1:PORT/callback (default: any)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	return addJSONFlag(cmd)
}

func whoHolds(cmd *cobra.Command, credential *login.Credential) (adminapi.Identity, error) {
	gateway, err := gatewayclient.At(credential.URL, credential.AccessToken)
	if err != nil {
		return adminapi.Identity{}, err
	}
	who, err := adminapi.WhoAmI.Call(cmd.Context(), gateway, adminapi.None{})
	if err != nil {
		err = fmt.Errorf("the gateway refused the token: %w", err)
	}
	return who, err
}

// replaceSignIn only warns if the one before cannot be revoked: a gateway that has gone must not hold anyone back.
func replaceSignIn(cmd *cobra.Command, folder login.Folder, credential *login.Credential) error {
	before, err := folder.Replace(cmd.Context(), credential)
	if err != nil {
		return err
	}
	// Someone who only signs in again must not lose their keys by it.
	if credential != nil && before.Authorization() != "" && before.URL == credential.URL {
		if keys := keysMadeWith(cmd, before, credential); keys != "" {
			note(cmd, "Your earlier sign-in is not revoked, because these keys end with it: %s. See `fentaris authorizations list`.", keys)
			return nil
		}
	}
	keys := keysMadeWith(cmd, before, before)
	if err := before.Revoke(cmd.Context(), credential); err != nil {
		note(cmd, "Warning: %v.", err)
	} else if keys != "" {
		note(cmd, "These keys were made with that sign-in, and have ended with it: %s.", keys)
	}
	return nil
}

// keysMadeWith names the keys that end with a sign-in, as far as another can find them out quickly.
func keysMadeWith(cmd *cobra.Command, maker, asker *login.Credential) string {
	if maker.Authorization() == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	gateway, err := gatewayclient.At(asker.URL, asker.AccessToken)
	if err != nil {
		return ""
	}
	keys, _ := adminapi.ListKeys.Call(ctx, gateway, adminapi.UserRef{}) // A gateway that has gone must not hold anyone back.
	var ids []string
	for _, key := range keys {
		if key.MadeWith == maker.Authorization() {
			ids = append(ids, key.ID)
		}
	}
	return redact.Line(strings.Join(ids, ", "))
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Revoke and forget the sign-in; commands then use the local daemon",
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := login.Current()
			if err != nil {
				return err
			}
			if current, err := folder.Load(); current != nil {
				note(cmd, "Signing out of %s.", current.URL)
			} else if err == nil {
				note(cmd, "You were not signed in.")
			}
			return replaceSignIn(cmd, folder, nil)
		},
	}
}
