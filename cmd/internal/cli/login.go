package cli

import (
	"fmt"
	"io"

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
			credential, err := login.SignIn(cmd.Context(), request)
			if err != nil {
				return err
			}
			signedIn, err := gatewayclient.At(args[0], credential.AccessToken)
			if err != nil {
				return err
			}
			who, err := adminapi.WhoAmI.Call(cmd.Context(), signedIn, adminapi.None{})
			if err != nil {
				return fmt.Errorf("the gateway refused the token: %w", err)
			}
			if err := folder.Save(cmd.Context(), credential); err != nil {
				return err
			}
			return report(cmd, who, func(w io.Writer) { fmt.Fprintln(w, redact.Line("Signed in to "+credential.URL+" as "+who.User+".")) })
		},
	}
	cmd.Flags().StringVar(&request.Issuer, "issuer", "", "the identity provider, when the gateway has several")
	cmd.Flags().IntVar(&request.Port, "port", 0, "the port of the redirect address http://127.0.0.1:PORT/callback (default: any)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	return addJSONFlag(cmd)
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget the sign-in; commands then use the local daemon",
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := login.Current()
			if err != nil {
				return err
			}
			return folder.Forget(cmd.Context())
		},
	}
}
