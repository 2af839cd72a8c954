// Package clients is what the authorisation server knows of OAuth clients: who they are, where a browser may be sent
// for them, and how they prove themselves. A client is declared in the catalog, registers itself (RFC 7591), or is
// described by a metadata document at the address that is its id.
package clients

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are what a Registry needs.
type Options struct {
	DB       *records.DB
	Catalog  *live.Catalog
	Observer *observe.Observer
	// Secret reads a declared secret.
	Secret func(*catalog.Catalog, string) (string, error)
	// Origin is the gateway's public origin, which is the issuer.
	Origin func() string
}

// Kind is how the gateway comes to know a client.
type Kind string

// The kinds of client. Only the names of the first two are not the client's own word.
const (
	Declared   Kind = "declared"
	Login      Kind = "login"
	Registered Kind = "registered"
	Documented Kind = "documented"
)

// Client is an application that asks for tokens.
type Client struct {
	ID string
	// Name is one line of plain text, and never empty.
	Name string
	Kind Kind

	profile
	// secretName is a declared client's secret in the catalog. secretHash is a registered client's.
	secretName string
	secretHash []byte
}

// Registry finds and authenticates clients. It is safe for concurrent use.
type Registry struct {
	options       Options
	registrations *registrations
	fetcher       *fetcher
	documents     *remote[profile]
	keySets       *remote[[]jose.JSONWebKey]
	lastDocuments *records.Table[lastDocument]
	guesses       *guesses
	assertions    *throttle
	// complaints bounds the warnings that strangers can cause.
	complaints *rate.Limiter
}

// New returns a Registry. It does no I/O and starts nothing.
func New(options Options) *Registry {
	g := &Registry{
		options: options, registrations: newRegistrations(options.DB), guesses: newGuesses(),
		lastDocuments: records.NewTable[lastDocument](options.DB, "oauth_client_document"),
		assertions:    newThrottle(assertionRate, assertionBurst),
		complaints:    rate.NewLimiter(1, 20),
	}
	g.fetcher = newFetcher(options.Observer, func() []string { return g.server().PrivateMetadataHosts })
	g.documents = newRemote(g.fetcher, "metadata document", maxDocumentBytes, parseDocument)
	g.keySets = newRemote(g.fetcher, "key set", maxKeySetBytes, func(_ string, body []byte) ([]jose.JSONWebKey, error) { return parseKeySet(body) })
	return g
}

// Find returns the client that a request to the authorization endpoint names.
func (g *Registry) Find(r *http.Request, id string) (Client, error) {
	return g.find(r, id, forPerson)
}

// purpose is why a client is looked up.
type purpose int

const (
	// forPerson is for someone who is about to let the client in.
	forPerson purpose = iota
	// forToken is for a client that says it has been let in.
	forToken
)

func (g *Registry) find(r *http.Request, id string, why purpose) (Client, error) {
	declared := g.server().Clients[id]
	switch {
	case id == "":
		return Client{}, invalidClient("The request has no client_id.")
	case id == catalog.LoginClient:
		return Client{ID: id, Name: "Fentaris command line", Kind: Login, profile: profile{RedirectURIs: []string{"http://127.0.0.1/callback"}}}, nil
	case declared != nil:
		return Client{
			ID: id, Name: cmp.Or(declared.Name, id), Kind: Declared,
			profile: profile{RedirectURIs: declared.RedirectURIs}, secretName: declared.Secret,
		}, nil
	case strings.HasPrefix(id, registeredPrefix):
		return g.findRegistered(r, id, why)
	case strings.Contains(id, "://") && g.server().NoMetadataDocuments:
		return Client{}, invalidClient("This gateway fetches no metadata documents. Clear the server's authentication in the client, so that it registers itself.")
	case strings.Contains(id, "://"):
		return g.findDocumented(r, id, why)
	}
	return Client{}, invalidClient("This gateway knows no client with that client_id. Check it against the client blocks of oauth_server, " +
		"or leave it out of the client's settings so that the client registers itself.")
}

func (g *Registry) findRegistered(r *http.Request, id string, why purpose) (Client, error) {
	row, err := g.registrations.find(r.Context(), id)
	if errors.Is(err, records.ErrNotFound) {
		return Client{}, errUnregistered
	}
	if err != nil {
		return Client{}, err
	}
	if why == forPerson {
		g.registrations.hold(r.Context(), row, g.sender(r))
	}
	client := row.Value.client(id, Registered)
	client.secretHash = row.Value.SecretHash
	return client, nil
}

// Keep notes that a person has let a client in until some time. A registration then lasts well past that time, and a
// metadata document is remembered for when its host cannot be reached.
func (g *Registry) Keep(ctx context.Context, id string, until time.Time) error {
	switch {
	case g.server().Clients[id] != nil:
		return nil
	case strings.HasPrefix(id, registeredPrefix):
		return g.registrations.keep(ctx, id, until)
	}
	return g.keepDocument(ctx, id, until)
}

// server returns the settings in force. A reload may turn them off in the middle of a request, which then finds no
// redirect allowed.
func (g *Registry) server() *catalog.OAuthServer {
	if server := g.options.Catalog.Current().Catalog.OAuthServer; server != nil {
		return server
	}
	return &catalog.OAuthServer{LimitRedirects: true}
}

func (g *Registry) sender(r *http.Request) netip.Addr {
	return peer.Address(r, g.options.Catalog.Current().Catalog.Gateway.TrustedProxies)
}
