package clientconfig

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestEachClientsFileIsRead(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"mcpServers": {"s": {"command": "srv"}}}`)
	for list, mcp := range map[string]string{
		`{"mcpServers": {"My Server!": {"command": "srv"}, "off": {"command": "x", "disabled": true}}}`:              "My-Server",
		`{"mcpServers": {"edge": {"command": "srv"}}}`:                                                               "edge-2",
		`{"mcpServers": {"a b": {"command": "x"}, "a-b": {"command": "srv"}}}`:                                       "a-b",
		`{"editor.tabSize": 2, "editor.tabSize": 4, "mcp": {"servers": {"a__b": {"command": "srv"}}}}`:               "a-b",
		`{"projects": {"/home/alice/app": {"history": ["\ud83d"], "mcpServers": {"s": {"command": "srv"}}}}}`:        "s",
		"\ufeff{ // \"mine\r\n\"servers\": {/* x\r\n*/\"s\": {\"x\": \"a//b\", \"command\": \"srv\", /**/ },\r\n},}": "s",
		`{"mcpServers": {"_comment": "text", "s": {"command": "srv", "description": "cut \ud83d", "env": []}}}`:      "s",
		`{"_comment": "text", "s": {"command": "srv"}}`:                                                              "s",
		`{"command": {"command": "srv"}}`:                                                                            "command",
		`{"mcpServers": [{"name": "s", "command": "srv"}]}`:                                                          "s",
		`{"name": "s", "command": "srv"}`:                                                                            "s",
		`{"mcpServers": {"s": {"transport": {"type": "stdio", "command": "srv"}}}}`:                                  "s",
		`{"context_servers": {"s": {"source": "custom", "command": "srv", "args": [], "env": null}}}`:                "s",
		`{"context_servers": {"s": {"command": {"path": "srv", "args": []}, "settings": {}}}}`:                       "s",
		`{"mcp": {"s": {"type": "local", "command": ["srv"]}}}`:                                                      "s",
		`{"mcp": {"servers": {"type": "local", "command": ["srv"]}}}`:                                                "servers",
		"\ufeffmodel = 'o3'\r\n[mcp_servers.\"s.t\"]\r\ncommand = 'srv'":                                             "s-t",
		utf16: "s",
	} {
		mustImport(t, list).expectLaunch(mcp, "srv")
	}
}

func TestAnAddressKeepsItsTransport(t *testing.T) {
	for server, want := range map[string]string{
		`{"type": "sse", "url": "https://t.example/"}`:                         "https://t.example/ by sse",
		`{"serverUrl": "https://t.example/sse?v=1"}`:                           "https://t.example/sse?v=1 by sse",
		`{"type": "streamableHttp", "url": "https://t.example/sse"}`:           "https://t.example/sse",
		`{"httpUrl": "https://t.example/mcp", "url": "https://t.example/sse"}`: "https://t.example/mcp",
		`{"url": "$API_URL"}`:                                                   "<env API_URL>",
		`{"url": "${API_URL:-http://localhost:1}/${TEAM}"}`:                     "<string api_url=http://localhost:1>/<string team>",
		`{"type": "http", "url": "https://t.example/", "command": "left over"}`: "https://t.example/",
	} {
		mustImport(t, `{"mcpServers": {"s": `+server+`}}`).expectLaunch("s", want)
	}
}

func TestATimeoutKeepsItsUnit(t *testing.T) {
	for list, want := range map[string]time.Duration{
		`{"mcpServers": {"s": {"command": "x", "timeout": 30000}}}`:                   30 * time.Second,
		`{"mcpServers": {"s": {"command": "x", "timeout": 1500}}}`:                    1500 * time.Millisecond,
		`{"mcpServers": {"s": {"command": "x", "timeout": 60}}}`:                      time.Minute,
		`{"mcpServers": {"s": {"command": "x", "timeout": 1800, "autoApprove": []}}}`: 30 * time.Minute,
		`{"mcpServers": {"s": {"command": "x", "timeout": 1e12}}}`:                    time.Hour,
		`{"mcpServers": {"s": {"command": "x", "timeout": "soon"}}}`:                  2 * time.Minute,
		`{"context_server_timeout": 90, "context_servers": {"s": {"command": "x"}}}`:  90 * time.Second,
		`{"mcp": {"s": {"command": ["x"], "timeout": 5000}}}`:                         2 * time.Minute,
		"[mcp_servers.s]\ncommand = 'x'\ntool_timeout_sec = 1200.0":                   20 * time.Minute,
	} {
		if got := time.Duration(mustImport(t, list).catalog.MCPs["s"].CallTimeout); got != want {
			t.Errorf("%s gives %s, want %s", list, got, want)
		}
	}
}

func TestNothingIsDroppedInSilence(t *testing.T) {
	mustImport(t, `{"globalShortcut": "x", "mcpServers": {
		"_comment": "hunter2",
		"a": {"url": "https://t.example/sse", "oauth": {"clientSecret": "hunter2"}, "headersHelper": "echo hunter2", "env": {"A": "hunter2"}},
		"b": {"command": "docker", "args": ["run", "-i", "mcp/time"], "alwaysAllow": ["now"], "dev": {"watch": "hunter2"}, "new\nline": 1},
		"c": {"command": "caf`+"\xe9"+`", "ghp_hunter2hunter2hunter2": true},
		"e": {"url": "https://t.example/events"},
		"d": {"type": "ws", "url": "wss://t.example"}
	}}`).expectNotes(
		`settings of the file were not imported: "globalShortcut"`, `Skipped "_comment" on line 2`,
		`"a" has a client secret and no client id`, `"a" gets headers from a program ("headersHelper")`, `"a" is taken to speak SSE`, `"a" has settings that were not imported: "env"`,
		"\"b\" runs `docker run`", `"b" has "alwaysAllow"`, `"b" has settings that were not imported: "dev", "new\nline"`,
		`"c" may be misread: line 5`, `"e" names no transport`, `Left out "d": Fentaris speaks stdio, Streamable HTTP and SSE only`,
	)
}

func TestVSCodeInputsAndEnvFile(t *testing.T) {
	const path = "/home/alice/app/.vscode/mcp.json"
	r := disk{
		"/home/alice/app/.env": "# mine\r\nexport PORT=80\r\nDB=postgres://me:hunter2@db\r\nPEM=\"a\r\nhunter2=b\r\n\"\r\nMODE=x\r\nEMPTY=\r\n",
		path: `{"inputs": [
			{"id": "region", "type": "pickString", "options": ["eu", {"label": "America", "value": "us"}], "default": "eu"},
			{"id": "depth", "type": "promptString", "description": "How deep", "default": "3"},
			{"id": "pin", "password": true, "default": "hunter2"}
		], "servers": {
			"local": {"command": "s", "args": ["${input:region}", "${input:depth}", "${input:pin}"], "env": {"MODE": "y", "GONE": null}, "envFile": "${workspaceFolder}/.env"},
			"remote": {"url": "https://${input:region}.example/mcp", "headers": {"X-Depth": "${input:depth}", "X-Pin": "${input:pin}"}},
			"lost": {"command": "s", "envFile": "none"},
			"nosy": {"command": "s", "args": ["/home/alice"], "sandboxEnabled": true, "sandbox": {"filesystem": {"denyRead": ["${userHome}/.ssh/*"]}}},
			"modest": {"command": "s", "args": ["/srv"], "sandboxEnabled": true, "sandbox": {"filesystem": {"denyRead": ["${userHome}/.ssh/*"]}}},
			"confined": {"command": "s", "args": ["${workspaceFolder}", "/srv/out"], "sandboxEnabled": true,
				"sandbox": {"filesystem": {"allowWrite": ["/srv"]}, "network": {"allowedDomains": ["a.example"]}}}
		}}`,
	}.mustImport(t, path)
	r.expectLaunch("local", "s <select region=eu eu us> <string depth=3> <secret pin> [DB:<secret db> MODE:y PEM:<string pem> PORT:<string port>]")
	r.expectLaunch("remote", "https://<select region=eu eu us>.example/mcp [X-Depth:<string depth=3> X-Pin:<env REMOTE_PIN>]")
	r.expectLaunch("confined", "s <folder workspace> <folder out rw>")
	if hosts := r.catalog.MCPs["confined"].Recipe.Sandbox.Hosts; len(hosts) != 1 || hosts[0] != "a.example" {
		t.Errorf("its hosts are %v", hosts)
	}
	if r.catalog.MCPs["nosy"] != nil || r.catalog.MCPs["modest"] == nil {
		t.Error("only a server whose folder holds a path that it may not read is left out")
	}
	r.expectNotes(`"lost" has an envFile, which could not be read`, "allowedDomains")
	if got := r.catalog.MCPs["local"].Recipe.Setup["depth"].Description; got != "How deep" {
		t.Errorf("the description is %q", got)
	}
}

func TestAPluginAndAnExtensionRunFromTheirFolder(t *testing.T) {
	const manifest, servers, extension = "/p/.claude-plugin/plugin.json", "/p/.mcp.json", "/e/gemini-extension.json"
	d := disk{
		manifest: `{"name": "p", "mcpServers": ["./more.json", {"inline": {"command": "i"}}, "../outside.json"],
			"userConfig": {"pin": {"type": "string", "title": "PIN", "sensitive": true}, "depth": {"type": "number", "default": 2, "min": 1}}}`,
		servers: `{"db": {"command": "${CLAUDE_PLUGIN_ROOT}/bin/db", "args": ["build/index.js", "${user_config.depth}"], "cwd": "${CLAUDE_PLUGIN_ROOT}",
			"env": {"CACHE": "${CLAUDE_PLUGIN_DATA}/cache", "P": "${user_config.pin}"}}}`,
		"/p/more.json": `{"mcpServers": {"more": {"command": "m"}}}`,
		extension: `{"name": "e", "settings": [{"name": "PIN", "envVar": "PIN", "sensitive": true}],
			"mcpServers": {"e": {"command": "node", "args": ["${extensionPath}${/}server.js"]}}}`,
	}
	for _, path := range []string{manifest, servers} {
		r := d.mustImport(t, path)
		r.expectLaunch("db", "<folder plugin>/bin/db build/index.js <number depth=2> [CACHE:<data>/cache P:<secret pin>] in <folder plugin>")
		if len(r.Grants) != 1 || r.Grants[0] != (Grant{"db", "plugin", "/p"}) {
			t.Errorf("%s gives the grants %v", path, r.Grants)
		}
	}
	r := d.mustImport(t, manifest)
	r.expectLaunch("more", "m")
	r.expectLaunch("inline", "i")
	r.expectNotes("other than a JSON file inside the plugin")
	d.mustImport(t, extension).expectLaunch("e", "node <folder plugin>/server.js [PIN:<secret pin>]")
}

func TestCodexAndOpencodeTakeValuesFromTheEnvironment(t *testing.T) {
	r := mustImport(t, `
