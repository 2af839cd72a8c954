package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// These are copies of examples/quickstart and examples/github-actions, which embedding cannot reach. A test compares them.
var (
	//go:embed starter/fentaris.hcl
	starterConfiguration string
	//go:embed starter/workflow.yml
	starterWorkflow string
)

func initCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a first configuration, with a test and a CI workflow",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := dirArgument(args)
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
			// Adding to a configuration would add a policy for everyone to it.
			if existing, err := config.Read(dir, config.Options{}); err != nil {
				return fmt.Errorf("nothing was written, because the folder cannot be read as a configuration: %w", err)
			} else if len(existing.Files) > 0 {
				return fmt.Errorf("%s already holds a configuration, so nothing was written: name a new folder", dir)
			}
			var written []string
			for _, file := range [][2]string{{"fentaris.hcl", starterConfiguration}, {".github/workflows/fentaris.yml", starterWorkflow}} {
				path := filepath.Join(dir, file[0])
				if err := createFile(path, file[1]); errors.Is(err, fs.ErrExist) {
					note(cmd, "Kept %s, which already exists.", path)
				} else if err != nil {
					return err
				} else {
					written = append(written, path)
				}
			}
			err := report(cmd, written, func(w io.Writer) {
				for _, path := range written {
					fmt.Fprintln(w, "Wrote", redact.Line(path))
				}
			})
			note(cmd, "Try it in that folder: fentaris dev --set files.workspace=.")
			note(cmd, "Or run `fentaris serve` there, and paste %s into an AI client.", "http://"+catalog.New().Gateway.Listen+"/mcp")
			note(cmd, "It opens a page: sign in with a key from `fentaris key create alice`.")
			return err
		},
	})
}

// createFile writes a file that must not exist yet.
func createFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
