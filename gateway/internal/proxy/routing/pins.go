package routing

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/workload"
)

// Pins holds one session's choices of target and device. A pin never moves.
type Pins struct {
	router    *Router
	session   *session.Session
	workloads *workload.Holder

	// pinning is held while a pin or a selection is chosen and stored. It guards reserved.
	pinning  sync.Mutex
	reserved []reservation

	mu       sync.Mutex
	pins     map[string]pin
	selected []session.Selection
}

// pin is a binding, with what only its session's home needs to know.
type pin struct {
	// binding is replaced, never changed: others hold its map.
	binding  adapter.SessionBinding
	lastUsed time.Time
	// told is set while the last call was told that the device is away.
	told bool
}

// NewPins returns a session's pins, as its record has them.
func (r *Router) NewPins(s *session.Session, record session.Record, workloads *workload.Holder) *Pins {
	p := &Pins{router: r, session: s, workloads: workloads, pins: map[string]pin{}, selected: record.Selected}
	for target, binding := range record.Bindings {
		p.pins[target] = pin{binding: binding, lastUsed: time.Now()}
	}
	return p
}

// pinned returns the binding of a target, unless it was made under another definition of the target.
func (p *Pins) pinned(snapshot *live.Snapshot, target string) (_ adapter.SessionBinding, pinned bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if held, found := p.pins[target]; found && held.binding.TargetDigest == snapshot.TargetDigests[target] {
		return held.binding, true
	}
	return adapter.SessionBinding{}, false
}

func (p *Pins) all() []pin {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.pins))
}

func (p *Pins) save(ctx context.Context, binding adapter.SessionBinding) error {
	if err := p.session.SaveBinding(ctx, binding); err != nil {
		p.router.Observer.Warn("session.not_bound", slog.String("session", p.session.ID), slog.Any("error", err))
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pins[binding.Target] = pin{binding: binding, lastUsed: time.Now()}
	return nil
}

// Note records that a call took a plan, and so whether its client hears that the device is away. If that was the last
// straw, the session ends at once.
func (p *Pins) Note(plan *Plan) {
	told := plan.away && p.session.Kind == session.Implied
	p.mu.Lock()
	held, found := p.pins[plan.Target]
	if found {
		p.pins[plan.Target] = pin{held.binding, time.Now(), told}
	}
	p.mu.Unlock()
	if found && told && p.router.isLost(held.binding, time.Now()) {
		p.session.End(session.DeviceAway)
	}
}

// Sweep ends a session with a pin that has expired. It also ends an implied session, which its client cannot end, that
// has lost a device for good or for long, once its client knows.
func (p *Pins) Sweep(now time.Time) {
	for _, held := range p.all() {
		if held.told && p.router.isLost(held.binding, now) {
			p.session.End(session.DeviceAway)
		} else if p.router.Expiry != nil && p.router.Expiry.BindingExpired(held.binding, held.lastUsed, now) {
			p.session.End(session.Expired)
		}
	}
}

func (r *Router) isLost(binding adapter.SessionBinding, now time.Time) bool {
	v := r.View(binding.User)
	if target := v.Catalog.Targets[binding.Target]; target == nil || target.OnReconnect == catalog.ReconnectFail {
		return false
	}
	_, eligible := r.Devices.Eligible(v, binding.Target, binding.DeviceID)
	device, _ := r.Devices.Device(binding.DeviceID)
	return !eligible || device.Status != fleet.Online && now.Sub(device.Since) >= r.Away
}

// Outdated reports whether a pin was made under another definition of its target than the snapshot's.
func (p *Pins) Outdated(snapshot *live.Snapshot) bool {
	return slices.ContainsFunc(p.all(), func(held pin) bool { return held.binding.TargetDigest != snapshot.TargetDigests[held.binding.Target] })
}

// UnpinOutdated lets go of such pins, and of their workloads.
func (p *Pins) UnpinOutdated(ctx context.Context) {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	digests := p.router.View(p.session.User).TargetDigests
	p.drop(ctx, "target_changed", func(binding adapter.SessionBinding) bool { return binding.TargetDigest != digests[binding.Target] })
}

// Unpin lets go of every pin.
func (p *Pins) Unpin(ctx context.Context, reason string) {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	p.drop(ctx, reason, func(adapter.SessionBinding) bool { return true })
}

// drop is for a caller who holds pinning.
func (p *Pins) drop(ctx context.Context, reason string, matches func(adapter.SessionBinding) bool) {
	for _, held := range p.all() {
		binding, observer := held.binding, p.router.Observer
		if !matches(binding) {
			continue
		}
		p.mu.Lock()
		delete(p.pins, binding.Target)
		p.mu.Unlock()
		p.workloads.Drop(func(w *workload.Workload) bool { return w.Target == binding.Target })
		if err := p.session.DeleteBinding(ctx, binding.Target); err != nil {
			observer.Warn("session.not_released", slog.String("session", p.session.ID), slog.Any("error", err))
		}
		observer.Detail("session.released", slog.String("session", p.session.ID), slog.String("target", binding.Target), slog.String("reason", reason))
		if p.router.BindingListener != nil {
			p.router.BindingListener.SessionReleased(binding, reason)
		}
	}
}

// Select runs save, which stores a selection, while the target cannot be pinned. It fails with EDGE_SESSION_PINNED if
// the target is pinned already. Until the selection expires, or for good once it has become a pin, the target is also
// the session's choice for every MCP that may run there.
func (p *Pins) Select(snapshot *live.Snapshot, selection session.Selection, save func() error) error {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	if binding, pinned := p.pinned(snapshot, selection.Target); pinned {
		device, _ := p.router.Devices.Identity(binding.DeviceID)
		return fault.New(fault.SessionPinned, "this session already runs %q on %q: use edge__call for another device, or start a new session.",
			selection.Target, device.Name).With(fault.Details{Target: selection.Target, Device: device.Name})
	}
	if err := save(); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(p.selected), func(older session.Selection) bool { return older.Target == selection.Target })
	selected := append([]session.Selection{selection}, others...)
	if err := p.session.SaveSelections(context.Background(), selected); err != nil {
		return fault.New(fault.Unavailable, "the gateway could not store the selection: try again.")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.selected = selected
	return nil
}

// selectedAmong returns the one of an MCP's targets that the session selected last, or "".
func (p *Pins) selectedAmong(targets []string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, selected := range p.selected {
		if _, pinned := p.pins[selected.Target]; slices.Contains(targets, selected.Target) && (pinned || time.Now().Before(selected.Expires)) {
			return selected.Target
		}
	}
	return ""
}
