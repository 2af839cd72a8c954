package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func lockCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "lock [DIR]",
		Short: "Record each tool's definition, so that a later change is withheld until it is reviewed",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := dirArgument(args)
			loaded, err := loadConfig(cmd, dir)
			if err != nil {
				return err
			}
			review, err := ask(cmd, adminapi.ReviewTools, adminapi.ToolReviewRequest{Lock: loaded.Catalog.Lock})
			if err != nil {
				return err
			}
			for _, mcp := range slices.Sorted(maps.Keys(review.Unknown)) {
				note(cmd, "%s was left as it is: %s.", mcp, review.Unknown[mcp])
			}
			if !check {
				if err := writeLock(dir, loaded.Catalog, review); err != nil {
					return err
				}
			}
			err = report(cmd, review.Changes, func(w io.Writer) {
				printToolChanges(w, review.Changes)
				switch {
				case len(review.Changes) == 0:
					fmt.Fprintln(w, "No tool differs from the lock.")
				case check:
					fmt.Fprintln(w, "Run `fentaris lock` to accept these.")
				default:
					fmt.Fprintf(w, "Wrote %s. Review it, commit it and apply.\n", config.LockFileName)
				}
			})
			if err == nil && check && len(review.Changes) > 0 {
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if a tool differs from the lock")
	return addJSONFlag(addVarFlags(cmd))
}

// writeLock locks the MCPs that the folder declares. One that the gateway does not serve yet keeps its entry.
func writeLock(dir string, declared *catalog.Catalog, review adminapi.ToolReview) error {
	lock := map[string]catalog.LockedMCP{}
	maps.Copy(lock, declared.Lock)
	maps.Copy(lock, review.Lock)
	maps.DeleteFunc(lock, func(mcp string, _ catalog.LockedMCP) bool { return declared.MCPs[mcp] == nil })
	text, err := config.EncodeLock(lock)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, config.LockFileName), text, 0o644)
}
