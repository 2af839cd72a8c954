package proxy

import (
	"context"
	"fmt"
	mathrand "math/rand/v2"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

// choose returns the device to pin: the one that the session selected, or that an approver was shown, or the resolver's,
// or the target's own choice.
func (c *call) choose(ctx context.Context) (string, error) {
	p, target := c.proxy, c.place.target
	if p.Provider != nil {
		if selected, err := p.Provider.Selected(ctx, c.session.id, c.subject.ID, target); selected != "" || err != nil {
			return selected, err
		}
	}
	if planned := c.plannedDevice(); planned != "" {
		return planned, nil
	}
	turn := mathrand.Uint64()
	if c.Catalog.Targets[target].Strategy == catalog.RoundRobin {
		next, err := p.DB.Next(ctx, "round-robin/"+target)
		if err == nil {
			turn = uint64(next)
		} else if !p.canDoWithoutStore(err) {
			return "", fault.New(fault.Unavailable, "the gateway could not reach its database to choose a device: try again.").With(c.place.details(c.mcp))
		}
	}
	proposed, err := p.propose(c.viewer, target, c.mcp, c.Routing.Device, turn)
	if p.Resolver == nil {
		return proposed.ID, err
	}
	query := adapter.DeviceQuery{
		User: c.subject.ID, Groups: slices.Clone(c.subject.Groups), MCP: c.mcp, Target: target, SessionDevice: c.Routing.Device, Proposed: proposed.ID,
	}
	for _, device := range c.Placement.Eligible(c.subject, target, p.Fleet.Usable(c.Snapshot, c.subject)) {
		load, err := p.readiness(device, c.subject.ID, c.mcp)
		query.Eligible = append(query.Eligible, adapter.Candidate{
			ID: device.ID, Name: device.Name, Owner: device.Owner, Pools: slices.Clone(device.Pools), Ready: err == nil, Load: load,
		})
	}
	if len(query.Eligible) == 0 {
		return "", err
	}
	resolved, err := p.Resolver.ResolveDevice(ctx, query)
	if err != nil {
		return "", fault.From(err, fault.Unavailable)
	}
	if device, enrolled := p.Fleet.Identity(resolved); !enrolled || !c.Placement.IsEligible(c.subject, target, device) {
		return "", fault.New(fault.UnauthorizedTarget, "the gateway's device resolver chose a device that is not eligible: ask your operator.").
			With(c.place.details(c.mcp))
	}
	return resolved, nil
}

// choice is what a device is chosen for: one definition of a target, and one Fentaris-Device header.
type choice struct{ target, targetDigest, sessionDevice string }

func (c *call) choice() choice {
	return choice{c.place.target, c.targets[c.place.target], c.Routing.Device}
}

type plannedDevice struct {
	choice
	id string
}

// plannedDevice returns the device that a call of the session has planned for this call's target, if it could take this one.
func (c *call) plannedDevice() string {
	var planned plannedDevice
	s := c.session
	s.mu.Lock()
	for _, x := range s.exchanges {
		if x.planned.choice == c.choice() {
			planned = x.planned
		}
	}
	s.mu.Unlock()
	device, enrolled := c.proxy.Fleet.Identity(planned.id)
	if !enrolled || !c.Placement.IsEligible(c.subject, c.place.target, device) {
		return ""
	}
	if _, err := c.proxy.readiness(device, c.subject.ID, c.mcp); err != nil {
		return ""
	}
	return planned.id
}

// propose applies the target's selectors and strategy. The first selector that yields a device decides, even if that
// device is offline: work does not move to another machine because a laptop is closed.
func (p *Proxy) propose(v viewer, target, mcp, sessionDevice string, turn uint64) (placement.Device, error) {
	yielded, err := v.Placement.Candidates(v.subject, target, sessionDevice, p.Fleet.Usable(v.Snapshot, v.subject))
	if err != nil {
		return placement.Device{}, err
	}
	var (
		ready   []placement.Device
		loads   []float64
		nearest *fault.Error
	)
	for _, device := range yielded[0].Devices {
		load, err := p.readiness(device, v.subject.ID, mcp)
		if err == nil {
			ready, loads = append(ready, device), append(loads, load)
		} else if failure := fault.From(err, fault.Unavailable); nearest == nil || nearness(failure) > nearness(nearest) {
			nearest = failure
		}
	}
	if len(ready) > 0 {
		return ready[placement.Pick(v.Catalog.Targets[target].Strategy, loads, turn)], nil
	}
	failure := *nearest
	failure.Details.MCP, failure.Details.Target = mcp, target
	if len(yielded[0].Devices) > 1 {
		failure.Message = fmt.Sprintf("none of the %d devices of pool %q can take the call. For one: %s",
			len(yielded[0].Devices), yielded[0].Selector.Name, failure.Message)
	}
	return placement.Device{}, &failure
}

// nearness ranks the reasons why a device cannot serve, so that a pool reports the one that is easiest to mend.
func nearness(failure *fault.Error) int {
	switch failure.Code {
	case fault.Unavailable:
		return 0
	case fault.Capacity:
		return 2
	}
	return 1
}

// readiness returns a device's load, and why it cannot start a workload for the user now.
func (p *Proxy) readiness(identity placement.Device, user, mcp string) (float64, error) {
	device, _ := p.Fleet.Device(identity.ID)
	if _, err := p.Fleet.Check(identity.ID, mcp); err != nil {
		return device.Load(), err
	}
	if device.Full() {
		return device.Load(), fault.New(fault.Capacity, "%q runs %d workloads, which is its limit: end a session that uses it, or try again later.",
			identity.Name, device.Workloads).With(fault.Details{MCP: mcp, Device: identity.Name})
	}
	if refusal := checkDeviceShare(device, user, p.pool.heldBy(occupant{user, identity.ID}), mcp); refusal != nil {
		return device.Load(), refusal
	}
	return device.Load(), nil
}

// foresee returns where the session's next call to an MCP would run, and pins nothing.
func (x *exchange) foresee(v viewer, mcp string) (at place, err error) {
	p := x.session.proxy
	if at.target, err = x.targetOf(v, mcp); err != nil || at.target == catalog.Cloud {
		return at, err
	}
	binding, _ := x.session.pinOf(v.version, at.target)
	device, enrolled := p.Fleet.Identity(binding.DeviceID)
	if !enrolled || !v.Placement.IsEligible(v.subject, at.target, device) {
		// A workload that an earlier list started is as good as any.
		for _, w := range p.pool.of(x.session) {
			if w.key.mcp == mcp && w.key.target == at.target {
				device, enrolled = p.Fleet.Identity(w.key.device)
			}
		}
	}
	if !enrolled || !v.Placement.IsEligible(v.subject, at.target, device) {
		if device, err = p.propose(v, at.target, mcp, x.Routing.Device, 0); err != nil {
			return at, err
		}
	}
	at.device = device.Name
	at.route, err = p.Fleet.Check(device.ID, mcp)
	return at, err
}
