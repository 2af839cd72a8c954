package clientconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// launchOf converts a list, checks that the result is valid with no warning, and shows how it starts an MCP.
func launchOf(t *testing.T, list, mcp string) (launch, hcl string) {
	t.Helper()
	imported, err := Convert([]byte(list))
	if err != nil {
		t.Fatal(err)
	}
	result := config.Compile(&config.Sources{Files: map[string]string{"imported.hcl": imported.HCL}})
	if len(result.Diagnostics) > 0 || result.Catalog.MCPs[mcp] == nil {
		t.Fatalf("no clean MCP %q: %v\n%s", mcp, result.Diagnostics, imported.HCL)
	}
	recipe := result.Catalog.MCPs[mcp].Recipe
	filled, err := recipe.Expand(func(p catalog.Part) ([]string, error) {
		if p.Secret != "" {
			return []string{"<env " + result.Catalog.Secrets[p.Secret].Env + ">"}, nil
		}
		return []string{fmt.Sprintf("<%s %s>", recipe.Setup[p.Setup].Kind, p.Setup)}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	words := append([]string{filled.Command + filled.URL}, filled.Args...)
	for _, pairs := range []map[string]string{filled.Env, filled.Headers} {
		if len(pairs) > 0 {
			words = append(words, strings.TrimPrefix(fmt.Sprint(pairs), "map"))
		}
	}
	return strings.Join(words, " "), imported.HCL + strings.Join(imported.Notes, "\n")
}

func TestSecretsStayBehindAndTheRestIsKept(t *testing.T) {
	for server, want := range map[string]string{
		`{"command": "npx", "args": ["-y", "@modelcontextprotocol/server-sequential-thinking", 8080], "env": {"LOG": "debug", "AUTH": false}}`: `npx -y @modelcontextprotocol/server-sequential-thinking 8080 [AUTH:false LOG:debug]`,

		`{"command": "s", "env": {"GITHUB_TOKEN": "hunter2", "DB_PASS": "a ${b} hunter2"}}`:             `s [DB_PASS:<secret db_pass> GITHUB_TOKEN:<secret github_token>]`,
		`{"command": "s", "env": {"X": "ghp_hunter2abcdefghijklmnop"}}`:                                 `s [X:<secret x>]`,
		`{"command": "s", "env": {"X": "hunter2aaaaBBBBcccc1234=="}}`:                                   `s [X:<secret x>]`,
		`{"command": "s", "env": {"X": "hunter2hunter2hunter2/hunter2+hunter2"}}`:                       `s [X:<secret x>]`,
		`{"command": "s", "env": {"H": "{\"Authorization\": \"Bearer hunter2\", \"V\": \"1\"}"}}`:       `s [H:{"Authorization": "Bearer <secret authorization>", "V": "1"}]`,
		`{"command": "s", "args": ["--api-key", "hunter2", "--password=a &hunter2", "--port", "1"]}`:    `s --api-key <secret api_key> --password=<secret password> --port 1`,
		`{"command": "s", "args": ["postgres://me:hunter2@db/app"]}`:                                    `s postgres://me:<secret password>@db/app`,
		`{"command": "s", "args": ["-e", "API_KEY=hunter2", "-e", "API_TOKEN", "image"]}`:               `s -e API_KEY=<secret api_key> -e API_TOKEN image`,
		`{"command": "s", "args": ["--header", "X-Team: hunter2"]}`:                                     `s --header X-Team: <secret x_team>`,
		`{"command": "sh", "args": ["-c", "run --token hunter2 --fast"]}`:                               `sh -c run --token <secret token> --fast`,
		`{"command": "s", "args": ["${workspaceFolder}/src", "$${env:DEPTH}", "%{ if }", "a\"b\\c"]}`:   `s <folder workspace>/src $<string depth> %{ if } a"b\c`,
		`{"command": "s", "env": {"A": "${input:pin}", "B_KEY": "${env:B}", "C": "${TOKEN:-hunter2}"}}`: `s [A:<secret pin> B_KEY:<secret b> C:<secret token>]`,

		`{"url": "https://t.example/mcp", "headers": {"Authorization": "Bearer hunter2", "Accept": "x"}}`: `https://t.example/mcp [Accept:x Authorization:Bearer <env S_AUTHORIZATION>]`,
		`{"url": "https://t.example/mcp", "headers": {"Authorization": "Bearer ${env:TRACKER}"}}`:         `https://t.example/mcp [Authorization:Bearer <env TRACKER>]`,
		`{"url": "https://t.example/mcp?v=1&apiKey=hunter2&x=2"}`:                                         `https://t.example/mcp?v=1&apiKey=<env S_APIKEY>&x=2`,
		`{"url": "https://t.example/s/hunter2hunter2hunter2/mcp"}`:                                        `https://t.example/s/<env S_URL>/mcp`,
		`{"url": "http://localhost:3845/mcp", "headers": {"X-Id": "hunter2"}}`:                            `http://localhost:3845/mcp [X-Id:<secret x_id>]`,
	} {
		got, printed := launchOf(t, `{"inputs": [{"id": "pin", "password": true}], "servers": {"s": `+server+`}}`, "s")
		if got != want || strings.Contains(printed, "hunter2") {
			t.Errorf("%s\n got %s\nwant %s\n%s", server, got, want, printed)
		}
	}
}

func TestEachClientsFileIsRead(t *testing.T) {
	for list, mcp := range map[string]string{
		`{"mcpServers": {"My Server!": {"command": "a//b"}, "off": {"command": "x", "disabled": true}}}`: "My-Server",
		`{"mcpServers": {"edge": {"command": "a//b"}}}`:                                                  "edge-2",
		`{"editor.tabSize": 2, "mcp": {"servers": {"a__b": {"command": "a//b"}}}}`:                       "a-b",
		`{"projects": {"/home/alice/app": {"mcpServers": {"s": {"command": "a//b"}}}}}`:                  "s",
		"\ufeff{ // \"mine\r\n\"servers\": {/* x\r\n*/\"s\": {\"command\": \"a//b\", /**/ },\r\n},}":     "s",
	} {
		if got, _ := launchOf(t, list, mcp); got != "a//b" {
			t.Errorf("%s starts %q", list, got)
		}
	}
}

func TestAListThatCannotBeUsedSaysWhy(t *testing.T) {
	for list, want := range map[string]string{
		`{}`:                     "lists no servers",
		"{\n\"servers\": {\"s\"": "line 2 is not JSON",
		`{"servers": {"s": {"args": "hunter2"}}}`:                          `"/servers/s/args" has the wrong type`,
		`{"servers": {"s": {"type": "sse", "url": "https://t.example/"}}}`: "Streamable HTTP only",
	} {
		if _, err := Convert([]byte(list)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", list, err, want)
		}
	}
}

func TestAServerThatWouldNotCompileIsLeftOutWithANote(t *testing.T) {
	for _, broken := range []string{
		`{"url": "http:sesame"}`, `{"command": "a", "env": {"A=B": "sesame"}}`, `{"command": "sesame\u0000"}`, `{"url": "https://a.example", "headers": {"a b": "sesame"}}`,
	} {
		_, text := launchOf(t, `{"mcpServers": {"good": {"command": "srv"}, "broken": `+broken+`}}`, "good")
		if !strings.Contains(text, `Left out "broken": it would not be valid (Invalid`) || strings.Contains(text, "sesame") {
			t.Errorf("%s:\n%s", broken, text)
		}
	}
}
