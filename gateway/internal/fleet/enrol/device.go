package enrol

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
)

// revokedKept is how long a revoked device stays in the inventory. After that its agent is told that it is unknown.
const revokedKept = 90 * 24 * time.Hour

// ErrRevoked is the answer to a device that was revoked.
var ErrRevoked = edgeproto.Refuse(edgeproto.ReasonRevoked, "this device was revoked: run `fentaris edge join` to enrol it again")

// Device is a device's identity, and what people have decided about it. An edit replaces it and never changes it.
type Device struct {
	ID string `json:"-"`
	edgeproto.Profile
	Grant
	PublicKey ed25519.PublicKey `json:"public_key"`
	Enrolled  time.Time         `json:"enrolled"`
	Default   bool              `json:"default,omitzero"`
	Version   int64             `json:"version"`
	RevokedAt time.Time         `json:"revoked,omitzero"`
	// limiter bounds how often the device may make the gateway write. The Directory sets it and the ID.
	limiter *rate.Limiter
}

// Revoked reports whether the enrolment has ended.
func (d *Device) Revoked() bool { return !d.RevokedAt.IsZero() }

// Expiry implements records.Expiring.
func (d *Device) Expiry() time.Time {
	if !d.Revoked() {
		return time.Time{}
	}
	return d.RevokedAt.Add(revokedKept)
}

// Identity returns what placement needs.
func (d *Device) Identity() placement.Device {
	return placement.Device{ID: d.ID, Name: d.Name, Owner: d.Owner, Pools: d.Pools, Enrolled: d.Enrolled, Default: d.Default}
}

// Refusal says why the device may not be connected or get tokens, or returns nil.
func (d *Device) Refusal(cat *catalog.Catalog) *edgeproto.Refusal {
	switch {
	case d.Revoked():
		return ErrRevoked
	case cat.Users[d.Owner].Disabled:
		return edgeproto.Refuse(edgeproto.ReasonDisabled, "this device's owner is disabled: ask an administrator")
	}
	return nil
}

// Fold gives names that differ only in letter case the same key.
func Fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
