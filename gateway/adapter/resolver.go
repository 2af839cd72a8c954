package adapter

import "context"

// DeviceResolver chooses the device to which a session is pinned, in place of a target's selectors and strategy. It
// is asked once for each session and target, unless the session has selected a device itself.
type DeviceResolver interface {
	// ResolveDevice returns the ID of one of query.Eligible. Any other fails the call, so a resolver cannot give a
	// subject a device that the configuration does not. An error's text reaches the caller.
	ResolveDevice(ctx context.Context, query DeviceQuery) (string, error)
}

// DeviceQuery describes a session's first call on a target.
type DeviceQuery struct {
	User   string
	Groups []string
	MCP    string
	Target string
	// SessionDevice is the client's Fentaris-Device header.
	SessionDevice string
	// Eligible holds the target's devices that the user may use.
	Eligible []Candidate
	// Proposed is the ID of the device that the gateway would choose, or empty if it would fail the call.
	Proposed string
}

// Candidate is a device that a DeviceResolver may choose.
type Candidate struct {
	ID    string
	Name  string
	Owner string
	Pools []string
	// Ready reports whether the device could take the call now.
	Ready bool
	// Load is the share of the device's capacity that is in use.
	Load float64
}
