package endpoint

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// On /mcp and on a toolset a URI names its server, so that it reads from its owner whoever else offers the same one. The change is a
// prefix and no more, so a template stays a template.
const (
	uiScheme  = "ui://"
	uiPrefix  = "ui://fentaris/"
	uriPrefix = "fentaris://"
)

// ExposedURI returns the URI under which /mcp offers a resource or a template.
func ExposedURI(mcp, uri string) string {
	if page, isUI := strings.CutPrefix(uri, uiScheme); isUI {
		return uiPrefix + mcp + "/" + page
	}
	return uriPrefix + mcp + "/" + uri
}

// SplitURI undoes ExposedURI.
func SplitURI(exposed string) (mcp, uri string, ok bool) {
	if rest, isUI := strings.CutPrefix(exposed, uiPrefix); isUI {
		mcp, uri, ok = strings.Cut(rest, "/")
		return mcp, uiScheme + uri, ok
	}
	if rest, isOurs := strings.CutPrefix(exposed, uriPrefix); isOurs {
		return strings.Cut(rest, "/")
	}
	return "", exposed, false
}

// ExposeURIs rewrites the URIs of a definition or a notification, in the places where the protocol puts them. It returns
// the value itself if nothing changes.
func ExposeURIs(mcp string, object jsontext.Value) jsontext.Value {
	return uriRewriter{mcp: mcp}.object(object)
}

// ExposeResultURIs is ExposeURIs for a result. Keep is offered each link to the web, and reports whether it may stay as it
// is for the client to fetch.
func ExposeResultURIs(mcp string, result jsontext.Value, outline mcpwire.Outline, keep func(uri string) bool) jsontext.Value {
	return uriRewriter{mcp: mcp, outline: outline, keep: keep, inResult: true}.object(result)
}

// maxHolders is how many objects lie around a URI at most, as a result, a message, its content and a resource do.
const maxHolders = 4

type uriRewriter struct {
	mcp     string
	outline mcpwire.Outline
	keep    func(uri string) bool
	// inResult leaves templates alone, which only definitions have.
	inResult bool
	holders  int
}

func (r uriRewriter) object(object jsontext.Value) jsontext.Value {
	if r.holders++; r.holders > maxHolders {
		return object
	}
	var changes []mcpwire.Member
	for name, value := range r.outline.Members(object) {
		rewritten := value
		switch string(name) {
		case "uri", "uriTemplate":
			uri := mcpwire.String(value)
			if uri != "" && (!r.inResult || string(name) == "uri") && !r.keeps(uri, object) {
				rewritten = mcpwire.Quote(ExposedURI(r.mcp, uri))
			}
		case "content", "contents", "messages", "resource":
			rewritten = r.objects(value)
		case mcpwire.Meta:
			rewritten = r.meta(value)
		}
		if len(rewritten) != len(value) || &rewritten[0] != &value[0] {
			changes = append(changes, mcpwire.Member{Name: string(name), Value: rewritten})
		}
	}
	if changes == nil {
		return object
	}
	return r.outline.AppendEdit(nil, object, changes...)
}

func (r uriRewriter) keeps(uri string, holder jsontext.Value) bool {
	return r.keep != nil && (strings.HasPrefix(uri, "https://") || strings.HasPrefix(uri, "http://")) &&
		mcpwire.GetString(holder, "type") == "resource_link" && r.keep(uri)
}

// meta rewrites every ui:// string, since each host of MCP Apps has keys of its own for them.
func (r uriRewriter) meta(meta jsontext.Value) jsontext.Value {
	if !bytes.Contains(meta, []byte("ui:")) && !bytes.Contains(meta, []byte(`\u`)) {
		return meta
	}
	var out jsontext.Value
	decoder, copied := jsontext.NewDecoder(bytes.NewBuffer(meta), jsontext.AllowInvalidUTF8(true)), 0
	for decoder.PeekKind() != 0 {
		if decoder.PeekKind() != '"' {
			_, _ = decoder.ReadToken() // The message has been validated.
			continue
		}
		text, _ := decoder.ReadValue()
		if uri, end := mcpwire.String(text), int(decoder.InputOffset()); strings.HasPrefix(uri, uiScheme) {
			out = mcpwire.AppendQuote(append(out, meta[copied:end-len(text)]...), ExposedURI(r.mcp, uri))
			copied = end
		}
	}
	if out == nil {
		return meta
	}
	return append(out, meta[copied:]...)
}

// objects rewrites each element of an array, or any other value itself.
func (r uriRewriter) objects(value jsontext.Value) jsontext.Value {
	if value.Kind() != '[' {
		return r.object(value)
	}
	elements, changed := make([]jsontext.Value, 0, 8), false
	for element := range r.outline.Elements(value) {
		rewritten := r.object(element)
		elements, changed = append(elements, rewritten), changed || &rewritten[0] != &element[0]
	}
	if !changed {
		return value
	}
	return mcpwire.Array(elements...)
}

// Yields reports whether a URI template could expand to the URI.
func Yields(template, uri string) bool {
	return policy.Match(templateVariable.ReplaceAllLiteralString(template, "*"), uri)
}

var templateVariable = regexp.MustCompile(`\{[^{}]*\}`)
