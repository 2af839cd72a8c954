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
	return m.describe(ctx, m.scopeOf(who), named, named != "" && who.ActsAsUser())
}

// Look is List that tries nothing, and has the findings of devices only for an MCP that is named.
func (m *Monitor) Look(ctx context.Context, who auth.Principal, named string) ([]adminapi.Server, error) {
	s := m.scopeOf(who)
	s.brief = named == ""
	return m.describe(ctx, s, named, false)
}

func (m *Monitor) describe(ctx context.Context, s *scope, named string, try bool) ([]adminapi.Server, error) {
	mcps, err := s.mcps(named)
	if err != nil {
		return nil, err
	}
	m.reviewChanged(s.devices, s.Version)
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
			if why := s.unplaced(mcp); why != "" {
				server.Status, server.Reason, server.Waiting = adminapi.ServerFailing, why, false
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

// onDevice is the state of an MCP on one device.
type onDevice struct {
	*fleet.Device
	state health.State
}

// describeDevices gives a target the state of its most urgent device.
func (m *Monitor) describeDevices(ctx context.Context, server *adminapi.Server, s *scope, seen *survey) {
	devices, whyNone := s.devicesOf(server.MCP, server.RunsOn)
	if server.DeviceCount = len(devices); len(devices) == 0 {
		server.ServerState = adminapi.ServerState{Status: adminapi.ServerUnknown, Reason: whyNone, Since: m.Tracker.Began(server.MCP).UTC()}
		return
	}
	var byUrgency [maxUrgency + 1][]onDevice
	failing := 0
	for _, device := range devices {
		state := m.stateOn(device, server.MCP, seen)
		if alike := &byUrgency[maxUrgency-urgency(state)]; len(*alike) < maxDevices {
			*alike = append(*alike, onDevice{device, state})
		}
		if state.Status() == health.Failing {
			failing++
		}
	}
	if !s.brief {
		server.Findings = s.disclose(server.MCP, m.findingsOn(ctx, devices, server.MCP, seen))
	}
	describe := func(on onDevice) adminapi.ServerState {
		if on.state.Failure == away {
			on.state = m.reportOf(on.Device, server.MCP)
		}
		return s.describe(on.state)
	}
	first := slices.Concat(byUrgency[:]...)
	server.ServerState = describe(first[0])
	if name := strconv.Quote(first[0].Name); server.Reason != "" && !strings.Contains(server.Reason, name) {
		server.Reason = "on " + name + ", " + server.Reason
	}
	if server.Status == adminapi.ServerFailing && len(devices) > 1 {
		server.Reason = fmt.Sprintf("it fails on %d of %d devices. For one: %s", failing, len(devices), server.Reason)
	}

	workingLast := map[health.Status]int{health.OK: 1}
	slices.SortStableFunc(first, func(a, b onDevice) int { return workingLast[a.state.Status()] - workingLast[b.state.Status()] })
	for _, on := range first[:min(len(first), maxDevices)] {
		server.Devices = append(server.Devices, adminapi.ServerDevice{Name: on.Name, ServerState: describe(on)})
	}
}

// findingsOn has those of the devices' manifests, online or not, and those of their results at any gateway.
func (m *Monitor) findingsOn(ctx context.Context, devices []*fleet.Device, mcp string, seen *survey) (all []adminapi.Finding) {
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
func (m *Monitor) stateOn(device *fleet.Device, mcp string, seen *survey) health.State {
	if device.Status != fleet.Online {
		return health.State{Failure: away}
	}
	states := seen.states[place{mcp, device.ID}]
	switch own := slices.IndexFunc(states, func(s stateAt) bool { return s.gateway == m.Node.ID() }); {
	case own < 0:
		return m.reportOf(device, mcp)
	case states[own].Failure != nil && states[own].Failure.IsReported():
		return *states[own].State
	}
	return merge(states)
}

// away stands for the failure of a device that is not online, which is worded only if it is shown.
var away = &health.Failure{Kind: health.Waiting}

func (m *Monitor) reportOf(device *fleet.Device, mcp string) health.State {
	_, obstacle := m.Fleet.Check(device.ID, mcp)
	return health.State{Failure: health.Blame(obstacle), Since: cmp.Or(device.Since, device.Enrolled)}
}

const maxUrgency = 3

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
	return maxUrgency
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
