package servers

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
)

const (
	// maxProbedDevices bounds the devices on which one question tries a server.
	maxProbedDevices = 16
	// deviceProbeLimit outlasts a server's start timeout.
	deviceProbeLimit = 6 * time.Minute
	// anotherCopy is what an agent says of a start that failed while a copy runs. Some programs run only once, so that
	// says nothing against one.
	anotherCopy = "Another session is using it"
)

// Try probes the server at the end of a user's route, unless that would start a command which is known to work.
func (m *Monitor) Try(ctx context.Context, route backend.Route, user string) {
	if route.DeviceID != "" {
		m.review(route.DeviceID)
	}
	if route.User == "" && !m.isHTTP(route.MCP) && m.stateOf(ctx, route).Status() == health.OK {
		return
	}
	if route.DeviceID == "" {
		m.probeCloud(ctx, route.MCP, user)
	} else {
		m.probeDevice(ctx, route, user)
	}
}

// Failure returns why the server at the end of a route fails, on any gateway, or nil.
func (m *Monitor) Failure(ctx context.Context, route backend.Route) error {
	if route.User != "" {
		return m.Router.Cloud.Failure(route) // What others have met says nothing of this person's server.
	}
	if state := m.stateOf(context.WithoutCancel(ctx), route); state.Status() == health.Failing {
		return state.Failure.Fault()
	}
	return nil
}

func (m *Monitor) stateOf(ctx context.Context, route backend.Route) health.State {
	return m.gather(ctx, question{MCP: route.MCP}).state(place{route.MCP, route.DeviceID})
}

// probeEverywhere has each gateway probe a cloud server. They take turns at an HTTP server, which may take only one
// session at a time.
func (m *Monitor) probeEverywhere(ctx context.Context, mcp, user string, inTurn bool) {
	ctx, cancel := context.WithTimeout(ctx, m.Tracker.Patience+askTimeout)
	defer cancel()
	var probes errgroup.Group
	if inTurn {
		probes.SetLimit(1)
	}
	for _, gateway := range m.gateways() {
		probes.Go(func() error {
			_, _ = m.ask(ctx, gateway, question{MCP: mcp, User: user, Probe: true}) // The next question finds out who is silent.
			return nil
		})
	}
	_ = probes.Wait()
}

// probeCloud tries a server that is each person's own only as the user, and only if they have connected.
func (m *Monitor) probeCloud(ctx context.Context, mcp, user string) {
	v := live.Viewer{Snapshot: m.Catalog.Current(), Subject: catalog.Subject{ID: user}}
	if v.Catalog.MCPs[mcp] == nil || ctx.Err() != nil {
		return
	}
	if route, err := m.Router.Cloud.Route(v, mcp); err == nil {
		m.await(ctx, route, func(ctx context.Context) { m.Router.Cloud.Reread(ctx, route, (*manifest.Index).HasTools) })
	}
}

// probeDevice lists a server's tools. The agent probes only when the recipe or its values change.
func (m *Monitor) probeDevice(ctx context.Context, route backend.Route, user string) {
	checked, err := m.Fleet.Check(route.DeviceID, route.MCP)
	if err != nil {
		return
	}
	route.Digest, route.Generation = checked.Digest, checked.Generation
	flight := m.flights.DoChan(route.MCP+" "+route.Place(), func() (any, error) {
		ctx, cancel := context.WithTimeout(m.running, deviceProbeLimit)
		defer cancel()
		server := m.openOnDevice(route, user)
		defer server.Close()
		ended := m.Tracker.Probing(route)
		err := m.list(ctx, route, server)
		if err != nil && !m.isHTTP(route.MCP) && strings.Contains(err.Error(), anotherCopy) {
			err = fault.From(err, fault.Workload).With(fault.Details{Reason: "cancelled"})
		}
		ended(err)
		return nil, nil
	})
	m.await(ctx, route, func(ctx context.Context) {
		select {
		case <-flight:
		case <-ctx.Done():
		}
	})
}

func (m *Monitor) isHTTP(mcp string) bool {
	declared := m.Catalog.Current().Catalog.MCPs[mcp]
	return declared != nil && declared.Recipe.Stdio == nil
}

// openOnDevice opens a workload for a probe. For an HTTP server it borrows one that is open, since some give a new
// session the place of the old.
func (m *Monitor) openOnDevice(route backend.Route, user string) upstream.Server {
	if m.isHTTP(route.MCP) {
		for _, w := range m.Router.Pool.All() {
			if w.MCP == route.MCP && w.DeviceID == route.DeviceID && w.IsLive() {
				return borrowed{w}
			}
		}
	}
	return m.Router.Devices.Open(route, backend.Owner{User: user, Session: rand.Text()}, nil)
}

// borrowed is a session's workload, which outlives the probe.
type borrowed struct{ *workload.Workload }

func (borrowed) Close() error { return nil }

// list only greets a server that has no tools, since it may refuse to list them in any words.
func (m *Monitor) list(ctx context.Context, route backend.Route, server upstream.Server) (err error) {
	if listed, _ := m.Fleet.ManifestAndRecipe(route.DeviceID, route.MCP); listed != nil && len(listed.Tools) > 0 {
		_, err = upstream.List(ctx, server, nil, mcpwire.MethodListTools)
	} else {
		_, err = server.Call(ctx, upstream.Request{Method: mcpwire.MethodDiscover})
	}
	return err
}

// await waits for a probe, and tells the Tracker if that outlasts its patience. The probe goes on.
func (m *Monitor) await(ctx context.Context, route backend.Route, wait func(context.Context)) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, m.Tracker.Patience)
	defer cancel()
	if wait(ctx); time.Since(began) >= m.Tracker.Patience {
		m.Tracker.Silent(&route, began)
	}
}
