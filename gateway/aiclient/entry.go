package aiclient

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// Endpoint is /mcp, or that of one MCP or toolset, with a choice of target and of device.
type Endpoint struct{ MCP, Target, Device string }

// Path is the endpoint's address below the gateway's origin.
func (e Endpoint) Path() string {
	if e.MCP == "" {
		return "/mcp"
	}
	return "/mcp/" + url.PathEscape(e.MCP)
}

// deviceHeader names the device that session_device() means.
const deviceHeader = "Fentaris-Device"

// Headers returns the headers that choose a target and a device.
func (e Endpoint) Headers() map[string]string {
	headers := map[string]string{}
	if e.Target != "" {
		headers["Fentaris-Target"] = e.Target
	}
	if e.Device != "" {
		// Clients built on JavaScript send an accent as Latin-1, and refuse the apostrophe in "Zoë’s Mac".
		headers[deviceHeader] = mcpwire.EncodeHeader(e.Device)
	}
	return headers
}

// Entry is a gateway's endpoint as one of a client's servers. It never holds a credential, since clients' files end up
// in Git.
type Entry struct {
	Origin   string
	Endpoint Endpoint
	// Name is what the client calls the server, if that is not the default.
	Name string
	// Bridge, if set, is the program that the client runs as `connect --stdio`, and As the user it acts as.
	Bridge, As string
	NeedsKey   bool
	// ClientID is the public client that is registered at the identity provider, if the client must name one.
	ClientID string
}

// ServerName is the Name, or else the endpoint's MCP or toolset, or else "fentaris".
func (e Entry) ServerName() string { return cmp.Or(e.Name, e.Endpoint.MCP, "fentaris") }

// Settings connect a client to one Entry.
type Settings struct {
	// JSON is the client's file, with just that server in it.
	JSON jsontext.Value
	// Command is a shell command that makes the entry, and TOML the file's real text. Most clients have neither.
	Command, TOML string
}

// server is an entry in the terms that clients share. It has either a URL or a command.
type server struct {
	name, url, command string
	args               []string
	// headers and env lack the key. If one is needed, key is how the client spells it.
	headers, env map[string]string
	needsKey     bool
	key          string
	clientID     string
}

func (c Client) server(e Entry) server {
	s := server{name: e.ServerName(), needsKey: e.NeedsKey, key: c.key}
	if e.Bridge == "" {
		s.url, s.headers, s.clientID = e.Origin+e.Endpoint.Path(), e.Endpoint.Headers(), e.ClientID
		if c.replaces(s.headers[deviceHeader]) {
			s.headers[deviceHeader] = "=?base64?" + base64.StdEncoding.EncodeToString([]byte(e.Endpoint.Device)) + "?="
		}
		return s
	}
	s.command, s.args, s.env = e.Bridge, []string{"connect", "--stdio"}, map[string]string{"FENTARIS_URL": e.Origin}
	for _, flag := range [][]string{{"--mcp", e.Endpoint.MCP}, {"--target", e.Endpoint.Target}, {"--device", e.Endpoint.Device}} {
		if flag[1] != "" {
			s.args = append(s.args, flag...)
		}
	}
	if e.As != "" {
		s.args = append(s.args, "--as", "user:"+e.As)
	}
	return s
}

func (c Client) replaces(text string) bool { return c.variable != nil && c.variable.MatchString(text) }

func (s server) headersWithKey() map[string]string {
	return with(s.headers, s.needsKey && s.url != "", "Authorization", "Bearer "+s.key)
}

func (s server) envWithKey() map[string]string {
	return with(s.env, s.needsKey && s.command != "", keyVariable, s.key)
}

func with(pairs map[string]string, add bool, name, value string) map[string]string {
	if add {
		pairs = maps.Clone(pairs)
		pairs[name] = value
	}
	return pairs
}

// Settings returns what connects the client. It fails rather than let the client read the user's text as a variable,
// which would send the gateway something else, and perhaps a secret.
func (c Client) Settings(e Entry) (Settings, error) {
	s := c.server(e)
	texts := slices.Concat([]string{s.name, s.url, s.command, s.clientID}, s.args, slices.Collect(maps.Values(s.headers)), slices.Collect(maps.Values(s.env)))
	if at := slices.IndexFunc(texts, c.replaces); at >= 0 {
		return Settings{}, fmt.Errorf("%s would read %q in %q as the start of a variable, and cannot be told not to: use a name without it",
			c.Title, c.variable.FindString(texts[at]), texts[at])
	}
	f := c.format(s)
	encoded, err := json.Marshal(f, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return Settings{JSON: encoded, Command: f.Command, TOML: f.TOML}, err
}
