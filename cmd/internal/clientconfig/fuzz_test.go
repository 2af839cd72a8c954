package clientconfig

import "testing"

// FuzzConvert checks that whatever is imported is a valid configuration.
func FuzzConvert(f *testing.F) {
	f.Add(`{"mcpServers": {"a b": {"command": "npx", "args": ["-y", "${HOME}/x", "--token=abc", 1], "env": {"API_KEY": "${env:K}"}, "cwd": "${workspaceFolder}"},}} // c`)
	f.Add(`{"inputs": [{"id": "t", "password": true, "description": "%{x}"}], "servers": {"r": {"type": "http", "url": "https://u:p@h.example/mcp?key=1", "headers": {"Authorization": "Bearer ${input:t}"}}}}`)
	f.Add(`{"projects": {"/p": {"mcpServers": {"edge": {"serverUrl": "http://localhost:1", "disabled": false}}}}}`)
	f.Add(`{"mcpServers": {"d": {"command": "docker", "args": ["run", "-e", "A", "-v", "${workspaceFolder}:/w:ro", "--mount", "src=/a,dst=/b", "x@` + digest + `", "/w"], "timeout": 5}}}`)
	f.Add(`{"mcp": {"s": {"type": "local", "command": ["node", "~/a/build/i.js", "/a,/b", "{env:X}/y.db"]}}, "permission": {"*": "ask", "s_a?": "deny"}}`)
	f.Add(`{"context_servers": {"s": {"command": {"path": "x"}}}, "agent": {"profiles": {"write": {"context_servers": {"s": {"tools": {"a": false}}}}}}}`)
	f.Add(`{"server": {"name": "a/b", "packages": [{` + npm + `, "packageArguments": [{"type": "named", "name": "-x", "value": "{a}", "variables": {"a": {"choices": ["b"]}}}]}]}}`)
	f.Add("[mcp_servers.s]\nurl = 'https://h.example'\nbearer_token_env_var = 'T'\nenabled_tools = ['a']\ntools.a.approval_mode = 'prompt'")
	f.Add(`{"s": {"url": "https://h.example/mcp", "oauth": {"clientId": "${A:-b}", "clientSecret": "$S", "scopes": ["a b"], "authServerMetadataUrl": "https://i.example/.well-known/openid-configuration"}}}`)
	f.Fuzz(func(t *testing.T, list string) {
		if imported, err := Convert(listPath, []byte(list), disk{}); err == nil {
			compiled(t, imported)
		}
	})
}
