package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The routes about keys. Someone who is no admin reaches only their own.
const (
	WhoAmI    Route[None, Identity]          = "whoami"
	CreateKey Route[KeyRequest, NewKey]      = "keys/create"
	ListKeys  Route[UserRef, []Key]          = "keys/list"
	RotateKey Route[KeyRotation, RotatedKey] = "keys/rotate"
	RevokeKey Route[KeyRef, Key]             = "keys/revoke"
)

// Identity is who the gateway takes the caller for.
type Identity struct {
	User   string       `json:"user"`
	Groups []string     `json:"groups"`
	Role   catalog.Role `json:"role,omitzero"`
}

// KeyRequest asks for a key. With no Expires, it lasts until it is revoked.
type KeyRequest struct {
	// User is the caller, if empty.
	User    string           `json:"user"`
	Name    string           `json:"name,omitzero"`
	Role    catalog.Role     `json:"role,omitzero"`
	Expires catalog.Duration `json:"expires,omitzero"`
	// MCP makes the key good for /mcp/NAME and nothing else. It names an MCP or a toolset.
	MCP string `json:"mcp,omitzero"`
}

// Key describes an API key, without its token.
type Key struct {
	ID        string       `json:"id"`
	User      string       `json:"user"`
	Name      string       `json:"name,omitzero"`
	Role      catalog.Role `json:"role,omitzero"`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
	// MCP is the only endpoint at which the key is good, if there is one.
	MCP string `json:"mcp,omitzero"`
	// LastUsed may be ten minutes behind a use on another gateway.
	LastUsed time.Time `json:"last_used,omitzero"`
	// MadeWith is the credential that the key ends with. One that an admin made has none.
	MadeWith string `json:"made_with,omitzero"`
	// Successor is the id of the key that it was rotated into.
	Successor string `json:"successor,omitzero"`
	// Problem says, in a list, why the key does not work now.
	Problem string `json:"problem,omitzero"`
	// Warning says what else whoever has just made, rotated or revoked the key should know.
	Warning string `json:"warning,omitzero"`
}

// NewKey is a key with its token, which the gateway cannot show again.
type NewKey struct {
	Key
	Token string `json:"token"`
}

// KeyRef names a key.
type KeyRef struct {
	ID string `json:"id"`
}

// DefaultOverlap is how long a rotated key goes on working, unless the request says otherwise.
const DefaultOverlap = 24 * time.Hour

// KeyRotation asks for a key's successor. With no Expires, that ends when the key would have.
type KeyRotation struct {
	ID      string            `json:"id"`
	Overlap *catalog.Duration `json:"overlap,omitzero"`
	Expires catalog.Duration  `json:"expires,omitzero"`
}

// RotatedKey is a successor, and the old key with its new end.
type RotatedKey struct {
	NewKey
	Replaces Key `json:"replaces"`
}
