// Package clientsetup is what `fentaris connect` adds to a client's settings: advice, and warnings of what the client
// cannot take. It does no I/O.
package clientsetup

import (
	"errors"
	"regexp"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

// Client is one AI client.
type Client struct {
	aiclient.Client
	limits limits
}

// knownLimits lacks Codex, which shortens a long name with a hash and loses no tool.
var knownLimits = map[string]limits{
	"claude-code": {
		name: nameLimit{most: 128 - len("mcp____"), withServer: true, effect: "Claude Code hides a tool whose mcp__SERVER__TOOL has more than 128 characters"},
		text: textLimit{2048, "Claude Code keeps 2,048 characters (4,096 in newer versions)", "raise CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH where the client starts"},
	},
	"claude-desktop": {name: nameLimit{most: 64, effect: "Claude Desktop refuses a tool's name of more than 64 characters"}},
	"cursor": {
		name:  nameLimit{most: 59, withServer: true, effect: "Cursor hides a tool whose name, with the server's, reaches 60 characters"},
		count: countLimit{40, "Cursor before 2.4 uses only 40"},
	},
	"vscode": {
		name: nameLimit{
			most: 64 - len("mcp__"), withServer: true, serverCut: 13, announced: true,
			effect: "VS Code cuts mcp_SERVER_TOOL at 64 characters, so tools whose names begin alike become one",
		},
		count: countLimit{128, "VS Code sends at most 128 to a model, its own included"},
	},
	"gemini": {
		name: nameLimit{
			most: 63 - len("mcp__"), withServer: true,
			effect: "Gemini CLI cuts the middle out of an mcp_SERVER_TOOL of more than 63 characters, so tools that differ only there become one",
		},
		count:        countLimit{512, "Gemini's models refuse a request with more than 512, Gemini CLI's own included"},
		noUnderscore: true,
	},
	"zed":      {name: nameLimit{most: 64, effect: "Zed cuts a tool's name at 64 characters, so tools whose names begin alike become one"}},
	"windsurf": {count: countLimit{100, "Windsurf uses only 100, of all its servers together"}},
	"opencode": {
		name: nameLimit{
			most: 64 - len("_"), withServer: true,
			effect: "opencode sends SERVER_TOOL to the model whole, and some providers refuse every request once one has more than 64 characters",
		},
		count: countLimit{128, "opencode sends them all to the model, and some providers refuse more than 128, opencode's own included"},
	},
}

// Names lists the clients.
func Names() (names []string) {
	for _, c := range aiclient.All() {
		names = append(names, c.Name)
	}
	return names
}

// Find returns the client of that name.
func Find(name string) (Client, bool) {
	for _, c := range aiclient.All() {
		if c.Name == name {
			return Client{c, knownLimits[name]}, true
		}
	}
	return Client{}, false
}

// Entry is an aiclient.Entry, with all that its gateway has said of itself.
type Entry struct {
	gatewayclient.Connection
	Name, Bridge, As string
}

func (e Entry) forClient() aiclient.Entry {
	return aiclient.Entry{
		Origin: e.Origin, Endpoint: aiclient.Endpoint(e.Endpoint), Name: e.Name, Bridge: e.Bridge, As: e.As, NeedsKey: e.NeedsKey(), ClientID: e.ClientID,
	}
}

func (e Entry) name() string { return e.forClient().ServerName() }

// Settings returns what connects the client.
func (c Client) Settings(e Entry) (aiclient.Settings, error) { return c.Client.Settings(e.forClient()) }

var serverName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)

// CheckName fails unless every client takes the name for a server.
func CheckName(name string) error {
	if !serverName.MatchString(name) {
		return errors.New("--name takes up to 64 letters, digits, hyphens and underscores, and begins with a letter or a digit")
	}
	return nil
}
