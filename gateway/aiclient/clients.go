// Package aiclient knows the settings that connect each AI client to a gateway. It is exported because the console and
// `fentaris connect` both show them. It does no I/O.
package aiclient

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/redact"
)

// Client is one AI client.
type Client struct {
	// Name is what `connect` calls it, Title what its makers do, and File where its settings go.
	Name, Title, File string
	// OnlyStdio marks a client whose file can only start programs.
	OnlyStdio bool

	// key stands for the user's key in the settings, and keyAdvice says how the real one gets there.
	key, keyAdvice string
	// signIn says how a sign-in starts, with NAME for the server's name.
	signIn string
	// variable matches what the client replaces in its settings. None of them has a way to escape it.
	variable *regexp.Regexp
	format   func(server) file
}

const (
	keyVariable    = "FENTARIS_TOKEN"
	keyPlaceholder = "YOUR_KEY"
	setTheVariable = "Set " + keyVariable + " to your key where the client starts."
	pasteTheKey    = "Put your key in place of " + keyPlaceholder + "."
)

var dollarBrace = regexp.MustCompile(`\$\{`)

var clients = []Client{{
	Name: "claude-code", Title: "Claude Code", File: ".mcp.json",
	key: "${" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: claudeCodeSettings,
	signIn: "Sign in with `/mcp` in Claude Code: choose NAME, then Authenticate.",
}, {
	Name: "claude-desktop", Title: "Claude Desktop", File: "claude_desktop_config.json (Settings, Developer, Edit Config)", OnlyStdio: true,
	key: keyPlaceholder, keyAdvice: pasteTheKey, format: plainSettings,
}, {
	Name: "cursor", Title: "Cursor", File: "~/.cursor/mcp.json",
	key: "${env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: cursorSettings,
	signIn: "Sign in from Cursor's MCP settings, where NAME asks to connect.",
}, {
	Name: "vscode", Title: "VS Code", File: ".vscode/mcp.json",
	key: "${input:" + vscodeInput + "}", keyAdvice: "VS Code asks for your key once, and keeps it.", variable: dollarBrace, format: vscodeSettings,
	signIn: "Start NAME from `MCP: List Servers`, and VS Code asks to sign you in.",
}, {
	Name: "codex", Title: "Codex", File: "~/.codex/config.toml",
	keyAdvice: setTheVariable, signIn: "Sign in with `codex mcp login NAME`, which opens the browser.", format: codexSettings,
}, {
	Name: "gemini", Title: "Gemini CLI", File: "~/.gemini/settings.json",
	key: "${" + keyVariable + "}", keyAdvice: setTheVariable, variable: regexp.MustCompile(`\$[\w{]|%\w+%`), format: geminiSettings,
	signIn: "Sign in with `/mcp auth NAME`, which opens the browser.",
}, {
	Name: "zed", Title: "Zed", File: "~/.config/zed/settings.json (zed: open settings file)",
	key: keyPlaceholder, keyAdvice: pasteTheKey, format: zedSettings,
	signIn: "Zed asks you to authenticate with NAME, and opens the browser.",
}, {
	Name: "windsurf", Title: "Windsurf", File: "~/.codeium/windsurf/mcp_config.json (or the file that its MCP settings open)",
	key: "${env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: windsurfSettings,
	signIn: "Refresh Windsurf's list of MCP servers, and it signs you in with the browser.",
}, {
	Name: "opencode", Title: "opencode", File: "opencode.json, in the project or in ~/.config/opencode",
	key: "{env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: regexp.MustCompile(`\{(env|file):`), format: opencodeSettings,
	signIn: "Sign in with `opencode mcp auth NAME`, which opens the browser.",
}}

// All returns the clients, Claude Code first.
func All() []Client { return slices.Clone(clients) }

// KeyAdvice says how the user's key gets into the settings.
func (c Client) KeyAdvice(s Settings) string {
	if s.Command != "" {
		return "Set " + keyVariable + " to your key before you run this."
	}
	return c.keyAdvice
}

// SignInAdvice says how the user starts to sign in, once the client has the entry.
func (c Client) SignInAdvice(e Entry) string {
	if e.Bridge != "" {
		return fmt.Sprintf("Sign in first with `fentaris login %s`.", e.Origin)
	}
	return strings.ReplaceAll(c.signIn, "NAME", redact.ShellWord(e.ServerName()))
}

// TakesAsConnector reports whether the client can do without its bridge, at a gateway that issues its own tokens. Claude
// reaches a connector from its makers' servers, and its form takes no header.
func (c Client) TakesAsConnector(e Entry) bool {
	return c.OnlyStdio && !e.NeedsKey && strings.HasPrefix(e.Origin, "https:") && e.As == "" && e.Endpoint.Target+e.Endpoint.Device == ""
}
