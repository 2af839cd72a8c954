package proxy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
)

// place is where a call runs. In the cloud it has only a target.
type place struct {
	target string
	// device is the public name.
	device string
	route  edgeproto.Route
}

func (p place) onDevice() bool { return p.route.DeviceID != "" }

// String is the same for two places only if a server's state carries over from one to the other.
func (p place) String() string {
	return fmt.Sprintf("%q %q %d", p.target, p.route.DeviceID, p.route.Generation)
}

func (p place) details(mcp string) fault.Details {
	return fault.Details{MCP: mcp, Target: p.target, Device: p.device}
}

// pin is a binding, with what only its session's home needs to know.
type pin struct {
	// binding is replaced, never changed: others hold its map.
	binding  adapter.SessionBinding
	lastUsed time.Time
	// told is set while the last call was told that the device is away.
	told bool
}

// locate resolves placement, finds or makes the session's pin, and makes the dispatch check.
func (c *call) locate(ctx context.Context) (err error) {
	if c.place = (place{}); c.child != nil {
		return c.locateChild()
	}
	if c.place.target, err = c.targetOf(c.viewer, c.mcp); err != nil || c.place.target == catalog.Cloud {
		return err
	}
	s := c.session
	binding, pinned := s.pinOf(c.version, c.place.target)
	if pinned {
		if err := c.checkPin(binding); err != nil || binding.Used[c.mcp] == c.place.route.Generation {
			return err
		}
	} else if err := c.checkOffered(ctx); err != nil {
		return err
	}
	return c.bind(ctx)
}

