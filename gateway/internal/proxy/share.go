package proxy

import (
	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
)

// occupant is a user on one device, or with no device in the cloud. Shared workloads count for no one.
type occupant struct{ user, device string }

func (k workloadKey) occupant() occupant { return occupant{k.user, k.device} }

// checkShare says why a user who has so many workloads in a place may not start another.
func (p *Proxy) checkShare(who occupant, has int, mcp string) *fault.Error {
	if who.device != "" {
		device, _ := p.Fleet.Device(who.device)
		return checkDeviceShare(device, who.user, has, mcp)
	}
	if who.user == "" || has < p.Limits.Servers {
		return nil
	}
	return fault.New(fault.UpstreamUnavailable,
		"you have %d servers running in the cloud, which is the limit: close a client, or see `fentaris sessions list`.", p.Limits.Servers).
		With(fault.Details{MCP: mcp, Reason: "capacity"})
}

// checkDeviceShare keeps a quarter of a device that users share from any one of them.
func checkDeviceShare(device fleet.Device, user string, has int, mcp string) *fault.Error {
	kept := device.Facts.Capacity / 4
	if device.Owner == user || kept == 0 || has < device.Facts.Capacity-kept {
		return nil
	}
	return fault.New(fault.Capacity, "you run %d workloads on %q, and the rest of its room is kept for other users: end a session, or see `fentaris sessions list`.",
		has, device.Name).With(fault.Details{MCP: mcp, Device: device.Name, Reason: "share"})
}

func (o *pool) heldBy(who occupant) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.started[who]
}

func (v *version) startsProcess(key workloadKey) bool {
	declared := v.Catalog.MCPs[key.mcp]
	return key.device == "" && declared != nil && declared.Recipe.Stdio != nil
}

// checkProcesses keeps all users together from filling the gateway's machine. The caller holds the pool's lock.
func (p *Proxy) checkProcesses(user, mcp string) *fault.Error {
	share := budget.Share{Each: p.Limits.Processes, All: p.Limits.Processes, Few: max(p.Limits.Processes/128, 1)}
	if share.Admits(p.pool.processesOf[user], p.pool.processes) {
		return nil
	}
	return fault.New(fault.UpstreamUnavailable,
		"this gateway runs %d servers of the %d that are its limit, and has no more room for you: close a client, or ask your operator to add a gateway.",
		p.pool.processes, share.All).With(fault.Details{MCP: mcp, Reason: "capacity"})
}

// count notes that a workload has begun, with 1, or ended, with -1. The caller holds the lock.
func (o *pool) count(w *workload, change int) {
	tally(o.started, w.key.occupant(), change)
	if w.process {
		o.processes += change
		tally(o.processesOf, w.key.user, change)
	}
}

func tally[K comparable](counts map[K]int, key K, change int) {
	if counts[key] += change; counts[key] == 0 {
		delete(counts, key)
	}
}
