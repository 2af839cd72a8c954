// Package routing decides where a call runs: its target, and the device to which its session has pinned that target.
// It gives each route its backend, so that the stages after it need not tell the cloud from a device.
package routing

import (
	"cmp"
	"context"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/cloud"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/device"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Router is what the sessions of a gateway share for routing.
type Router struct {
	Cloud    *cloud.Backend
	Devices  *device.Backend
	Pool     *workload.Pool
	DB       *records.DB
	Observer *observe.Observer
	// View returns the catalog that is being served, as a user sees it.
	View func(user string) live.Viewer
	// Away is how long the device of an implied session may be away before the session ends.
	Away time.Duration

	// The rest is optional.
	Selector        Selector
	Resolver        adapter.DeviceResolver
	Expiry          adapter.SessionBindingExpiry
	BindingListener adapter.SessionBindingListener
}

// Selector knows the devices that sessions have selected.
type Selector interface {
	// Selected returns the ID of the device that a session has selected for a target, or "". It is asked just before
	// the target is pinned, and the device is then checked as any other is.
	Selected(ctx context.Context, session, user, target string) (deviceID string, err error)
}

// Query asks where a viewer's call to an MCP runs.
type Query struct {
	live.Viewer
	MCP        string
	Preference session.Preference
	// Direct marks a call that names its device, and so needs no pin.
	Direct   bool
	DeviceID string
}

// MayBePrivate reports whether a route's URIs may come from one person's path.data, or hold a device's granted paths.
// A route that is not complete may lead to a device, unless the cloud is the only choice.
func (q *Query) MayBePrivate(route backend.Route) bool {
	if q.OwnData[q.MCP] {
		return true
	}
	if route.Target != "" {
		return route.Target != catalog.Cloud
	}
	return q.Catalog.MCPs[q.MCP] == nil || !slices.Equal(q.Placement.Choices(q.Subject, q.MCP), []string{catalog.Cloud})
}

// Backend returns the one that runs a target's servers.
func (r *Router) Backend(target string) backend.Backend {
	if target == catalog.Cloud {
		return r.Cloud
	}
	return r.Devices
}

// RunsInCloud reports whether the configuration means an MCP to run in the cloud for anyone.
func RunsInCloud(v *live.Snapshot, people *policy.Directory, mcp string) bool {
	placed, forEveryone := false, false
	for _, declared := range v.Catalog.Placements {
		if declared.MCP == mcp {
			if placed = true; declared.Target == catalog.Cloud || slices.Contains(declared.Alternatives, catalog.Cloud) {
				return true
			}
			forEveryone = forEveryone || declared.Scope == catalog.ScopeGlobal
		}
	}
	if forEveryone {
		return false
	}
	for subject := range people.In(catalog.Audience{Everyone: true}) {
		if !placed || slices.Contains(v.Placement.Choices(subject, mcp), catalog.Cloud) && v.Policy.For(subject).Reaches(mcp) {
			return true
		}
	}
	return false
}

// Allows reports whether the viewer could still be sent along a route.
func (r *Router) Allows(v live.Viewer, route backend.Route) bool {
	if !v.Rights.Reaches(route.MCP) || !slices.Contains(v.Placement.Choices(v.Subject, route.MCP), route.Target) {
		return false
	}
	_, eligible := r.Devices.Eligible(v, route.Target, route.DeviceID)
	return eligible || route.Target == catalog.Cloud
}

// Obstacle returns what would fail a new session's call to an MCP that has no manifest, or nil.
func (r *Router) Obstacle(v live.Viewer, mcp string) error {
	placed, err := v.Placement.Resolve(v.Subject, mcp, "")
	switch {
	case err != nil:
	case placed.Target == catalog.Cloud:
		route, unconnected := r.Cloud.Route(v, mcp)
		err = cmp.Or(unconnected, r.Cloud.Failure(route))
	default:
		_, err = r.propose(&Query{Viewer: v, MCP: mcp}, placed.Target, 0)
	}
	return err
}

// routeDirect finds a target that the subject may choose for the MCP and that the query's device is eligible for.
func (r *Router) routeDirect(q *Query) (backend.Route, error) {
	for _, target := range q.Placement.Choices(q.Subject, q.MCP) {
		if _, eligible := r.Devices.Eligible(q.Viewer, target, q.DeviceID); eligible {
			return r.Devices.Route(q.Viewer, q.MCP, target, q.DeviceID)
		}
	}
	route := backend.Route{MCP: q.MCP}
	return route, route.Fail(fault.UnauthorizedTarget, "%s is not placed on that device for you: see edge__list for where it is.", q.MCP)
}

// choose returns the resolver's device for a target, or else the target's own choice.
func (r *Router) choose(ctx context.Context, q *Query, target string) (deviceID string, err error) {
	route, turn := backend.Route{MCP: q.MCP, Target: target}, mathrand.Uint64()
	if q.Catalog.Targets[target].Strategy == catalog.RoundRobin {
		next, err := r.DB.Next(ctx, "round-robin/"+target)
		if err == nil {
			turn = uint64(next)
		} else if !r.DB.CanDoWithout(err) {
			return "", route.Fail(fault.Unavailable, "the gateway could not reach its database to choose a device: try again.")
		}
	}
	proposed, err := r.propose(q, target, turn)
	if r.Resolver == nil {
		return proposed, err
	}
	query := adapter.DeviceQuery{
		User: q.Subject.ID, Groups: slices.Clone(q.Subject.Groups), MCP: q.MCP, Target: target, SessionDevice: q.Preference.Device, Proposed: proposed,
	}
	for _, device := range q.Placement.Eligible(q.Subject, target, r.Devices.Usable(q.Snapshot, q.Subject)) {
		load, obstacle := r.readiness(q, device.ID)
		query.Eligible = append(query.Eligible, adapter.Candidate{
			ID: device.ID, Name: device.Name, Owner: device.Owner, Pools: slices.Clone(device.Pools), Ready: obstacle == nil, Load: load,
		})
	}
	if len(query.Eligible) == 0 {
		return "", err
	}
	if deviceID, err = r.Resolver.ResolveDevice(ctx, query); err != nil {
		return "", fault.From(err, fault.Unavailable)
	}
	if _, eligible := r.Devices.Eligible(q.Viewer, target, deviceID); !eligible {
		return "", route.Fail(fault.UnauthorizedTarget, "the gateway's device resolver chose a device that is not eligible: ask your operator.")
	}
	return deviceID, nil
}

// propose applies the target's selectors and strategy. The first selector that yields a device decides, even if that
// device is offline: work does not move to another machine because a laptop is closed.
func (r *Router) propose(q *Query, target string, turn uint64) (deviceID string, err error) {
	yielded, err := q.Placement.Candidates(q.Subject, target, q.Preference.Device, r.Devices.Usable(q.Snapshot, q.Subject))
	if err != nil {
		return "", err
	}
	var (
		ready   []string
		loads   []float64
		nearest *fault.Error
	)
	for _, device := range yielded[0].Devices {
		if load, obstacle := r.readiness(q, device.ID); obstacle == nil {
			ready, loads = append(ready, device.ID), append(loads, load)
		} else if nearest == nil || nearness(obstacle) > nearness(nearest) {
			nearest = obstacle
		}
	}
	if len(ready) > 0 {
		return ready[placement.Pick(q.Catalog.Targets[target].Strategy, loads, turn)], nil
	}
	failure := *nearest
	failure.Details.MCP, failure.Details.Target = q.MCP, target
	if len(yielded[0].Devices) > 1 {
		failure.Message = fmt.Sprintf("none of the %d devices of pool %q can take the call. For one: %s",
			len(yielded[0].Devices), yielded[0].Selector.Name, failure.Message)
	}
	return "", &failure
}

func (r *Router) readiness(q *Query, deviceID string) (load float64, obstacle *fault.Error) {
	return r.Devices.Readiness(deviceID, q.Subject.ID, q.MCP, r.Pool.Count(q.Subject.ID, deviceID))
}

// nearness ranks the reasons why a device cannot serve, so that a pool reports the one that is easiest to mend.
func nearness(failure *fault.Error) int {
	switch failure.Code {
	case fault.UnauthorizedTarget: // It is someone else's to use.
		return -1
	case fault.Unavailable:
		return 0
	case fault.Capacity:
		return 2
	}
	return 1
}
