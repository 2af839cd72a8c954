package manifest

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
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

// forms are an item on its MCP's own endpoint, and on one that merges several.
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
	// ReadOnly marks a tool that says readOnlyHint, and AppOnly one for an MCP App's page, which clients keep from models.
	ReadOnly, AppOnly bool
	list              List
}

var hashSeed = maphash.MakeSeed()

// newItem returns nil for a definition that cannot be mended.
func newItem(mcp string, l List, entry upstream.Item, report *conform.Report) *Item {
	definition := Lists[l].conform(entry.Definition, report)
	if definition == nil {
		return nil
	}
	it := &Item{forms: formsOf(mcp, l, Form{entry.Name, definition}, catalog.DefaultNameLength), listed: entry.Definition, Hash: maphash.Bytes(hashSeed, entry.Definition), list: l}
	if l != Tools {
		return it
	}
	it.Headers, it.Output = mcpwire.HeaderParams(entry.Definition), conform.OutputOf(definition)
	it.ReadOnly = string(mcpwire.Get(entry.Definition, "annotations", "readOnlyHint")) == "true"
	if visibility := mcpwire.Get(entry.Definition, mcpwire.Meta, "ui", "visibility"); visibility.Kind() == '[' {
		it.AppOnly = !slices.ContainsFunc(slices.Collect(mcpwire.Elements(visibility)), func(to jsontext.Value) bool { return mcpwire.String(to) == "model" })
	}
	if legacy := conform.LegacyTool(definition, report); legacy != nil {
		it.legacy = new(formsOf(mcp, l, Form{entry.Name, legacy}, catalog.DefaultNameLength))
	}
	return it
}

func formsOf(mcp string, l List, own Form, nameLength int) forms {
	exposed := Form{endpoint.ExposedURI(mcp, own.Name), endpoint.ExposeURIs(mcp, own.Definition)}
	if l == Tools || l == Prompts {
		exposed.Name = endpoint.ExposedName(mcp, own.Name, nameLength)
		exposed.Definition = mcpwire.Edit(exposed.Definition, mcpwire.Member{Name: "name", Value: mcpwire.Quote(exposed.Name)})
	}
	return forms{own, exposed}
}

// Shown returns the form that a client of an era gets, on an endpoint that merges MCPs or on one that does not.
func (i *Item) Shown(merged bool, era mcpwire.Era) *Form {
	shown := &i.forms
	if era == mcpwire.Legacy && i.legacy != nil {
		shown = i.legacy
	}
	if merged {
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
