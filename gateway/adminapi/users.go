package adminapi

import "time"

// The routes about people. They need the admin role.
const (
	ListUsers   Route[None, []User]              = "users/list"
	RevokeUser  Route[UserRef, UserRevocation]   = "users/revoke"
	BlockUser   Route[UserBlock, UserRevocation] = "users/block"
	UnblockUser Route[UserRef, UserRef]          = "users/unblock"
)

// UserRef names a user. In a filter, an empty name means all.
type UserRef struct {
	User string `json:"user,omitzero"`
}

// UserStatus says whether a user is shut out, and how.
type UserStatus string

// The statuses. A user has the first that applies.
const (
	// UserBlocked is refused until UnblockUser.
	UserBlocked UserStatus = "blocked"
	// UserDisabled is refused while the configuration says so.
	UserDisabled UserStatus = "disabled"
	// UserRevoked has had no credential since a revocation or a block, and may get one.
	UserRevoked UserStatus = "revoked"
	// UserPaused has not signed in within claims_max_age, and their keys wait for that.
	UserPaused UserStatus = "paused"
	UserActive UserStatus = "active"
)

// User is someone whom the gateway knows.
type User struct {
	User   string     `json:"user"`
	Groups []string   `json:"groups"`
	Status UserStatus `json:"status"`
	// Keys, Authorizations and Devices count those that have not ended.
	Keys           int `json:"keys"`
	Authorizations int `json:"authorizations"`
	Devices        int `json:"devices"`
	// Accounts counts those that are stored.
	Accounts int `json:"accounts,omitzero"`
	// LastUsed may be ten minutes behind a use on another gateway.
	LastUsed   time.Time `json:"last_used,omitzero"`
	SignedInAt time.Time `json:"signed_in_at,omitzero"`
	RevokedAt  time.Time `json:"revoked_at,omitzero"`
	Disabled   bool      `json:"disabled,omitzero"`
	Blocked    bool      `json:"blocked,omitzero"`
	BlockedAt  time.Time `json:"blocked_at,omitzero"`
	BlockedBy  string    `json:"blocked_by,omitzero"`
}

// UserBlock asks to shut a user out. Force takes a name that nothing knows.
type UserBlock struct {
	User  string `json:"user"`
	Force bool   `json:"force,omitzero"`
}

// UserRevocation counts what revoking or blocking a user ended.
type UserRevocation struct {
	Keys           int `json:"keys"`
	Devices        int `json:"devices"`
	Authorizations int `json:"authorizations"`
	Accounts       int `json:"accounts,omitzero"`
	// Unknown marks a name that nothing knew, and Suggestion is a known one that is like it.
	Unknown    bool   `json:"unknown,omitzero"`
	Suggestion string `json:"suggestion,omitzero"`
	// Warning says that the name was unknown, or that the person has a way back in.
	Warning string `json:"warning,omitzero"`
}
