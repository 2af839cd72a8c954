package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/process"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/broker/nats"
	"github.com/fentaris/fentaris-go/gateway/store/postgres"
)

// setting is a flag that a variable can stand in for. The variable is not the flag's default, which --help would print.
type setting struct{ flag, variable, usage string }

var (
	databaseSetting = setting{"database", "FENTARIS_DATABASE_URL", "the `URL` of managed mode's PostgreSQL database"}
	brokerSetting   = setting{"broker", "FENTARIS_BROKER_URL", "the `URL` of managed mode's NATS server"}
	tenantSetting   = setting{"tenant", "FENTARIS_TENANT", "the tenant's `NAME` in that database"}
)

func addSettings(cmd *cobra.Command, settings ...setting) *cobra.Command {
	for _, s := range settings {
		cmd.Flags().String(s.flag, "", fmt.Sprintf("%s (or %s)", s.usage, s.variable))
	}
	return cmd
}

func (s setting) read(cmd *cobra.Command) string {
	value, _ := cmd.Flags().GetString(s.flag)
	return strings.TrimSpace(cmp.Or(value, os.Getenv(s.variable)))
}

func (s setting) String() string { return "--" + s.flag + " or " + s.variable }

// addModeFlags gives a command the flags that chooseMode honours.
func addModeFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("mode", "local", "local (one process, on SQLite) or managed (many, on PostgreSQL and NATS)")
	return addSettings(cmd, databaseSetting, brokerSetting, tenantSetting)
}

// chooseMode gives options the adapters of managed mode, if that was asked for, and returns what closes them.
func chooseMode(cmd *cobra.Command, args []string, options *gateway.Options) (release func(), err error) {
	switch mode, _ := cmd.Flags().GetString("mode"); mode {
	case "managed":
		return openManaged(cmd, args, options)
	case "local":
		for _, s := range []setting{databaseSetting, brokerSetting, tenantSetting} {
			// A replica that quietly served from its own SQLite would miss every revocation.
			if cmd.Flags().Changed(s.flag) || s.read(cmd) != "" && !cmd.Flags().Changed("mode") {
				return nil, fmt.Errorf("%s is for managed mode: add --mode managed, or leave it out", s)
			}
		}
		return func() {}, nil
	default:
		return nil, fmt.Errorf("--mode is local or managed, not %q", mode)
	}
}

func openManaged(cmd *cobra.Command, args []string, options *gateway.Options) (release func(), err error) {
	var missing []string
	if databaseSetting.read(cmd) == "" {
		missing = append(missing, fmt.Sprintf("a PostgreSQL database (%s)", databaseSetting))
	}
	if brokerSetting.read(cmd) == "" {
		missing = append(missing, fmt.Sprintf("a NATS server (%s)", brokerSetting))
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("managed mode needs %s", strings.Join(missing, " and "))
	}
	if options.Watch && cmd.Flags().Changed("watch") {
		return nil, errors.New("managed mode never watches a folder: leave out --watch, and change the catalog with `fentaris apply`")
	}
	options.Watch = false
	// The catalog is in the database, so a folder is optional.
	if here, _ := filepath.Glob("*.hcl"); len(args) == 0 && len(here) == 0 {
		options.Dir = ""
	}

	tenant := tenantSetting.read(cmd)
	if tenant == "" && options.Dir != "" {
		loaded := config.Load(options.Dir, options.Variables)
		if loaded.Catalog == nil {
			printDiagnostics(cmd.ErrOrStderr(), options.Dir, loaded.Diagnostics)
			return nil, fmt.Errorf("the folder cannot say which tenant to serve: mend it, or name one with %s", tenantSetting)
		}
		tenant = loaded.Catalog.Gateway.Tenant
	}
	tenant = cmp.Or(tenant, catalog.New().Gateway.Tenant)

	database, broker := process.Conceal(databaseSetting.read(cmd)), process.Conceal(brokerSetting.read(cmd))
	options.Hidden = slices.Concat(options.Hidden, credentialFiles(database), credentialFiles(broker), []string{os.Getenv("PGPASSFILE"), os.Getenv("PGSSLKEY"), os.Getenv("PGSERVICEFILE")})
	stored, storeErr := postgres.Open(cmd.Context(), database, tenant)
	messages, brokerErr := nats.Open(broker, tenant)
	release = func() {
		for _, adapter := range []io.Closer{messages, stored} {
			if adapter != nil {
				_ = adapter.Close() // Every write has been answered by now.
			}
		}
	}
	if err := errors.Join(blame(storeErr, databaseSetting), blame(brokerErr, brokerSetting)); err != nil {
		release()
		return nil, err
	}
	options.Store, options.Broker = stored, messages
	return release, nil
}

// credentialFiles returns the keys and password files that an address of PostgreSQL or NATS names.
func credentialFiles(address string) (files []string) {
	for _, parameter := range strings.FieldsFunc(address, func(r rune) bool { return strings.ContainsRune("?&, ", r) }) {
		name, value, _ := strings.Cut(parameter, "=")
		if file, err := url.QueryUnescape(value); err == nil && slices.Contains([]string{"sslkey", "passfile", "servicefile", "key", "creds"}, name) {
			files = append(files, file)
		}
	}
	return files
}

// blame names the setting behind a failure.
func blame(err error, s setting) error {
	if err != nil {
		return fmt.Errorf("%w (see %s)", err, s)
	}
	return nil
}
