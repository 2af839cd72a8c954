package proxy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/listing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
)

// Explain says what would come of a new session's first call.
func (p *Proxy) Explain(ctx context.Context, asker auth.Principal, question adminapi.Question) adminapi.Explanation {
	return pipeline.Of(p.directory.Transient(auth.Principal{User: question.User})).Explain(ctx, asker, question, p.Servers)
}

// ToolsOf returns the tools that some MCPs list to a user.
func (p *Proxy) ToolsOf(ctx context.Context, user string, mcps []string) map[string]listing.Tools {
	return p.lister.ToolsOf(ctx, p.view(user), mcps)
}

// Count returns the number of sessions whose home is this gateway.
func (p *Proxy) Count() int { return p.directory.Count() }

// End ends a session, wherever its home is. With a user, it must be theirs.
func (p *Proxy) End(ctx context.Context, id, user string) error {
	return p.directory.End(ctx, id, user)
}

// Sessions describes the open sessions of all gateways, oldest first: one user's, or with no user everyone's.
func (p *Proxy) Sessions(ctx context.Context, user string) []adminapi.Session {
	sessions := []adminapi.Session{}
	for _, record := range p.directory.Records(ctx, user) {
		described := adminapi.Session{
			ID: record.ID, User: record.Principal.User, Credential: record.Principal.Credential, Kind: string(record.Kind),
			Endpoint: string(record.Endpoint), Client: mcpwire.GetString(record.Client.Info, "name"), Gateway: record.Home,
			StartedAt: record.Started, LastUsedAt: record.LastUsed, Pins: []adminapi.Pin{},
		}
		for _, target := range slices.Sorted(maps.Keys(record.Bindings)) {
			device, _ := p.Fleet.Device(record.Bindings[target].DeviceID)
			described.Pins = append(described.Pins, adminapi.Pin{Target: target, Device: device.Name, MCPs: slices.Sorted(maps.Keys(record.Bindings[target].Used))})
		}
		sessions = append(sessions, described)
	}
	slices.SortFunc(sessions, func(a, b adminapi.Session) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	return sessions
}

// Usage counts the open sessions of all gateways: by device ID and MCP, and by the target that they have pinned.
func (p *Proxy) Usage(ctx context.Context) (byDevice map[string]map[string]int, byTarget map[string]int) {
	byDevice, byTarget = map[string]map[string]int{}, map[string]int{}
	for _, record := range p.directory.Records(ctx, "") {
		for _, binding := range record.Bindings {
			if byTarget[binding.Target]++; byDevice[binding.DeviceID] == nil {
				byDevice[binding.DeviceID] = map[string]int{}
			}
			for mcp := range binding.Used {
				byDevice[binding.DeviceID][mcp]++
			}
		}
	}
	return byDevice, byTarget
}

// Health reports on sessions and servers.
func (p *Proxy) Health() []telemetry.Check {
	sessions := telemetry.Check{Name: "sessions", Status: telemetry.Healthy, Detail: fmt.Sprintf("%d open, with %d workloads", p.Count(), len(p.router.Pool.All()))}
	if unsaved := len(p.directory.Unsaved()); unsaved > 0 {
		sessions.Status = telemetry.Degraded
		sessions.Detail += fmt.Sprintf("; %d are not stored, and would not outlast a restart: check the database and its disk", unsaved)
	}
	return append([]telemetry.Check{sessions}, p.Servers.Health()...)
}
