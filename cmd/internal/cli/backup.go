package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/atomicfile"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/postgres"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the catalog's history, keys, devices and audit log; the gateway may keep running",
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := openForBackup(cmd)
			if err != nil {
				return err
			}
			defer source.Close()
			info, err := saveBackup(cmd, args[0], source)
			if err != nil {
				return err
			}
			return report(cmd, info, func(w io.Writer) { fmt.Fprintln(w, "Saved", describeBackup(info)) })
		},
	}
	return addJSONFlag(addSettings(cmd, databaseSetting, tenantSetting))
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace a stopped gateway's state with a backup, or move it to managed mode",
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			backup, err := store.ReadBackup(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if tenant := tenantSetting.read(cmd); tenant != "" && tenant != backup.Tenant {
				return fmt.Errorf("the backup is of tenant %q, and %s names %q: a backup restores only its own tenant", backup.Tenant, tenantSetting, tenant)
			}
			target, err := openForRestore(cmd, backup.Tenant)
			if err != nil {
				return err
			}
			defer target.Close()
			if empty, err := isEmpty(cmd, target); err != nil {
				return err
			} else if !empty {
				if err := confirm(cmd, fmt.Sprintf("Replace all of tenant %q with the backup of %s?", backup.Tenant, terminal.Time(backup.Created))); err != nil {
					return err
				}
			}
			if err := backup.Restore(cmd.Context(), target); err != nil {
				return err
			}
			note(cmd, "Warning: whatever was revoked or denied after %s works again. Repeat those key, user and device revocations, and apply the current configuration.",
				terminal.Time(backup.Created))
			return report(cmd, backup.BackupInfo, func(w io.Writer) { fmt.Fprintln(w, "Restored", describeBackup(backup.BackupInfo)) })
		},
	}
	return addYesFlag(addJSONFlag(addSettings(cmd, databaseSetting, tenantSetting)))
}

func describeBackup(info store.BackupInfo) string {
	return fmt.Sprintf("tenant %q as of %s: %d records and %d audit entries.", info.Tenant, terminal.Time(info.Created), info.Records, info.AuditEntries)
}

// localState returns the state folder and its tenants.
func localState(cmd *cobra.Command) (dir string, tenants []string, err error) {
	if os.Getenv("FENTARIS_URL") != "" && os.Getenv("FENTARIS_STATE_DIR") == "" {
		return "", nil, fmt.Errorf("`%s` works on the database itself, not through FENTARIS_URL: run it on the gateway's machine, or set %s",
			cmd.CommandPath(), databaseSetting)
	}
	if dir, err = statedir.Gateway(); err != nil {
		return "", nil, err
	}
	if tenants, err = sqlite.Tenants(cmd.Context(), dir); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return dir, tenants, err
}

// openForBackup refuses a store with nothing in it: a backup of a mistyped name must not pass for a good one.
func openForBackup(cmd *cobra.Command) (store.Store, error) {
	url, tenant := databaseSetting.read(cmd), tenantSetting.read(cmd)
	if url != "" {
		tenant = cmp.Or(tenant, catalog.New().Gateway.Tenant)
		source, err := postgres.OpenReadOnly(cmd.Context(), url, tenant)
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("the database holds nothing of tenant %q: name the tenant with %s", tenant, tenantSetting)
		}
		return source, err
	}
	dir, tenants, err := localState(cmd)
	switch {
	case err != nil:
		return nil, err
	case len(tenants) == 0:
		return nil, fmt.Errorf("no gateway has stored anything in %s: set FENTARIS_STATE_DIR, or for managed mode %s", dir, databaseSetting)
	case tenant != "" && !slices.Contains(tenants, tenant):
		return nil, fmt.Errorf("%s holds tenant %q, not %q", dir, tenants[0], tenant)
	}
	return sqlite.OpenReadOnly(cmd.Context(), dir, cmp.Or(tenant, tenants[0]))
}

func openForRestore(cmd *cobra.Command, tenant string) (store.Store, error) {
	if url := databaseSetting.read(cmd); url != "" {
		return postgres.Open(cmd.Context(), url, tenant)
	}
	dir, tenants, err := localState(cmd)
	if err != nil {
		return nil, err
	}
	if len(tenants) > 0 && tenants[0] != tenant {
		return nil, fmt.Errorf("%s holds tenant %q and the backup is of %q: set FENTARIS_STATE_DIR to another folder", dir, tenants[0], tenant)
	}
	return sqlite.Open(cmd.Context(), dir, tenant)
}

func isEmpty(cmd *cobra.Command, s store.Store) (bool, error) {
	for _, err := range s.Export(cmd.Context()) {
		return false, err
	}
	return true, nil
}

// saveBackup replaces the file only with a whole backup, and only if it is an earlier backup.
func saveBackup(cmd *cobra.Command, path string, source store.Store) (info store.BackupInfo, err error) {
	if err := checkReplaceable(path, "a backup", isBackup); err != nil {
		return info, err
	}
	err = atomicfile.Write(path, 0o600, func(w io.Writer) (err error) {
		info, err = store.WriteBackup(cmd.Context(), w, source)
		return err
	})
	return info, err
}

func isBackup(file *os.File) bool {
	_, err := store.ReadBackup(file)
	return err == nil
}
