package proxy

import (
	"cmp"
	"hash/maphash"
	"log/slog"
	"runtime"
	"slices"
	"weak"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// list is one of the four things that a server lists.
type list int

const (
	tools list = iota
	prompts
	resources
	templates
	listCount
)

var lists = [listCount]struct {
	method, member, changed string
	kind                    policy.Kind
	// locked is empty for resources: they are data, and come and go as the server is used.
	locked govern.Kind
}{
	tools:     {mcpwire.MethodListTools, "tools", mcpwire.NotifyToolsChanged, policy.Tool, govern.Tool},
	prompts:   {mcpwire.MethodListPrompts, "prompts", mcpwire.NotifyPromptsChanged, policy.Prompt, govern.Prompt},
	resources: {mcpwire.MethodListResources, "resources", mcpwire.NotifyResourcesChanged, policy.Resource, ""},
	templates: {mcpwire.MethodListTemplates, "resourceTemplates", mcpwire.NotifyResourcesChanged, policy.Resource, govern.Template},
}

// form is an item as one endpoint shows it.
type form struct {
	name       string
	definition jsontext.Value
}

// item is a tool, a prompt, a resource or a template.
type item struct {
	// own is the server's form, which /mcp/NAME shows, and exposed is the form of /mcp.
	own, exposed form
	headers      []mcpwire.HeaderParam
	hash         uint64
}

func (i *item) on(endpoint string) *form {
	if endpoint == "" {
		return &i.exposed
	}
	return &i.own
}

func (i *item) definition(l list) govern.Definition {
	return govern.Definition{Kind: lists[l].locked, Name: i.own.name, Value: i.own.definition}
}

// table is one list of one server, ready to serve. It never changes.
type table struct {
	// items is in order of exposed name.
	items  []*item
	byName map[string]*item
	// collided holds the own names of the items that are withheld.
	collided []string
}

var hashSeed = maphash.MakeSeed()

func newTable(mcp string, l list, listed []upstream.Item) *table {
	// A device's manifest was read by its agent, which is not trusted with the limit.
	listed = slices.DeleteFunc(slices.Clone(listed), func(entry upstream.Item) bool { return len(entry.Name) > upstream.MaxNameBytes })
	t := &table{byName: make(map[string]*item, len(listed))}
	all, uses := make([]*item, len(listed)), make(map[string]int, len(listed))
	for i, entry := range listed {
		it := &item{own: form{entry.Name, entry.Definition}, hash: maphash.Bytes(hashSeed, entry.Definition)}
		it.exposed = form{exposedURI(mcp, entry.Name), uriRewriter{mcp: mcp}.object(entry.Definition)}
		if l == tools || l == prompts {
			it.exposed.name = exposedName(mcp, entry.Name)
			it.exposed.definition = mcpwire.Edit(it.exposed.definition, mcpwire.Member{Name: "name", Value: mcpwire.Quote(it.exposed.name)})
		}
		if l == tools {
			it.headers = mcpwire.HeaderParams(entry.Definition)
		}
		all[i] = it
		uses[it.exposed.name]++
	}
	for _, it := range all {
		if uses[it.exposed.name] > 1 {
			t.collided = append(t.collided, it.own.name)
			continue
		}
		t.items, t.byName[it.own.name] = append(t.items, it), it
	}
	t.collided = slices.Compact(slices.Sorted(slices.Values(t.collided)))
	slices.SortFunc(t.items, func(a, b *item) int { return cmp.Compare(a.exposed.name, b.exposed.name) })
	return t
}

// exposedAs returns the item that /mcp offers under a name, or nil.
func (t *table) exposedAs(name string) *item {
	if i, found := slices.BinarySearchFunc(t.items, name, func(it *item, name string) int { return cmp.Compare(it.exposed.name, name) }); found {
		return t.items[i]
	}
	return nil
}

// offer is a manifest, ready to serve. It never changes.
type offer struct {
	capabilities jsontext.Value
	about        [aboutCount]govern.Definition
	tables       [listCount]*table
}

func (o *offer) hasResources() bool { return mcpwire.Get(o.capabilities, "resources") != nil }

func (p *Proxy) newOffer(mcp string, manifest *upstream.Manifest) *offer {
	o := &offer{capabilities: manifest.Capabilities, about: aboutServer(manifest)}
	for l, items := range [listCount][]upstream.Item{manifest.Tools, manifest.Prompts, manifest.Resources, manifest.Templates} {
		o.tables[l] = newTable(mcp, list(l), items)
	}
	p.reportNames(mcp, o.tables[tools])
	p.reportNames(mcp, o.tables[prompts])
	return o
}

// maxReportedNames bounds the events about one list.
const maxReportedNames = 20

func (p *Proxy) reportNames(mcp string, t *table) {
	for _, name := range t.collided[:min(len(t.collided), maxReportedNames)] {
		p.Observer.Warn("name.withheld", slog.String("mcp", mcp), slog.String("name", name), slog.String("reason", "it collides with another"))
	}
	reported := 0
	for _, it := range t.items {
		if it.exposed.name != mcp+separator+it.own.name && reported < maxReportedNames {
			p.Observer.Event("name.shortened", slog.String("mcp", mcp), slog.String("name", it.own.name), slog.String("exposed", it.exposed.name))
			reported++
		}
	}
}

// offerKey names an offer without keeping its manifest alive.
type offerKey struct {
	mcp      string
	manifest weak.Pointer[upstream.Manifest]
}

// offerOf returns the offer of a manifest that someone else holds, and remembers it for as long as they do.
func (p *Proxy) offerOf(mcp string, manifest *upstream.Manifest) *offer {
	key := offerKey{mcp, weak.Make(manifest)}
	known, found := p.offers.Load(key)
	if !found {
		if known, found = p.offers.LoadOrStore(key, p.newOffer(mcp, manifest)); !found {
			offers := p.offers
			runtime.AddCleanup(manifest, func(key offerKey) { offers.Delete(key) }, key)
		}
	}
	return known.(*offer)
}
