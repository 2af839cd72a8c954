// Package clientconfig turns the server list of an MCP client (Claude, Cursor, VS Code) into HCL, leaving its secrets
// behind.
package clientconfig

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Import is a converted server list.
type Import struct {
	HCL string `json:"hcl"`
	// Notes says what was left out or needs a look. It holds no value from the list.
	Notes []string `json:"notes"`
}

// document is any of the clients' files.
type document struct {
	MCPServers map[string]server `json:"mcpServers"`
	Servers    map[string]server `json:"servers"`
	Inputs     []input           `json:"inputs"`
	// MCP is VS Code's settings.json, and Projects is Claude Code's .claude.json.
	MCP      *document           `json:"mcp"`
	Projects map[string]document `json:"projects"`
}

type server struct {
	Type      string            `json:"type"`
	Command   string            `json:"command"`
	Args      []scalar          `json:"args"`
	Env       map[string]scalar `json:"env"`
	Cwd       string            `json:"cwd"`
	EnvFile   string            `json:"envFile"`
	URL       string            `json:"url"`
	ServerURL string            `json:"serverUrl"`
	Headers   map[string]scalar `json:"headers"`
	Disabled  bool              `json:"disabled"`

	name string
}

// input is a value that VS Code asks for.
type input struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Password    bool   `json:"password"`
}

// scalar is a string, or a number or boolean that stands for one.
type scalar string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *scalar) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	switch {
	case err != nil:
		return err
	case token.Kind() == '{' || token.Kind() == '[':
		return errors.New("a string is needed")
	case token.Kind() != 'n':
		*s = scalar(token.String())
	}
	return nil
}

// Convert reads a client's JSON file, which may have comments and trailing commas.
func Convert(data []byte) (Import, error) {
	data = plainJSON(bytes.TrimPrefix(data, []byte("\ufeff")))
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return Import{}, describe(err, data)
	}
	c := converter{inputs: map[string]input{}, mcpNames: names{"edge": true}, secretNames: names{}}
	servers := doc.collect(c.inputs)
	if len(servers) == 0 {
		return Import{}, errors.New(`it lists no servers: they should be under "mcpServers" (Claude, Cursor) or "servers" (VS Code)`)
	}
	return c.convert(servers)
}

func (d document) collect(inputs map[string]input) (servers []server) {
	for _, in := range d.Inputs {
		inputs[in.ID] = in
	}
	for _, list := range []map[string]server{d.MCPServers, d.Servers} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			s := list[name]
			s.name = name
			servers = append(servers, s)
		}
	}
	if d.MCP != nil {
		servers = append(servers, d.MCP.collect(inputs)...)
	}
	for _, project := range slices.Sorted(maps.Keys(d.Projects)) {
		servers = append(servers, d.Projects[project].collect(inputs)...)
	}
	return servers
}

// Each pattern matches strings too, so that what stands inside one is passed over.
var (
	comments       = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//.*|/\*(?s:.*?)(?:\*/|\z)`)
	trailingCommas = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|,\s*[\]}]`)
)

// plainJSON drops comments and trailing commas, and keeps every line where it is.
func plainJSON(data []byte) []byte {
	data = comments.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return bytes.Repeat([]byte("\n"), bytes.Count(match, []byte("\n")))
	})
	return trailingCommas.ReplaceAllFunc(data, func(match []byte) []byte { return bytes.TrimPrefix(match, []byte(",")) })
}

// describe says where the file is wrong, without quoting a value that may be a secret.
func describe(err error, data []byte) error {
	line := func(offset int64) int { return bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) + 1 }
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d is not JSON in UTF-8: %w", line(syntax.ByteOffset), syntax.Err)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("line %d: the value at %q has the wrong type for a server list", line(semantic.ByteOffset), semantic.JSONPointer)
	}
	return err
}
