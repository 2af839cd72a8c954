package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/clientconfig"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// maxImportBytes leaves room for Claude Code's file, which also holds its history.
const maxImportBytes = 64 << 20

func importCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "import FILE",
		Short: "Print HCL for a client's server list, or for an entry of the MCP registry",
		Long: "Reads the server list of Claude Desktop, Claude Code or one of its plugins, Cursor, VS Code, Gemini, Codex, Zed, opencode,\n" +
			"Windsurf or Cline, or the MCP registry's server.json. Secrets stay behind, and what was off stays off.",
		Example: "  fentaris import ~/.cursor/mcp.json > servers.hcl\n  fentaris import ~/.codex/config.toml > servers.hcl",
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := readImported(args[0])
			if err != nil {
				return err
			}
			path, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			imported, err := clientconfig.Convert(path, data, ownDisk{})
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			return report(cmd, imported, func(w io.Writer) {
				fmt.Fprint(w, imported.HCL)
				for _, text := range imported.Notes {
					note(cmd, "%s", text)
				}
				note(cmd, "Secrets are found by their names and shapes. Read the result before you commit it.")
				if len(imported.Grants) > 0 {
					note(cmd, "To try it with the list's own paths, run this where you saved it:\n  %s", devLine(imported.Grants))
				}
			})
		},
	})
}

func devLine(grants []clientconfig.Grant) string {
	words := []string{"fentaris dev"}
	for _, grant := range grants {
		words = append(words, "--set "+grant.MCP+"."+grant.Field+"="+redact.ShellWord(grant.Path))
	}
	return strings.Join(words, " ")
}

func readImported(path string) ([]byte, error) {
	data, err := readAtMost(path, maxImportBytes+1)
	if len(data) > maxImportBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB: copy its server list to a file of its own", path, maxImportBytes>>20)
	}
	return data, err
}

// ownDisk implements clientconfig.Disk.
type ownDisk struct{}

func (ownDisk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// ReadFile opens no pipe or device, which a list could name and which might never end.
func (ownDisk) ReadFile(path string) ([]byte, error) {
	if parent, err := os.Stat(filepath.Dir(path)); err == nil && !parent.IsDir() {
		return nil, fs.ErrNotExist
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return readImported(path)
}

func (ownDisk) Home() string {
	home, _ := os.UserHomeDir()
	return home
}