// planPlace is locate for a call that a person must approve first. It pins nothing, but while the call lasts, the
// session's choice for the target is the device that the person is shown.
func (c *call) planPlace(ctx context.Context) (err error) {
	switch c.place = (place{}); {
	case c.mcp == catalog.Edge:
		return nil
	case c.child != nil:
		return c.locateChild()
	}
	if c.place.target, err = c.targetOf(c.viewer, c.mcp); err != nil || c.place.target == catalog.Cloud {
		return err
	}
	s := c.session
	s.pinning.Lock()
	defer s.pinning.Unlock()
	binding, pinned := s.pinOf(c.version, c.place.target)
	if !pinned {
		binding.Target = c.place.target
		if binding.DeviceID, err = c.choose(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		c.planned = plannedDevice{c.choice(), binding.DeviceID}
		s.mu.Unlock()
	}
	return c.checkPin(binding)
}

// targetOf applies the precedence of placements, in which the session's choice comes first.
func (x *exchange) targetOf(v viewer, mcp string) (string, error) {
	choice := x.Routing.Targets[mcp]
	placed, err := v.Placement.Resolve(v.subject, mcp, choice)
	if choice == "" && len(placed.Choices) > 1 {
		if selected := x.session.selectedAmong(placed.Choices); selected != "" {
			placed, err = v.Placement.Resolve(v.subject, mcp, selected)
		}
	}
	if observer := x.session.proxy.Observer; observer.WantsDetail() && err == nil {
		observer.Detail("target.resolved", slog.String("user", v.subject.ID), slog.String("mcp", mcp), slog.String("target", placed.Target))
	}
	return placed.Target, err
}

// pinOf returns the session's binding for a target, unless it was made under another definition of the target.
func (s *Session) pinOf(v *version, target string) (adapter.SessionBinding, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.pins[target]
	if held == nil || held.binding.TargetDigest != v.targets[target] {
		return adapter.SessionBinding{}, false
	}
	held.lastUsed = s.lastUsed
	return held.binding, true
}

// bind pins the target, or notes that the pinned device serves this MCP on this connection.
func (c *call) bind(ctx context.Context) error {
	s, target := c.session, c.place.target
	s.pinning.Lock()
	defer s.pinning.Unlock()
	binding, pinned := s.pinOf(c.version, target)
	if !pinned {
		if c.targets[target] != c.proxy.current().targets[target] {
			return fault.New(fault.Unavailable, "the target %q has just changed: call again.", target).With(c.place.details(c.mcp))
		}
		s.dropPins(ctx, "target_changed", func(old adapter.SessionBinding) bool { return old.Target == target })
		device, err := c.choose(ctx)
		if err != nil {
			return err
		}
		binding = adapter.SessionBinding{
			Session: s.id, User: c.subject.ID, Target: target, TargetDigest: c.targets[target], DeviceID: device, BoundAt: time.Now(),
		}
	}
	if err := c.checkPin(binding); err != nil {
		return err
	}
	generation := c.place.route.Generation
	previous, used := binding.Used[c.mcp]
	if previous == generation {
		return nil
	}
	binding.Generation = cmp.Or(binding.Generation, generation)
	binding.Used = maps.Collect(maps.All(binding.Used))
	binding.Used[c.mcp] = generation
	if err := c.proxy.Bindings.SaveBinding(ctx, binding); err != nil {
		c.proxy.Observer.Warn("session.not_bound", slog.String("session", s.id), slog.Any("error", err))
		return fault.New(fault.Unavailable, "the gateway could not store the session's device, so the call was not sent: try again.").
			With(c.place.details(c.mcp))
	}
	s.mu.Lock()
	s.pins[target] = &pin{binding: binding, lastUsed: time.Now()}
	s.mu.Unlock()
	if !pinned {
		c.proxy.Observer.Detail("session.bound", slog.String("session", s.id), slog.String("user", c.subject.ID),
			slog.String("target", target), slog.String("device", c.place.device), slog.Int64("generation", generation))
		if c.proxy.BindingListener != nil {
			c.proxy.BindingListener.SessionBound(binding)
		}
	}
	if used {
		return c.reconnected("call again.")
	}
	return nil
}

func (c *call) reconnected(advice string) error {
	details := c.place.details(c.mcp)
	details.Reason = "reconnected"
	return fault.New(fault.Unavailable, "%q has reconnected, and what %s held in memory for this session is gone: %s",
		c.place.device, c.mcp, advice).With(details)
}

// checkPin checks the subject's right to the bound device and the device's state, and fills in the call's place.
func (c *call) checkPin(binding adapter.SessionBinding) error {
	definition := c.Catalog.Targets[binding.Target]
	err := c.checkDevice(binding.DeviceID)
	if c.session.identity.kind == impliedSession {
		c.session.noteTold(binding.Target, err != nil)
	}
	switch {
	case err != nil:
		return err
	case binding.Generation == 0: // It is being made.
	case c.Routing.Device != "" && !strings.EqualFold(c.Routing.Device, c.place.device) && definition.Device[0].Kind == catalog.SelectSession:
		return fault.New(fault.SessionPinned, "this session runs %q on %q, not on the device that Fentaris-Device names: start a new session.",
			binding.Target, c.place.device).With(c.place.details(c.mcp))
	case definition.OnReconnect == catalog.ReconnectFail && binding.Generation != c.place.route.Generation:
		return c.reconnected("start a new session.")
	}
	return nil
}

func (c *call) checkDevice(id string) (err error) {
	device, enrolled := c.proxy.Fleet.Identity(id)
	switch {
	case !enrolled:
		return fault.New(fault.Unavailable, "this session's device is no longer enrolled: start a new session.").
			With(fault.Details{MCP: c.mcp, Target: c.place.target, Reason: "revoked"})
	case !c.Placement.IsEligible(c.subject, c.place.target, device):
		return fault.New(fault.UnauthorizedTarget, "you may no longer use this session's device for %q: start a new session.", c.place.target).
			With(c.place.details(c.mcp))
	}
	c.place.device = device.Name
	if c.place.route, err = c.proxy.Fleet.Check(id, c.mcp); err != nil {
		failure := fault.From(err, fault.Unavailable)
		details := failure.Details
		details.MCP, details.Target, details.Device = c.mcp, c.place.target, device.Name
		return failure.With(details)
	}
	return nil
}

// noteTold records what the last call on a pin was told, and ends the session at once if that was the last straw.
func (s *Session) noteTold(target string, told bool) {
	s.mu.Lock()
	held := s.pins[target]
	if held != nil {
		held.told = told
	}
	s.mu.Unlock()
	if held != nil && told && s.deviceIsLost(time.Now()) {
		s.end(endAway)
	}
}

// deviceIsLost reports whether an implied session, which its client cannot end, has lost a device for good or for
// long, and its client knows.
func (s *Session) deviceIsLost(now time.Time) bool {
	for _, held := range s.copyPins() {
		if !held.told {
			continue
		}
		v, target := s.proxy.viewerOf(s.identity.user), held.binding.Target
		if definition := v.Catalog.Targets[target]; definition == nil || definition.OnReconnect == catalog.ReconnectFail {
			continue
		}
		device, known := s.proxy.Fleet.Device(held.binding.DeviceID)
		if !known || device.Status == fleet.Revoked || !v.Placement.IsEligible(v.subject, target, device.Device) ||
			device.Status != fleet.Online && now.Sub(device.Since) >= s.proxy.Limits.Away {
			return true
		}
	}
	return false
}

func (s *Session) copyPins() (pins []pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, held := range s.pins {
		pins = append(pins, *held)
	}
	return pins
}

func (s *Session) releasePins(ctx context.Context, reason string, matches func(adapter.SessionBinding) bool) {
	s.pinning.Lock()
	defer s.pinning.Unlock()
	s.dropPins(ctx, reason, matches)
}

// dropPins is releasePins for a caller who holds s.pinning.
func (s *Session) dropPins(ctx context.Context, reason string, matches func(adapter.SessionBinding) bool) {
	p := s.proxy
	for _, held := range s.copyPins() {
		binding := held.binding
		if !matches(binding) {
			continue
		}
		s.mu.Lock()
		delete(s.pins, binding.Target)
		s.mu.Unlock()
		p.pool.detach(s, func(w *workload) bool { return w.key.target == binding.Target })
		if err := p.Bindings.DeleteBinding(ctx, s.id, binding.Target); err != nil {
			p.Observer.Warn("session.not_released", slog.String("session", s.id), slog.Any("error", err))
		}
		p.Observer.Detail("session.released", slog.String("session", s.id), slog.String("target", binding.Target), slog.String("reason", reason))
		if p.BindingListener != nil {
			p.BindingListener.SessionReleased(binding, reason)
		}
	}
}
