// Package account holds the owner's sign-ins to HTTP servers: one for each MCP. The tokens are in the credential store. A
// file beside the consents says what they are for and how they stand, so that readiness never waits for a keyring.
package account

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/netguard"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// Store keeps the accounts of one state folder. Any number of processes may use it at once.
type Store struct {
	StateDir    string
	Credentials adapter.Credentials
	// Guard returns the way to providers.
	Guard func() netguard.Guard
}

func (s Store) dir() string { return filepath.Join(s.StateDir, "accounts") }

func (s Store) entry(mcp string) entry { return entry{s, statefile.Name(mcp)} }

// Server is a recipe with an oauth block, with its holes filled. It holds secrets.
type Server struct {
	MCP string
	// Owner is who signs in, and is empty for client credentials.
	Owner  string
	Launch catalog.Launch
	OAuth  *catalog.OAuth
	// ClientSecret may be empty. SecretID changes whenever the owner gives another.
	ClientSecret, SecretID string
	Hide                   *redact.Redactor
}

// terms is a digest of whose tokens they are, where they go, and what was asked of whom. It is part of the stored format.
func (s Server) terms() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{s.MCP, s.Owner, s.Launch.Destination(), s.OAuth.Terms()})))
}

func (s Store) client(server Server) *oauthclient.Server {
	client := &oauthclient.Server{Name: server.MCP, Launch: server.Launch, OAuth: server.OAuth, Redactor: server.Hide, Memory: memory{s.entry(server.MCP), server}}
	if server.ClientSecret != "" {
		client.Secret = func() (string, error) { return server.ClientSecret, nil }
	}
	client.SendWith(s.Guard())
	return client
}

// Need is what a server lacks.
type Need int

const (
	// Nothing is lacking.
	Nothing Need = iota
	// First is a sign-in, where there has been none for these terms.
	First
	// Again is a sign-in in place of one that is over.
	Again
	// More is a sign-in in place of one that some calls were refused with. Its token is still tried.
	More
)

// Standing is how an account stands. It holds no token.
type Standing struct {
	Need Need
	// Why explains a need.
	Why string
	// ID is new with each sign-in.
	ID string
	// Lapses is when a token runs out that cannot be renewed, or zero.
	Lapses time.Time
}

// Standing reads only a file.
func (s Store) Standing(server Server, now time.Time) (Standing, error) {
	r, err := s.entry(server.MCP).load()
	return r.SignIn.standing(server, now), err
}

func (in signIn) standing(server Server, now time.Time) Standing {
	standing := func(need Need, format string, args ...any) Standing {
		return Standing{need, fmt.Sprintf(format, args...), in.ID, in.Lapses}
	}
	switch {
	case in.ID == "":
		return Standing{Need: First, Why: "the device's owner has not signed in to " + server.MCP + " yet"}
	case in.Terms != server.terms():
		return Standing{Need: First, Why: "the address, the provider or the scopes of " + server.MCP + " have changed since the device's owner signed in"}
	case in.Ended:
		return standing(Again, "the sign-in to %s has ended", server.MCP)
	case !in.Lapses.IsZero() && !now.Before(in.Lapses):
		return standing(Again, "the sign-in to %s has expired", server.MCP)
	case in.Refused:
		return standing(More, "%s has refused the sign-in", server.MCP)
	case len(in.Wanted) > 0:
		return standing(More, "some calls to %s need more access (%s)", server.MCP, redact.Clip(strings.Join(in.Wanted, ", "), 300))
	}
	return standing(Nothing, "")
}

// memory implements oauthclient.Memory. It keeps no registration: a sign-in is rare and mostly has a new port, and each
// grant holds its own.
type memory struct {
	entry  entry
	server Server
}

func (memory) Registration(context.Context, string, string) (*oauthclient.Client, error) {
	return nil, nil
}

func (memory) Remember(context.Context, string, string, *oauthclient.Client) error { return nil }

// FirstIssuer holds for as long as the secret that it protects.
func (m memory) FirstIssuer(ctx context.Context, found string) (string, error) {
	if m.server.ClientSecret == "" {
		return found, nil
	}
	r, unlock, err := m.entry.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if r.FirstIssuer == "" || r.SecretID != m.server.SecretID {
		r.MCP, r.FirstIssuer, r.SecretID = m.server.MCP, found, m.server.SecretID
		err = m.entry.save(r)
	}
	return r.FirstIssuer, err
}
