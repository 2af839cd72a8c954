package manifest

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

// Style is what a catalog says of how one MCP's lists look on an endpoint. The lock sees none of it.
type Style struct {
	NameLength int
	// Declared holds the operator's words, which Digest identifies. It is nil for Edge Control.
	Declared *catalog.MCP
	Digest   string
}

// Server returns the MCP as search knows it.
func (s Style) Server(mcp string) search.Server {
	if s.Declared == nil {
		return search.Server{Name: mcp}
	}
	return search.Server{Name: mcp, Description: s.Declared.Description}
}

func (s Style) hasToolBlocks() bool { return s.Declared != nil && len(s.Declared.Tools) > 0 }

// said returns the operator's words about an item.
func (s Style) said(it *Item) catalog.Tool {
	if !s.hasToolBlocks() || it.list != Tools || it.Builtin {
		return catalog.Tool{}
	}
	return s.Declared.Tool(it.Own.Name)
}

// derived holds what has been made of a table under the latest of an operator's words.
type derived struct {
	mu     sync.Mutex
	digest string
	// styled is keyed by name length.
	styled map[int]*Table
	index  *search.Index
}

// lock drops what other words have made. The caller unlocks.
func (d *derived) lock(digest string) {
	if d.mu.Lock(); d.digest != digest || d.styled == nil {
		d.digest, d.styled, d.index = digest, map[int]*Table{}, nil
	}
}

// In returns the table in a style: itself, unless that changes a name or a description.
func (t *Table) In(s Style) *Table {
	if Lists[t.list].Kind == Lists[Resources].Kind || s.NameLength == catalog.DefaultNameLength && !s.hasToolBlocks() {
		return t
	}
	t.derived.lock(s.Digest)
	defer t.derived.mu.Unlock()
	if t.derived.styled[s.NameLength] == nil {
		t.derived.styled[s.NameLength] = t.restyle(s)
	}
	return t.derived.styled[s.NameLength]
}

// restyle withholds the items that come to share a name, as NewTable does.
func (t *Table) restyle(s Style) *Table {
	styled := &Table{mcp: t.mcp, list: t.list, Pending: t.Pending, Unread: t.Unread}
	items, uses := make([]*Item, len(t.Items)), make(map[string]int, len(t.Items))
	for i, it := range t.Items {
		items[i] = it.restyle(t.mcp, s.NameLength, s.said(it).Description)
		uses[items[i].Exposed.Name]++
	}
	if slices.Equal(items, t.Items) {
		return t
	}
	styled.fill(slices.DeleteFunc(items, func(it *Item) bool { return uses[it.Exposed.Name] > 1 }))
	return styled
}

func (i *Item) restyle(mcp string, nameLength int, description string) *Item {
	if description == "" && endpoint.ExposedName(mcp, i.Own.Name, nameLength) == i.Exposed.Name {
		return i
	}
	reform := func(own Form) forms {
		if description != "" {
			own.Definition = mcpwire.Edit(own.Definition, mcpwire.Member{Name: "description", Value: mcpwire.Quote(description)})
		}
		return formsOf(mcp, i.list, own, nameLength)
	}
	styled := *i
	if styled.forms = reform(i.Own); i.legacy != nil {
		styled.legacy = new(reform(i.legacy.Own))
	}
	styled.Hash = maphash.Bytes(hashSeed, styled.Exposed.Definition)
	return &styled
}

// SearchIndex returns the Items of a table of tools that is in the style already, indexed for search.
func (t *Table) SearchIndex(s Style) *search.Index {
	t.derived.lock(s.Digest)
	defer t.derived.mu.Unlock()
	if t.derived.index == nil {
		tools := make([]search.Tool, len(t.Items))
		for i, it := range t.Items {
			shown := it.Own.Definition
			tools[i] = search.Tool{
				Name: it.Own.Name, Title: cmp.Or(mcpwire.GetString(shown, "title"), mcpwire.GetString(shown, "annotations", "title")),
				Description: mcpwire.GetString(shown, "description"), InputSchema: mcpwire.Get(shown, "inputSchema"), Examples: s.said(it).Examples,
			}
		}
		t.derived.index = search.NewIndex(s.Server(t.mcp), tools)
	}
	return t.derived.index
}
