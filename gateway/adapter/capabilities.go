package adapter

import "context"

// CapabilityCache keeps the manifest of each MCP on each device, so that tools stay listed while a device is offline.
// Without one, manifests are kept in the store. All the gateways of a tenant must share it.
//
// The gateway checks what Get returns against a digest in its own store, so the cache can lose or delay a manifest but
// cannot alter one. Its methods are called concurrently.
type CapabilityCache interface {
	Put(ctx context.Context, key CapabilityKey, manifest []byte) error
	// Get returns nil and no error if there is no such manifest.
	Get(ctx context.Context, key CapabilityKey) ([]byte, error)
	// Delete is called when the MCP leaves the device or the device is revoked. A missing key is no error.
	Delete(ctx context.Context, key CapabilityKey) error
}

// CapabilityKey names a manifest within a tenant.
type CapabilityKey struct {
	DeviceID string
	MCP      string
}
