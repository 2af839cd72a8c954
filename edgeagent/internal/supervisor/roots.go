package supervisor

import (
	"bytes"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// maxRoots bounds the paths that one answer makes the agent look up.
const maxRoots = 256

// roots keeps a client's roots inside the owner's grants. Many servers take roots in place of their arguments.
type roots struct {
	granted []string
	// free is set when the kernel confines a server that has no grant, so that no root can mean anything to it.
	free bool
}

// confine keeps the roots of an answer that lie inside a grant. If none does, the grants themselves are the answer.
func (r roots) confine(answer jsontext.Value) jsontext.Value {
	if r.free {
		return answer
	}
	var kept []jsontext.Value
	seen := 0
	for root := range mcpwire.Elements(mcpwire.Get(answer, "roots")) {
		if seen++; seen > maxRoots {
			break
		}
		path, ok := localPath(mcpwire.GetString(root, "uri"))
		if ok && slices.ContainsFunc(r.granted, func(grant string) bool { return consent.Within(path, grant) }) {
			kept = append(kept, rootAt(path, mcpwire.Get(root, "name")))
		}
	}
	if kept == nil {
		for _, grant := range r.granted {
			kept = append(kept, rootAt(grant, nil))
		}
	}
	return mcpwire.Object(mcpwire.Member{Name: "roots", Value: mcpwire.Array(kept...)})
}

// confineResponses is confine for the answers that a stateless client sends along with a request. Names are matched
// in any letter case, as some servers match them.
func (r roots) confineResponses(params jsontext.Value) jsontext.Value {
	if r.free {
		return params
	}
	var changes []mcpwire.Member
	for name, responses := range mcpwire.Members(params) {
		if !bytes.EqualFold(name, []byte("inputResponses")) {
			continue
		}
		confined := []byte("{")
		for key, response := range mcpwire.Members(responses) {
			for member := range mcpwire.Members(response) {
				if bytes.EqualFold(member, []byte("roots")) {
					response = r.confine(response)
					break
				}
			}
			confined = append(append(mcpwire.AppendQuote(confined, string(key)), ':'), response...)
			confined = append(confined, ',')
		}
		changes = append(changes, mcpwire.Member{Name: string(name), Value: append(bytes.TrimSuffix(confined, []byte(",")), '}')})
	}
	switch len(changes) {
	case 0:
		return params
	case 1:
		return mcpwire.Edit(params, changes...)
	}
	return nil // Several spellings at once can only be meant to mislead, and the server refuses a request with no params.
}

func localPath(uri string) (string, bool) {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != "file" || parsed.Host != "" && parsed.Host != "localhost" {
		return "", false
	}
	path := filepath.FromSlash(parsed.Path)
	if drive := strings.TrimPrefix(path, `\`); filepath.VolumeName(drive) != "" {
		path = drive
	}
	if !filepath.IsAbs(path) {
		return "", false
	}
	return consent.Leads(path)
}

func rootAt(path string, name jsontext.Value) jsontext.Value {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(uri.String())}, mcpwire.Member{Name: "name", Value: name})
}
