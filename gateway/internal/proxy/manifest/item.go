package manifest

import (
	"bytes"
	"hash/maphash"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
)

// Form is an item as one endpoint shows it.
type Form struct {
	Name       string
	Definition jsontext.Value
}

// forms are an item on /mcp/NAME, under the server's own name, and on /mcp.
type forms struct{ Own, Exposed Form }

// Item is a tool, a prompt, a resource or a template.
type Item struct {
	forms
	// legacy is set if legacy clients get another definition.
	legacy *forms
	// listed is the definition as the server gave it.
	listed  jsontext.Value
	Headers []mcpwire.HeaderParam
	Output  conform.Output
	Hash    uint64
	// Builtin marks a tool that is the gateway's own, for which no rule and no lock is written.
	Builtin bool
	list    List
}

var hashSeed = maphash.MakeSeed()

// newItem returns nil for a definition that cannot be mended.
func newItem(mcp string, l List, entry upstream.Item, report *conform.Report) *Item {
	definition := Lists[l].conform(entry.Definition, report)
	if definition == nil {
		return nil
	}
	it := &Item{forms: formsOf(mcp, l, entry.Name, definition), listed: entry.Definition, Hash: maphash.Bytes(hashSeed, entry.Definition), list: l}
	if l != Tools {
		return it
	}
	it.Headers, it.Output = mcpwire.HeaderParams(entry.Definition), conform.OutputOf(definition)
	if legacy := conform.LegacyTool(definition, report); legacy != nil {
		it.legacy = new(formsOf(mcp, l, entry.Name, legacy))
	}
	return it
}

func formsOf(mcp string, l List, name string, definition jsontext.Value) forms {
	exposed := Form{endpoint.ExposedURI(mcp, name), endpoint.ExposeURIs(mcp, definition, nil)}
	if l == Tools || l == Prompts {
		exposed.Name = endpoint.ExposedName(mcp, name)
		exposed.Definition = mcpwire.Edit(exposed.Definition, mcpwire.Member{Name: "name", Value: mcpwire.Quote(exposed.Name)})
	}
	return forms{Form{name, definition}, exposed}
}

// On returns the form that an endpoint shows to a client of an era.
func (i *Item) On(e endpoint.Endpoint, era mcpwire.Era) *Form {
	shown := &i.forms
	if era == mcpwire.Legacy && i.legacy != nil {
		shown = i.legacy
	}
	if e == endpoint.All {
		return &shown.Exposed
	}
	return &shown.Own
}

// Definition returns the item as the lock sees it: in the server's own words, so that no digest depends on mending.
func (i *Item) Definition() govern.Definition {
	return govern.Definition{Kind: Lists[i.list].locked, Name: i.Own.Name, Value: i.listed}
}

// sameAs reports whether two definitions differ at most in layout and in the order of their members.
func (i *Item) sameAs(other *Item) bool {
	mine, theirs := i.listed.Clone(), other.listed.Clone()
	return bytes.Equal(mine, theirs) ||
		mine.Format(jsontext.ReorderRawObjects(true)) == nil && theirs.Format(jsontext.ReorderRawObjects(true)) == nil && bytes.Equal(mine, theirs)
}
