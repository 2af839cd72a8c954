package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// addYesFlag gives a command the --yes flag that confirm honours.
func addYesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return cmd
}

// confirm returns nil when the user agrees, by --yes or at the terminal.
func confirm(cmd *cobra.Command, question string) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	if !terminal.Is(cmd.InOrStdin()) {
		return fmt.Errorf("there is no terminal to ask %q: pass --yes to agree", question)
	}
	if !terminal.Confirm(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr(), question) {
		return errors.New("cancelled: nothing was changed")
	}
	return nil
}

// durationFlag is a flag that also takes days, such as 90d.
type durationFlag struct{ *catalog.Duration }

func (f durationFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }

func (f durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.Duration == 0 {
		return ""
	}
	return f.Duration.String()
}

// parseAs reads the value of --as, which is "user:NAME".
func parseAs(as string) (user string, err error) {
	user, ok := strings.CutPrefix(as, "user:")
	if as != "" && (!ok || user == "") {
		return "", fmt.Errorf("--as takes user:NAME, such as user:alice, not %q", as)
	}
	return user, nil
}

// readAtMost returns the first bytes of a file, which may be endless.
func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
