package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// listSettling is the least time between two passes over all listeners, so that a burst of changes costs one.
const listSettling = 100 * time.Millisecond

// signal wakes a loop. Raising it never blocks, and several raises may be served as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// serve works once for each raise. With a pause, it rests between two, and for longer when the work is long.
func (s signal) serve(ctx context.Context, pause time.Duration, work func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s:
		}
		began := time.Now()
		if work(); pause == 0 {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(pause, 4*time.Since(began))):
		}
	}
}

// reviewRights ends what a change of catalog, keys or claims has taken away. Calls check all of it themselves: this is
// for what is open and idle.
func (p *Proxy) reviewRights() {
	v := p.current()
	p.cloud.retain(func(mcp string, m *cloudManifest) bool { return m.digest == v.launches[mcp] || m.version > v.Version })
	for _, s := range p.all() {
		if !s.reviewCredentials() {
			continue
		}
		viewer := p.viewerOf(s.identity.user)
		unwanted := slices.DeleteFunc(p.pool.of(s), func(w *workload) bool { return p.wants(viewer, w) })
		if len(unwanted) > 0 {
			p.pool.detach(s, func(w *workload) bool { return slices.Contains(unwanted, w) })
		}
		changed := func(binding adapter.SessionBinding) bool {
			return binding.TargetDigest != p.current().targets[binding.Target]
		}
		if slices.ContainsFunc(s.copyPins(), func(held pin) bool { return changed(held.binding) }) {
			p.tasks.Go(func() { s.releasePins(p.ctx, "target_changed", changed) })
		}
	}
	p.lists.raise()
}

// followDevicesAndLists lets go of the workloads that a device no longer runs, which would count towards its load.
func (p *Proxy) followDevicesAndLists() {
	for _, w := range p.pool.matching(func(key workloadKey) bool { return key.device != "" }) {
		_, enrolled := p.Fleet.Identity(w.key.device)
		if route, err := p.Fleet.Check(w.key.device, w.key.mcp); !enrolled || err == nil && !w.serves(route) {
			for _, s := range p.pool.sessionsOf(w) {
				p.pool.detach(s, func(other *workload) bool { return other == w })
			}
		}
	}
	p.announceLists()
}

// wants reports whether the viewer could still be sent to a workload.
func (p *Proxy) wants(v viewer, w *workload) bool {
	if !v.view.Reaches(w.key.mcp) || !slices.Contains(v.Placement.Choices(v.subject, w.key.mcp), w.key.target) {
		return false
	}
	if w.key.device == "" {
		return w.digest == v.launches[w.key.mcp] || w.version > v.Version
	}
	device, enrolled := p.Fleet.Identity(w.key.device)
	return enrolled && v.Placement.IsEligible(v.subject, w.key.target, device)
}

// reviewCredentials ends the requests whose credential is no longer valid, and the session if its own is not. It
// reports whether the session goes on.
func (s *Session) reviewCredentials() bool {
	if !s.proxy.Users.Valid(s.principal) {
		s.end(endRevoked)
		return false
	}
	s.mu.Lock()
	exchanges := slices.Clone(s.exchanges)
	s.mu.Unlock()
	for _, x := range exchanges {
		if !s.proxy.Users.Valid(x.Principal) {
			x.cancel(endRevoked)
		}
	}
	return true
}

func (p *Proxy) sweepUntilClosed() {
	ticker := time.NewTicker(p.Limits.Sweep)
	defer ticker.Stop()
	renewals := newSignal()
	p.tasks.Go(func() { renewals.serve(p.ctx, p.Limits.Sweep, p.renewRecords) })
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
		}
		now, sessions := time.Now(), p.all()
		if len(sessions) == 0 {
			continue
		}
		idle := time.Duration(p.Catalog.Current().Catalog.Gateway.SessionIdle)
		// A gateway that is cut off cannot hear of a revocation, so it keeps no stream open either.
		cutOff := p.DB.Fresh() != nil
		for _, s := range sessions {
			s.sweep(now, idle, cutOff)
		}
		if p.cloud.becameDue(now) {
			p.lists.raise()
		}
		renewals.raise()
	}
}

func (s *Session) sweep(now time.Time, idle time.Duration, cutOff bool) {
	p := s.proxy
	s.mu.Lock()
	for _, x := range s.exchanges {
		switch {
		case x.listening && (cutOff || !x.Principal.Expires.IsZero() && now.After(x.Principal.Expires)):
			x.cancel(nil) // The client opens it again, with the token that it has now.
		case x.listening:
		case now.Sub(x.started) > p.Limits.Call:
			x.cancel(endTooLong)
		default:
			s.lastUsed = now
		}
	}
	for id, waiting := range s.rounds {
		if now.After(waiting.expires) {
			s.removeRound(id).abandon(endCancelled)
		}
	}
	unused, over := now.Sub(s.lastUsed), s.ended != nil && len(s.exchanges) == 0
	s.mu.Unlock()
	if over {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.lingering, s)
		return
	}

	expired := func(held pin) bool { return p.BindingExpiry.BindingExpired(held.binding, held.lastUsed, now) }
	switch {
	case !s.reviewCredentials(): // Keys expire with no one saying so.
	case unused > idle:
		s.end(endIdle)
	case s.deviceIsLost(now):
		s.end(endAway)
	case p.BindingExpiry != nil && slices.ContainsFunc(s.copyPins(), expired):
		s.end(endExpired)
	}
}

// renewRecords keeps the records of sessions that are in use from expiring, and stores those that are unsaved.
func (p *Proxy) renewRecords() {
	idle := p.Catalog.Current().Catalog.Gateway.SessionIdle
	for _, s := range p.all() {
		s.mu.Lock()
		lastUsed, ended := s.lastUsed, s.ended != nil
		s.mu.Unlock()
		record, found := p.directory.Lookup(s.key)
		stored := found && record.ID == s.id && s.unsaved.Load() == nil
		if ended || stored && record.Expires.After(lastUsed.Add(time.Duration(idle)+renewal)) {
			continue
		}
		err := s.updateRecord(p.ctx, func(record *sessionRecord) { record.usedAt(lastUsed, idle) })
		switch err = cmp.Or(err, s.save(p.ctx)); {
		case errors.Is(err, records.ErrNotFound):
			s.end(endMoved)
		case err != nil:
			return // The next sweep tries again.
		}
	}
}
