package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/stdiobridge"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// localDaemonURL is the URL of a client that uses the operator channel.
const localDaemonURL = "http://localhost"

var clientNames = []string{"claude-code", "claude-desktop", "cursor", "vscode"}

func connectCommand() *cobra.Command {
	var route endpoint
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
				return stdiobridge.Run(cmd.Context(), gateway.config, cmd.InOrStdin(), cmd.OutOrStdout())
			case len(args) == 0 || !slices.Contains(clientNames, args[0]):
				return fmt.Errorf("name a client (%s), or pass --stdio", strings.Join(clientNames, ", "))
			case route.as != "":
				return errors.New("--as goes only with --stdio: give that user a key with `fentaris key create USER`")
			}
			c, err := describeConnection(cmd, origin, route)
			if err != nil {
				return err
			}
			c.warnOfUnknownMCP(cmd)
			return c.print(cmd, args[0])
		},
	}))
	cmd.Flags().BoolVar(&stdio, "stdio", false, "relay between standard input and output and the gateway")
	cmd.Flags().StringVar(&origin, "url", "", "the gateway's `address` (default: FENTARIS_URL, or the local daemon's)")
	return cmd
}

// connection is what a client must be told. It never holds a credential, since clients' files end up in Git.
type connection struct {
	origin string
	route  endpoint
	// anonymous marks a gateway that takes requests with no credential.
	anonymous bool
	// signIn marks a gateway with OIDC, and clientID is the public client that is registered for AI clients.
	signIn   bool
	clientID string
}

func describeConnection(cmd *cobra.Command, origin string, route endpoint) (connection, error) {
	if origin = cmp.Or(origin, os.Getenv("FENTARIS_URL")); origin == "" {
		origin = knownOrigin(cmd)
	}
	gateway, err := adminapi.Remote(origin, fixedToken(""))
	if err != nil {
		return connection{}, err
	}
	c := connection{origin: gateway.URL(), route: route}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	get := func(path string) (status int, body []byte) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.origin+path, nil)
		if err != nil {
			return 0, nil
		}
		response, err := gateway.HTTPClient().Do(request)
		if err != nil {
			return 0, nil
		}
		defer func() { _ = response.Body.Close() }()
		body, _ = io.ReadAll(io.LimitReader(response.Body, 1<<20))
		return response.StatusCode, body
	}
	// A GET with no session starts nothing: it is refused for its credential, or else for what it asks.
	status, _ := get("/mcp")
	if status == 0 {
		note(cmd, "No gateway answers at %s, so this assumes that it will want a key.", c.origin)
		return c, nil
	}
	c.anonymous = status == http.StatusBadRequest || status == http.StatusMethodNotAllowed || status == http.StatusNotAcceptable
	var metadata adminapi.ResourceMetadata
	if _, body := get(adminapi.ResourceMetadataPath + "/mcp"); !c.anonymous && json.Unmarshal(body, &metadata) == nil {
		for _, issuer := range metadata.AuthorizationServers {
			c.signIn, c.clientID = true, cmp.Or(c.clientID, metadata.MCPClientIDs[issuer])
		}
	}
	return c, nil
}

// knownOrigin returns the address of the gateway that other commands would use, or else that of `fentaris dev`.
func knownOrigin(cmd *cobra.Command) string {
	if gateway, err := daemon(cmd); err == nil {
		if status, err := adminapi.GetStatus.Call(cmd.Context(), gateway, adminapi.None{}); err == nil {
			return status.URL
		}
		if gateway.URL() != localDaemonURL {
			return gateway.URL()
		}
	}
	return "http://127.0.0.1:4000"
}

