package manifest

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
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
}{
	Tools:     {mcpwire.MethodListTools, "tools", mcpwire.NotifyToolsChanged, policy.Tool, govern.Tool},
	Prompts:   {mcpwire.MethodListPrompts, "prompts", mcpwire.NotifyPromptsChanged, policy.Prompt, govern.Prompt},
	Resources: {mcpwire.MethodListResources, "resources", mcpwire.NotifyResourcesChanged, policy.Resource, ""},
	Templates: {mcpwire.MethodListTemplates, "resourceTemplates", mcpwire.NotifyResourcesChanged, policy.Resource, govern.Template},
}

// Form is an item as one endpoint shows it.
type Form struct {
	Name       string
	Definition jsontext.Value
}

// Item is a tool, a prompt, a resource or a template.
type Item struct {
	// Own is the server's form, which /mcp/NAME shows, and Exposed is the form of /mcp.
	Own, Exposed Form
	Headers      []mcpwire.HeaderParam
	Hash         uint64
	list         List
}

// On returns the form that an endpoint shows.
func (i *Item) On(e endpoint.Endpoint) *Form {
	if e == endpoint.All {
		return &i.Exposed
	}
	return &i.Own
}

// Definition returns the item as the lock sees it.
func (i *Item) Definition() govern.Definition {
	return govern.Definition{Kind: Lists[i.list].locked, Name: i.Own.Name, Value: i.Own.Definition}
}

// Table is one list of one server, ready to serve. It never changes. A nil Table holds nothing.
type Table struct {
	// Items is in order of exposed name.
	Items  []*Item
	byName map[string]*Item
	// collided holds the own names of the items that are withheld.
	collided []string
}

var hashSeed = maphash.MakeSeed()

// NewTable indexes a list. It withholds the items that would be exposed under one name.
func NewTable(mcp string, l List, listed []upstream.Item) *Table {
	// A device's manifest was read by its agent, which is not trusted with the limit.
	listed = slices.DeleteFunc(slices.Clone(listed), func(entry upstream.Item) bool { return len(entry.Name) > upstream.MaxNameBytes })
	t := &Table{byName: make(map[string]*Item, len(listed))}
	all, uses := make([]*Item, len(listed)), make(map[string]int, len(listed))
	for i, entry := range listed {
		it := &Item{Own: Form{entry.Name, entry.Definition}, Hash: maphash.Bytes(hashSeed, entry.Definition), list: l}
		it.Exposed = Form{endpoint.ExposedURI(mcp, entry.Name), endpoint.ExposeURIs(mcp, entry.Definition, nil)}
		if l == Tools || l == Prompts {
			it.Exposed.Name = endpoint.ExposedName(mcp, entry.Name)
			it.Exposed.Definition = mcpwire.Edit(it.Exposed.Definition, mcpwire.Member{Name: "name", Value: mcpwire.Quote(it.Exposed.Name)})
		}
		if l == Tools {
			it.Headers = mcpwire.HeaderParams(entry.Definition)
		}
		all[i] = it
		uses[it.Exposed.Name]++
	}
	for _, it := range all {
		if uses[it.Exposed.Name] > 1 {
			t.collided = append(t.collided, it.Own.Name)
			continue
		}
		t.Items, t.byName[it.Own.Name] = append(t.Items, it), it
	}
	t.collided = slices.Compact(slices.Sorted(slices.Values(t.collided)))
	slices.SortFunc(t.Items, func(a, b *Item) int { return cmp.Compare(a.Exposed.Name, b.Exposed.Name) })
	return t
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
		if definition := it.Definition(); definition.Kind != "" {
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
