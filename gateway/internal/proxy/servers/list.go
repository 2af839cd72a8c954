package servers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// The bounds of one server's description.
const (
	maxDevices  = 100
	maxFindings = 1000
)

// List describes each MCP on each of its targets. An MCP that is named is tried first, unless a plan key asks.
func (m *Monitor) List(ctx context.Context, who auth.Principal, named string) ([]adminapi.Server, error) {
	return m.describe(ctx, who, named, named != "" && who.ActsAsUser())
}

// Look is List that tries nothing.
func (m *Monitor) Look(ctx context.Context, who auth.Principal, named string) ([]adminapi.Server, error) {
	return m.describe(ctx, who, named, false)
}

func (m *Monitor) describe(ctx context.Context, who auth.Principal, named string, try bool) ([]adminapi.Server, error) {
	s := m.scopeOf(who)
	mcps, err := s.mcps(named)
	if err != nil {
		return nil, err
	}
	for id := range s.devices {
		m.review(id)
	}
	if try {
		m.probeAll(ctx, s, named)
	}
	seen := m.gather(ctx, question{MCP: named, User: s.Subject.ID})
	servers := []adminapi.Server{}
	for _, mcp := range mcps {
		for _, target := range s.targets(mcp) {
			server := adminapi.Server{MCP: mcp, RunsOn: target, SilentGateways: seen.silent}
			server.Calls, server.Errors = seen.count(mcp, target)
			if target == catalog.Cloud {
				m.describeCloud(ctx, &server, s, seen)
			} else {
				m.describeDevices(ctx, &server, s, seen)
			}
			servers = append(servers, server)
		}
	}
	return servers, nil
}

// probeAll tries an MCP wherever the asker knows it to run. Of many devices, it takes first those where it fails.
func (m *Monitor) probeAll(ctx context.Context, s *scope, mcp string) {
	var probes sync.WaitGroup
	defer probes.Wait()
	var routes []backend.Route
	for _, target := range s.targets(mcp) {
		if target == catalog.Cloud {
			probes.Go(func() { m.probeEverywhere(ctx, mcp, m.Users.UserOf(s.who), s.Catalog.MCPs[mcp].Recipe.Stdio == nil) })
			continue
		}
		devices, _ := s.devicesOf(mcp, target)
		for _, device := range devices {
			if deployment, _ := device.Deployment(mcp); device.Status == fleet.Online && deployment.Serving != "" && device.Serves(s.who.User, deployment) {
				routes = append(routes, backend.Route{MCP: mcp, Target: target, DeviceID: device.ID, Device: device.Name})
			}
		}
	}
	if len(routes) > maxProbedDevices {
		seen := m.gather(ctx, question{MCP: mcp})
		slices.SortStableFunc(routes, func(a, b backend.Route) int {
			return urgency(seen.state(place{mcp, b.DeviceID})) - urgency(seen.state(place{mcp, a.DeviceID}))
		})
	}
	for _, route := range routes[:min(len(routes), maxProbedDevices)] {
		probes.Go(func() { m.probeDevice(ctx, route, cmp.Or(s.who.User, "operator")) })
	}
}

func (m *Monitor) describeCloud(ctx context.Context, server *adminapi.Server, s *scope, seen *survey) {
	server.ServerState = s.describe(seen.state(place{MCP: server.MCP}))
	if s.seesAll() {
		server.FailingGateways = seen.failingGateways(server.MCP)
		if s.Personal[server.MCP] && server.Status == adminapi.ServerUnknown {
			server.Reason = "it runs as each person, and no one has used it since it was last changed: see `fentaris account list`."
		}
	} else if s.Personal[server.MCP] {
		route, unconnected := m.Router.Cloud.Route(s.Viewer, server.MCP)
		if own := cmp.Or(unconnected, m.Router.Cloud.Failure(route)); own != nil {
			server.Status, server.Reason, server.Waiting = adminapi.ServerFailing, fault.From(own, "").Message, fault.Is(own, fault.AccountRequired)
		}
	}
	findings := seen.findings(func(at place) bool { return at == place{MCP: server.MCP} })
	if s.Personal[server.MCP] { // Only the asker's own list is theirs to know of.
		asker := live.Viewer{Snapshot: s.Snapshot, Subject: catalog.Subject{ID: m.Users.UserOf(s.who)}}
		for _, source := range m.Router.Cloud.Sources(ctx, asker, catalog.Cloud, []string{server.MCP}, backend.Cached) {
			for _, found := range source.Index.ListFindings() {
				findings = append(findings, adminapi.Finding(found))
			}
		}
	}
	server.Findings = s.disclose(server.MCP, findings)
}

