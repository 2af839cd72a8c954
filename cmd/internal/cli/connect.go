package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/clientsetup"
	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/stdiobridge"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
)

type connectFlags struct {
	endpointFlags
	stdio, key   bool
	origin, name string
}

func connectCommand() *cobra.Command {
	var flags connectFlags
	clients := strings.Join(clientsetup.Names(), ", ")
	cmd := addJSONFlag(flags.addFlags(&cobra.Command{
		Use:       "connect (CLIENT | --stdio)",
		Short:     "Print the settings that connect an AI client, or bridge one over stdio",
		Long:      "Print the settings that connect an AI client, or bridge one over stdio.\n\nCLIENT is one of " + clients + ".",
		ValidArgs: clientsetup.Names(),
		Args:      arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.stdio && len(args) == 0 {
				return flags.bridge(cmd)
			}
			client, known := clientsetup.Find(strings.Join(args, ""))
			if !known {
				return fmt.Errorf("name a client (%s), or pass --stdio", clients)
			}
			entry, err := flags.entry(cmd, client)
			if err != nil {
				return err
			}
			return printEntry(cmd, client, entry)
		},
	}))
	cmd.Flags().BoolVar(&flags.stdio, "stdio", false, "relay between standard input and output and the gateway; with a CLIENT, print settings that run this")
	cmd.Flags().BoolVar(&flags.key, "key", false, "print settings that send a key, though the gateway has a sign-in or an anonymous user")
	cmd.Flags().StringVar(&flags.origin, "url", "", "the gateway's `address` (default: FENTARIS_URL, or the local daemon's)")
	cmd.Flags().StringVar(&flags.name, "name", "", "the `NAME` of the server in the client (default: that of --mcp, or fentaris)")
	return cmd
}

func (f *connectFlags) bridge(cmd *cobra.Command) error {
	if f.origin != "" || f.name != "" {
		return errors.New("--url and --name go with a CLIENT: --stdio alone takes the gateway's address from FENTARIS_URL")
	}
	if f.key {
		return errors.New("--key goes with a CLIENT: --stdio alone takes a key from FENTARIS_TOKEN")
	}
	gateway, err := f.open(cmd)
	if err != nil {
		return err
	}
	return stdiobridge.Run(cmd.Context(), gateway.Config, cmd.InOrStdin(), cmd.OutOrStdout())
}

// entry asks the gateway what it wants of a client.
func (f *connectFlags) entry(cmd *cobra.Command, client clientsetup.Client) (entry clientsetup.Entry, err error) {
	if f.as != "" && !f.stdio {
		return entry, errors.New("--as goes only with --stdio: give that user a key with `fentaris key create USER`")
	}
	if entry.As, err = parseAs(f.as); err != nil {
		return entry, err
	}
	if entry.Name = f.name; cmd.Flags().Changed("name") {
		if err := clientsetup.CheckName(f.name); err != nil {
			return entry, err
		}
	}
	if f.stdio || client.OnlyStdio {
		// The full path, because a desktop program does not have the shell's PATH.
		if entry.Bridge, err = os.Executable(); err != nil {
			return entry, err
		}
	}
	entry.Connection, err = gatewayclient.Probe(cmd.Context(), f.origin, f.Endpoint)
	if f.key {
		entry.Connection = entry.WithKey()
	}
	// Only an administrator may act as someone else, and no anonymous request is one's.
	entry.Anonymous = entry.Anonymous && entry.As == ""
	return entry, err
}

func printEntry(cmd *cobra.Command, client clientsetup.Client, entry clientsetup.Entry) error {
	settings, err := client.Settings(entry)
	if err != nil {
		return err
	}
	offer, warnings := checkEntry(cmd, client, entry)
	if wantsJSON(cmd) {
		settings.Command = ""
	}
	switch out := cmd.OutOrStdout(); {
	case settings.Command != "":
		_, err = fmt.Fprintln(out, settings.Command)
	case wantsJSON(cmd):
		if settings.TOML == "" {
			note(cmd, "Add this to %s:", client.File)
		}
		err = terminal.JSON(out, struct {
			File     jsontext.Value        `json:",embed"`
			Warnings []clientsetup.Warning `json:"warnings,omitempty"`
		}{settings.JSON, warnings})
	case settings.TOML != "":
		note(cmd, "Add this to %s:", client.File)
		_, err = fmt.Fprint(out, settings.TOML)
	default:
		note(cmd, "Add this to %s:", client.File)
		err = terminal.JSON(out, settings.JSON)
	}
	if advice := client.Advice(entry, settings); advice != "" {
		note(cmd, "%s", advice)
	}
	if offer.Searches() {
		note(cmd, "%s", client.SearchAdvice())
	}
	for _, warning := range warnings {
		note(cmd, "Warning: %s", warning.Message)
	}
	return err
}

// checkEntry only warns, because the client may connect after an apply, or as someone else.
func checkEntry(cmd *cobra.Command, client clientsetup.Client, entry clientsetup.Entry) (offer gatewayclient.Offer, _ []clientsetup.Warning) {
	if entry.Unreachable {
		note(cmd, "No gateway answers at %s, so this assumes that it will want a key.", entry.Origin)
		return offer, client.Check(entry, offer)
	}
	if !client.HasLimits() && entry.Endpoint.MCP == "" {
		return offer, nil
	}
	offer, err := entry.Offer(cmd.Context(), entry.As)
	warnings := client.Check(entry, offer)
	switch {
	case errors.Is(err, gatewayclient.ErrUnknownMCP):
		warnings = append(warnings, clientsetup.Warning{Kind: "unknown_mcp", Message: err.Error() + "."})
	case err != nil && client.HasLimits():
		note(cmd, "Your tools were not checked against the limits of %s: %s.", client.Title, strings.TrimSuffix(err.Error(), "."))
	}
	return offer, warnings
}
