package health

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
)

// place is one MCP in the cloud, or on one device.
type place struct {
	*recipe
	// answered is when a call last was, in Unix nanoseconds. While well is set, that is all that an answer changes.
	answered atomic.Int64
	well     atomic.Bool
	// alarmed is set while the log's last word is that the server is unavailable.
	alarmed atomic.Bool

	mu    sync.Mutex
	state State
	// device is its public name, and serving the digest of the recipe that it runs.
	device, serving string
	// reported is the device's word, which goes before what this gateway has met.
	reported, met *Failure
	// tried is set once the server is known to have started, or to have failed.
	tried bool
	// launched is when the device began to start it, until it reports how that went.
	launched time.Time
}

// place returns nil for a route to a recipe that has been replaced.
func (t *Tracker) place(route *backend.Route) *place {
	r := t.recipes()[route.MCP]
	if r == nil || route.DeviceID == "" && route.Digest != r.digest {
		return nil
	}
	known, found := r.places.Load(route.DeviceID)
	if !found {
		known, _ = r.places.LoadOrStore(route.DeviceID, &place{
			recipe: r, device: route.Device, serving: route.Digest, state: State{MCP: r.mcp, DeviceID: route.DeviceID, Since: time.Now()},
		})
	}
	return known.(*place)
}

// update applies a change that was seen along a route, and reports what comes of it.
func (t *Tracker) update(route *backend.Route, change func(*place)) {
	if p := t.place(route); p != nil {
		p.update(func() {
			if p.serving == route.Digest || p.serving == "" {
				change(p)
			}
		})
	}
}

func (p *place) update(change func()) {
	p.mu.Lock()
	change()
	before, device := p.state, p.device
	p.state.Failure, p.state.Tried = cmp.Or(p.reported, p.met), p.tried
	if p.state.Status() != before.Status() {
		p.state.Since, p.state.Recovered = time.Now(), before.Status() == Failing
	}
	now := p.state
	p.well.Store(now.Status() == OK)
	p.mu.Unlock()

	switch {
	case now.Status() == OK && before.Status() != OK && p.alarmed.Swap(false):
		p.emit(p.observer.Event, "server.recovered", device, nil)
	case now.Status() != Failing || now.Failure.cause() == before.Failure.cause():
	case now.Failure.Kind == Waiting:
		p.emit(p.observer.Event, "server.waiting", device, now.Failure)
	default:
		p.alarmed.Store(true)
		p.emit(p.observer.Warn, "server.unavailable", device, now.Failure)
	}
}

// Answered notes that a server has answered a call, if only with an error of its own.
func (t *Tracker) Answered(route *backend.Route) {
	p := t.place(route)
	if p == nil {
		return
	}
	if p.answered.Store(time.Now().UnixNano()); !p.well.Load() {
		t.update(route, func(p *place) { p.met, p.tried = nil, true })
	}
}

// Retract ends the failure of a State that this Tracker gave, unless it has been met again since.
func (t *Tracker) Retract(state State) {
	r := t.recipes()[state.MCP]
	if r == nil {
		return
	}
	if known, found := r.places.Load(state.DeviceID); found {
		p := known.(*place)
		p.update(func() {
			if p.met != nil && p.met.At.Equal(state.Failure.At) {
				p.met = nil
			}
		})
	}
}

// Failed notes the failure of a call. What a device reports comes through Reported alone.
func (t *Tracker) Failed(route *backend.Route, f *Failure) {
	if !f.IsReported() {
		f = f.ForOthers()
		t.update(route, func(p *place) { p.meet(route, f) })
	}
}

// meet notes a failure. One person's server may fail for reasons of their own, such as a wrong token: so its words are
// only for admins, and once it has worked for anyone, it fails for all only when it or its provider cannot be reached.
func (p *place) meet(route *backend.Route, f *Failure) {
	switch {
	case route.User == "" || f.commonToAll:
		p.met, p.tried = f, true
	case !p.tried || p.met != nil || f.ofProvider:
		p.met, p.tried = f.personal(route.MCP), true
	}
}