// warnOfUnknownMCP checks --mcp with whatever credential the user has for this gateway. It only warns, because the
// client may connect after an apply, or as someone else.
func (c connection) warnOfUnknownMCP(cmd *cobra.Command) {
	if c.route.mcp == "" {
		return
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	gateway, err := daemon(cmd)
	if err == nil && gateway.URL() == localDaemonURL {
		// The operator is no user, and can only ask what the catalog declares.
		if status, err := adminapi.GetStatus.Call(ctx, gateway, adminapi.None{}); err == nil && status.URL == c.origin {
			answer, err := adminapi.Explain.Call(ctx, gateway, adminapi.Question{User: "anyone", Tool: c.route.mcp + "__any"})
			if err == nil && strings.HasPrefix(answer.Reason, "No MCP is named") {
				note(cmd, "Warning: %q is no MCP of this gateway: check the name, or apply it before the client connects.", c.route.mcp)
			}
			return
		}
	}
	if err != nil || gateway.URL() != c.origin {
		if gateway, err = adminapi.Remote(c.origin, fixedToken("")); err != nil || !c.anonymous {
			return
		}
	}
	session := c.route.connect(gateway, "")
	defer session.close()
	if _, err := session.request(ctx, mcpwire.MethodListTools, nil, nil); errors.Is(err, errUnknownMCP) {
		note(cmd, "Warning: %v.", err)
	}
}

func (c connection) needsKey() bool { return !c.anonymous && !c.signIn }

// headers returns the headers to send, with the key spelled as the client spells a value that it fills in.
func (c connection) headers(key string) map[string]string {
	headers := c.route.routing()
	if c.needsKey() {
		headers["Authorization"] = "Bearer " + key
	}
	return headers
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

func (c connection) print(cmd *cobra.Command, client string) error {
	name, url := cmp.Or(c.route.mcp, "fentaris"), c.origin+c.route.path()
	var file clientFile
	var where string
	keyAdvice := "Set FENTARIS_TOKEN to your key where the client starts."
	switch client {
	case "claude-code":
		where = ".mcp.json"
		file.MCPServers = map[string]clientServer{name: {Type: "http", URL: url, Headers: c.headers("${FENTARIS_TOKEN}")}}
	case "cursor":
		where = "~/.cursor/mcp.json"
		file.MCPServers = map[string]clientServer{name: {URL: url, Headers: c.headers("${env:FENTARIS_TOKEN}")}}
	case "vscode":
		where, keyAdvice = ".vscode/mcp.json", "VS Code asks for your key once, and keeps it."
		file.Servers = map[string]clientServer{name: {Type: "http", URL: url, Headers: c.headers("${input:fentaris-key}")}}
		if c.needsKey() {
			file.Inputs = []clientInput{{Type: "promptString", ID: "fentaris-key", Description: "Fentaris key", Password: true}}
		}
	default:
		where, keyAdvice = "claude_desktop_config.json (Settings, Developer, Edit Config)", "Put your key in place of YOUR_KEY."
		server, err := c.bridged()
		if err != nil {
			return err
		}
		file.MCPServers = map[string]clientServer{name: server}
	}

	if client == "claude-code" && !wantsJSON(cmd) {
		keyAdvice = "Set FENTARIS_TOKEN to your key before you run this."
		fmt.Fprintln(cmd.OutOrStdout(), c.claudeCodeLine(name, url))
	} else {
		note(cmd, "Add this to %s:", where)
		if err := printJSON(cmd.OutOrStdout(), file); err != nil {
			return err
		}
	}
	switch {
	case c.needsKey():
		note(cmd, "%s An operator makes one with `fentaris key create USER`.", keyAdvice)
	case c.signIn && client == "claude-desktop":
		note(cmd, "Sign in first with `fentaris login %s`.", c.origin)
	case c.clientID != "":
		note(cmd, "The client signs you in with the browser. If it asks for an OAuth client ID, give %q.", c.clientID)
	case c.signIn:
		note(cmd, "The client signs you in with the browser. If it asks for an OAuth client ID, have an operator set mcp_client_id in the oidc block.")
	}
	return nil
}

// bridged returns the entry of a client that starts `connect --stdio`. It names this binary by its full path, because
// a desktop program does not have the shell's PATH.
func (c connection) bridged() (clientServer, error) {
	self, err := os.Executable()
	server := clientServer{Command: self, Args: []string{"connect", "--stdio"}, Env: map[string]string{"FENTARIS_URL": c.origin}}
	for _, flag := range [][]string{{"--mcp", c.route.mcp}, {"--target", c.route.target}, {"--device", c.route.device}} {
		if flag[1] != "" {
			server.Args = append(server.Args, flag...)
		}
	}
	if c.needsKey() {
		server.Env["FENTARIS_TOKEN"] = "YOUR_KEY"
	}
	return server, err
}

func (c connection) claudeCodeLine(name, url string) string {
	line := "claude mcp add --transport http "
	if c.clientID != "" {
		line += "--client-id " + shellWord(c.clientID) + " "
	}
	line += shellWord(name) + " " + shellWord(url)
	routing := c.route.routing()
	for _, header := range slices.Sorted(maps.Keys(routing)) {
		line += " --header " + shellWord(header+": "+routing[header])
	}
	if c.needsKey() {
		line += ` --header "Authorization: Bearer $FENTARIS_TOKEN"`
	}
	return line
}

// shellWord quotes text so that a POSIX shell reads it as one word, and a terminal does not obey it.
func shellWord(text string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@"
	if text != "" && strings.Trim(text, safe) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(redact.Line(text), "'", `'\''`) + "'"
}
