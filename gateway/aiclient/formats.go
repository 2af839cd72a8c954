package aiclient

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// file is a client's settings with one server in it. Each client uses one of the lists.
type file struct {
	Inputs         []vscodePrompt            `json:"inputs,omitempty"`
	Servers        map[string]plainServer    `json:"servers,omitempty"`
	MCPServers     map[string]plainServer    `json:"mcpServers,omitempty"`
	ContextServers map[string]plainServer    `json:"context_servers,omitempty"`
	Codex          map[string]codexServer    `json:"mcp_servers,omitempty"`
	Opencode       map[string]opencodeServer `json:"mcp,omitempty"`

	Command string `json:"-"`
	TOML    string `json:"-"`
}

// plainServer is the entry that most clients have, each with its own word for the address.
type plainServer struct {
	Type      string            `json:"type,omitzero"`
	URL       string            `json:"url,omitzero"`
	HTTPURL   string            `json:"httpUrl,omitzero"`
	ServerURL string            `json:"serverUrl,omitzero"`
	Headers   map[string]string `json:"headers,omitempty"`
	OAuth     oauthClient       `json:"oauth,omitzero"`
	Auth      oauthClient       `json:"auth,omitzero"`
	Command   string            `json:"command,omitzero"`
	Args      []string          `json:"args,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
}

// oauthClient names a client that is registered at the provider, in one of three spellings.
type oauthClient struct {
	Camel string `json:"clientId,omitzero"`
	Snake string `json:"client_id,omitzero"`
	Upper string `json:"CLIENT_ID,omitzero"`
}

func (s server) plain() plainServer {
	return plainServer{URL: s.url, Headers: s.headersWithKey(), Command: s.command, Args: s.args, Env: s.envWithKey()}
}

func (s server) transport() string {
	if s.url == "" {
		return "stdio"
	}
	return "http"
}

func only[T any](s server, entry T) map[string]T { return map[string]T{s.name: entry} }

func plainSettings(s server) file { return file{MCPServers: only(s, s.plain())} }

func cursorSettings(s server) file {
	entry := s.plain()
	entry.Auth.Upper = s.clientID
	return file{MCPServers: only(s, entry)}
}

func claudeCodeSettings(s server) file {
	entry := s.plain()
	entry.Type, entry.OAuth.Camel = s.transport(), s.clientID
	return file{MCPServers: only(s, entry), Command: claudeCodeCommand(s)}
}

// claudeCodeCommand puts the name before --header and --env, each of which would take it for another value.
func claudeCodeCommand(s server) string {
	line := "claude mcp add --transport " + s.transport()
	add := func(words ...string) {
		for _, word := range words {
			line += " " + redact.ShellWord(word)
		}
	}
	if s.clientID != "" {
		add("--client-id", s.clientID)
	}
	if add(s.name); s.url == "" {
		add("--env", "FENTARIS_URL="+s.env["FENTARIS_URL"])
		if s.needsKey {
			line += ` --env "` + keyVariable + `=$` + keyVariable + `"`
		}
		add(slices.Concat([]string{"--", s.command}, s.args)...)
		return line
	}
	add(s.url)
	for _, header := range slices.Sorted(maps.Keys(s.headers)) {
		add("--header", header+": "+s.headers[header])
	}
	if s.needsKey {
		line += ` --header "Authorization: Bearer $` + keyVariable + `"`
	}
	return line
}

const vscodeInput = "fentaris-key"

type vscodePrompt struct {
	Type        string `json:"type"`
	ID          string `json:"id"`
	Description string `json:"description"`
	Password    bool   `json:"password"`
}

func vscodeSettings(s server) file {
	entry := s.plain()
	entry.Type, entry.OAuth.Camel = s.transport(), s.clientID
	settings := file{Servers: only(s, entry)}
	if s.needsKey {
		settings.Inputs = []vscodePrompt{{Type: "promptString", ID: vscodeInput, Description: "Fentaris key", Password: true}}
	}
	return settings
}

// geminiSettings uses httpUrl, which every version reads as Streamable HTTP. In older ones, url means SSE.
func geminiSettings(s server) file {
	entry := s.plain()
	entry.URL, entry.HTTPURL, entry.OAuth.Camel = "", s.url, s.clientID
	return file{MCPServers: only(s, entry)}
}

func windsurfSettings(s server) file {
	entry := s.plain()
	entry.URL, entry.ServerURL = "", s.url
	return file{MCPServers: only(s, entry)}
}

func zedSettings(s server) file {
	entry := s.plain()
	entry.OAuth.Snake = s.clientID
	return file{ContextServers: only(s, entry)}
}

type opencodeServer struct {
	Type        string            `json:"type"`
	URL         string            `json:"url,omitzero"`
	Headers     map[string]string `json:"headers,omitempty"`
	OAuth       jsontext.Value    `json:"oauth,omitzero"`
	Command     []string          `json:"command,omitempty"`
	Environment map[string]string `json:"environment,omitempty"`
}

func opencodeSettings(s server) file {
	entry := opencodeServer{Type: "remote", URL: s.url, Headers: s.headersWithKey()}
	switch {
	case s.url == "":
		entry = opencodeServer{Type: "local", Command: append([]string{s.command}, s.args...), Environment: s.envWithKey()}
	case s.needsKey: // Or it answers a wrong key with a sign-in that the gateway does not have.
		entry.OAuth = jsontext.Value("false")
	case s.clientID != "":
		entry.OAuth = mcpwire.Object(mcpwire.Member{Name: "clientId", Value: mcpwire.Quote(s.clientID)})
	}
	return file{Opencode: only(s, entry)}
}
