// Package auth decides who is asking: it keeps API keys and authorizations, and stores what identity providers say of
// each user.
package auth

import (
	"cmp"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Method is how a principal was authenticated.
type Method string

// The ways to be authenticated.
const (
	ByKey       Method = "key"
	ByOIDC      Method = "oidc"
	ByOperator  Method = "operator"
	ByAnonymous Method = "anonymous"
	// ByAuthorization is with a token that the gateway has issued.
	ByAuthorization Method = "authorization"
)

// Principal is an authenticated caller. It holds nothing secret, and may be stored.
type Principal struct {
	User   string       `json:"user"`
	Role   catalog.Role `json:"role,omitzero"`
	Method Method       `json:"method"`
	// Credential names the key or the OIDC client, never the token: "key:ID", "oidc:CLIENT", "authorization:ID", "operator"
	// or "anonymous".
	Credential string `json:"credential"`
	// BasisCredential is that of the sign-in which an authorization rests on.
	BasisCredential string `json:"basis,omitzero"`
	// Issued is when the credential was made. Revoking a user ends all that were made before.
	Issued time.Time `json:"issued,omitzero"`
	// Expires is when the token or key that was presented ends, and zero if it never does. No stream may outlast it.
	// A session may, since its client can come back with a new token.
	Expires time.Time `json:"expires,omitzero"`
	// Issuer is the name of the oidc block that accepted the token.
	Issuer string `json:"issuer,omitzero"`
	// IssuerURL is what that block named then. Principals that an earlier release stored have none.
	IssuerURL string `json:"issuer_url,omitzero"`
	// Actor is the administrator who acts as User, if one does.
	Actor string `json:"actor,omitzero"`
	// Audience is all that the credential is good for.
	Audience Audience `json:"audience,omitzero"`
	// Client is the id of the client that a token was issued to. A key has none.
	Client string `json:"client,omitzero"`
}

// IsAdmin reports whether the principal may do everything.
func (p Principal) IsAdmin() bool { return p.Role == catalog.RoleAdmin }

// ActsAsUser reports whether the principal may use MCP and manage its user's own devices. A plan key may not.
func (p Principal) ActsAsUser() bool {
	byKey := p.Method == ByKey || strings.HasPrefix(p.BasisCredential, keyCredential)
	return !byKey || p.Role != catalog.RolePlan
}

// Decider returns the credential on which the principal's lasting decisions rest: they outlive a `fentaris logout`.
func (p Principal) Decider() string { return cmp.Or(p.BasisCredential, p.Credential) }
