package routing_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// onTarget places "web" and "other" on a pool whose devices take turns, with some more attributes of the target.
func onTarget(attributes string) string {
	return `
mcp "other" {
  http { url = "https://other.example" }
}
target "turns" {
  device   = [session_device(), pool("build")]
  strategy = "round-robin"
  ` + attributes + `
}
placement "web" {
  target       = "turns"
  alternatives = ["cloud", "builders"]
}
placement "other" { target = "turns" }
policy "all" {
  allow "*" {}
}`
}

// rig has the devices "a" and "b", and hears of bindings.
type rig struct {
	*proxytest.Gateway
	t      *testing.T
	events []string
}

func (r *rig) SessionBound(b adapter.SessionBinding) {
	r.events = append(r.events, "bound "+b.DeviceID)
}

func (r *rig) SessionReleased(b adapter.SessionBinding, reason string) {
	r.events = append(r.events, reason+" "+b.DeviceID)
}

func run(t *testing.T, attributes string, test func(*testing.T, *rig)) {
	proxytest.Run(t, onTarget(attributes), func(t *testing.T, g *proxytest.Gateway) {
		r := &rig{Gateway: g, t: t}
		g.Router.BindingListener = r
		g.Enrol("a")
		g.Enrol("b")
		test(t, r)
	})
}

func (r *rig) query(mcp string) *routing.Query {
	return &routing.Query{Viewer: r.Router.View("alice"), MCP: mcp}
}

// route takes the steps of a call, and returns its device's name or its target, or its error.
func (r *rig) route(s *pipeline.Session, q *routing.Query) any {
	plan, err := s.Pins.Plan(q)
	if err == nil {
		plan, err = s.Pins.Commit(r.t.Context(), q, plan)
	}
	if s.Pins.Note(&plan); err != nil {
		return err
	}
	return "on " + cmp.Or(plan.Device, plan.Target)
}

func (r *rig) wantEvents(want ...string) {
	r.t.Helper()
	if synctest.Wait(); !slices.Equal(r.events, want) {
		r.t.Fatalf("got %q, want %q", r.events, want)
	}
}

func TestPlanAndPreviewChangeNothing(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		s := r.Open("alice", session.Legacy)
		revision := r.Router.DB.Revision()
		for range 3 {
			if plan, route := proxytest.Must(s.Pins.Plan(r.query("web"))), proxytest.Must(s.Pins.Preview(r.query("web"))); !plan.Unpinned || route.Device != "a" {
				t.Fatalf("the plan is %+v, and the preview %+v", plan, route)
			}
		}
		if r.wantEvents(); r.Router.DB.Revision() != revision || len(r.Router.Pool.All()) > 0 {
			t.Error("something was stored or started")
		}
		proxytest.Want(t, r.route(s, r.query("web")), "on a")
	})
}

func TestCallsThatComeTogetherPinATargetOnce(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		s := r.Open("alice", session.Legacy)
		var calls sync.WaitGroup
		for _, mcp := range []string{"web", "other", "web", "other"} {
			q := r.query(mcp)
			plan := proxytest.Must(s.Pins.Plan(q))
			calls.Go(func() {
				if plan, err := s.Pins.Commit(t.Context(), q, plan); err != nil || plan.Device != "a" {
					t.Errorf("%s runs on %q: %v", mcp, plan.Device, err)
				}
			})
		}
		calls.Wait()
		proxytest.Want(t, r.Directory.Records(t.Context(), "")[0].Bindings["turns"].Used, "map[other:1 web:1]")
		revision := r.Router.DB.Revision()
		if proxytest.Want(t, r.route(s, r.query("web")), "on a"); r.Router.DB.Revision() != revision {
			t.Error("a call on a pin wrote to the store")
		}
		proxytest.Want(t, r.route(r.Open("alice", session.Legacy), r.query("web")), "on b")
		s.Close(session.Closed)
		r.wantEvents("bound a", "bound b", "closed a")
	})
}

func TestAReservationHoldsADeviceWhileItsCallLastsAndTheDeviceIsReady(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(r *rig, endCall func())
		want      string
	}{
		"the call waits":      {func(*rig, func()) {}, "on a"},
		"the call has ended":  {func(_ *rig, endCall func()) { endCall() }, "on b"},
		"the device has left": {func(r *rig, _ func()) { r.Fleet["a"].Status = fleet.Offline }, "on b"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, "", func(t *testing.T, r *rig) {
				s, q := r.Open("alice", session.Legacy), r.query("web")
				call, endCall := context.WithCancel(t.Context())
				defer endCall()
				if shown := proxytest.Must(s.Pins.Reserve(call, q, proxytest.Must(s.Pins.Plan(q)))); shown.Device != "a" {
					t.Fatalf("the approver is shown %+v", shown)
				}
				r.wantEvents()
				test.meanwhile(r, endCall)
				proxytest.Want(t, r.route(s, r.query("other")), test.want)
			})
		})
	}
}

