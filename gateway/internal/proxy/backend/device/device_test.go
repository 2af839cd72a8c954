package device_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/device"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
)

func TestTheDispatchCheck(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		box := g.Enrol("box")
		box.Name = "The Box"
		check := func() (backend.Route, error) {
			return g.Router.Devices.Route(g.Router.View("alice"), "web", "builders", "box")
		}
		if route := proxytest.Must(check()); route.Digest != "r1" || route.Generation != 1 || !route.Private || route.Isolation != catalog.IsolateSession {
			t.Errorf("the route is %+v", route)
		}
		wantRefused := func(code fault.Code, name, reason string) {
			t.Helper()
			route, err := check()
			want := fault.Details{MCP: "web", Target: "builders", Device: name, Reason: reason}
			if !fault.Is(err, code) || fault.From(err, "").Details != want || route.Backend != nil {
				t.Errorf("got %v with %+v, want %s with %+v", err, route, code, want)
			}
		}
		box.Status = fleet.Offline
		wantRefused(fault.Unavailable, "The Box", "")
		// Of a device that is not theirs to use, a user learns neither name nor state.
		box.Pools = nil
		wantRefused(fault.UnauthorizedTarget, "", "")
		delete(g.Fleet, "box")
		wantRefused(fault.Unavailable, "", "revoked")
	})
}

func TestAServerIsSupersededOnlyOnceThatIsCertain(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		for name, test := range map[string]struct {
			change func(*proxytest.Device)
			want   backend.Status
		}{
			"renamed":     {func(d *proxytest.Device) { d.Name = "other" }, backend.Current},
			"away":        {func(d *proxytest.Device) { d.Status = fleet.Stale }, backend.Unknown},
			"reconnected": {func(d *proxytest.Device) { d.Generation++ }, backend.Superseded},
			"upgraded":    {func(d *proxytest.Device) { d.Recipe = "r2" }, backend.Superseded},
			"revoked":     {func(d *proxytest.Device) { delete(g.Fleet, d.ID) }, backend.Superseded},
		} {
			d := g.Enrol(name)
			route := proxytest.Must(g.Router.Devices.Route(g.Router.View("alice"), "web", "builders", name))
			if test.change(d); g.Router.Devices.Status(route) != test.want {
				t.Errorf("%s: got %d, want %d", name, g.Router.Devices.Status(route), test.want)
			}
		}
	})
}

func TestSourcesAreTheEligibleDevicesThatHaveListedOldestFirst(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		g.Enrol("newer").Enrolled = time.Now()
		g.Enrol("older").Status = fleet.Offline
		g.Enrol("outside").Pools = nil
		g.Enrol("silent").Manifest = nil
		var names []string
		for _, source := range g.Router.Devices.Sources(t.Context(), g.Router.View("alice"), "builders", []string{"web"}, backend.Awaited) {
			names = append(names, source.Device)
		}
		proxytest.Want(t, names, "[older newer]")
		_, err := g.Router.Devices.Manifest(t.Context(), backend.Route{MCP: "web", DeviceID: "silent"}, manifest.Tools)
		proxytest.Want(t, err, "has not listed")
	})
}

func TestAQuarterOfASharedDeviceIsKeptForOthers(t *testing.T) {
	box := &proxytest.Device{Device: fleet.Device{Status: fleet.Online}}
	b := &device.Backend{Fleet: proxytest.Fleet{"box": box}}
	box.Owner, box.Facts.Capacity = "olga", 8
	for _, test := range []struct {
		user string
		has  int
		want string
	}{{"alice", 5, "<nil>"}, {"alice", 6, "kept for other users"}, {"olga", 7, "<nil>"}} {
		proxytest.Want(t, b.Quota(backend.Route{DeviceID: "box"}, test.user)(backend.Load{Servers: test.has}), test.want)
		_, obstacle := b.Readiness("box", test.user, "web", test.has)
		proxytest.Want(t, obstacle, test.want)
	}
	box.Workloads = 8
	_, obstacle := b.Readiness("box", "olga", "web", 0)
	proxytest.Want(t, obstacle, "which is its limit")
}

// reviewed is a Fleet that gives a review all its devices.
type reviewed struct{ proxytest.Fleet }

func (f reviewed) Devices() (all []fleet.Device) {
	for _, d := range f.Fleet {
		all = append(all, d.Device)
	}
	return all
}

func TestOnlyAReviewWithAnAskerStartsServersAndOnlyAFew(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		first := g.Enrol("0")
		first.Results[mcpwire.MethodListTemplates] = `{"resourceTemplates":[{"uriTemplate":"file:///home/{path}"}]}`
		for i := 1; i < 20; i++ {
			d := g.Enrol(fmt.Sprint(i))
			d.Server, d.Manifest = first.Server, first.Manifest
		}
		g.Router.Devices.Fleet = reviewed{g.Fleet}
		for _, test := range []struct {
			asker string
			asked int
		}{{"", 0}, {"root", 16}} {
			whole, private := 0, 0
			for _, set := range g.Router.Devices.DefinitionSets(t.Context(), "web", test.asker) {
				if !set.Partial {
					whole++
				} else if !set.TemplatesUnknown && set.Definitions[0].Private {
					private++
				}
			}
			if asked := len(first.Got[mcpwire.MethodListTemplates]); whole != 1 || private != test.asked || asked != test.asked {
				t.Errorf("for %q: %d manifests, and %d private templates from %d devices", test.asker, whole, private, asked)
			}
		}
	})
}

func TestAServerThatSignsInServesOnlyTheOwnerOfItsDevice(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		for name, owner := range map[string]string{"hers": "alice", "his": "bob", "spare": ""} {
			d := g.Enrol(name)
			d.Owner, d.SignsIn = owner, true
		}
		b, alice := g.Router.Devices, g.Router.View("alice")
		for name, want := range map[string]string{"hers": "<nil>", "his": `"his" is not yours`, "spare": `"spare" has none`} {
			_, err := b.Route(alice, "web", "builders", name)
			_, obstacle := b.Readiness(name, "alice", "web", 0)
			proxytest.Want(t, err, want)
			proxytest.Want(t, obstacle, want)
		}
		if sources := b.Sources(t.Context(), alice, "builders", []string{"web"}, backend.Awaited); len(sources) != 1 || sources[0].Device != "hers" {
			t.Errorf("alice is shown %+v", sources)
		}
		// Of all the pool, her own device is the one to mend.
		g.Fleet["hers"].Status = fleet.Offline
		g.Apply(`placement "web" { target = "builders" }`)
		proxytest.Want(t, g.Router.Obstacle(g.Router.View("alice"), "web"), "it is offline")

		b.Fleet = reviewed{g.Fleet}
		for _, set := range b.DefinitionSets(t.Context(), "web", "root") {
			if !set.Personal {
				t.Errorf("a lock would take %+v for all that there is", set)
			}
		}
		if asked := g.Fleet["his"].Got[mcpwire.MethodListTemplates]; len(asked) > 0 {
			t.Errorf("an admin's review used bob's account: %s", asked)
		}
	})
}
