package listing

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

const (
	// maxCorpora bounds those that are remembered, and maxKnownNames the names from a lock that stand for an MCP.
	maxCorpora    = 256
	maxKnownNames = 200
)

// corpus is the tools that one user may use on one endpoint, ready to rank. Nothing in it changes.
type corpus struct {
	*search.Corpus
	// parts is in the order of the Corpus's.
	parts []part

	// It holds for as long as these do. The tables are in the order of the MCPs, which are those with tools to offer.
	snapshot *live.Snapshot
	groups   []string
	mcps     []string
	tables   [][]*manifest.Table
}

// part is some tools of one MCP, or what stands for an MCP that has none for now.
type part struct {
	mcp string
	// items holds a whole table's, of which visible picks some. A stand-in has none, or the tool that connects an account.
	items   []*manifest.Item
	visible []int
	standIn bool
}

func (p part) shows(it *manifest.Item) bool {
	return p.standIn || slices.ContainsFunc(p.visible, func(at int) bool { return p.items[at] == it })
}

type corpusKey struct {
	user     string
	endpoint endpoint.Endpoint
}

// corpora spares a search the policy and the lock of every tool. The zero value is ready.
type corpora struct {
	once  sync.Once
	cache *lru.Cache[corpusKey, *corpus]
}

func (c *corpora) recent() *lru.Cache[corpusKey, *corpus] {
	c.once.Do(func() { c.cache, _ = lru.New[corpusKey, *corpus](maxCorpora) }) // The size is positive.
	return c.cache
}

// corpus returns what the request may search, with where that came from.
func (v View) corpus(ctx context.Context) (*corpus, []mcpSources) {
	key := corpusKey{v.Viewer.Subject.ID, v.Request.Endpoint}
	now := &corpus{snapshot: v.Viewer.Snapshot, groups: v.Viewer.Subject.Groups}
	last, sameRights := v.corpora.recent().Get(key)
	if sameRights = sameRights && last.snapshot == now.snapshot && slices.Equal(last.groups, now.groups); sameRights {
		now.mcps = last.mcps
	} else {
		now.mcps = slices.DeleteFunc(key.endpoint.MCPs(v.Viewer.Catalog, v.Viewer.Rights), func(mcp string) bool { return !v.Viewer.Rights.ReachesTools(mcp) })
	}
	gathered := v.gather(ctx, v.Viewer, now.mcps, backend.Awaited)
	if now.tables = v.allTables(ctx, gathered, manifest.Tools); sameRights && slices.EqualFunc(last.tables, now.tables, slices.Equal) {
		return last, gathered
	}
	var parts []search.Part
	for i, r := range gathered {
		filter := v.filter(v.Viewer, r.mcp)
		listed := slices.DeleteFunc(slices.Collect(filter.Items(manifest.Tools, now.tables[i], "")), func(it *manifest.Item) bool { return it.AppOnly })
		if !slices.ContainsFunc(now.tables[i], func(t *manifest.Table) bool { return !t.Unread }) {
			now.parts = append(now.parts, part{mcp: r.mcp, items: listed, standIn: true})
			parts = append(parts, search.Part{Index: search.NewIndex(r.style.Server(r.mcp), []search.Tool{standIn(v.Viewer, r.mcp, listed)}), Tools: []int{0}})
			continue
		}
		for _, t := range now.tables[i] {
			if visible := positions(t, listed); len(visible) > 0 {
				now.parts = append(now.parts, part{mcp: r.mcp, items: t.Items, visible: visible})
				parts = append(parts, search.Part{Index: t.SearchIndex(r.style), Tools: visible})
			}
		}
	}
	now.Corpus = search.NewCorpus(parts)
	v.corpora.recent().Add(key, now)
	return now, gathered
}

// positions returns where those of some items that are a table's stand in it, in order.
func positions(t *manifest.Table, items []*manifest.Item) (found []int) {
	for _, it := range items {
		at, named := slices.BinarySearchFunc(t.Items, it.Exposed.Name, func(it *manifest.Item, name string) int { return strings.Compare(it.Exposed.Name, name) })
		if named && t.Items[at] == it {
			found = append(found, at)
		}
	}
	slices.Sort(found)
	return found
}

// standIn describes an MCP whose tools are not known, by what the catalog says of those that the viewer could use.
func standIn(v live.Viewer, mcp string, connect []*manifest.Item) (tool search.Tool) {
	if len(connect) > 0 {
		tool.Name = catalog.ConnectTool
	}
	words, _ := policy.LockedNames(v.Catalog, mcp, policy.Tool)
	slices.Sort(words)
	words = slices.DeleteFunc(slices.Compact(words), func(name string) bool {
		return !v.Rights.Visible(mcp, policy.Tool, name) || v.Rights.OnlyIfReadOnly(mcp, name)
	})
	words = words[:min(len(words), maxKnownNames)]
	if declared := v.Catalog.MCPs[mcp]; declared != nil {
		for _, pattern := range slices.Sorted(maps.Keys(declared.Tools)) {
			if block := declared.Tools[pattern]; v.Rights.ReachesSome(mcp, pattern) {
				words, tool.Examples = append(words, pattern, block.Description), append(tool.Examples, block.Examples...)
			}
		}
	}
	tool.Description = strings.Join(words, " ")
	return tool
}
