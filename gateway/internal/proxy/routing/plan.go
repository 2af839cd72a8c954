package routing

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
)

// Plan is where a call would run. After a failure it says as much as is known.
type Plan struct {
	backend.Route
	// Unpinned marks a target whose device is yet to be chosen, by Reserve, Preview or Commit.
	Unpinned bool
	// settled marks a plan that needs nothing stored, and away one whose device failed the dispatch check.
	settled, away bool
}

// Plan resolves placement and checks the session's pin, if it has one. It changes nothing.
func (p *Pins) Plan(q *Query) (Plan, error) {
	if q.Direct {
		route, err := p.router.routeDirect(q)
		return Plan{Route: route, settled: true}, err
	}
	target, err := p.target(q)
	switch {
	case err != nil:
		return Plan{Route: backend.Route{MCP: q.MCP, Target: target}}, err
	case target == catalog.Cloud:
		route, err := p.router.Cloud.Route(q.Viewer, q.MCP)
		return Plan{Route: route}, err
	}
	if binding, pinned := p.pinned(q.Snapshot, target); pinned {
		return p.check(q, binding)
	}
	return Plan{Route: backend.Route{MCP: q.MCP, Target: target}, Unpinned: true}, nil
}

// target applies the precedence of placements, in which the session's choice comes first.
func (p *Pins) target(q *Query) (string, error) {
	choice := q.Preference.Targets[q.MCP]
	placed, err := q.Placement.Resolve(q.Subject, q.MCP, choice)
	if choice == "" && len(placed.Choices) > 1 {
		if selected := p.selectedAmong(placed.Choices); selected != "" {
			placed, err = q.Placement.Resolve(q.Subject, q.MCP, selected)
		}
	}
	if observer := p.router.Observer; observer.WantsDetail() && err == nil {
		observer.Detail("target.resolved", slog.String("user", q.Subject.ID), slog.String("mcp", q.MCP), slog.String("target", placed.Target))
	}
	return placed.Target, err
}

// check makes the dispatch check of a binding's device, and holds the query to the binding.
func (p *Pins) check(q *Query, binding adapter.SessionBinding) (Plan, error) {
	route, err := p.router.Devices.Route(q.Viewer, q.MCP, binding.Target, binding.DeviceID)
	plan := Plan{Route: route, settled: binding.Used[q.MCP] == route.Generation, away: err != nil}
	switch target, named := q.Catalog.Targets[binding.Target], q.Preference.Device; {
	case err != nil, binding.Generation == 0: // It is being made.
	case named != "" && !strings.EqualFold(named, route.Device) && target.Device[0].Kind == catalog.SelectSession:
		err = route.Fail(fault.SessionPinned, "this session runs %q on %q, not on the device that Fentaris-Device names: start a new session.",
			binding.Target, route.Device)
	case target.OnReconnect == catalog.ReconnectFail && binding.Generation != route.Generation:
		err = reconnected(route, "start a new session.")
	}
	return plan, err
}

func reconnected(route backend.Route, advice string) error {
	failure := route.Fail(fault.Unavailable, "%q has reconnected, and what %s held in memory for this session is gone: %s", route.Device, route.MCP, advice)
	failure.Details.Reason = "reconnected"
	return failure
}

// Preview returns where the session's next call would probably run. It changes nothing, and asks no adapter.
func (p *Pins) Preview(q *Query) (backend.Route, error) {
	plan, err := p.Plan(q)
	if pinIsVoid := plan.away && plan.Device == ""; !plan.Unpinned && !pinIsVoid {
		return plan.Route, err
	}
	for _, w := range p.workloads.All() {
		// A workload that an earlier list started is as good as any.
		if _, eligible := p.router.Devices.Eligible(q.Viewer, plan.Target, w.DeviceID); eligible && w.MCP == q.MCP && w.Target == plan.Target {
			return p.router.Devices.Route(q.Viewer, q.MCP, plan.Target, w.DeviceID)
		}
	}
	deviceID, err := p.router.propose(q, plan.Target, 0)
	if err != nil {
		return plan.Route, err
	}
	return p.router.Devices.Route(q.Viewer, q.MCP, plan.Target, deviceID)
}

// reservation is a device that an approver has been shown, for one definition of a target and one Fentaris-Device header.
type reservation struct {
	target, digest, named string
	deviceID              string
	until                 <-chan struct{}
}

