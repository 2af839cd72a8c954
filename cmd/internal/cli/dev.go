package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/dev"
	"github.com/fentaris/fentaris-go/cmd/internal/heapsampling"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

func devCommand() *cobra.Command {
	var options dev.Options
	var settings []string
	cmd := &cobra.Command{
		Use:     "dev [DIR]",
		Short:   "Try a configuration: a gateway and an enrolled device in one process, with throw-away state",
		Example: "  fentaris dev --set files.workspace=.",
		RunE: func(cmd *cobra.Command, args []string) error {
			heapsampling.Resume()
			options.Dir, options.Variables = dirArgument(args), configOptions(cmd)
			options.In, options.Out, options.Err = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
			loaded, err := loadConfig(cmd, options.Dir)
			if err != nil {
				return err
			}
			if options.Values, err = parseDevSettings(settings, loaded.Catalog); err != nil {
				return err
			}
			return explainConfigError(cmd, options.Dir, dev.Run(cmd.Context(), loaded.Catalog, options))
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "", "the loopback `ADDR` to listen on (default 127.0.0.1:4000)")
	cmd.Flags().StringArrayVar(&settings, "set", nil, "give a setup value, as `MCP.FIELD=VALUE`")
	cmd.Flags().StringVar(&options.User, "user", "", `who you are, and who owns the device (default: anonymous_user, or "me")`)
	cmd.Flags().BoolVar(&options.Check, "check", false, "exit once a request has come back through the device")
	return addVarFlags(cmd)
}

func parseDevSettings(settings []string, cat *catalog.Catalog) (map[string]map[string][]string, error) {
	values := map[string]map[string][]string{}
	for _, setting := range settings {
		name, value, assigned := strings.Cut(setting, "=")
		mcp, field, dotted := strings.Cut(name, ".")
		switch {
		case !assigned || !dotted:
			return nil, errors.New("--set takes MCP.FIELD=VALUE, such as files.workspace=.") // The text may be a secret.
		case cat.MCPs[mcp] == nil:
			return nil, fmt.Errorf("--set names the MCP %q, and the configuration has only %q", mcp, slices.Sorted(maps.Keys(cat.MCPs)))
		case values[mcp] == nil:
			values[mcp] = map[string][]string{}
		}
		values[mcp][field] = append(values[mcp][field], value)
	}
	return values, nil
}
