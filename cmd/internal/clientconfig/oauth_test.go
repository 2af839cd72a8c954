package clientconfig

import (
	"encoding/json"
	"strings"
	"testing"
)

// oauth shows the block of the MCP "s" as it is stored, and where its secret comes from.
func (r result) oauth() string {
	r.t.Helper()
	block := r.catalog.MCPs["s"].Recipe.OAuth()
	if block == nil {
		return "none"
	}
	shown := *block
	shown.ClientSecret = nil
	text, err := json.Marshal(shown)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, part := range block.ClientSecret {
		text = append(text, " "+r.catalog.Secrets[part.Secret].Env+part.Setup...)
	}
	return strings.ReplaceAll(string(text), `"`, "")
}

func TestEachClientsOAuthBecomesABlock(t *testing.T) {
	entry := func(settings string) string {
		return `{"mcpServers": {"s": {"url": "https://t.example/mcp", ` + settings + `}}}`
	}
	const (
		codex    = "[mcp_servers.s]\nurl = 'https://t.example/mcp'\n"
		register = "add the redirect <public_origin>/_fentaris/oauth/callback"
		noSecret = "names no client secret"
		needs    = "in the gateway's environment"
		maybe    = "add oauth {} to its http block"
	)
	for name, c := range map[string]struct {
		list, want string
		// notes has a phrase of each note.
		notes []string
	}{
		"Claude Code": {entry(`"oauth": {"clientId": "abc", "callbackPort": 8080, "scopes": "read write", "authServerMetadataUrl": "https://i.example/a/.well-known/openid-configuration"}`),
			"{client_id:abc,scopes:[read,write],issuer:https://i.example/a}",
			[]string{`has "callbackPort", which was not imported: its provider now sends people back to <public_origin>/_fentaris`, register, noSecret, "Check that it is exactly"}},
		"metadata before a path": {entry(`"oauth": {"authServerMetadataUrl": "https://i.example/.well-known/oauth-authorization-server/a"}`),
			"{issuer:https://i.example/a}", []string{"Check that it is exactly"}},
		"metadata elsewhere": {entry(`"oauth": {"authServerMetadataUrl": "https://i.example/meta.json"}`), "{}", []string{"set issuer"}},
		"Cursor": {entry(`"auth": {"CLIENT_ID": "${env:ID}", "CLIENT_SECRET": "${env:MY_SECRET}", "scopes": ["read"]}`),
			"{client_id:YOUR_CLIENT_ID,scopes:[read]} MY_SECRET", []string{"in the place of YOUR_CLIENT_ID", register, needs}},
		"VS Code": {`{"servers": {"s": {"type": "http", "url": "https://t.example/mcp", "oauth": {"clientId": "12348411142.11062036567072", "enterpriseManaged": true}}}}`,
			"{client_id:12348411142.11062036567072}", []string{`not imported: "oauth.enterpriseManaged"`, register, noSecret}},
		"Gemini": {entry(`"oauth": {"enabled": true, "clientId": "abc", "clientSecret": "hunter2", "authorizationUrl": "https://i.example/a", "tokenUrl": "https://i.example/t",
			"audiences": ["x", "y"], "redirectUri": "http://localhost:7777/cb", "tokenParamName": "t"}`),
			"{client_id:abc,authorize_url:https://i.example/a,token_url:https://i.example/t,authorize_params:{audience:x y}} S_CLIENT_SECRET",
			[]string{`"oauth.tokenParamName"`, `has "redirectUri"`, "sends its audience", register, needs}},
		"Gemini's discovery":       {entry(`"authProviderType": "dynamic_discovery"`), "{}", nil},
		"Gemini, turned off":       {entry(`"oauth": {"clientId": "abc", "clientSecret": "hunter2", "enabled": false}`), "none", []string{"turned off"}},
		"Google's own":             {entry(`"authProviderType": "google_credentials", "oauth": {"scopes": ["a"]}`), "none", []string{"a way that Fentaris does not have", "turned off"}},
		"endpoints with no client": {entry(`"oauth": {"authorizationUrl": "https://i.example/a", "tokenUrl": "https://i.example/t"}`), "{}", []string{"go together"}},
		"a secret in an endpoint": {entry(`"oauth": {"clientId": "abc", "authorizationUrl": "https://i.example/a", "tokenUrl": "https://i.example/t?client_secret=hunter2"}`),
			"{client_id:abc}", []string{`a secret in "tokenUrl"`, "go together", register, noSecret}},
		"Codex": {codex + "scopes = ['read']\noauth_resource = 'https://t.example'\noauth = { client_id = 'abc', client_secret = '$hunter2', callback_url = 'http://127.0.0.1/cb' }",
			"{client_id:abc,scopes:[read]} S_CLIENT_SECRET", []string{`has "oauth_resource"`, `has "callback_url"`, register, needs}},
		"Codex's resource": {codex + "auth = 'oauth'\noauth_resource = 'https://t.example/mcp'", "{}", nil},
		"Codex's token":    {codex + "scopes = ['read']\nbearer_token_env_var = 'T'", "none", []string{"keeps the header", needs}},
		"opencode": {`{"mcp": {"s": {"type": "remote", "url": "https://t.example/mcp", "oauth": {"clientId": "abc", "clientSecret": "{env:KEY}", "scope": "a:b c"}}}}`,
			"{client_id:abc,scopes:[a:b,c]} KEY", []string{register, needs}},
		"opencode, empty":      {`{"mcp": {"s": {"type": "remote", "url": "https://t.example/mcp", "oauth": {}}}}`, "{}", nil},
		"opencode, turned off": {`{"mcp": {"s": {"type": "remote", "url": "https://t.example/mcp", "oauth": false}}}`, "none", nil},
		"Zed": {`{"context_servers": {"s": {"url": "https://t.example/mcp", "oauth": {"client_id": "abc", "client_secret": "hunter2"}}}}`,
			"{client_id:abc} S_CLIENT_SECRET", []string{register, needs}},
		"Windsurf":     {`{"mcpServers": {"s": {"serverUrl": "https://t.example/mcp"}}}`, "none", []string{maybe}},
		"the registry": {`{"name": "a/s", "remotes": [{"type": "streamable-http", "url": "https://t.example/mcp"}]}`, "none", []string{maybe}},
		"a key":        {entry(`"headers": {"X-Api-Key": "hunter2"}`), "none", []string{needs}},
		"another auth": {entry(`"auth": {"type": "bearer", "token": "hunter2"}`), "none", []string{`"auth.token", "auth.type"`, maybe}},
		"defaults": {entry(`"oauth": {"clientId": "${ID:-abc}", "clientSecret": "${KEY:-hunter2}", "scopes": ["${SCOPE}", "read"]}`),
			"{client_id:abc,scopes:[read]} KEY", []string{`a placeholder or a secret in "scopes"`, register, needs}},
		"a secret of two parts": {entry(`"oauth": {"clientId": "abc", "clientSecret": "${A}:${B}"}`), "{client_id:abc} S_CLIENT_SECRET", []string{register, needs}},
		"on a device": {`{"mcpServers": {"s": {"url": "http://localhost:1/mcp", "oauth": {"clientId": "abc", "clientSecret": "hunter2"}}}}`,
			"{client_id:abc} client_secret", []string{"--callback-port"}},
		"a process": {`{"mcpServers": {"s": {"command": "s", "oauth": {"clientSecret": "hunter2"}}}}`, "none", []string{`not imported: "oauth"`}},
		"mcp-remote": {`{"mcpServers": {"s": {"command": "npx", "args": ["mcp-remote@1.0.0", "https://t.example/mcp", "--static-oauth-client-info", "{\"client_id\":\"abc\",\"client_secret\":\"hunter2\"}"]}}}`,
			"none", []string{"runs mcp-remote"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := listPath
			if strings.HasPrefix(c.list, "[") {
				path = "/home/alice/.codex/config.toml"
			}
			r := disk{path: c.list}.mustImport(t, path)
			if r.expectNotes(c.notes...); r.oauth() != c.want || len(r.Notes) != len(c.notes) {
				t.Errorf("got %s and %d notes, want %s and %d:\n%s", r.oauth(), len(r.Notes), c.want, len(c.notes), r.HCL)
			}
		})
	}
}

func TestAProviderThatWouldNotBeValidLeavesOutItsServer(t *testing.T) {
	mustImport(t, `{"mcpServers": {"ok": {"command": "s"},
		"s": {"url": "https://t.example/mcp", "oauth": {"issuer": "https://me:hunter2@i.example"}}}}`).expectNotes(`Left out "s": it would not be valid (Invalid issuer). Mend its entry on line 2`)
}