// Probing notes that a server is being started and listed, and returns the function that takes the outcome. A server
// that was not known to work counts as failing once that has taken too long.
func (t *Tracker) Probing(route backend.Route) (ended func(error)) {
	over := false // The place's lock guards it.
	slow := time.AfterFunc(t.Patience, func() {
		t.update(&route, func(p *place) {
			if !over && !p.tried {
				p.met, p.tried = t.silence(&route, AtStart), true
			}
		})
	})
	return func(err error) {
		slow.Stop()
		f := blameProbe(&route, err)
		t.update(&route, func(p *place) {
			if over = true; err == nil {
				p.state.Probed = time.Now()
			}
			switch {
			case f != nil:
				p.meet(&route, f)
			case err != nil:
			case p.met != nil && p.met.Kind == InCall:
				relisted := *p.met
				relisted.Relisted, p.met = true, &relisted
			default:
				p.met, p.tried = nil, true
			}
		})
	}
}

func blameProbe(route *backend.Route, err error) *Failure {
	if err == nil {
		return nil
	}
	failed := *fault.From(err, fault.UpstreamUnavailable)
	failed.Details.MCP, failed.Details.Device = route.MCP, route.Device
	f := Blame(&failed)
	if f == nil || f.IsReported() {
		return nil
	}
	f.Kind = AtStart
	return f
}

// Silent notes that a probe which began at some time has outlasted the Patience. A call that was answered meanwhile, or
// a failure that says more, goes before that.
func (t *Tracker) Silent(route *backend.Route, began time.Time) {
	t.update(route, func(p *place) {
		if p.met == nil && p.state.Probed.Before(began) && p.answered.Load() < began.UnixNano() {
			p.met, p.tried = t.silence(route, AtStart), true
		}
	})
}

func (t *Tracker) silence(route *backend.Route, kind Kind) *Failure {
	code, next := fault.UpstreamUnavailable, "check its recipe and the gateway's log"
	if route.DeviceID != "" {
		code, next = fault.Workload, fmt.Sprintf("run `fentaris edge logs %s` on %q", route.MCP, route.Device)
	}
	return &Failure{Kind: kind, Code: code, At: time.Now(), Message: fmt.Sprintf(
		"the server %q has not answered within %s of being started or contacted. Unless it is still downloading, it hangs: %s.", route.MCP, t.Patience, next)}
}

// Reported takes in a device's word on an MCP: the recipe that it serves, as the route's Digest, or else the obstacle.
func (t *Tracker) Reported(route backend.Route, obstacle error) {
	p, f := t.place(&route), Blame(obstacle)
	if p == nil || obstacle != nil && f == nil {
		return
	}
	p.update(func() {
		if p.serving != route.Digest && p.serving != "" {
			p.met = nil // The next server is not the one that failed.
		}
		p.device, p.serving, p.tried = route.Device, route.Digest, true
		if launching := f != nil && fault.From(obstacle, "").Details.Reason == string(edgeproto.Starting); !launching {
			p.reported, p.launched = f, time.Time{}
		} else if p.launched.IsZero() {
			p.reported, p.launched = f, time.Now()
			t.limitLaunch(p, route)
		}
	})
}

// limitLaunch fails a device's server that is still starting after the Patience. The caller holds the place's lock.
func (t *Tracker) limitLaunch(p *place, route backend.Route) {
	launched := p.launched
	time.AfterFunc(t.Patience, func() {
		if current, _ := p.places.Load(route.DeviceID); current != p || t.recipes()[route.MCP] != p.recipe {
			return
		}
		p.update(func() {
			if p.launched.Equal(launched) {
				p.reported = t.silence(&route, Broken)
			}
		})
	})
}

// Forget drops what is known of a device, but for the MCPs that it still holds.
func (t *Tracker) Forget(deviceID string, holds func(mcp string) bool) {
	for mcp, r := range t.recipes() {
		if !holds(mcp) {
			r.places.Delete(deviceID)
		}
	}
}