func (r reservation) isOver() bool {
	select {
	case <-r.until:
		return true
	default:
		return false
	}
}

// Reserve chooses the device of an unpinned plan, for a call that a person must approve first. It pins nothing, but
// until ctx ends, that device is the session's choice for the target.
func (p *Pins) Reserve(ctx context.Context, q *Query, plan Plan) (Plan, error) {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	binding, pinned, err := p.bindingFor(ctx, q, plan.Target)
	if err != nil {
		return plan, err
	}
	if !pinned {
		p.reserved = append(p.reserved, reservation{plan.Target, binding.TargetDigest, q.Preference.Device, binding.DeviceID, ctx.Done()})
	}
	return p.check(q, binding)
}

// Commit pins a plan's target, or notes that the pinned device serves this MCP on this connection, and checks again.
func (p *Pins) Commit(ctx context.Context, q *Query, plan Plan) (Plan, error) {
	switch {
	case plan.Target == catalog.Cloud, plan.settled && plan.Backend.Status(plan.Route) == backend.Current:
		return plan, nil
	case q.Direct:
		return p.Plan(q)
	}
	p.pinning.Lock()
	defer p.pinning.Unlock()
	target := plan.Target
	plan = Plan{Route: backend.Route{MCP: q.MCP, Target: target}}
	if _, pinned := p.pinned(q.Snapshot, target); !pinned {
		if q.TargetDigests[target] != p.router.View(q.Subject.ID).TargetDigests[target] {
			return plan, plan.Fail(fault.Unavailable, "the target %q has just changed: call again.", target)
		}
		p.drop(ctx, "target_changed", func(old adapter.SessionBinding) bool { return old.Target == target })
	}
	binding, pinned, err := p.bindingFor(ctx, q, target)
	if err != nil {
		return plan, err
	}
	if plan, err = p.check(q, binding); err != nil || plan.settled {
		return plan, err
	}
	_, used := binding.Used[q.MCP]
	binding.Generation = cmp.Or(binding.Generation, plan.Generation)
	binding.Used = maps.Collect(maps.All(binding.Used))
	binding.Used[q.MCP] = plan.Generation
	if err := p.save(ctx, binding); err != nil {
		return plan, plan.Fail(fault.Unavailable, "the gateway could not store the session's device, so the call was not sent: try again.")
	}
	if !pinned {
		p.router.Observer.Detail("session.bound", slog.String("session", p.session.ID), slog.String("user", q.Subject.ID),
			slog.String("target", target), slog.String("device", plan.Device), slog.Int64("generation", plan.Generation))
		if p.router.BindingListener != nil {
			p.router.BindingListener.SessionBound(binding)
		}
	}
	if used {
		return plan, reconnected(plan.Route, "call again.")
	}
	return plan, nil
}

// bindingFor returns the target's pin, or else one that could be made. The caller holds pinning.
func (p *Pins) bindingFor(ctx context.Context, q *Query, target string) (binding adapter.SessionBinding, pinned bool, err error) {
	if binding, pinned = p.pinned(q.Snapshot, target); !pinned {
		binding = adapter.SessionBinding{Session: p.session.ID, User: q.Subject.ID, Target: target, TargetDigest: q.TargetDigests[target], BoundAt: time.Now()}
		binding.DeviceID, err = p.choose(ctx, q, target)
	}
	return binding, pinned, err
}

// choose returns the device that the session selected, or that an approver was shown, or else the Router's choice.
func (p *Pins) choose(ctx context.Context, q *Query, target string) (deviceID string, err error) {
	p.reserved = slices.DeleteFunc(p.reserved, reservation.isOver)
	if p.router.Selector != nil {
		if selected, err := p.router.Selector.Selected(ctx, p.session.ID, q.Subject.ID, target); selected != "" || err != nil {
			return selected, err
		}
	}
	for _, r := range p.reserved {
		if r.target == target && r.digest == q.TargetDigests[target] && r.named == q.Preference.Device {
			deviceID = r.deviceID
		}
	}
	if _, eligible := p.router.Devices.Eligible(q.Viewer, target, deviceID); eligible {
		if _, obstacle := p.router.readiness(q, deviceID); obstacle == nil {
			return deviceID, nil
		}
	}
	return p.router.choose(ctx, q, target)
}
