// Package adapter holds the parts of a gateway that a program may replace, as interfaces that gateway.Options takes.
package adapter

import (
	"context"
	"time"
)

// SessionBinding pins one target of one session to a device. Its device never changes.
type SessionBinding struct {
	// Session is the ID that `fentaris sessions list` shows. It is no credential.
	Session string `json:"session"`
	User    string `json:"user"`
	Target  string `json:"target"`
	// TargetDigest identifies the target's definition. A binding made under another definition is released.
	TargetDigest string `json:"target_digest"`
	DeviceID     string `json:"device_id"`
	// Generation is the device's connection when the binding was made.
	Generation int64 `json:"generation"`
	// Used holds the connection on which each MCP last served the session.
	Used    map[string]int64 `json:"used,omitempty"`
	BoundAt time.Time        `json:"bound_at"`
}

// SessionBindingStore keeps bindings, so that they outlive the gateway that made them. Only the gateway that holds a
// session writes its bindings, one at a time, and it reads them once, when it takes the session over.
type SessionBindingStore interface {
	// SaveBinding adds a binding, or replaces the one with its Session and Target. An error fails the call unsent.
	SaveBinding(ctx context.Context, binding SessionBinding) error
	// Bindings returns the bindings of a session.
	Bindings(ctx context.Context, session string) ([]SessionBinding, error)
	// DeleteBinding removes a binding. One that does not exist is no error.
	DeleteBinding(ctx context.Context, session, target string) error
}

// SessionBindingExpiry ends sessions sooner than session_idle does. A binding never moves, so it ends with its session.
type SessionBindingExpiry interface {
	// BindingExpired is asked about each binding about once a second, and must not block.
	BindingExpired(binding SessionBinding, lastUsed, now time.Time) bool
}

// SessionBindingListener hears of bindings as they come and go. Its methods must not block.
type SessionBindingListener interface {
	SessionBound(binding SessionBinding)
	// SessionReleased gives a reason such as "closed", "idle", "revoked" or "target_changed".
	SessionReleased(binding SessionBinding, reason string)
}
