package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
)

// Status is a device's presence.
type Status string

// The kinds of presence.
const (
	Online Status = "online"
	// Stale is a device that went silent without ending its link, as a laptop does when it sleeps.
	Stale   Status = "stale"
	Offline Status = "offline"
	Revoked Status = "revoked"
)

// Device is all that is known of a device at one moment. Its slices are shared: do not change them.
type Device struct {
	placement.Device
	Description string
	Tags        []string
	Fingerprint string
	// InventoryVersion rises with each edit, and not with presence.
	InventoryVersion int64

	Status Status
	// Since is when the device last connected or went away.
	Since time.Time
	// Generation rises with each connection. It and Protocol are zero until the first.
	Generation int64
	Protocol   edgeproto.Version
	// Facts come from agents of version 2 and later, apart from the platform.
	Facts edgeproto.Facts
	// Workloads counts those that are running on it.
	Workloads int
	// CloneSeen is when another machine last tried to connect with the same key.
	CloneSeen time.Time

	// DesiredVersion is the last desired state that was sent, and AckedVersion the last that the agent acknowledged.
	DesiredVersion, AckedVersion int64
	// Deployments is what the device should hold, in order of name.
	Deployments []Deployment
}

// Deployment is one MCP on one device.
type Deployment struct {
	MCP string
	// Digest is the desired recipe's. Readiness and Detail are about that recipe.
	Digest    string
	Readiness edgeproto.Readiness
	Detail    string
	// Serving is the recipe that calls go to: Digest, an earlier one under upgrade_grace, or none.
	Serving       string
	Installations []edgeproto.InstallationStatus
	// OwnerOnly is set when the recipe that serves, or else the desired one, uses the account of the device's owner.
	OwnerOnly bool
}

// Serves reports whether a deployment of the device would take calls from a user who may use the device.
func (d Device) Serves(user string, deployment Deployment) bool {
	return !deployment.OwnerOnly || d.Owner != "" && d.Owner == user
}

// Deployment returns the state of an MCP that the device should hold.
func (d Device) Deployment(mcp string) (Deployment, bool) {
	i, found := slices.BinarySearchFunc(d.Deployments, mcp, func(d Deployment, mcp string) int { return strings.Compare(d.MCP, mcp) })
	if !found {
		return Deployment{}, false
	}
	return d.Deployments[i], true
}

// Load is the share of its capacity that the device uses. One that reports no capacity counts as having the default.
func (d Device) Load() float64 {
	const defaultCapacity = 32
	return float64(d.Workloads) / float64(cmp.Or(d.Facts.Capacity, defaultCapacity))
}

// Full reports whether the device has said that it can start no more workloads.
func (d Device) Full() bool { return d.Facts.Capacity > 0 && d.Workloads >= d.Facts.Capacity }
