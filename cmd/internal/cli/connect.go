package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/stdiobridge"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
)

var clientNames = []string{"claude-code", "claude-desktop", "cursor", "vscode"}

func connectCommand() *cobra.Command {
	var route endpointFlags
	var stdio bool
	var origin string
	cmd := addJSONFlag(route.addFlags(&cobra.Command{
		Use:       "connect (CLIENT | --stdio)",
		Short:     "Print what connects " + strings.Join(clientNames, ", ") + "; or bridge a client over stdio",
		ValidArgs: clientNames,
		Args:      arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case stdio && (len(args) > 0 || origin != ""):
				return errors.New("--stdio takes no CLIENT, and the gateway's address from FENTARIS_URL")
			case stdio:
				gateway, err := route.open(cmd)
				if err != nil {
					return err
				}
				return stdiobridge.Run(cmd.Context(), gateway.Config, cmd.InOrStdin(), cmd.OutOrStdout())
			case len(args) == 0 || !slices.Contains(clientNames, args[0]):
				return fmt.Errorf("name a client (%s), or pass --stdio", strings.Join(clientNames, ", "))
			case route.as != "":
				return errors.New("--as goes only with --stdio: give that user a key with `fentaris key create USER`")
			}
			c, err := gatewayclient.Probe(cmd.Context(), origin, route.Endpoint)
			if err != nil {
				return err
			}
			if c.Unreachable {
				note(cmd, "No gateway answers at %s, so this assumes that it will want a key.", c.Origin)
			}
			// This only warns, because the client may connect after an apply, or as someone else.
			if err := c.CheckMCP(cmd.Context()); err != nil {
				note(cmd, "Warning: %v.", err)
			}
			return printConnection(cmd, c, args[0])
		},
	}))
	cmd.Flags().BoolVar(&stdio, "stdio", false, "relay between standard input and output and the gateway")
	cmd.Flags().StringVar(&origin, "url", "", "the gateway's `address` (default: FENTARIS_URL, or the local daemon's)")
	return cmd
}

// clientFile is a client's list of servers. Each client uses some of the fields.
type clientFile struct {
	Inputs     []clientInput           `json:"inputs,omitempty"`
	Servers    map[string]clientServer `json:"servers,omitempty"`
	MCPServers map[string]clientServer `json:"mcpServers,omitempty"`
}

type clientInput struct {
	Type        string `json:"type"`
	ID          string `json:"id"`
	Description string `json:"description"`
	Password    bool   `json:"password"`
}

type clientServer struct {
	Type    string            `json:"type,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

func printConnection(cmd *cobra.Command, c gatewayclient.Connection, client string) error {
	name, url := c.Name(), c.URL()
	var file clientFile
	var where string
	keyAdvice := "Set FENTARIS_TOKEN to your key where the client starts."
	switch client {
	case "claude-code":
		where = ".mcp.json"
		file.MCPServers = map[string]clientServer{name: {Type: "http", URL: url, Headers: c.Headers("${FENTARIS_TOKEN}")}}
	case "cursor":
		where = "~/.cursor/mcp.json"
		file.MCPServers = map[string]clientServer{name: {URL: url, Headers: c.Headers("${env:FENTARIS_TOKEN}")}}
	case "vscode":
		where, keyAdvice = ".vscode/mcp.json", "VS Code asks for your key once, and keeps it."
		file.Servers = map[string]clientServer{name: {Type: "http", URL: url, Headers: c.Headers("${input:fentaris-key}")}}
		if c.NeedsKey() {
			file.Inputs = []clientInput{{Type: "promptString", ID: "fentaris-key", Description: "Fentaris key", Password: true}}
		}
	default:
		where, keyAdvice = "claude_desktop_config.json (Settings, Developer, Edit Config)", "Put your key in place of YOUR_KEY."
		server, err := bridged(c)
		if err != nil {
			return err
		}
		file.MCPServers = map[string]clientServer{name: server}
	}

	if client == "claude-code" && !wantsJSON(cmd) {
		keyAdvice = "Set FENTARIS_TOKEN to your key before you run this."
		fmt.Fprintln(cmd.OutOrStdout(), c.ClaudeCodeLine())
	} else {
		note(cmd, "Add this to %s:", where)
		if err := terminal.JSON(cmd.OutOrStdout(), file); err != nil {
			return err
		}
	}
	switch {
	case c.NeedsKey():
		note(cmd, "%s An operator makes one with `fentaris key create USER`.", keyAdvice)
	case c.SignIn && client == "claude-desktop":
		note(cmd, "Sign in first with `fentaris login %s`.", c.Origin)
	case c.ClientID != "":
		note(cmd, "The client signs you in with the browser. If it asks for an OAuth client ID, give %q.", c.ClientID)
	case c.SignIn:
		note(cmd, "The client signs you in with the browser. If it asks for an OAuth client ID, have an operator set mcp_client_id in the oidc block.")
	}
	return nil
}

// bridged returns the entry of a client that starts `connect --stdio`. It names this binary by its full path, because
// a desktop program does not have the shell's PATH.
func bridged(c gatewayclient.Connection) (clientServer, error) {
	self, err := os.Executable()
	server := clientServer{Command: self, Args: []string{"connect", "--stdio"}, Env: map[string]string{"FENTARIS_URL": c.Origin}}
	for _, flag := range [][]string{{"--mcp", c.Endpoint.MCP}, {"--target", c.Endpoint.Target}, {"--device", c.Endpoint.Device}} {
		if flag[1] != "" {
			server.Args = append(server.Args, flag...)
		}
	}
	if c.NeedsKey() {
		server.Env["FENTARIS_TOKEN"] = "YOUR_KEY"
	}
	return server, err
}