// describeDevices gives a target the state of its most urgent device.
func (m *Monitor) describeDevices(ctx context.Context, server *adminapi.Server, s *scope, seen *survey) {
	devices, whyNone := s.devicesOf(server.MCP, server.RunsOn)
	if server.DeviceCount = len(devices); len(devices) == 0 {
		server.ServerState = adminapi.ServerState{Status: adminapi.ServerUnknown, Reason: whyNone, Since: m.Tracker.Began(server.MCP).UTC()}
		return
	}
	states, failing := map[string]health.State{}, 0
	for _, device := range devices {
		if states[device.ID] = m.stateOn(device, server.MCP, seen); states[device.ID].Status() == health.Failing {
			failing++
		}
	}
	server.Findings = s.disclose(server.MCP, m.findingsOn(ctx, devices, server.MCP, seen))
	slices.SortStableFunc(devices, func(a, b fleet.Device) int { return urgency(states[b.ID]) - urgency(states[a.ID]) })
	server.ServerState = s.describe(states[devices[0].ID])
	if name := strconv.Quote(devices[0].Name); server.Reason != "" && !strings.Contains(server.Reason, name) {
		server.Reason = "on " + name + ", " + server.Reason
	}
	if server.Status == adminapi.ServerFailing && len(devices) > 1 {
		server.Reason = fmt.Sprintf("it fails on %d of %d devices. For one: %s", failing, len(devices), server.Reason)
	}

	workingLast := map[health.Status]int{health.OK: 1}
	slices.SortStableFunc(devices, func(a, b fleet.Device) int {
		return workingLast[states[a.ID].Status()] - workingLast[states[b.ID].Status()]
	})
	for _, device := range devices[:min(len(devices), maxDevices)] {
		server.Devices = append(server.Devices, adminapi.ServerDevice{Name: device.Name, ServerState: s.describe(states[device.ID])})
	}
}

// findingsOn has those of the devices' manifests, online or not, and those of their results at any gateway.
func (m *Monitor) findingsOn(ctx context.Context, devices []fleet.Device, mcp string, seen *survey) (all []adminapi.Finding) {
	places, indexes := map[place]bool{}, map[*manifest.Index]bool{}
	for _, device := range devices {
		at := place{mcp, device.ID}
		places[at], indexes[m.indexAt(ctx, at)] = true, true
	}
	for index := range indexes {
		all = append(all, findingsOf(index)...)
	}
	return append(all, seen.findings(func(at place) bool { return places[at] })...)
}

// stateOn puts the device's own word, as this gateway has it, before what any gateway has met there.
func (m *Monitor) stateOn(device fleet.Device, mcp string, seen *survey) health.State {
	at := place{mcp, device.ID}
	own, known := seen.states[at][m.Node.ID()]
	switch {
	case !known:
		_, obstacle := m.Fleet.Check(device.ID, mcp)
		return health.State{Failure: health.Blame(obstacle), Since: cmp.Or(device.Since, device.Enrolled)}
	case own.Failure != nil && own.Failure.IsReported():
		return own
	}
	return seen.state(at)
}

// urgency ranks the devices of a target. One that is off, or awaits its owner, does not fail a target on which another works.
func urgency(state health.State) int {
	switch status := state.Status(); {
	case status == health.OK:
		return 2
	case status == health.Unknown:
		return 1
	case state.Failure.Kind == health.Waiting:
		return 0
	}
	return 3
}

func (s *scope) describe(state health.State) adminapi.ServerState {
	described := adminapi.ServerState{Status: adminapi.ServerStatus(state.Status()), Since: state.Since.UTC()}
	if state.Failure != nil {
		failure := state.Failure.Fault()
		if s.who.IsAdmin() {
			failure = failure.Disclosed()
		}
		described.Reason, described.Waiting = failure.Message, state.Failure.Kind == health.Waiting
	}
	return described
}

// disclose returns once each the findings that the asker may know of, the withheld first.
func (s *scope) disclose(mcp string, findings []adminapi.Finding) []adminapi.Finding {
	findings = slices.DeleteFunc(findings, func(finding adminapi.Finding) bool { return !s.shows(mcp, finding) })
	mendedLast := map[bool]int{true: 0, false: 1}
	slices.SortFunc(findings, func(a, b adminapi.Finding) int {
		return cmp.Or(mendedLast[a.Withheld]-mendedLast[b.Withheld], cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason))
	})
	findings = slices.Compact(findings)
	return findings[:min(len(findings), maxFindings)]
}
