package proxy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Sessions describes the open sessions of all gateways, oldest first: one user's, or with no user everyone's.
func (p *Proxy) Sessions(ctx context.Context, user string) []adminapi.Session {
	sessions := []adminapi.Session{}
	for _, record := range p.allRecords() {
		if user != "" && record.Principal.User != user {
			continue
		}
		described := adminapi.Session{
			ID: record.ID, User: record.Principal.User, Credential: record.Principal.Credential, Kind: string(record.Kind),
			Endpoint: record.Endpoint, Client: mcpwire.GetString(record.Client.Info, "name"), Gateway: record.Home,
			StartedAt: record.Started, LastUsedAt: record.LastUsed, Pins: []adminapi.Pin{},
		}
		if s := p.withID(record.ID); s != nil {
			s.mu.Lock()
			described.LastUsedAt = s.lastUsed
			s.mu.Unlock()
		} else if record.Home == p.Node.ID() {
			continue // It has just ended.
		}
		for _, binding := range p.bindingsOf(ctx, record) {
			device, _ := p.Fleet.Device(binding.DeviceID)
			described.Pins = append(described.Pins, adminapi.Pin{Target: binding.Target, Device: device.Name, MCPs: slices.Sorted(maps.Keys(binding.Used))})
		}
		slices.SortFunc(described.Pins, func(a, b adminapi.Pin) int { return cmp.Compare(a.Target, b.Target) })
		sessions = append(sessions, described)
	}
	slices.SortFunc(sessions, func(a, b adminapi.Session) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	return sessions
}

func (p *Proxy) bindingsOf(ctx context.Context, record sessionRecord) []adapter.SessionBinding {
	if _, recorded := p.Bindings.(recordedBindings); recorded {
		return slices.Collect(maps.Values(record.Bindings))
	}
	bindings, err := p.Bindings.Bindings(ctx, record.ID)
	if err != nil {
		p.Observer.Warn("session.bindings_unread", slog.String("session", record.ID), slog.Any("error", err))
	}
	return bindings
}

// End ends a session, wherever its home is. With a user, it must be theirs.
func (p *Proxy) End(ctx context.Context, id, user string) error {
	key, record, found := p.recordOf(id)
	if !found || user != "" && record.Principal.User != user {
		return ErrNoSession
	}
	if s := p.withID(id); s != nil {
		s.end(endByOperator)
		<-s.forgotten
	}
	return p.deleteRecord(ctx, key, id)
}

// Usage counts the open sessions of all gateways: by device ID and MCP, and by the target that they have pinned.
func (p *Proxy) Usage(ctx context.Context) (byDevice map[string]map[string]int, byTarget map[string]int) {
	byDevice, byTarget = map[string]map[string]int{}, map[string]int{}
	for _, record := range p.allRecords() {
		for _, binding := range p.bindingsOf(ctx, record) {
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

// Health reports on sessions and cloud servers.
func (p *Proxy) Health() []telemetry.Check {
	servers := telemetry.Check{Name: "cloud_servers", Status: telemetry.Healthy}
	if failing := p.cloud.failing(); failing > 0 {
		servers.Status = telemetry.Degraded
		servers.Detail = fmt.Sprintf("%d did not start and will be tried again: see the log, or `fentaris explain --live`", failing)
	}
	p.pool.mu.Lock()
	workloads := len(p.pool.workloads)
	p.pool.mu.Unlock()
	sessions := telemetry.Check{Name: "sessions", Status: telemetry.Healthy, Detail: fmt.Sprintf("%d open, with %d workloads", p.Count(), workloads)}
	if unsaved := len(p.unsavedRecords()); unsaved > 0 {
		sessions.Status = telemetry.Degraded
		sessions.Detail += fmt.Sprintf("; %d are not stored, and would not outlast a restart: check the database and its disk", unsaved)
	}
	return []telemetry.Check{sessions, servers}
}
