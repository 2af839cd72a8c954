// Package clientsetup knows the AI clients that `fentaris connect` serves: the settings that connect each, and what
// each cannot take. It does no I/O.
package clientsetup

import (
	"regexp"
	"slices"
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
	format   func(server) Settings
	limits   limits
}

const (
	keyVariable    = "FENTARIS_TOKEN"
	keyPlaceholder = "YOUR_KEY"
	setTheVariable = "Set " + keyVariable + " to your key where the client starts."
	pasteTheKey    = "Put your key in place of " + keyPlaceholder + "."
)

var dollarBrace = regexp.MustCompile(`\$\{`)

// ClaudeCode is the client that `fentaris dev` offers first.
var ClaudeCode = Client{
	Name: "claude-code", Title: "Claude Code", File: ".mcp.json",
	key: "${" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: claudeCodeSettings,
	signIn: "Sign in with `/mcp` in Claude Code: choose NAME, then Authenticate.",
	limits: limits{
		name: nameLimit{most: 128 - len("mcp____"), withServer: true, effect: "Claude Code hides a tool whose mcp__SERVER__TOOL has more than 128 characters"},
		text: textLimit{2048, "Claude Code keeps 2,048 characters (4,096 in newer versions)", "raise CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH where the client starts"},
	},
}

var clients = []Client{ClaudeCode, {
	Name: "claude-desktop", Title: "Claude Desktop", File: "claude_desktop_config.json (Settings, Developer, Edit Config)", OnlyStdio: true,
	key: keyPlaceholder, keyAdvice: pasteTheKey, format: plainSettings,
	limits: limits{name: nameLimit{most: 64, effect: "Claude Desktop refuses a tool's name of more than 64 characters"}},
}, {
	Name: "cursor", Title: "Cursor", File: "~/.cursor/mcp.json",
	key: "${env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: cursorSettings,
	signIn: "Sign in from Cursor's MCP settings, where NAME asks to connect.",
	limits: limits{
		name:  nameLimit{most: 59, withServer: true, effect: "Cursor hides a tool whose name, with the server's, reaches 60 characters"},
		count: countLimit{40, "Cursor before 2.4 uses only 40"},
	},
}, {
	Name: "vscode", Title: "VS Code", File: ".vscode/mcp.json",
	key: "${input:" + vscodeInput + "}", keyAdvice: "VS Code asks for your key once, and keeps it.", variable: dollarBrace, format: vscodeSettings,
	signIn: "Start NAME from `MCP: List Servers`, and VS Code asks to sign you in.",
	limits: limits{
		name: nameLimit{
			most: 64 - len("mcp__"), withServer: true, serverCut: 13, announced: true,
			effect: "VS Code cuts mcp_SERVER_TOOL at 64 characters, so tools whose names begin alike become one",
		},
		count: countLimit{128, "VS Code sends at most 128 to a model, its own included"},
	},
}, {
	Name: "codex", Title: "Codex", File: "~/.codex/config.toml",
	keyAdvice: setTheVariable, signIn: "Sign in with `codex mcp login NAME`, which opens the browser.", format: codexSettings,
	// It shortens a long name with a hash, which loses no tool.
}, {
	Name: "gemini", Title: "Gemini CLI", File: "~/.gemini/settings.json",
	key: "${" + keyVariable + "}", keyAdvice: setTheVariable, variable: regexp.MustCompile(`\$[\w{]|%\w+%`), format: geminiSettings,
	signIn: "Sign in with `/mcp auth NAME`, which opens the browser.",
	limits: limits{
		name: nameLimit{
			most: 63 - len("mcp__"), withServer: true,
			effect: "Gemini CLI cuts the middle out of an mcp_SERVER_TOOL of more than 63 characters, so tools that differ only there become one",
		},
		count:        countLimit{512, "Gemini's models refuse a request with more than 512, Gemini CLI's own included"},
		noUnderscore: true,
	},
}, {
	Name: "zed", Title: "Zed", File: "~/.config/zed/settings.json (zed: open settings file)",
	key: keyPlaceholder, keyAdvice: pasteTheKey, format: zedSettings,
	signIn: "Zed asks you to authenticate with NAME, and opens the browser.",
	limits: limits{name: nameLimit{most: 64, effect: "Zed cuts a tool's name at 64 characters, so tools whose names begin alike become one"}},
}, {
	Name: "windsurf", Title: "Windsurf", File: "~/.codeium/windsurf/mcp_config.json (or the file that its MCP settings open)",
	key: "${env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: dollarBrace, format: windsurfSettings,
	signIn: "Refresh Windsurf's list of MCP servers, and it signs you in with the browser.",
	limits: limits{count: countLimit{100, "Windsurf uses only 100, of all its servers together"}},
}, {
	Name: "opencode", Title: "opencode", File: "opencode.json, in the project or in ~/.config/opencode",
	key: "{env:" + keyVariable + "}", keyAdvice: setTheVariable, variable: regexp.MustCompile(`\{(env|file):`), format: opencodeSettings,
	signIn: "Sign in with `opencode mcp auth NAME`, which opens the browser.",
	limits: limits{
		name: nameLimit{
			most: 64 - len("_"), withServer: true,
			effect: "opencode sends SERVER_TOOL to the model whole, and some providers refuse every request once one has more than 64 characters",
		},
		count: countLimit{128, "opencode sends them all to the model, and some providers refuse more than 128, opencode's own included"},
	},
}}

// Names lists the clients.
func Names() (names []string) {
	for _, c := range clients {
		names = append(names, c.Name)
	}
	return names
}

// Find returns the client of that name.
func Find(name string) (Client, bool) {
	at := slices.Index(Names(), name)
	if at < 0 {
		return Client{}, false
	}
	return clients[at], true
}
