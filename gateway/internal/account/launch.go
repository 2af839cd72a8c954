package account

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
)

// connection is one Generation of an account. A server is started for one, and never gets another's tokens.
type connection struct {
	ID
	generation int64
}

// Launch fills a recipe, with the person's own values if it takes any, and gives an HTTP server its tokens.
func (s *Service) Launch(ctx context.Context, filler *cloudvalues.Filler, generation int64) (launch catalog.Launch, tokens upstream.TokenSource, err error) {
	mcp, c := filler.Catalog.MCPs[filler.MCP], connection{ID{filler.User, filler.MCP}, generation}
	if mcp.NeedsAccount() {
		launch, err = s.fill(ctx, filler, c)
	} else {
		launch, err = filler.Launch()
	}
	var shared machine
	switch {
	case err != nil:
		return catalog.Launch{}, nil, err
	case mcp.Recipe.SignsIn():
		return launch, s.keeperOf(c, filler.Catalog, filled{launch, filler.Secrets}).source, nil
	case mcp.Recipe.OAuth() != nil:
		shared = s.machineOf(filler.Catalog, filler.MCP)
	}
	if mcp.NeedsAccount() && launch.URL != "" {
		return launch, ownValues{s, c, shared}, nil
	}
	return launch, shared.source, nil
}

// fill hands out an account only for the catalog's own terms, and the address that it was connected at.
func (s *Service) fill(ctx context.Context, filler *cloudvalues.Filler, c connection) (catalog.Launch, error) {
	r, terms := s.current(c), filler.Catalog.AccountTerms(c.MCP)
	if r == nil || r.Terms.Address != terms.Address || terms.SignIn != "" && r.Terms != terms {
		return catalog.Launch{}, s.superseded(c.ID)
	}
	held, err := r.decrypt(s.Keys)
	if err != nil {
		return catalog.Launch{}, s.failure(c.ID, keyLost)
	}
	filler.Values = stillAsked(filler.Catalog.MCPs[c.MCP], held.Values)
	launch, err := filler.Launch()
	switch {
	case err != nil:
	case destination(launch) != held.Destination:
		s.mark(ctx, c, true)
		err = s.failure(c.ID, moved)
	case held.Grant != nil && !held.Grant.Refused: // It may have moved back.
		s.mark(ctx, c, false)
	}
	return launch, err
}

// stillAsked leaves out the values of fields that people no longer fill.
func stillAsked(mcp *catalog.MCP, values map[string]string) map[string]string {
	asked := map[string]string{}
	maps.Copy(asked, values)
	maps.DeleteFunc(asked, func(name, _ string) bool { return !slices.Contains(mcp.UserValues, name) })
	return asked
}

// current is nil once a connection has been ended or replaced.
func (s *Service) current(c connection) *record {
	if r, found := s.accounts.Lookup(c.key()); found && r.Generation == c.generation {
		return &r
	}
	return nil
}

// superseded is the failure of a call whose connection is no longer the person's.
func (s *Service) superseded(id ID) error {
	if _, err := s.Generation(s.Current(), id); err != nil {
		return err
	}
	return fault.New(fault.UpstreamUnavailable, "your account at %s has just changed, so the call was not sent: call again.", id.MCP).
		With(fault.Details{MCP: id.MCP, Reason: "restarted"})
}

// filled is a launch, and the secrets that are in it.
type filled struct {
	catalog.Launch
	secrets []string
}

// server describes an MCP to the OAuth client.
func (s *Service) server(cat *catalog.Catalog, mcp string, launch filled) *oauthclient.Server {
	oauth, terms := cat.MCPs[mcp].Recipe.OAuth(), cat.AccountTerms(mcp)
	server := &oauthclient.Server{
		Name: mcp, Launch: launch.Launch, OAuth: oauth, Memory: memory{s, mcp, oauth.ClientID}, Redactor: redact.New(redact.Pieces(launch.secrets...)...),
	}
	if oauth.ClientSecret == nil {
		return server
	}
	server.Secret = func() (string, error) {
		// An operator may move the secret while a server runs. That of another client or provider is not this one's.
		newest := cat
		if now := s.Current(); now.AccountTerms[mcp] == terms {
			newest = now.Catalog
		}
		filler := cloudvalues.Filler{Catalog: newest, MCP: mcp, Secret: s.Secret}
		return newest.MCPs[mcp].Recipe.OAuth().ClientSecret.Expand(filler.Resolve)
	}
	return server
}

// anonymously fills a recipe for the requests that come before a sign-in: without the headers that are someone's own.
func (s *Service) anonymously(cat *catalog.Catalog, name string) (filled, error) {
	mcp, filler := cat.MCPs[name], cloudvalues.Filler{Catalog: cat, MCP: name, Secret: s.Secret}
	if mcp.Recipe.HTTP == nil {
		return filled{}, nil
	}
	plain := *mcp.Recipe.HTTP
	plain.Headers = maps.Clone(plain.Headers)
	maps.DeleteFunc(plain.Headers, func(_ string, value catalog.Template) bool {
		return slices.ContainsFunc(value, func(part catalog.Part) bool { return part.User != "" || slices.Contains(mcp.UserValues, part.Setup) })
	})
	launch, err := catalog.Recipe{HTTP: &plain}.Expand(filler.Resolve)
	return filled{launch, filler.Secrets}, err
}

// machine is the one account for all of an MCP that uses client credentials. Each gateway gets its own token, which
// is never stored.
type machine struct {
	// of is all that the token depends on.
	of     string
	source upstream.TokenSource
	// doubts bounds how often people whose values were refused can have the token replaced.
	doubts *rate.Limiter
}

func (s *Service) machineOf(cat *catalog.Catalog, mcp string) machine {
	launch, _ := s.anonymously(cat, mcp) // The whole recipe has just been filled.
	recipe := cat.MCPs[mcp].Recipe
	of := fmt.Sprintf("%s %s %q %q", recipe.Digest(), launch.URL, cat.MCPs[mcp].CloudValues, cat.Secrets)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machines[mcp].of != of {
		maps.DeleteFunc(s.machines, func(other string, _ machine) bool { return cat.MCPs[other] == nil })
		s.machines[mcp] = machine{of, s.server(cat, mcp, launch).ClientCredentials(), rate.NewLimiter(rate.Every(30*time.Second), 1)}
	}
	return s.machines[mcp]
}
