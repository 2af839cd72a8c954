package proxy

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const (
	// maxSubscriptions bounds the resources that one session watches, and maxWatchedBytes those of all a user's sessions.
	maxSubscriptions = 1024
	maxWatchedBytes  = 16 << 20
)

type subscription struct{ mcp, uri string }

// size is about what a subscription costs to keep.
func (s subscription) size() int64 { return int64(len(s.uri)) + 128 }

// listener is a stream of notifications: a legacy session's GET, or a subscriptions/listen request.
type listener struct {
	*exchange
	// changes holds the list_changed notifications that it wants, and watched its resources. A legacy listener wants
	// all that its session does.
	changes []string
	watched []subscription
}

// hearing is what a session listens to. The session's lock guards it.
type hearing struct {
	listeners []*listener
	// subscriptions counts the listeners of each resource, and subscriber is the client that last made one.
	subscriptions map[subscription]int
	subscriber    *upstream.Client
	// shown holds the fingerprint of each list as the client last knew it.
	shown map[shownList]uint64
	// missed holds the list changes that a legacy client had no stream open for.
	missed []string
}

type shownList struct {
	endpoint string
	list     list
}

// Listen sends a legacy client what belongs to no request, until the client or the session ends. A new stream
// replaces the last, which may be dead without anyone knowing.
func (s *Session) Listen(ctx context.Context, caller Caller, stream Stream) {
	x := &exchange{Request: &Request{Caller: caller}, stream: stream, listening: true}
	ctx, err := s.begin(ctx, x)
	if err != nil {
		return
	}
	defer s.finish(x)
	s.hear(ctx, &listener{exchange: x}, nil)
}

// listen serves subscriptions/listen.
func (x *exchange) listen(ctx context.Context) (jsontext.Value, error) {
	filter := mcpwire.Get(x.Message.Params, "notifications")
	if filter.Kind() != '{' {
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, `subscriptions/listen needs "notifications", an object`)
	}
	l := &listener{exchange: x}
	var agreed []mcpwire.Member
	for _, changing := range lists[:templates] {
		if name := changing.member + "ListChanged"; string(mcpwire.Get(filter, name)) == "true" {
			l.changes, agreed = append(l.changes, changing.changed), append(agreed, mcpwire.Member{Name: name, Value: jsontext.Value("true")})
		}
	}
	defer func() {
		for _, watched := range l.watched {
			x.session.unsubscribe(watched)
		}
	}()
	wanted := slices.Collect(mcpwire.Elements(mcpwire.Get(filter, "resourceSubscriptions")))
	if len(wanted) > maxSubscriptions {
		return nil, tooManySubscriptions()
	}
	var uris []jsontext.Value
	for _, uri := range wanted {
		// Nothing may come before the acknowledgement.
		quiet := *x
		quiet.stream = noStream{}
		c := quiet.newCall(mcpwire.MethodSubscribe, uriParams(mcpwire.String(uri)))
		if reply, err := c.run(ctx); err == nil && reply.Error == nil {
			l.watched, uris = append(l.watched, subscription{c.mcp, c.name}), append(uris, uri)
		}
	}
	if uris != nil {
		agreed = append(agreed, mcpwire.Member{Name: "resourceSubscriptions", Value: mcpwire.Array(uris...)})
	}
	x.session.hear(ctx, l, mcpwire.Object(mcpwire.Member{Name: "notifications", Value: mcpwire.Object(agreed...)}))
	return l.tag(nil), nil
}

