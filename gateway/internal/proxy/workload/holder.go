package workload

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
)

// Receiver takes what a holder's servers say outside any call.
type Receiver interface {
	Notify(from *Workload, method string, params jsontext.Value)
	Ask(ctx context.Context, from *Workload, method string, params jsontext.Value) (upstream.Reply, error)
	// Subscriptions returns the resources that it watches on an MCP. They follow the holder to each new workload.
	Subscriptions(mcp string) (uris []string, client *upstream.Client)
}

// Holder keeps workloads running for one owner.
type Holder struct {
	pool     *Pool
	owner    backend.Owner
	receiver Receiver
	// These are guarded by the pool's lock.
	held   map[*Workload]struct{}
	closed error
}

// NewHolder returns a Holder, which must be closed.
func (p *Pool) NewHolder(owner backend.Owner, receiver Receiver) *Holder {
	return &Holder{pool: p, owner: owner, receiver: receiver, held: map[*Workload]struct{}{}}
}

func (h *Holder) keyOf(route *backend.Route) key {
	k := key{route.MCP, route.Target, route.DeviceID, h.owner}
	switch route.Isolation {
	case catalog.IsolateShared:
		k.owner = backend.Owner{}
	case catalog.IsolateUser:
		k.owner.Session = ""
	}
	return k
}

// Acquire returns the workload for a call, which must release it. One of an older recipe or connection is replaced.
func (h *Holder) Acquire(route backend.Route) (*Workload, error) {
	k := h.keyOf(&route)
	w, attached, err := h.attach(k, &route, nil)
	if w == nil && err == nil {
		w, attached, err = h.attach(k, &route, route.Backend.Quota(route, k.owner.User))
	}
	if attached {
		w.server() // From now on it counts towards its place's load.
		w.Hold()
		h.resubscribe(w, mcpwire.MethodSubscribe)
	}
	return w, err
}

// attach starts a workload only if it is given the quota for that. It reports whether the holder is new to the workload.
func (h *Holder) attach(k key, route *backend.Route, quota backend.Quota) (_ *Workload, attached bool, _ error) {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.closed != nil {
		return nil, false, h.closed
	}
	if old := p.workloads[k]; old != nil && route.Replaces(&old.Route) {
		p.retire(old)
	}
	w := p.workloads[k]
	if w == nil {
		if quota == nil {
			return nil, false, nil
		}
		user := k.owner.User
		if refusal := quota(backend.Load{Servers: p.servers[slot{user, k.device}], Processes: p.processesOf[user], AllProcesses: p.processes}); refusal != nil {
			refusal.Details.Target = k.target
			return nil, false, refusal
		}
		w = p.newWorkload(k, *route)
		p.count(w, 1)
		p.workloads[k] = w
	}
	w.calls++
	if _, held := h.held[w]; held {
		return w, false, nil
	}
	h.held[w], w.holders[h] = struct{}{}, struct{}{}
	return w, true, nil
}

// Running returns the workload that Acquire would look at first, or nil.
func (h *Holder) Running(route backend.Route) *Workload {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	return h.pool.workloads[h.keyOf(&route)]
}

// All returns the workloads that it holds.
func (h *Holder) All() []*Workload {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	return slices.Collect(maps.Keys(h.held))
}

// Drop lets go of the workloads that match. A workload ends with its last holder.
func (h *Holder) Drop(matches func(*Workload) bool) {
	for _, w := range h.All() {
		if matches(w) && h.detach(w) {
			h.resubscribe(w, mcpwire.MethodUnsubscribe)
		}
	}
}

// detach reports whether the workload goes on for others, and then holds it for the caller to release.
func (h *Holder) detach(w *Workload) (goesOn bool) {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	if _, held := h.held[w]; !held {
		return false
	}
	delete(h.held, w)
	if delete(w.holders, h); len(w.holders) == 0 {
		h.pool.retire(w)
		return false
	}
	w.calls++
	return true
}

// Close drops every workload. From then on Acquire fails with the refusal.
func (h *Holder) Close(refusal error) {
	h.pool.mu.Lock()
	h.closed = refusal
	h.pool.mu.Unlock()
	h.Drop(func(*Workload) bool { return true })
}

// resubscribe subscribes or unsubscribes, in the background, all that the holder watches. It releases the workload.
func (h *Holder) resubscribe(w *Workload, method string) {
	uris, client := h.receiver.Subscriptions(w.MCP)
	if len(uris) == 0 {
		w.Release()
		return
	}
	go func() {
		defer w.Release()
		ctx, cancel := context.WithTimeout(h.pool.ctx, time.Minute)
		defer cancel()
		for _, uri := range uris {
			w.SendURI(ctx, method, uri, client)
		}
	}()
}
