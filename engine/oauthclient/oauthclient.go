// Package oauthclient gets and renews the tokens of MCP servers that use OAuth, for the gateway and the agent alike.
// Its callers own the browser and the storage.
//
// Its errors are *fault.Error, and hold no token, secret or code. Such an error from a Memory, a Keeper or Server.Secret
// is passed on, and so is any from Keeper.Load.
package oauthclient

import (
	"context"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/netguard"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// MaxRefresh bounds the time from Keeper.Lock to its unlock, so that a keeper knows how long its lease must last.
const MaxRefresh = 30 * time.Second

// Server is an MCP server that wants a token. It is not changed once it is in use.
type Server struct {
	// Name is the MCP's, for messages.
	Name string
	// Launch has the expanded URL and headers.
	Launch catalog.Launch
	OAuth  *catalog.OAuth
	// Secret reads client_secret anew at each use. It is nil if there is none.
	Secret func() (string, error)
	Memory Memory
	// Redactor, if set, knows the secrets in Launch. It keeps one in the URL's path from a browser and from a provider.
	Redactor *redact.Redactor

	guard netguard.Guard
}

// SendWith replaces the system's way to the server and its provider, as a device with its own authorities must.
func (s *Server) SendWith(guard netguard.Guard) { s.guard = guard }

// Memory keeps what outlasts one sign-in, for one MCP.
type Memory interface {
	// FirstIssuer returns the first that was ever found. It records found if there is none.
	FirstIssuer(ctx context.Context, found string) (string, error)
	// Registration returns nil if there is none.
	Registration(ctx context.Context, issuer, redirectURI string) (*Client, error)
	// Remember forgets the registration if client is nil.
	Remember(ctx context.Context, issuer, redirectURI string, client *Client) error
}

// Keeper holds one account's Grant.
type Keeper interface {
	// Load answers from memory, since it is on the path of every call.
	Load() (*Grant, error)
	// Lock waits until no other process may change the grant, and then reads it from storage. Its context may end
	// before unlock is called.
	Lock(ctx context.Context) (newest *Grant, unlock func(), err error)
	// Save is called between Lock and unlock, and again if it fails. An error with the code fault.AccountRequired means
	// that the account is gone or replaced, and the grant is dropped.
	Save(ctx context.Context, grant *Grant) error
	// Required returns the failure that tells the person to sign in again. Why is a clause, such as "your sign-in has ended".
	Required(why string) *fault.Error
	// Go runs work that must outlive its caller, and that the owner waits for when it stops. It reports false if the
	// owner is stopping.
	Go(task func()) bool
}
