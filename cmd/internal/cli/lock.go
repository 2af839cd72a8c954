package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func lockCommand() *cobra.Command {
	var check bool
	var as string
	cmd := &cobra.Command{
		Use:   "lock [DIR]",
		Short: "Record what each server tells a model, so that a later change is withheld until it is reviewed",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := dirArgument(args)
			loaded, err := loadConfig(cmd, dir)
			if err != nil {
				return err
			}
			user, err := parseAs(as)
			if err != nil {
				return err
			}
			review, err := gatewayclient.Call(cmd.Context(), adminapi.ReviewTools, adminapi.ToolReviewRequest{Lock: loaded.Catalog.Lock, As: user})
			if err != nil {
				return err
			}
			for _, mcp := range slices.Sorted(maps.Keys(review.Unknown)) {
				note(cmd, "%s was left as it is: %s.", mcp, review.Unknown[mcp])
			}
			if check {
				return checkLock(cmd, review)
			}
			for _, mcp := range review.Unasked {
				note(cmd, "Not every device was asked for the resource templates of %s, and those that the lock lacks are withheld. An admin's `fentaris lock` asks the devices that are online.", mcp)
			}
			wrote, err := writeLock(dir, loaded, review)
			if err != nil {
				return err
			}
			changes := slices.Concat(review.Changes, review.Uncovered)
			return report(cmd, changes, func(w io.Writer) {
				printLockChanges(w, changes)
				switch {
				case wrote:
					fmt.Fprintf(w, "Wrote %s. Review it, commit it and apply.\n", config.LockFileName)
				case len(changes) == 0:
					fmt.Fprintln(w, nothingDiffers)
				default:
					fmt.Fprintf(w, "%s is unchanged: it can accept none of these.\n", config.LockFileName)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if a definition differs from the lock")
	cmd.Flags().StringVar(&as, "as", "", "list the servers that need a person's own account with those of `user:NAME`")
	return addJSONFlag(addVarFlags(cmd))
}

const nothingDiffers = "No tool differs from the lock. Nor does anything else that it covers."

func checkLock(cmd *cobra.Command, review adminapi.ToolReview) error {
	for i, change := range review.Uncovered {
		if i == 0 || review.Uncovered[i-1].MCP != change.MCP {
			note(cmd, "The lock covers only the tools of %s: run `fentaris lock` to cover its instructions, prompts and templates too.", change.MCP)
		}
	}
	acceptable := func(change adminapi.ToolChange) bool { return change.Refused == "" && review.Unknown[change.MCP] == "" }
	err := report(cmd, review.Changes, func(w io.Writer) {
		printLockChanges(w, review.Changes)
		if len(review.Changes) == 0 {
			fmt.Fprintln(w, nothingDiffers)
		} else if slices.ContainsFunc(review.Changes, acceptable) {
			fmt.Fprintln(w, "Run `fentaris lock` to accept these.")
		}
	})
	return cmp.Or(err, exitIf(len(review.Changes) > 0, 1))
}

// writeLock locks the MCPs that the folder declares. One that the gateway does not serve yet keeps its entry. A file
// that would differ only in layout is left alone.
func writeLock(dir string, loaded *config.Result, review adminapi.ToolReview) (wrote bool, _ error) {
	lock := map[string]catalog.LockedMCP{}
	maps.Copy(lock, loaded.Catalog.Lock)
	maps.Copy(lock, review.Lock)
	maps.DeleteFunc(lock, func(mcp string, _ catalog.LockedMCP) bool { return loaded.Catalog.MCPs[mcp] == nil })
	text, err := config.EncodeLock(lock)
	if err != nil {
		return false, err
	}
	if before := loaded.Sources.Lock; before != nil && canonicalJSON(*before) == canonicalJSON(string(text)) {
		return false, nil
	}
	return true, os.WriteFile(filepath.Join(dir, config.LockFileName), text, 0o644)
}

func canonicalJSON(text string) string {
	value := jsontext.Value(text)
	_ = value.Canonicalize() // What is not JSON stays as it is.
	return string(value)
}

func printLockChanges(w io.Writer, changes []adminapi.ToolChange) {
	marks := map[string]string{"added": "+", "changed": "~", "removed": "-"}
	for _, change := range changes {
		name, what := change.Tool, strings.TrimSpace(change.Change+" "+strings.Join(change.Members, ", "))
		if change.Kind != "" && change.Kind != "tool" {
			name = change.Kind + " " + name
		}
		if strings.HasPrefix(change.Place, `"`) {
			what += " on " + change.Place
		}
		if change.Earlier != "" {
			what += fmt.Sprintf(" (earlier recipe %.19s)", change.Earlier)
		}
		terminal.Linef(w, "  %s %s %s   %s", marks[change.Change], change.MCP, name, what)
		for member, now := range mcpwire.Members(change.Definition) {
			isNew := change.Change == "added" && change.Kind != "" && change.Kind != "tool" && mcpwire.String(now) != change.Tool
			if string(member) != "description" && (isNew || slices.Contains(change.Members, string(member))) {
				fmt.Fprintln(w, terminal.Paint(w, terminal.Green, redact.Line(fmt.Sprintf("      %s now: %s", member, now))))
			}
		}
		if change.LockedDescription != change.Description && change.LockedDescription != "" {
			fmt.Fprintln(w, terminal.Paint(w, terminal.Red, "      was: "+redact.Line(change.LockedDescription)))
		}
		if change.LockedDescription != change.Description && change.Description != "" {
			fmt.Fprintln(w, terminal.Paint(w, terminal.Green, "      now: "+redact.Line(change.Description)))
		}
		if change.Refused != "" {
			fmt.Fprintln(w, terminal.Paint(w, terminal.Yellow, "      not accepted: "+redact.Line(change.Refused)))
		}
	}
}
