package clientsetup

import (
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

func TestEachClientIsToldHowItsSignInStarts(t *testing.T) {
	starts := map[string]string{
		"claude-code": "`/mcp` in Claude Code: choose files", "claude-desktop": "add https://g/mcp/files as a custom connector", "cursor": "Cursor's MCP settings",
		"vscode": "Start files", "codex": "`codex mcp login files`", "gemini": "`/mcp auth files`", "zed": "Zed asks", "windsurf": "Windsurf's list",
		"opencode": "`opencode mcp auth files`",
	}
	for _, name := range Names() {
		c := client(name)
		entry := at(gatewayclient.Endpoint{MCP: "files"})
		if entry.SignIn, entry.Issuer = true, "https://g"; c.OnlyStdio {
			entry.Bridge = "/f"
		}
		advice := c.Advice(entry, aiclient.Settings{})
		if starts[c.Name] == "" || !strings.Contains(advice, starts[c.Name]) || !strings.Contains(advice, "--key") || strings.Contains(advice, "client ID") {
			t.Errorf("%s: %s", c.Name, advice)
		}
		if entry.Issuer = "https://public"; !strings.Contains(c.Advice(entry, aiclient.Settings{}), "--url https://public") {
			t.Errorf("%s, at another address: %s", c.Name, c.Advice(entry, aiclient.Settings{}))
		}
	}
}

func TestNoConnectorIsOfferedThatCouldNotWork(t *testing.T) {
	for _, connection := range []gatewayclient.Connection{
		{Origin: "http://127.0.0.1:1", Issuer: "http://127.0.0.1:1", SignIn: true},
		{Origin: "https://g", Issuer: "https://g", SignIn: true, Endpoint: gatewayclient.Endpoint{Device: "laptop"}},
		{Origin: "https://g", SignIn: true},
	} {
		if advice := client("claude-desktop").Advice(Entry{Connection: connection, Bridge: "/f"}, aiclient.Settings{}); strings.Contains(advice, "connector") || !strings.Contains(advice, "fentaris login") {
			t.Errorf("%+v: %s", connection, advice)
		}
	}
}
