package account

import (
	"cmp"
	"context"
	"errors"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
)

// SignIn has the owner sign in, and keeps the tokens in place of any before. If it fails, those stay.
func (s Store) SignIn(ctx context.Context, server Server, browser Browser) (err error) {
	defer func() {
		if failure, ok := errors.AsType[*fault.Error](err); ok {
			err = errors.New(failure.Message) // Its code is for a caller.
		}
	}()
	e, client := s.entry(server.MCP), s.client(server)
	port, scopes, err := e.prepare(ctx, server)
	if err != nil {
		return err
	}
	back, err := listen(ctx, cmp.Or(browser.Port, port))
	if err != nil {
		return err
	}
	defer func() { back.close(err == nil) }()
	attempt, err := client.Begin(ctx, oauthclient.SignIn{RedirectURI: back.redirectURI, State: back.state, Scopes: scopes})
	if err != nil {
		return err
	}
	browser.Show(attempt.URL)
	answer, err := back.await(ctx, browser)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // Tokens that have been issued must be kept or revoked.
	grant, err := client.Finish(ctx, attempt, answer)
	if err != nil {
		return err
	}
	old, err := e.replace(ctx, server, grant, browser.Port)
	unkept := old
	if err != nil {
		unkept = stored{grant, server.OAuth, server.ClientSecret}
	}
	if !grant.SameClient(old.Grant) {
		s.revoke(ctx, server.MCP, unkept)
	}
	return err
}

// prepare returns the port that the owner last chose, and the scopes that calls have been refused for.
func (e entry) prepare(ctx context.Context, server Server) (port int, scopes []string, _ error) {
	r, unlock, err := e.lock(ctx)
	if err != nil {
		return 0, nil, err
	}
	defer unlock()
	held, err := e.read(r)
	if r.SignIn.Terms == server.terms() {
		scopes = held.Grant.StepUp()
	}
	return r.Port, scopes, err
}

// replace returns what was held before.
func (e entry) replace(ctx context.Context, server Server, grant *oauthclient.Grant, port int) (old stored, _ error) {
	r, unlock, err := e.lock(ctx)
	if err != nil {
		return old, err
	}
	defer unlock()
	old, _ = e.read(r) // It is only for revoking.
	r.MCP, r.Port = server.MCP, cmp.Or(port, r.Port)
	// The file comes first, so that no crash leaves tokens which no file leads to.
	if err := e.save(r); err != nil {
		return old, err
	}
	return old, e.write(r, server, grant)
}
