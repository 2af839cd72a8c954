// Package manifest holds what servers list, indexed and ready to serve. Nothing in it changes once it is made.
package manifest

import (
	"bytes"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
)

// Part is a part of what a server says of itself.
type Part int

// The parts that a greeting passes on.
const (
	Info Part = iota
	Extensions
	Instructions
	partCount
)

// Index is one server's manifest.
type Index struct {
	// About has no value for a part that the server leaves out.
	About        [partCount]govern.Definition
	Tables       [ListCount]*Table
	HasResources bool
	// findings are those that no table has. The log is the MCP's, and outlasts the Index.
	findings []Finding
	log      *findingLog
}

// NewIndex indexes a manifest.
func NewIndex(mcp string, m *upstream.Manifest) *Index {
	index := &Index{HasResources: mcpwire.Get(m.Capabilities, "resources") != nil, findings: findingsOf(m), log: &findingLog{report: func(Finding) {}}}
	for l, items := range [ListCount][]upstream.Item{m.Tools, m.Prompts, m.Resources, m.Templates} {
		t := NewTable(mcp, List(l), items)
		for _, gap := range m.Gaps {
			if gap.Method == Lists[l].Method {
				t.Pending = gap.Kind == upstream.GapPending
				t.Unread = len(items) == 0 && (t.Pending || gap.Kind == upstream.GapFailed)
			}
		}
		index.Tables[l] = t
	}
	about := &index.About
	for part, name := range [partCount]string{govern.Info, govern.Extensions, govern.Instructions} {
		about[part] = govern.Definition{Kind: govern.Server, Name: name}
	}
	if m.Info.Kind() == '{' {
		about[Info].Value = m.Info
	}
	if m.Instructions != "" {
		about[Instructions].Value = mcpwire.Quote(m.Instructions)
	}
	for _, group := range []string{"extensions", "experimental"} {
		offered := mcpwire.Get(WithoutTasks(m.Capabilities), group)
		for range mcpwire.Members(offered) { // An empty group says nothing.
			about[Extensions].Value = mcpwire.Edit(about[Extensions].Value, mcpwire.Member{Name: group, Value: offered})
			break
		}
	}
	return index
}

// HasTools reports whether the tools have been read.
func (i *Index) HasTools() bool { return !i.Tables[Tools].Unread && !i.Tables[Tools].Pending }

// Reviewable reports whether the tools are known, and nothing else that a lock covers is still being read.
func (i *Index) Reviewable() bool {
	return i.HasTools() && !i.Tables[Prompts].Pending && !i.Tables[Templates].Pending
}

// Definitions returns all of the manifest that a lock covers. With private, templates may hold granted paths.
func (i *Index) Definitions(private bool) []govern.Definition {
	all := slices.DeleteFunc(slices.Clone(i.About[:]), func(part govern.Definition) bool { return part.Value == nil })
	for _, t := range i.Tables {
		all = append(all, t.Definitions(private)...)
	}
	return all
}

// WithoutTasks hides a client's or a server's support of tasks: policy cannot judge the requests that follow a task.
func WithoutTasks(capabilities jsontext.Value) jsontext.Value {
	if capabilities.Kind() != '{' {
		return mcpwire.Object()
	}
	if !bytes.Contains(capabilities, []byte("tasks")) {
		return capabilities
	}
	changes := []mcpwire.Member{{Name: "tasks"}}
	if extensions := mcpwire.Get(capabilities, "extensions"); extensions != nil {
		changes = append(changes, mcpwire.Member{Name: "extensions", Value: mcpwire.Edit(extensions, mcpwire.Member{Name: "io.modelcontextprotocol/tasks"})})
	}
	return mcpwire.Edit(capabilities, changes...)
}

// Indexer indexes each manifest once, and reports what it cannot expose as it is.
type Indexer struct {
	Observer *observe.Observer
	// indexes holds an *Index for each indexKey, and logs a *findingLog for each MCP.
	indexes, logs sync.Map
}

// indexKey names an index without keeping its manifest alive.
type indexKey struct {
	mcp      string
	manifest weak.Pointer[upstream.Manifest]
}

// Of returns the index of a manifest, and remembers it for as long as someone else holds the manifest.
func (x *Indexer) Of(mcp string, m *upstream.Manifest) *Index {
	key := indexKey{mcp, weak.Make(m)}
	known, found := x.indexes.Load(key)
	if !found {
		index := NewIndex(mcp, m)
		log, _ := x.logs.LoadOrStore(mcp, &findingLog{report: func(f Finding) { x.report(mcp, f) }})
		index.log = log.(*findingLog)
		if known, found = x.indexes.LoadOrStore(key, index); !found {
			runtime.AddCleanup(m, func(key indexKey) { x.indexes.Delete(key) }, key)
			found := slices.DeleteFunc(index.ListFindings(), func(f Finding) bool { return f.Reason == stillReading })
			for _, f := range found[:min(len(found), maxReported)] {
				index.log.note(&index.log.listed, f)
			}
			x.reportNames(mcp, index.Tables[Tools])
			x.reportNames(mcp, index.Tables[Prompts])
		}
	}
	return known.(*Index)
}

// maxReported bounds the events of one kind about one manifest.
const maxReported = 20

func (x *Indexer) report(mcp string, f Finding) {
	about := []slog.Attr{slog.String("mcp", mcp), slog.String("name", f.Name), slog.String("reason", f.Reason), slog.String("kind", f.Kind)}
	if f.Withheld {
		x.Observer.Warn("name.withheld", about...)
	} else {
		x.Observer.Event("server.mended", about...)
	}
}

func (x *Indexer) reportNames(mcp string, t *Table) {
	reported := 0
	for _, it := range t.Items {
		if it.Exposed.Name != mcp+endpoint.Separator+it.Own.Name && reported < maxReported {
			x.Observer.Event("name.shortened", slog.String("mcp", mcp), slog.String("name", it.Own.Name), slog.String("exposed", it.Exposed.Name))
			reported++
		}
	}
}
