package adapter

import (
	"context"
	"time"
)

// SelectionKey says whose selection it is, and for what.
type SelectionKey struct{ Session, User, Target string }

// Selection is the device that edge__select chose. The gateway checks it again before it becomes a pin.
type Selection struct {
	DeviceID  string    `json:"device_id"`
	ExpiresAt time.Time `json:"expires_at"`
}

// SelectionStore keeps selections until they expire. In managed mode all gateways must share it. The default is the
// gateway's own store.
type SelectionStore interface {
	// Save replaces the selection under a key.
	Save(ctx context.Context, key SelectionKey, selection Selection) error
	// Load returns the selection under a key, or the zero Selection. An error fails the call that needed it.
	Load(ctx context.Context, key SelectionKey) (Selection, error)
}

// ChildBinding ties one child of edge__call or edge__call_many to its device, for as long as it runs.
type ChildBinding struct {
	// Correlation is unique, and begins with the parent call's own.
	Correlation             string
	Session, User, DeviceID string
	Deadline                time.Time
}

// ChildBindings follows the children that are running. The default counts them in memory, and bounds them by user.
type ChildBindings interface {
	// Bind is called before a child starts, and an error keeps it from starting. The gateway calls release exactly
	// once, after the child's workload has ended and before the parent call returns.
	Bind(ctx context.Context, binding ChildBinding) (release func(), err error)
}
