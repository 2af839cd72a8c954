package manifest

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
)

// List is one of the four things that a server lists.
type List int

// The lists, and how many there are.
const (
	Tools List = iota
	Prompts
	Resources
	Templates
	ListCount
)

// Lists holds what the protocol and policy call each list.
var Lists = [ListCount]struct {
	Method, Member, Changed string
	Kind                    policy.Kind
	// locked is empty for resources: they are data, and come and go as the server is used.
	locked govern.Kind
	// noun is what a Finding calls an item.
	noun    string
	conform func(jsontext.Value, *conform.Report) jsontext.Value
}{
	Tools:     {mcpwire.MethodListTools, "tools", mcpwire.NotifyToolsChanged, policy.Tool, govern.Tool, "tool", conform.Tool},
	Prompts:   {mcpwire.MethodListPrompts, "prompts", mcpwire.NotifyPromptsChanged, policy.Prompt, govern.Prompt, "prompt", conform.Prompt},
	Resources: {mcpwire.MethodListResources, "resources", mcpwire.NotifyResourcesChanged, policy.Resource, "", "resource", conform.Resource},
	Templates: {mcpwire.MethodListTemplates, "resourceTemplates", mcpwire.NotifyResourcesChanged, policy.Resource, govern.Template, "template", conform.Template},
}

// Table is one list of one server, ready to serve. It never changes. A nil Table holds nothing.
type Table struct {
	// Items is in order of exposed name.
	Items []*Item
	// Pending marks a list that is still being read, and Unread one that is empty only because it is pending or failed.
	Pending, Unread bool

	mcp      string
	list     List
	byName   map[string]*Item
	findings []Finding
	derived  derived
}

// NewTable indexes a list, and judges each definition once. It withholds those that no client would accept, and those
// that would be exposed under one name.
func NewTable(mcp string, l List, listed []upstream.Item) *Table {
	t := &Table{mcp: mcp, list: l}
	first, disputed := make(map[string]*Item, len(listed)), map[string]bool{}
	for _, entry := range listed {
		// A device's manifest was read by its agent, which is not trusted with the limit.
		if len(entry.Name) > upstream.MaxNameBytes {
			continue
		}
		var report conform.Report
		it := newItem(mcp, l, entry, &report)
		if it == nil {
			t.note(l, entry.Name, true, report.Refusal())
			continue
		}
		switch earlier := first[it.Exposed.Name]; {
		case earlier == nil:
			first[it.Exposed.Name], t.Items = it, append(t.Items, it)
			t.note(l, entry.Name, false, report.Changes())
		case earlier.Own.Name != entry.Name:
			disputed[it.Exposed.Name] = true
			t.note(l, earlier.Own.Name, true, collides)
			t.note(l, entry.Name, true, collides)
		case l == Resources || earlier.sameAs(it):
			t.note(l, entry.Name, false, "it is listed twice")
		default:
			disputed[it.Exposed.Name] = true
			t.note(l, entry.Name, true, "it is listed twice, with different definitions")
		}
	}
	t.fill(slices.DeleteFunc(t.Items, func(it *Item) bool { return disputed[it.Exposed.Name] }))
	return t
}

func (t *Table) fill(items []*Item) {
	slices.SortFunc(items, func(a, b *Item) int { return cmp.Compare(a.Exposed.Name, b.Exposed.Name) })
	t.Items, t.byName = items, make(map[string]*Item, len(items))
	for _, it := range items {
		t.byName[it.Own.Name] = it
	}
}

// Find returns the item that the server has under a name, or nil.
func (t *Table) Find(name string) *Item {
	if t == nil {
		return nil
	}
	return t.byName[name]
}

// Definitions returns what a lock covers of the table. With private, templates may hold granted paths.
func (t *Table) Definitions(private bool) (all []govern.Definition) {
	if t == nil {
		return nil
	}
	for _, it := range t.Items {
		if definition := it.Definition(); definition.Kind != "" && !it.Builtin {
			definition.Private = private && it.list == Templates
			all = append(all, definition)
		}
	}
	return all
}

// Merge returns the union of tables, or only what is exposed under one name. The first definition of a name wins, and
// two names that are exposed as one are both withheld.
func Merge(tables []*Table, only string) []*Item {
	if len(tables) == 1 && only == "" {
		return tables[0].Items
	}
	var union []*Item
	first, collided := map[string]*Item{}, map[string]bool{}
	for _, t := range tables {
		items := t.Items
		if only != "" {
			items = t.exposedAs(only)
		}
		for _, it := range items {
			if earlier := first[it.Exposed.Name]; earlier == nil {
				first[it.Exposed.Name], union = it, append(union, it)
			} else if earlier.Own.Name != it.Own.Name {
				collided[it.Exposed.Name] = true
			}
		}
	}
	return slices.DeleteFunc(union, func(it *Item) bool { return collided[it.Exposed.Name] })
}

func (t *Table) exposedAs(name string) []*Item {
	if i, found := slices.BinarySearchFunc(t.Items, name, func(it *Item, name string) int { return cmp.Compare(it.Exposed.Name, name) }); found {
		return t.Items[i : i+1]
	}
	return nil
}