// hear keeps a listener until its request ends. The acknowledgement goes out once nothing after it can be missed.
func (s *Session) hear(ctx context.Context, l *listener, acknowledgement jsontext.Value) {
	p := s.proxy
	passes := p.passes.Load()
	now := p.fingerprints(s.identity.user, l.Endpoint)
	s.mu.Lock()
	if acknowledgement != nil {
		l.send(mcpwire.NotifyAcknowledged, acknowledgement)
	} else {
		for _, earlier := range s.listeners {
			earlier.cancel(nil)
		}
		for _, method := range s.missed {
			l.send(method, nil)
		}
		s.listeners, s.missed = nil, nil
	}
	s.listeners = append(s.listeners, l)
	s.compareLists(l.Endpoint, now)
	s.mu.Unlock()
	if p.passes.Load() != passes {
		p.lists.raise() // A change was announced in between, without this listener.
	}

	select {
	case <-ctx.Done():
	case <-p.draining.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = slices.DeleteFunc(s.listeners, func(other *listener) bool { return other == l })
}

func (l *listener) tag(params jsontext.Value) jsontext.Value {
	if !l.stateless() {
		return params
	}
	return mcpwire.EditMeta(params, mcpwire.Member{Name: mcpwire.MetaSubscriptionID, Value: l.Message.ID})
}

func (l *listener) send(method string, params jsontext.Value) {
	l.stream.Send(mcpwire.Message{Method: method, Params: l.tag(params)})
}

func (l *listener) covers(mcp string) bool { return l.Endpoint == "" || l.Endpoint == mcp }

// notify sends a legacy client a notification that belongs to no request.
func (s *Session) notify(method string, params jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		if !l.stateless() {
			l.send(method, params)
		}
	}
}

// listChanged passes on a server's own word that one of its lists has changed.
func (s *Session) listChanged(mcp, method string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announce(method, func(l *listener) bool { return l.covers(mcp) })
}

// announce sends list_changed to the listeners that match and want it. The caller holds the lock.
func (s *Session) announce(method string, matches func(*listener) bool) {
	if s.identity.kind == legacySession && len(s.listeners) == 0 && !slices.Contains(s.missed, method) {
		s.missed = append(s.missed, method)
	}
	for _, l := range s.listeners {
		if matches(l) && (!l.stateless() || slices.Contains(l.changes, method)) {
			l.send(method, nil)
		}
	}
}

func (s *Session) noteListed(endpoint string, l list, fingerprint uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Several clients can share a stateless session, and one's list tells the others nothing.
	if _, known := s.shown[shownList{endpoint, l}]; !known || len(s.listeners) == 0 {
		s.show(endpoint, l, fingerprint)
	}
}

func (s *Session) show(endpoint string, l list, fingerprint uint64) {
	if s.shown == nil {
		s.shown = map[shownList]uint64{}
	}
	s.shown[shownList{endpoint, l}] = fingerprint
}

// compareLists announces the lists that are not as the client last knew them. The caller holds the lock.
func (s *Session) compareLists(endpoint string, now [listCount]uint64) {
	var announced string
	for l := range listCount {
		before, known := s.shown[shownList{endpoint, l}]
		if s.show(endpoint, l, now[l]); known && before != now[l] && lists[l].changed != announced {
			announced = lists[l].changed
			s.announce(announced, func(l *listener) bool { return l.Endpoint == endpoint })
		}
	}
}

func (p *Proxy) fingerprints(user, endpoint string) (sums [listCount]uint64) {
	v := p.viewerOf(user)
	offerings := p.survey(p.ctx, v, v.mcpsOn(endpoint), probed)
	for l := range listCount {
		sums[l] = p.fingerprint(v, offerings, l)
	}
	return sums
}

// announceLists tells the clients whose lists have changed, and no others.
func (p *Proxy) announceLists() {
	p.passes.Add(1)
	type audience struct{ user, endpoint string }
	known := map[audience][listCount]uint64{}
	for _, s := range p.all() {
		s.mu.Lock()
		listeners := slices.Clone(s.listeners)
		s.mu.Unlock()
		for _, l := range listeners {
			who := audience{s.identity.user, l.Endpoint}
			if _, found := known[who]; !found {
				known[who] = p.fingerprints(who.user, who.endpoint)
			}
			s.mu.Lock()
			s.compareLists(who.endpoint, known[who])
			s.mu.Unlock()
		}
	}
}