func TestAfterAReconnectEachMCPSaysOnceThatItsStateIsGone(t *testing.T) {
	for onReconnect, later := range map[string]string{"restart": "on a", "fail": "start a new session"} {
		run(t, fmt.Sprintf("on_reconnect = %q", onReconnect), func(t *testing.T, r *rig) {
			s := r.Open("alice", session.Legacy)
			proxytest.Want(t, r.route(s, r.query("web")), "on a")
			r.Fleet["a"].Generation++
			proxytest.Want(t, r.route(s, r.query("other")), later) // It had no state.
			proxytest.Want(t, r.route(s, r.query("web")), "has reconnected")
			proxytest.Want(t, r.route(s, r.query("web")), later)
			r.wantEvents("bound a")
		})
	}
}

func TestOnlyAnImpliedSessionThatWasToldLeavesADeviceThatStaysAway(t *testing.T) {
	for _, test := range []struct {
		kind       session.Kind
		attributes string
		told, ends bool
	}{
		{session.Implied, "", true, true}, {session.Implied, "", false, false}, {session.Implied, `on_reconnect = "fail"`, true, false},
		{session.Named, "", true, false}, {session.Legacy, "", true, false},
	} {
		run(t, test.attributes, func(t *testing.T, r *rig) {
			s := r.Open("alice", test.kind)
			proxytest.Want(t, r.route(s, r.query("web")), "on a")
			if r.Fleet["a"].Status, r.Fleet["a"].Since = fleet.Offline, time.Now(); test.told {
				proxytest.Want(t, r.route(s, r.query("web")), "it is offline")
			}
			s.Pins.Sweep(time.Now().Add(r.Router.Away - time.Second))
			r.wantEvents("bound a")
			if s.Pins.Sweep(time.Now().Add(r.Router.Away)); test.ends {
				r.wantEvents("bound a", "device_away a")
			} else {
				r.wantEvents("bound a")
			}
		})
	}
}

func TestAnImpliedSessionEndsWithTheCallThatFindsItsDeviceRevoked(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		proxytest.Want(t, r.route(r.Open("alice", session.Implied), r.query("web")), "on a")
		delete(r.Fleet, "a")
		proxytest.Want(t, r.route(r.Open("alice", session.Implied), r.query("web")), "no longer enrolled")
		r.wantEvents("bound a", "device_away a")
		proxytest.Want(t, r.route(r.Open("alice", session.Implied), r.query("web")), "on b")
	})
}

func TestAPinEndsWithItsTargetsDefinition(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		s, before := r.Open("alice", session.Legacy), r.query("web")
		proxytest.Want(t, r.route(s, before), "on a")
		proxytest.Must(s.Workloads.Acquire(proxytest.Must(s.Pins.Preview(before)))).Release()
		r.Apply(onTarget(`on_reconnect = "fail"`))
		if !s.Pins.Outdated(r.Snapshot) {
			t.Error("the pin is not outdated")
		}
		proxytest.Want(t, r.route(s, r.query("web")), "on b")
		proxytest.Want(t, r.route(s, before), "has just changed")
		s.Pins.UnpinOutdated(t.Context())
		if r.wantEvents("bound a", "target_changed a", "bound b"); len(r.Router.Pool.All()) > 0 {
			t.Error("the old pin's workload still runs")
		}
	})
}

func TestASelectionHoldsUntilItExpiresOrIsPinned(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		s := r.Open("alice", session.Legacy)
		choose := func() error {
			return s.Pins.Select(r.Snapshot, session.Selection{Target: "builders", Expires: time.Now().Add(time.Minute)}, func() error { return nil })
		}
		wantTarget := func(q *routing.Query, want string) {
			t.Helper()
			proxytest.Want(t, proxytest.Must(s.Pins.Plan(q)).Target, want)
		}
		proxytest.Must(0, choose())
		wantTarget(r.query("other"), "turns")
		time.Sleep(time.Minute)
		wantTarget(r.query("web"), "turns")
		proxytest.Must(0, choose())
		r.Fleet["a"].Workloads = 1
		proxytest.Want(t, r.route(s, r.query("web")), "on b")
		time.Sleep(time.Minute)
		wantTarget(r.query("web"), "builders")
		proxytest.Want(t, choose(), string(fault.SessionPinned))

		preferring := r.query("web")
		preferring.Preference.Targets = map[string]string{"web": catalog.Cloud}
		proxytest.Want(t, r.route(s, preferring), "on cloud")
	})
}

