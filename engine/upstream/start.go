package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// start greets the server in the client's era first. A process may not survive a greeting that it does not know, so each
// further one goes to a fresh process.
func (s *server) start(client *Client) (*conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.config.StartTimeout)
	defer cancel()
	var c *conn
	var last *failure
	var err error
	if client.Era == mcpwire.Stateless {
		c, last, err = s.try(ctx, client, (*conn).greetStatelessFirst)
	}
	if err == nil && (c == nil || last != nil && !last.isFinal()) {
		c, last, err = s.try(ctx, client, (*conn).greetLegacyFirst)
	}
	// A process that has read its greeting, and did not take it, may take a plainer one.
	for _, skipped := range []int{1, maxOffers} {
		if err != nil || last == nil || !c.read || len(offersOf(s.config.declare(client))) == 1 {
			break
		}
		var again *failure
		if c, again, err = s.try(ctx, client, greetPlainly(skipped)); again == nil {
			last = nil
		}
	}
	switch {
	case err == nil && last == nil:
		return c, nil
	case s.ctx.Err() != nil:
		return nil, stopped()
	case ctx.Err() != nil:
		return nil, &failure{reason: reasonStart, text: fmt.Sprintf("did not start within %s", s.config.StartTimeout), final: true}
	case err != nil:
		return nil, err
	}
	failed := last.atStart()
	if last.reason == reasonExited {
		failed.next = cmp.Or(c.launch.StartAdvice, failed.next)
	}
	return nil, failed
}

// try launches a conn and greets it. The failure is the greeting's, after which nothing is left of the conn, and the
// error that of the launch.
func (s *server) try(ctx context.Context, client *Client, greet greeter) (*conn, *failure, error) {
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	c, ended, err := s.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	if c.launch.Transport == catalog.TransportSSE {
		greet = (*conn).initialize // The transport is older than the other era.
	}
	g, err := greet(c, ctx, client)
	if err == nil {
		if err = s.establish(ctx, c, g); err == nil {
			return c, nil, nil
		}
	}
	c.fail(asFailure(err))
	<-ended
	return c, asFailure(err), nil
}

// dial launches a conn. The channel is closed once the conn has failed and nothing is left of it.
func (s *server) dial(ctx context.Context) (*conn, <-chan struct{}, error) {
	launch, err := s.config.Launch(ctx)
	if _, refused := errors.AsType[*fault.Error](err); refused {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, s.config.notStarted(err)
	}
	if launch.Done == nil {
		launch.Done = func() {}
	}
	c := newConn(&s.config, launch)
	c.opensAnother = s.opensAnother
	switch {
	case launch.URL == "":
		err = startStdio(c)
	case launch.Transport == catalog.TransportSSE:
		err = startSSE(ctx, c)
	default:
		err = startHTTP(c)
	}
	if err != nil {
		c.cancel(err)
		launch.Done()
		return nil, nil, s.config.notStarted(err)
	}
	ended := make(chan struct{})
	s.work.Go(func() {
		defer close(ended)
		select {
		case <-s.ctx.Done():
		case <-c.ctx.Done():
		}
		c.fail(stopped())
		c.read = c.transport.heard()
		c.transport.close()
		c.output.flush()
		launch.Done()
		// A server that has ended a session may have been replaced by one with other lists.
		if s.config.Probe && s.config.Session != nil && c.cause().reason == reasonSessionLost && c.answered.Load() {
			s.config.Session.Notify(mcpwire.NotifyToolsChanged, nil)
		}
	})
	return c, ended, nil
}

// establish ends the handshake, and renews the subscriptions of the server's last life.
func (s *server) establish(ctx context.Context, c *conn, g *greeting) error {
	c.greeting.Store(g)
	if g.era == mcpwire.Legacy {
		if err := c.post(mcpwire.Message{Method: mcpwire.NotifyInitialized}); err != nil {
			return err
		}
	} else if s.config.Session != nil {
		c.listenToLists(ctx)
	}
	c.transport.established()
	s.subscribers.renew(ctx, c)
	return nil
}