[mcp_servers.local]
command = "s"
env_vars = ["GH_TOKEN", { name = "EDITOR" }]
startup_timeout_sec = 20
[mcp_servers.local.env]
API_KEY = "hunter2"
[mcp_servers.remote]
url = "https://t.example/mcp"
bearer_token_env_var = "TRACKER"
http_headers = { Accept = "x", X-Key = "hunter2" }
env_http_headers = { X-Team = "TEAM" }
[mcp_servers.old]
url = "https://t.example/mcp"
bearer_token = "hunter2"`)
	r.expectLaunch("local", "s [API_KEY:<secret api_key> EDITOR:<string editor> GH_TOKEN:<secret gh_token>]")
	r.expectLaunch("remote", "https://t.example/mcp [Accept:x Authorization:Bearer <env TRACKER> X-Key:<env REMOTE_X_KEY> X-Team:<env TEAM>]")
	r.expectLaunch("old", "https://t.example/mcp [Authorization:Bearer <env OLD_AUTHORIZATION>]")
	r.expectNotes(`"startup_timeout_sec"`)

	r = mustImport(t, `{"mcp": {
		"local": {"type": "local", "command": ["s", "{env:MODE}"], "environment": {"P": "{file:~/.secrets/pin}"}},
		"remote": {"type": "remote", "url": "https://t.example/mcp", "oauth": false, "headers": {"Authorization": "Bearer {env:TRACKER}"}}}}`)
	r.expectLaunch("local", "s <string mode> [P:<secret pin>]")
	r.expectLaunch("remote", "https://t.example/mcp [Authorization:Bearer <env TRACKER>]")
}

func TestAListThatCannotBeUsedSaysWhy(t *testing.T) {
	for list, want := range map[string]string{
		`{}`: "lists no servers",
		`{"author": {"url": "https://a.example"}, "mcpServers": "./gone.json"}`: "lists no servers",
		`[]`:                         "lists no servers",
		" \n":                        "it is empty",
		`"hunter2"`:                  "line 1",
		"{\n\"servers\": {\"s\"\n\n": "line 2 is not JSON: the file ends",
		"{\n\"servers\": {\n\"s\": {\"command\": \"C:\\Users\\hunter2\"}}}":                "line 3 is not JSON: a backslash",
		"{\"servers\": {\"s\": {\n\"command\": \"x\"\n\"args\": []}}}":                     "line 3 is not JSON",
		"{\"servers\": {\"s\": {/*\n*/\"command\": \"x\",\n\"args\": \"hunter2\"}}}":       `line 3: the value at "/servers/s/args" has the wrong type`,
		`{"servers": {"s": {"command": "sesame\u0000"}}}`:                                  "NUL",
		"{\"mcpServers\": {\"s\": {\"command\": \"x\"}},\n\"mcp\": {\"excluded\": \"s\"}}": `line 2: the value at "/mcp/excluded" has the wrong type`,
		"[mcp_servers.s]\ncommand = 'x'\nkey = hunter2":                                    "line 3 is not TOML",
		"[mcp_servers.s]\ncommand = 'x'\nkey = 0hunter2":                                   "line 3 is not TOML",
		"[mcp_servers.s]\ncommand = 'x'\ncommand = 'hunter2'":                              "line 3 is not TOML",
		"[mcp_servers.s]\ncommand = 'x'\n\nenv = { A = ['hunter2'] }":                      `line 4: the value at "/mcp_servers/s/env/A" has the wrong type`,
		"mcp_servers = " + strings.Repeat("[", 1<<20):                                      "line 1 is not TOML",
		strings.Repeat("[", 1<<16):                                                         "line 1 is not JSON",
		`{"context_servers": {"s": {"settings": {"key": "hunter2"}}}}`:                     "extension of Zed",
	} {
		if _, err := Convert(listPath, []byte(list), disk{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.200s: got %v, want %q", list, err, want)
		}
	}
}

func TestAServerThatWouldNotCompileIsLeftOutWithANote(t *testing.T) {
	for _, broken := range []string{
		`{"url": "http:hunter2"}`, `{"command": "a", "env": {"A=B": "hunter2"}}`, `{"url": "https://a.example", "headers": {"a b": "hunter2"}}`,
	} {
		r := mustImport(t, `{"mcpServers": {"good": {"command": "srv"}, "broken": `+broken+`}}`)
		r.expectLaunch("good", "srv")
		r.expectNotes(`Left out "broken": it would not be valid (Invalid`)
	}
}

func TestEachClientsFileIsReadInItsOwnDialect(t *testing.T) {
	const cline, gemini, codex = "/c/cline_mcp_settings.json", "/g/.gemini/settings.json", "/x/config.toml"
	d := disk{
		cline:               `{"mcpServers": {"a": {"command": "s", "timeout": 1800}, "b": {"url": "https://b.example/events"}}}`,
		gemini:              `{"mcpServers": {"a": {"command": "s", "args": ["/home/alice"], "env": {"A": "%MY_TOKEN%", "B": "a%20b%20c"}}, "b": {"url": "HTTPS://mcp.example/events"}}}`,
		codex:               "[mcp_servers.a]\ncommand = 's'\nargs = ['$SOME_NAME', '${a}']",
		"/home/alice/notes": "",
	}
	if mcps := d.mustImport(t, cline).catalog.MCPs; time.Duration(mcps["a"].CallTimeout) != 30*time.Minute || mcps["b"].Recipe.HTTP.Transport != catalog.TransportSSE {
		t.Errorf("Cline's servers are %+v and %+v", mcps["a"], mcps["b"].Recipe.HTTP)
	}
	r := d.mustImport(t, gemini)
	r.expectLaunch("a", "s <folder alice rw> [A:<secret my_token> B:a%20b%20c]")
	if r.expectNotes("names no transport", "whole home"); len(r.Grants) > 0 {
		t.Errorf("it suggests granting %v", r.Grants)
	}
	d.mustImport(t, codex).expectLaunch("a", "s $SOME_NAME ${a}")
}
