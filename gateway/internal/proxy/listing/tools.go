package listing

import (
	"context"

	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Tools is what one MCP lists, for a person to read.
type Tools struct {
	Items []*manifest.Item
	// Known is false while no place has listed them.
	Known bool
}

// ToolsOf returns, by MCP, what a new session of the viewer's would be listed. It starts a cloud server that has never
// listed, and does not wait for it.
func (l *Lister) ToolsOf(ctx context.Context, v live.Viewer, mcps []string) map[string]Tools {
	all := map[string]Tools{}
	for _, r := range l.gather(ctx, v, mcps, backend.Probed) {
		var tools Tools
		tables := r.tables(func(s backend.Source) *manifest.Table {
			tools.Known = tools.Known || !s.Index.Tables[manifest.Tools].Unread
			return s.Index.Tables[manifest.Tools]
		})
		for it := range l.filter(v, r.mcp).Items(manifest.Tools, tables, "") {
			if !it.Builtin {
				tools.Items = append(tools.Items, it)
			}
		}
		all[r.mcp] = tools
	}
	return all
}
