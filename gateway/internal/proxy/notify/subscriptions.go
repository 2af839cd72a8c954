package notify

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

const (
	// maxSubscriptions bounds the resources that one session watches, and maxWatchedBytes those of all a user's sessions.
	maxSubscriptions = 1024
	maxWatchedBytes  = 16 << 20
)

// Subscription is a resource, under its server's own URI.
type Subscription struct{ MCP, URI string }

// size is about what a subscription costs to keep.
func (s Subscription) size() int64 { return int64(len(s.URI)) + 128 }

// within reports whether s is the parent or lies in it.
func (s Subscription) within(parent Subscription) bool {
	rest, under := strings.CutPrefix(s.URI, parent.URI)
	return s.MCP == parent.MCP && under && (rest == "" || strings.HasSuffix(parent.URI, "/") || strings.ContainsRune("/?#", rune(rest[0])))
}

func (n *Listeners) watches(l *listener, resource Subscription) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	watched := l.watched
	if !l.Stateless() {
		watched = slices.Collect(maps.Keys(n.subscriptions))
	}
	return slices.ContainsFunc(watched, resource.within)
}

func tooManySubscriptions() error {
	return fault.New(fault.RateLimited, "a session may watch %d resources: unsubscribe from some.", maxSubscriptions).With(fault.Details{Reason: "capacity"})
}

// Subscribe notes a subscription that a server has accepted. A stateless session counts one for each listener.
func (n *Listeners) Subscribe(watched Subscription, client *upstream.Client) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.closed != nil:
		return n.closed.Fault()
	case n.subscriptions[watched] > 0:
	case len(n.subscriptions) >= maxSubscriptions:
		return tooManySubscriptions()
	case n.session.Watched().Load() >= maxWatchedBytes:
		return fault.New(fault.RateLimited, "the URIs that your sessions watch have reached the limit of %d MiB: unsubscribe from some.", maxWatchedBytes>>20).
			With(fault.Details{Reason: "capacity"})
	default:
		n.session.Watched().Add(watched.size())
	}
	if n.subscriber = client; n.subscriptions[watched] == 0 || n.session.Kind != session.Legacy {
		n.subscriptions[watched]++
	}
	return nil
}

// Unsubscribe undoes Subscribe, and tells the server when no one is left.
func (n *Listeners) Unsubscribe(watched Subscription) {
	n.mu.Lock()
	count, client := n.subscriptions[watched], n.subscriber
	if count > 1 {
		n.subscriptions[watched]--
	} else {
		delete(n.subscriptions, watched)
	}
	if count == 1 && n.closed == nil {
		n.session.Watched().Add(-watched.size())
	}
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(n.hub.Stopping, n.hub.UnsubscribeWait)
	defer cancel()
	for _, w := range n.workloads.All() {
		if count == 1 && w.MCP == watched.MCP {
			w.SendURI(ctx, mcpwire.MethodUnsubscribe, watched.URI, client)
		}
	}
}

// Subscriptions returns the resources that the session watches on an MCP, and the client that asked last.
func (n *Listeners) Subscriptions(mcp string) (uris []string, client *upstream.Client) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for watched := range n.subscriptions {
		if watched.MCP == mcp {
			uris = append(uris, watched.URI)
		}
	}
	return uris, n.subscriber
}

// Close gives the user back the room that the subscriptions took, and takes no more.
func (n *Listeners) Close(why *session.CloseReason) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = why
	for watched := range n.subscriptions {
		n.session.Watched().Add(-watched.size())
	}
}
