package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

// subscriptionShare divides the resources that one server is asked to follow. A stateless server's each take one of
// its maxCalls.
var subscriptionShare = budget.Share{Each: 1024, All: 2048, Few: 16}

// subscribers knows which sessions follow which resources, so that one leaving does not silence the others and a
// restart loses none.
type subscribers struct {
	// turn is held while the server is told of a change, so that it hears them in the order they are recorded.
	turn chan struct{}
	// firstOf counts, by user, the resources that they were the first to follow. Only the holder of the turn uses it.
	firstOf map[string]int

	mu    sync.Mutex
	byURI map[string]*subscription
}

type subscription struct {
	first    string
	sessions map[string]bool
}

func newSubscribers() *subscribers {
	return &subscribers{turn: make(chan struct{}, 1), firstOf: map[string]int{}, byURI: map[string]*subscription{}}
}

func (s *subscribers) inTurn(ctx context.Context, change func() (Reply, error)) (Reply, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return change()
	case <-ctx.Done():
		return Reply{}, interrupted(ctx)
	}
}

func (s *subscribers) subscribe(ctx context.Context, c *conn, request Request) (Reply, error) {
	return s.inTurn(ctx, func() (Reply, error) {
		uri, user := mcpwire.GetString(request.Params, "uri"), request.Client.User
		// Only the holder of the turn writes, so it may read without the lock.
		followed := s.byURI[uri]
		if followed == nil && !subscriptionShare.Admits(s.firstOf[user], len(s.byURI)) {
			return refusal(mcpwire.CodeInvalidRequest, fmt.Sprintf(
				"you follow %d resources of this server, which is your share of the limit of %d for one user and %d for all: unsubscribe from some",
				s.firstOf[user], subscriptionShare.Each, subscriptionShare.All)), nil
		}
		reply, err := c.follow(ctx, request)
		if err != nil || reply.Error != nil {
			return reply, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if followed == nil {
			followed = &subscription{first: user, sessions: map[string]bool{}}
			s.byURI[uri] = followed
			s.firstOf[user]++
		}
		followed.sessions[request.Client.Session] = true
		return reply, nil
	})
}

func (s *subscribers) unsubscribe(ctx context.Context, c *conn, request Request) (Reply, error) {
	return s.inTurn(ctx, func() (Reply, error) {
		uri := mcpwire.GetString(request.Params, "uri")
		if followed := s.byURI[uri]; followed != nil {
			if delete(followed.sessions, request.Client.Session); len(followed.sessions) > 0 {
				return emptyReply(), nil
			}
			if s.firstOf[followed.first]--; s.firstOf[followed.first] == 0 {
				delete(s.firstOf, followed.first)
			}
		}
		s.mu.Lock()
		delete(s.byURI, uri)
		s.mu.Unlock()
		if c.greeting.Load().era == mcpwire.Legacy {
			return c.relay(ctx, request)
		}
		c.stopListening(uri)
		return emptyReply(), nil
	})
}

func (s *subscribers) renew(ctx context.Context, c *conn) {
	s.mu.Lock()
	uris := slices.Sorted(maps.Keys(s.byURI))
	s.mu.Unlock()
	for _, uri := range uris {
		params := mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(uri)})
		if _, err := c.follow(ctx, Request{Method: mcpwire.MethodSubscribe, Params: params, Client: ownClient}); err != nil {
			return
		}
	}
}

// follow subscribes to one resource, in the way of the server's era.
func (c *conn) follow(ctx context.Context, request Request) (Reply, error) {
	g := c.greeting.Load()
	if g.era == mcpwire.Legacy {
		return c.relay(ctx, request)
	}
	uri := mcpwire.GetString(request.Params, "uri")
	switch {
	case !g.offers("resources", "subscribe"):
		return refusal(mcpwire.CodeMethodNotFound, "the server has no resource subscriptions"), nil
	case uri == "":
		return refusal(mcpwire.CodeInvalidParams, `a subscription needs a "uri"`), nil
	}
	return c.listen(ctx, uri, mcpwire.Object(mcpwire.Member{Name: "resourceSubscriptions", Value: mcpwire.Array(mcpwire.Quote(uri))}))
}

// listenToLists asks a stateless server for the list changes that a legacy one sends unasked.
func (c *conn) listenToLists(ctx context.Context) {
	var filter []mcpwire.Member
	for _, list := range []string{"tools", "prompts", "resources"} {
		if c.greeting.Load().offers(list, "listChanged") {
			filter = append(filter, mcpwire.Member{Name: list + "ListChanged", Value: jsontext.Value("true")})
		}
	}
	if filter != nil {
		// A server that will not announce changes can still be called.
		_, _ = c.listen(ctx, "", mcpwire.Object(filter...))
	}
}

// listen keeps a subscription open under a key, and waits a while for the server to accept or refuse it.
func (c *conn) listen(ctx context.Context, key string, filter jsontext.Value) (Reply, error) {
	c.mu.Lock()
	if c.listens[key] != nil {
		c.mu.Unlock()
		return emptyReply(), nil
	}
	lifetime, cancel := context.WithCancel(c.ctx)
	c.listens[key] = cancel
	c.mu.Unlock()

	request := Request{Method: mcpwire.MethodListen, Client: ownClient, Params: mcpwire.Object(mcpwire.Member{Name: "notifications", Value: filter})}
	acknowledged, firstEnd := syncs.NewSignal(), make(chan outcome, 1)
	go func() {
		for pause := newBackoff(c.config.Backoff); ; {
			reply, err := c.exchange(lifetime, &call{Request: request, era: mcpwire.Stateless, acknowledged: acknowledged})
			select {
			case firstEnd <- outcome{reply, err}:
			default:
			}
			if reply.Error != nil || !pause.wait(lifetime) {
				return
			}
		}
	}()
	select {
	case o := <-firstEnd:
		if o.reply.Error != nil || (o.err != nil && key != "") {
			c.stopListening(key)
			return o.reply, o.err
		}
	case <-ctx.Done():
		c.stopListening(key)
		return Reply{}, interrupted(ctx)
	case <-acknowledged:
	case <-time.After(c.config.Patience):
	}
	return emptyReply(), nil
}

func (c *conn) stopListening(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.listens[key]; cancel != nil {
		cancel()
		delete(c.listens, key)
	}
}

func (c *conn) acknowledge(id int64) {
	if pending := c.find(id); pending != nil {
		pending.acknowledged.Raise()
	}
}

// backoff spaces the attempts to reopen a stream, further apart while they keep ending early.
type backoff struct {
	first     time.Duration
	failures  int
	attempted time.Time
}

func newBackoff(first time.Duration) *backoff { return &backoff{first, 0, time.Now()} }

// wait pauses, and reports whether ctx still lasts.
func (b *backoff) wait(ctx context.Context) bool {
	if time.Since(b.attempted) > maxBackoff {
		b.failures = 0
	}
	closedWithin(ctx.Done(), syncs.Backoff(b.first, maxBackoff, b.failures))
	b.failures, b.attempted = b.failures+1, time.Now()
	return ctx.Err() == nil
}