type resolver string

func (r resolver) ResolveDevice(context.Context, adapter.DeviceQuery) (string, error) {
	return string(r), nil
}

func (r resolver) Selected(context.Context, string, string, string) (string, error) {
	return string(r), nil
}

func TestNoWayOfNamingADeviceReachesOneThatIsNotEligible(t *testing.T) {
	for name, choose := range map[string]func(*rig, *routing.Query, string){
		"a resolver":  func(r *rig, _ *routing.Query, id string) { r.Router.Resolver = resolver(id) },
		"a selection": func(r *rig, _ *routing.Query, id string) { r.Router.Selector = resolver(id) },
		"a child":     func(_ *rig, q *routing.Query, id string) { q.Direct, q.DeviceID = true, id },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, "", func(t *testing.T, r *rig) {
				bobs := r.Enrol("bobs")
				bobs.Owner, bobs.Pools = "bob", nil
				s, q := r.Open("alice", session.Legacy), r.query("web")
				choose(r, q, "bobs")
				proxytest.Want(t, r.route(s, q), string(fault.UnauthorizedTarget))
				r.wantEvents()
				choose(r, q, "b")
				proxytest.Want(t, r.route(s, q), "on b")
			})
		})
	}
}

func TestAPoolReportsTheObstacleThatIsEasiestToMend(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		r.Fleet["a"].Status, r.Fleet["b"].Facts.Capacity, r.Fleet["b"].Workloads = fleet.Offline, 1, 1
		proxytest.Want(t, r.route(r.Open("alice", session.Legacy), r.query("web")), string(fault.Capacity), "none of the 2 devices")
		r.wantEvents()
	})
}

func TestACallThatNamesNoDeviceAfterAllRunsNowhere(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		q := r.query("web")
		q.Direct = true
		proxytest.Want(t, r.route(r.Open("alice", session.Legacy), q), "EDGE_UNAUTHORIZED_TARGET")
	})
}

func TestCommitNoticesAReconnectionSinceThePlan(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		s, pinned, direct := r.Open("alice", session.Legacy), r.query("web"), r.query("web")
		direct.Direct, direct.DeviceID = true, "a"
		proxytest.Want(t, r.route(s, pinned), "on a")
		first, second := proxytest.Must(s.Pins.Plan(pinned)), proxytest.Must(s.Pins.Plan(direct))
		r.Fleet["a"].Generation++
		_, err := s.Pins.Commit(t.Context(), pinned, first)
		proxytest.Want(t, err, "has reconnected")
		if plan := proxytest.Must(s.Pins.Commit(t.Context(), direct, second)); plan.Generation != 2 {
			t.Errorf("the call goes to connection %d", plan.Generation)
		}
	})
}

type selects string

func (s selects) Selected(context.Context, string, string, string) (string, error) {
	return string(s), nil
}

func TestAReservationDoesNotKeepItsCallAlive(t *testing.T) {
	run(t, "", func(t *testing.T, r *rig) {
		r.Router.Selector = selects("b")
		s, q := r.Open("alice", session.Legacy), r.query("web")
		request := new([64]byte)
		kept := weak.Make(request)
		call, endCall := context.WithCancel(context.WithValue(t.Context(), selects("request"), request))
		proxytest.Must(s.Pins.Reserve(call, q, proxytest.Must(s.Pins.Plan(q))))
		endCall()
		synctest.Wait()
		if runtime.GC(); kept.Value() != nil {
			t.Error("the session holds a call that has ended")
		}
		proxytest.Want(t, r.route(s, q), "on b")
	})
}

func TestAURIFromOnePersonsDataIsPrivateInTheCloudToo(t *testing.T) {
	for isolation, want := range map[string]bool{"user": true, "shared": false} {
		hcl := fmt.Sprintf("mcp \"notes\" {\n isolation = %q\n stdio {\n command = \"notes\"\n args = [path.data]\n }\n}", isolation)
		proxytest.Run(t, hcl+onTarget(""), func(t *testing.T, g *proxytest.Gateway) {
			q := &routing.Query{Viewer: g.Router.View("alice"), MCP: "notes"}
			if q.MayBePrivate(g.CloudRoute("notes")) != want || q.MayBePrivate(backend.Route{}) != want {
				t.Errorf("with the isolation %s, want %t", isolation, want)
			}
		})
	}
}
