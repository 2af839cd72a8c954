package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

// oldManifest is how long a device may be away before the tools that are listed for it count as old.
const oldManifest = 30 * 24 * time.Hour

// healthCounts counts the fleet for the health checks.
type healthCounts struct {
	devices   map[Status]int
	protocols [edgeproto.V6 + 1]int
	// names holds folded names, and pools says of each pool that has a device whether one is online.
	names, pools                    map[string]bool
	ready, awaiting, broken, tooOld int
	unacknowledged, clones, old     int
}

func (c *healthCounts) count(d Device, now time.Time) {
	c.devices[d.Status]++
	if d.Status == Revoked {
		return
	}
	c.names[enrol.Fold(d.Name)] = true
	for _, pool := range d.Pools {
		c.pools[pool] = c.pools[pool] || d.Status == Online
	}
	if now.Sub(d.CloneSeen) < time.Hour {
		c.clones++
	}
	if d.Status != Online {
		if len(d.Deployments) > 0 && !d.Since.IsZero() && now.Sub(d.Since) > oldManifest {
			c.old++
		}
		return
	}
	c.protocols[min(d.Protocol, edgeproto.Newest())]++
	if d.AckedVersion != d.DesiredVersion {
		c.unacknowledged++
	}
	for _, deployment := range d.Deployments {
		switch deployment.Readiness {
		case edgeproto.Ready:
			c.ready++
		case edgeproto.UpgradeRequired:
			c.tooOld++
		case edgeproto.Failed, edgeproto.InstallFailed, edgeproto.Rejected, edgeproto.GrantInvalid:
			c.broken++
		default:
			c.awaiting++
		}
	}
}

// healthChecks reports on the fleet in counts. No device can make a gateway worse than degraded, and one that is merely
// switched off or awaits its owner does not do that.
func healthChecks(devices []Device, cat *catalog.Catalog, saveFailing bool, now time.Time) []telemetry.Check {
	c := healthCounts{devices: map[Status]int{}, names: map[string]bool{}, pools: map[string]bool{}}
	for _, device := range devices {
		c.count(device, now)
	}
	// A selector that depends on who asks may always have a device to give.
	hasDevice := func(s catalog.Selector) bool {
		_, hasMembers := c.pools[s.Name]
		return (s.Kind != catalog.SelectNamed || c.names[enrol.Fold(s.Name)]) && (s.Kind != catalog.SelectPool || hasMembers)
	}
	deadPools, deadTargets := 0, 0
	for pool := range cat.Pools {
		if !c.pools[pool] {
			deadPools++
		}
	}
	for _, target := range cat.Targets {
		if !slices.ContainsFunc(target.Device, hasDevice) {
			deadTargets++
		}
	}
	saving := "device state is being saved"
	if saveFailing {
		saving = "device state cannot be saved: check the database and the capability cache"
	}
	var protocols []string
	for version := edgeproto.V1; version <= edgeproto.Newest(); version++ {
		protocols = append(protocols, fmt.Sprintf("version %d: %d", version, c.protocols[version]))
	}
	return []telemetry.Check{
		check("devices", false, "%d online, %d stale, %d offline", c.devices[Online], c.devices[Stale], c.devices[Offline]),
		check("presence", c.devices[Stale] > 0, "%d devices went silent", c.devices[Stale]),
		check("targets", deadTargets > 0, "%d of %d targets name no enrolled device", deadTargets, len(cat.Targets)),
		check("pools", deadPools > 0, "%d of %d pools have no device online", deadPools, len(cat.Pools)),
		check("deployments", c.broken > 0, "%d ready, %d waiting, %d failed", c.ready, c.awaiting, c.broken),
		check("stale_readiness", c.unacknowledged > 0, "%d online devices have not acknowledged their desired state", c.unacknowledged),
		check("capability_cache", c.old > 0, "%d devices have manifests over 30 days old", c.old),
		check("inventory", saveFailing, "%s", saving),
		check("protocols", false, "%s", strings.Join(protocols, ", ")),
		check("agent_upgrade", c.tooOld > 0, "%d deployments need a newer agent", c.tooOld),
		check("clones", c.clones > 0, "%d devices had a second machine use their key within the hour", c.clones),
	}
}

func check(name string, degraded bool, format string, args ...any) telemetry.Check {
	result := telemetry.Check{Name: name, Status: telemetry.Healthy, Detail: fmt.Sprintf(format, args...)}
	if degraded {
		result.Status = telemetry.Degraded
	}
	return result
}
