package cli

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/filesmcp"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func mcpCommand() *cobra.Command {
	return parentCommand("mcp", "Run a built-in MCP server", &cobra.Command{
		Use:   "files FOLDER",
		Short: "Serve list_files, read_file and write_file for one folder, over stdio",
		RunE: func(cmd *cobra.Command, args []string) error {
			return filesmcp.Serve(cmd.Context(), args[0], &mcp.StdioTransport{MaxLineLength: 2 * mcpwire.MaxMessageBytes})
		},
	})
}
