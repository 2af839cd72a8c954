package proxy

import (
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
