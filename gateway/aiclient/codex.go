package aiclient

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// codexServer names the variable that holds the key, since Codex replaces nothing in its settings.
type codexServer struct {
	URL         string            `json:"url,omitzero"`
	KeyVariable string            `json:"bearer_token_env_var,omitzero"`
	Headers     map[string]string `json:"http_headers,omitempty"`
	OAuth       oauthClient       `json:"oauth,omitzero"`
	Command     string            `json:"command,omitzero"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Inherited   []string          `json:"env_vars,omitempty"`
}

// bridgeVariables say where `fentaris login` keeps its credential. Codex gives a server few variables unless it is told.
var bridgeVariables = []string{"FENTARIS_LOGIN_DIR", "XDG_STATE_HOME"}

func codexSettings(s server) file {
	entry := codexServer{URL: s.url, Headers: s.headers, OAuth: oauthClient{Snake: s.clientID}, Command: s.command, Args: s.args, Env: s.env}
	switch {
	case s.needsKey && s.url != "":
		entry.KeyVariable = keyVariable
	case s.needsKey:
		entry.Inherited = []string{keyVariable}
	case s.url == "":
		entry.Inherited = bridgeVariables
	}
	return file{Codex: only(s, entry), TOML: entry.toml(s.name)}
}

// toml writes one table, which can go at the end of any file. A TOML library would also open [mcp_servers], and a file
// that does so twice is invalid.
func (s codexServer) toml(name string) string {
	text := "[mcp_servers." + tomlKey(name) + "]\n"
	set := func(key, value string, wanted bool) {
		if wanted {
			text += key + " = " + value + "\n"
		}
	}
	set("url", tomlString(s.URL), s.URL != "")
	set("bearer_token_env_var", tomlString(s.KeyVariable), s.KeyVariable != "")
	set("http_headers", tomlTable(s.Headers), len(s.Headers) > 0)
	set("oauth", tomlTable(map[string]string{"client_id": s.OAuth.Snake}), s.OAuth.Snake != "")
	set("command", tomlString(s.Command), s.Command != "")
	set("args", tomlArray(s.Args), len(s.Args) > 0)
	set("env", tomlTable(s.Env), len(s.Env) > 0)
	set("env_vars", tomlArray(s.Inherited), len(s.Inherited) > 0)
	return text
}

var bareKey = regexp.MustCompile(`^[\w-]+$`)

func tomlKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return tomlString(key)
}

// tomlString also escapes what TOML allows but a terminal would obey or hide.
func tomlString(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsPrint(r):
			quoted.WriteRune(r)
		default:
			fmt.Fprintf(&quoted, `\U%08X`, r)
		}
	}
	return `"` + quoted.String() + `"`
}

func tomlArray(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, tomlString(text))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func tomlTable(pairs map[string]string) string {
	var members []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		members = append(members, tomlKey(key)+" = "+tomlString(pairs[key]))
	}
	return "{ " + strings.Join(members, ", ") + " }"
}
