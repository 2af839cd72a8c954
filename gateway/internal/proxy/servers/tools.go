package servers

import (
	"context"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Tools returns, for an asker with a role, all that an MCP has listed anywhere, whatever policy and the lock make of it.
// Of a server that is each person's own, it has what the asker was listed. It starts nothing.
func (m *Monitor) Tools(ctx context.Context, who auth.Principal, mcp string) (items []*manifest.Item, known bool) {
	snapshot := m.Catalog.Current()
	declared := snapshot.Catalog.MCPs[mcp]
	if declared == nil || who.Role == "" {
		return nil, false
	}
	var indexes []*manifest.Index
	asker := live.Viewer{Snapshot: snapshot}
	if who.ActsAsUser() { // A plan key is for CI, whoever it is named after.
		asker.Subject.ID = who.User
	}
	for _, source := range m.Router.Cloud.Sources(ctx, asker, catalog.Cloud, []string{mcp}, backend.Cached) {
		indexes = append(indexes, source.Index)
	}
	for _, device := range m.Fleet.Devices() {
		if deployment, holds := device.Deployment(mcp); holds && device.Serves(asker.Subject.ID, deployment) {
			if index := m.indexAt(ctx, place{mcp, device.ID}); index != nil && !slices.Contains(indexes, index) {
				indexes = append(indexes, index)
			}
		}
	}
	style := manifest.Style{NameLength: asker.NameLength(), Declared: declared, Digest: snapshot.WordingDigests[mcp]}
	var tables []*manifest.Table
	for _, index := range indexes {
		tables, known = append(tables, index.Tables[manifest.Tools].In(style)), known || !index.Tables[manifest.Tools].Unread
	}
	return slices.DeleteFunc(slices.Clone(manifest.Merge(tables, "")), func(it *manifest.Item) bool { return it.Builtin }), known
}
