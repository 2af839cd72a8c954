package aiclient

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func client(name string) Client {
	return clients[slices.IndexFunc(clients, func(c Client) bool { return c.Name == name })]
}

func at(endpoint Endpoint) Entry {
	return Entry{Origin: "https://g", Endpoint: endpoint, NeedsKey: true}
}

func TestEachClientGetsItsOwnFormatInEveryMode(t *testing.T) {
	key, signIn, bridge := at(Endpoint{}), at(Endpoint{}), at(Endpoint{})
	signIn.NeedsKey, signIn.ClientID, bridge.Bridge = false, "chat", "/f"
	const run = `"command":"/f","args":["connect","--stdio"],"env":{"FENTARIS_TOKEN":"KEY","FENTARIS_URL":"https://g"}`
	for name, want := range map[string]struct{ list, key, withKey, withSignIn, withBridge string }{
		"claude-code": {"mcpServers", "${FENTARIS_TOKEN}", `"type":"http","url":URL,HEADERS`, `"type":"http","url":URL,"oauth":{"clientId":"chat"}`, `"type":"stdio",` + run},
		"cursor":      {"mcpServers", "${env:FENTARIS_TOKEN}", `"url":URL,HEADERS`, `"url":URL,"auth":{"CLIENT_ID":"chat"}`, run},
		"vscode":      {"servers", "${input:fentaris-key}", `"type":"http","url":URL,HEADERS`, `"type":"http","url":URL,"oauth":{"clientId":"chat"}`, `"type":"stdio",` + run},
		"gemini":      {"mcpServers", "${FENTARIS_TOKEN}", `"httpUrl":URL,HEADERS`, `"httpUrl":URL,"oauth":{"clientId":"chat"}`, run},
		"zed":         {"context_servers", "YOUR_KEY", `"url":URL,HEADERS`, `"url":URL,"oauth":{"client_id":"chat"}`, run},
		"windsurf":    {"mcpServers", "${env:FENTARIS_TOKEN}", `"serverUrl":URL,HEADERS`, `"serverUrl":URL`, run},
		"codex": {"mcp_servers", "FENTARIS_TOKEN", `"url":URL,"bearer_token_env_var":"KEY"`, `"url":URL,"oauth":{"client_id":"chat"}`,
			`"command":"/f","args":["connect","--stdio"],"env":{"FENTARIS_URL":"https://g"},"env_vars":["KEY"]`},
		"opencode": {"mcp", "{env:FENTARIS_TOKEN}", `"type":"remote","url":URL,HEADERS,"oauth":false`, `"type":"remote","url":URL,"oauth":{"clientId":"chat"}`,
			`"type":"local","command":["/f","connect","--stdio"],"environment":{"FENTARIS_TOKEN":"KEY","FENTARIS_URL":"https://g"}`},
	} {
		fill := strings.NewReplacer(":URL", `:"https://g/mcp"`, "HEADERS", `"headers":{"Authorization":"Bearer `+want.key+`"}`, `"KEY"`, `"`+want.key+`"`)
		for entry, members := range map[Entry]string{key: want.withKey, signIn: want.withSignIn, bridge: want.withBridge} {
			file := must(client(name).Settings(entry)).JSON
			if got := string(mcpwire.Get(file, want.list, "fentaris")); got != "{"+fill.Replace(members)+"}" {
				t.Errorf("%s: got %s, want %s", name, file, fill.Replace(members))
			}
		}
	}
}

const hostile = "a\"b'c\\d\n[x]\x1b\x7f\u202e # é😀 `id` ;"

func TestCodexsTableSaysWhatItsJSONDoesAndGoesAtTheEndOfAFile(t *testing.T) {
	direct := at(Endpoint{MCP: hostile, Target: hostile, Device: hostile})
	signIn, bridge := direct, direct
	signIn.NeedsKey, signIn.ClientID, bridge.Bridge = false, hostile, `C:\Program Files\Zoë\fentaris.exe`
	for _, entry := range []Entry{direct, signIn, bridge} {
		settings := must(client("codex").Settings(entry))
		var got, want map[string]map[string]any
		if err := toml.Unmarshal([]byte("[mcp_servers]\n"+settings.TOML), &got); err != nil {
			t.Fatalf("%v in %s", err, settings.TOML)
		}
		if err := json.Unmarshal(settings.JSON, &want); err != nil || !reflect.DeepEqual(got, want) || got["mcp_servers"][hostile] == nil {
			t.Errorf("got %v, want %v (%v)", got, want, err)
		}
		if strings.ContainsAny(settings.TOML, "\x1b\x7f\u202e") {
			t.Errorf("a terminal would obey %q", settings.TOML)
		}
	}
}

func TestAShellReadsClaudeCodesCommandAsTheWordsThatWereMeant(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no POSIX shell")
	}
	const odd = `a "b" 'c' $HOME $(id); é`
	direct := at(Endpoint{MCP: "files", Target: odd})
	bridge := direct
	bridge.Bridge, bridge.Name, bridge.As = "/my apps/f", "f", "bob"
	for entry, want := range map[Entry][]string{
		direct: {"http", "files", "https://g/mcp/files", "--header", "Fentaris-Target: " + odd, "--header", "Authorization: Bearer the key"},
		bridge: {"stdio", "f", "--env", "FENTARIS_URL=https://g", "--env", "FENTARIS_TOKEN=the key", "--",
			"/my apps/f", "connect", "--stdio", "--mcp", "files", "--target", odd, "--as", "user:bob"},
	} {
		script := `FENTARIS_TOKEN='the key'; claude() { printf '%s\n' "$@"; }; ` + must(client("claude-code").Settings(entry)).Command
		got := strings.Split(strings.TrimSpace(string(must(exec.CommandContext(t.Context(), "sh", "-c", script).Output()))), "\n")
		if !slices.Equal(got, append([]string{"mcp", "add", "--transport"}, want...)) {
			t.Errorf("got %q", got)
		}
	}
}

func TestNoClientReadsAUsersTextAsAVariable(t *testing.T) {
	for name, text := range map[string]string{
		"claude-code": "${HOME}", "cursor": "${env:HOME}", "vscode": "${input:x}", "windsurf": "${file:/x}", "gemini": "$HOME", "opencode": "{file:/x}",
	} {
		device := at(Endpoint{Device: "my " + text})
		header := client(name).server(device).headers[deviceHeader]
		if decoded, _ := mcpwire.DecodeHeader(header); decoded != "my "+text || strings.Contains(header, text) {
			t.Errorf("%s: the device is %q", name, header)
		}
		must(client(name).Settings(device))

		target, program := at(Endpoint{Target: "a=" + text}), at(Endpoint{})
		device.Bridge, program.Bridge = "/f", "/"+text
		for _, entry := range []Entry{device, target, program} {
			if _, err := client(name).Settings(entry); err == nil || !strings.Contains(err.Error(), "variable") {
				t.Errorf("%s with %+v: got %v", name, entry, err)
			}
			must(client("zed").Settings(entry))
		}
	}
}
