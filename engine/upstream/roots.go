package upstream

import (
	"bytes"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/realpath"
)

// These bound what one message of a client makes this machine look up.
const (
	maxRoots     = 256
	maxRootBytes = 4 << 10
	maxRootDepth = 64
)

// rootFilter keeps the roots in one message of a client inside the paths that a server was given. Many servers take
// roots in place of their arguments.
type rootFilter struct {
	allowed        []string
	answers, roots int
}

// confine keeps the roots of an answer that lie inside an allowed path. If none does, those paths are the answer.
func (f *rootFilter) confine(answer jsontext.Value) jsontext.Value {
	f.answers++
	var kept []jsontext.Value
	for root := range mcpwire.Elements(mcpwire.Get(answer, "roots")) {
		if f.roots++; f.roots > maxRoots || len(f.allowed) == 0 {
			break
		}
		path, ok := localPath(mcpwire.GetString(root, "uri"))
		if ok && slices.ContainsFunc(f.allowed, func(allowed string) bool { return realpath.Within(path, allowed) }) {
			kept = append(kept, rootAt(path, mcpwire.Get(root, "name")))
		}
	}
	if kept == nil {
		for _, allowed := range f.allowed {
			kept = append(kept, rootAt(allowed, nil))
		}
	}
	return mcpwire.Object(mcpwire.Member{Name: "roots", Value: mcpwire.Array(kept...)})
}

// confineResponses is confine for the answers that a stateless client sends along with a request. Names are matched
// in any letter case, as some servers match them.
func (f *rootFilter) confineResponses(params jsontext.Value, outline mcpwire.Outline) (jsontext.Value, *mcpwire.Error) {
	var change mcpwire.Member
	for name, responses := range outline.Members(params) {
		if !bytes.EqualFold(name, []byte("inputResponses")) {
			continue
		}
		if change.Name != "" {
			return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "the keys %q and %q differ only in letter case", change.Name, name)
		}
		confined := []byte("{")
		for key, response := range mcpwire.Members(responses) {
			for member := range mcpwire.Members(response) {
				if bytes.EqualFold(member, []byte("roots")) {
					response = f.confine(response)
					break
				}
			}
			if f.answers > maxQuestions {
				return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "the request has more than the limit of %d lists of roots", maxQuestions)
			}
			confined = append(append(mcpwire.AppendQuote(confined, string(key)), ':'), response...)
			confined = append(confined, ',')
		}
		change = mcpwire.Member{Name: string(name), Value: append(bytes.TrimSuffix(confined, []byte(",")), '}')}
	}
	// What holds no roots stays as it is, so that the server still sees, and refuses, responses that are malformed.
	if f.answers == 0 {
		return params, nil
	}
	return mcpwire.Edit(params, change), nil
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
	if !filepath.IsAbs(path) || len(path) > maxRootBytes || strings.Count(path, string(filepath.Separator)) > maxRootDepth {
		return "", false
	}
	return realpath.Leads(path)
}

func rootAt(path string, name jsontext.Value) jsontext.Value {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(uri.String())}, mcpwire.Member{Name: "name", Value: name})
}