// resourceUpdated tells those who watch the resource, or one that holds it, if policy still lets them see it.
func (s *Session) resourceUpdated(mcp string, params jsontext.Value) {
	uri := mcpwire.GetString(params, "uri")
	if len(uri) > upstream.MaxNameBytes || !s.proxy.viewerOf(s.identity.user).view.Visible(mcp, policy.Resource, uri) {
		return
	}
	holds := func(watched subscription) bool { return watched.mcp == mcp && within(uri, watched.uri) }
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		watched := l.watched
		if !l.stateless() {
			watched = slices.Collect(maps.Keys(s.subscriptions))
		}
		switch {
		case !slices.ContainsFunc(watched, holds):
		case l.Endpoint == "":
			l.send(mcpwire.NotifyResourceUpdated, uriRewriter{mcp: mcp}.object(params))
		default:
			l.send(mcpwire.NotifyResourceUpdated, params)
		}
	}
}

func within(uri, parent string) bool {
	rest, under := strings.CutPrefix(uri, parent)
	return under && (rest == "" || strings.HasSuffix(parent, "/") || strings.ContainsRune("/?#", rune(rest[0])))
}

func tooManySubscriptions() error {
	return fault.New(fault.RateLimited, "a session may watch %d resources: unsubscribe from some.", maxSubscriptions).With(fault.Details{Reason: "capacity"})
}

// subscribe notes a subscription that a server has accepted. A stateless session counts one for each listener.
func (s *Session) subscribe(watched subscription, client *upstream.Client) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscriptions == nil {
		s.subscriptions = map[subscription]int{}
	}
	switch {
	case s.ended != nil:
		return s.ended.fault()
	case s.subscriptions[watched] > 0:
	case len(s.subscriptions) >= maxSubscriptions:
		return tooManySubscriptions()
	case s.account.watched.Load() >= maxWatchedBytes:
		return fault.New(fault.RateLimited, "the URIs that your sessions watch have reached the limit of %d MiB: unsubscribe from some.", maxWatchedBytes>>20).
			With(fault.Details{Reason: "capacity"})
	default:
		s.account.watched.Add(watched.size())
	}
	if s.subscriber = client; s.subscriptions[watched] == 0 || s.identity.kind != legacySession {
		s.subscriptions[watched]++
	}
	return nil
}

// unsubscribe undoes subscribe, and tells the server when no one is left.
func (s *Session) unsubscribe(watched subscription) {
	s.mu.Lock()
	count, client := s.subscriptions[watched], s.subscriber
	if count > 1 {
		s.subscriptions[watched]--
	} else {
		delete(s.subscriptions, watched)
	}
	if count == 1 && s.ended == nil {
		s.account.watched.Add(-watched.size())
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.proxy.draining, s.proxy.Limits.List)
	defer cancel()
	for _, w := range s.proxy.pool.of(s) {
		if count == 1 && w.key.mcp == watched.mcp {
			w.sendURI(ctx, mcpwire.MethodUnsubscribe, watched.uri, client)
		}
	}
}

// unsubscribe serves resources/unsubscribe. Stopping needs no policy, and starts no server.
func (x *exchange) unsubscribe(ctx context.Context) (jsontext.Value, error) {
	c := x.newCall(x.Message.Method, x.Message.Params)
	if err := c.read(ctx); err != nil {
		return nil, err
	}
	x.session.unsubscribe(subscription{c.mcp, c.name})
	return emptyResult, nil
}

func (s *Session) subscribedTo(mcp string) (uris []string, client *upstream.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for watched := range s.subscriptions {
		if watched.mcp == mcp {
			uris = append(uris, watched.uri)
		}
	}
	return uris, s.subscriber
}

// noStream is the stream of a call that no client attends.
type noStream struct{}

func (noStream) Send(mcpwire.Message) bool { return false }
func (noStream) Gone() <-chan struct{}     { return nil }
