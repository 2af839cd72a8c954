package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The routes about credentials. WhoAmI is for everyone, and the others need the admin role.
const (
	WhoAmI     Route[None, Identity]          = "whoami"
	CreateKey  Route[KeyRequest, NewKey]      = "keys/create"
	ListKeys   Route[UserRef, []Key]          = "keys/list"
	RevokeKey  Route[KeyRef, Key]             = "keys/revoke"
	RevokeUser Route[UserRef, UserRevocation] = "users/revoke"
)

// Identity is who the gateway takes the caller for.
type Identity struct {
	User   string       `json:"user"`
	Groups []string     `json:"groups"`
	Role   catalog.Role `json:"role,omitzero"`
}

// KeyRequest asks for a key. With no Expires, it lasts until it is revoked.
type KeyRequest struct {
	User    string           `json:"user"`
	Name    string           `json:"name,omitzero"`
	Role    catalog.Role     `json:"role,omitzero"`
	Expires catalog.Duration `json:"expires,omitzero"`
}

// Key describes an API key, without its token.
type Key struct {
	ID        string       `json:"id"`
	User      string       `json:"user"`
	Name      string       `json:"name,omitzero"`
	Role      catalog.Role `json:"role,omitzero"`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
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

// UserRef names a user. In a filter, an empty name means all.
type UserRef struct {
	User string `json:"user,omitzero"`
}

// UserRevocation counts what revoking a user ended.
type UserRevocation struct {
	Keys    int `json:"keys"`
	Devices int `json:"devices"`
}
