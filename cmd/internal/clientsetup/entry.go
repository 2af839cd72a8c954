package clientsetup

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
)

// Entry is a gateway's endpoint as one of a client's servers. It never holds a credential, since clients' files end up
// in Git.
type Entry struct {
	gatewayclient.Connection
	// Name is what the client calls the server. The default is the endpoint's MCP or toolset, or "fentaris".
	Name string
	// Bridge, if set, is the path of the program that the client runs as `connect --stdio`, and As the user it acts as.
	Bridge, As string
}

func (e Entry) name() string { return cmp.Or(e.Name, e.Endpoint.MCP, gatewayclient.OwnName) }

var serverName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)

// CheckName fails unless every client takes the name for a server.
func CheckName(name string) error {
	if !serverName.MatchString(name) {
		return errors.New("--name takes up to 64 letters, digits, hyphens and underscores, and begins with a letter or a digit")
	}
	return nil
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
	s := server{name: e.name(), needsKey: e.NeedsKey(), key: c.key}
	if e.Bridge == "" {
		s.url, s.headers, s.clientID = e.URL(), e.Endpoint.Headers(), e.ClientID
		if c.replaces(s.headers[gatewayclient.DeviceHeader]) {
			s.headers[gatewayclient.DeviceHeader] = "=?base64?" + base64.StdEncoding.EncodeToString([]byte(e.Endpoint.Device)) + "?="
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
	return c.format(s), nil
}
