// Package workload keeps the servers that are running, each for as long as it has a holder or a call. It knows nothing
// of sessions, nor of where a server runs.
package workload

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
)

// key says who shares a workload.
type key struct {
	mcp, target, device string
	owner               backend.Owner
}

// slot is what a quota counts in: a user on one device, or with no device in the cloud.
type slot struct{ user, device string }

// Pool holds the workloads. Its lock guards the bookkeeping in them and in their holders, and is never held for I/O.
type Pool struct {
	ctx      context.Context
	observer *observe.Observer
	// listWait is how long a caller who can do with an older list waits for a new one.
	listWait time.Duration
	closing  sync.WaitGroup

	mu        sync.Mutex
	workloads map[key]*Workload
	servers   map[slot]int
	// processes counts those that run on this machine, and processesOf each user's.
	processes   int
	processesOf map[string]int
}

// NewPool returns an empty Pool. What it sends by itself ends with ctx.
func NewPool(ctx context.Context, observer *observe.Observer, listWait time.Duration) *Pool {
	return &Pool{ctx: ctx, observer: observer, listWait: listWait, workloads: map[key]*Workload{}, servers: map[slot]int{}, processesOf: map[string]int{}}
}

// All returns the workloads that take calls.
func (p *Pool) All() []*Workload {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.workloads))
}

// Count returns the number of a user's workloads on a device.
func (p *Pool) Count(user, deviceID string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.servers[slot{user, deviceID}]
}

// Prune lets go of the workloads that no call will be routed to again, which would count towards quotas.
func (p *Pool) Prune() {
	for _, w := range p.All() {
		if w.Backend.Status(w.Route) == backend.Superseded {
			p.mu.Lock()
			p.retire(w)
			p.mu.Unlock()
		}
	}
}

// Wait returns when every workload that has lost its holders has ended.
func (p *Pool) Wait() { p.closing.Wait() }

// retire gives a workload no more calls, and ends it after those in flight. The caller holds the lock.
func (p *Pool) retire(w *Workload) {
	if w.retired {
		return
	}
	delete(p.workloads, w.key)
	for h := range w.holders {
		delete(h.held, w)
	}
	w.holders, w.retired = nil, true
	p.closing.Add(1)
	p.closeIfIdle(w)
}

func (p *Pool) closeIfIdle(w *Workload) {
	if w.retired && w.calls == 0 {
		p.count(w, -1)
		go w.close()
	}
}

// count notes that a workload has begun, with 1, or ended, with -1.
func (p *Pool) count(w *Workload, change int) {
	tally(p.servers, slot{w.key.owner.User, w.DeviceID}, change)
	if w.Process {
		p.processes += change
		tally(p.processesOf, w.key.owner.User, change)
	}
}

func tally[K comparable](counts map[K]int, key K, change int) {
	if counts[key] += change; counts[key] == 0 {
		delete(counts, key)
	}
}
