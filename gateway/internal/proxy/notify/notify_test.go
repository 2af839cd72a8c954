package notify_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/notify"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

const (
	allowAll  = "policy \"all\" {\n allow \"*\" {}\n}\n"
	allLists  = `"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true`
	tools     = mcpwire.NotifyToolsChanged
	resources = mcpwire.NotifyResourcesChanged
)

// client is a stream of notifications.
type client struct {
	t     *testing.T
	sent  chan mcpwire.Message
	ended chan struct{}
	close context.CancelCauseFunc
}

func (c *client) Send(message mcpwire.Message) bool {
	c.sent <- message
	return true
}

func (*client) Gone() <-chan struct{} { return nil }

// listen opens a stream in the session's era. Only a stateless one has a filter.
func listen(t *testing.T, s *pipeline.Session, e endpoint.Endpoint, filter string) *client {
	c := &client{t: t, sent: make(chan mcpwire.Message, 100), ended: make(chan struct{})}
	r := &session.Request{Caller: session.Caller{Endpoint: e}, Stream: c, Listening: true}
	if s.Kind != session.Legacy {
		r.Client, r.Message = &upstream.Client{Era: mcpwire.Stateless}, mcpwire.Message{ID: []byte("7"), Params: []byte(`{"notifications":{` + filter + `}}`)}
	}
	ctx := proxytest.Must(s.Begin(t.Context(), r))
	c.close = r.Cancel
	go func() {
		defer close(c.ended)
		defer s.Finish(r)
		if s.Kind == session.Legacy {
			s.Listeners.ListenLegacy(ctx, r)
			return
		}
		proxytest.Must(s.Listeners.Listen(ctx, r, func(uri string) (notify.Subscription, bool) {
			watched := notify.Subscription{MCP: "web", URI: uri}
			return watched, uri != "doc://refused" && s.Listeners.Subscribe(watched, nil) == nil
		}))
	}()
	if synctest.Wait(); s.Kind != session.Legacy {
		proxytest.Want(t, string((<-c.sent).Append(nil)), mcpwire.NotifyAcknowledged, mcpwire.MetaSubscriptionID+`":7`, "!refused")
	}
	return c
}

// want checks the methods, each with its URI if it has one, that have been sent since the last check.
func (c *client) want(want ...string) {
	c.t.Helper()
	synctest.Wait()
	var got []string
	for len(c.sent) > 0 {
		message := <-c.sent
		got = append(got, cmp.Or(mcpwire.GetString(message.Params, "uri"), message.Method))
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("got %q, want %q", got, want)
	}
}

// lists stands in for each user's fingerprints.
type lists map[string]notify.Fingerprints

func run(t *testing.T, test func(*testing.T, *proxytest.Gateway, lists)) {
	proxytest.Run(t, allowAll, func(t *testing.T, g *proxytest.Gateway) {
		shown := lists{}
		g.Hub.Fingerprints = func(user string, e endpoint.Endpoint) notify.Fingerprints { return shown[user+"/"+string(e)] }
		test(t, g, shown)
	})
}

func inBothEras(t *testing.T, test func(*testing.T, *proxytest.Gateway, lists, session.Kind)) {
	for _, kind := range []session.Kind{session.Legacy, session.Implied} {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(t *testing.T, g *proxytest.Gateway, shown lists) { test(t, g, shown, kind) })
		})
	}
}

func announce(g *proxytest.Gateway) {
	var all []*notify.Listeners
	for _, s := range g.Directory.All() {
		all = append(all, pipeline.Of(s).Listeners)
	}
	g.Hub.Announce(all)
}

// relay has a server tell a session something.
func relay(g *proxytest.Gateway, s *pipeline.Session, mcp string, shared bool, method, uri string) {
	filter := respond.Filter{Viewer: g.Router.View(s.User), MCP: mcp, Client: s.Client()}
	s.Listeners.Relay(filter.MCP, shared, method, fmt.Appendf(nil, `{"uri":%q}`, uri), func(r *session.Request) respond.Filter {
		filter.Endpoint = r.Endpoint
		return filter
	})
}

func TestOnlyThoseWhoseListHasChangedAreToldAndOnlyOnce(t *testing.T) {
	inBothEras(t, func(t *testing.T, g *proxytest.Gateway, shown lists, kind session.Kind) {
		alice, bob := listen(t, g.Open("alice", kind), endpoint.All, allLists), listen(t, g.Open("bob", kind), endpoint.All, allLists)
		elsewhere, promptsOnly := listen(t, g.Open("alice", kind), "web", allLists), listen(t, g.Open("alice", session.Named), endpoint.All, `"promptsListChanged":true`)
		shown["alice/"] = notify.Fingerprints{manifest.Tools: 1, manifest.Resources: 1, manifest.Templates: 1}
		announce(g)
		announce(g)
		alice.want(tools, resources)
		bob.want()
		elsewhere.want()
		promptsOnly.want()
	})
}

func TestAChangeBetweenAListAndAStreamIsNotMissed(t *testing.T) {
	inBothEras(t, func(t *testing.T, g *proxytest.Gateway, shown lists, kind session.Kind) {
		s := g.Open("alice", kind)
		s.Listeners.NoteListed(endpoint.All, manifest.Tools, 0)
		shown["alice/"] = notify.Fingerprints{manifest.Tools: 1, manifest.Prompts: 1}
		announce(g)
		c := listen(t, s, endpoint.All, allLists)
		c.want(tools)

		// The list may have gone to another client of the session.
		shown["alice/"] = notify.Fingerprints{manifest.Tools: 2, manifest.Prompts: 1}
		s.Listeners.NoteListed(endpoint.All, manifest.Tools, 2)
		announce(g)
		c.want(tools)
	})
}

func TestAnAnnouncementThatPassesAStreamAsItOpensIsRepeated(t *testing.T) {
	run(t, func(t *testing.T, g *proxytest.Gateway, _ lists) {
		g.Hub.Fingerprints = func(string, endpoint.Endpoint) (none notify.Fingerprints) {
			announce(g)
			return none
		}
		if listen(t, g.Open("alice", session.Legacy), endpoint.All, ""); len(g.Hub.Changed) == 0 {
			t.Error("no other was asked for")
		}
	})
}

func TestANewLegacyStreamGetsWhatWasMissedAndReplacesTheLast(t *testing.T) {
	run(t, func(t *testing.T, g *proxytest.Gateway, _ lists) {
		s := g.Open("alice", session.Legacy)
		relay(g, s, "web", false, tools, "")
		relay(g, s, "web", false, tools, "")
		first := listen(t, s, endpoint.All, "")
		first.want(tools)
		second := listen(t, s, endpoint.All, "")
		<-first.ended
		relay(g, s, "web", false, resources, "")
		first.want()
		second.want(resources)
	})
}

func TestALegacyStreamThatOpensSlowlyDoesNotReplaceALaterOne(t *testing.T) {
	run(t, func(t *testing.T, g *proxytest.Gateway, _ lists) {
		delays := make(chan time.Duration, 2)
		delays <- time.Minute
		delays <- 0
		g.Hub.Fingerprints = func(string, endpoint.Endpoint) (none notify.Fingerprints) {
			time.Sleep(<-delays)
			return none
		}
		s := g.Open("alice", session.Legacy)
		first := listen(t, s, endpoint.All, "")
		time.Sleep(time.Second)
		second := listen(t, s, endpoint.All, "")
		time.Sleep(time.Minute)
		relay(g, s, "web", false, resources, "")
		second.want(resources)
		first.want()
		<-first.ended
	})
}

func TestWhatAServerSaysReachesOnlyThoseWhomItIsFor(t *testing.T) {
	inBothEras(t, func(t *testing.T, g *proxytest.Gateway, _ lists, kind session.Kind) {
		s := g.Open("alice", kind)
		c := listen(t, s, "web", allLists)
		relay(g, s, "other", false, tools, "")
		relay(g, s, "web", true, mcpwire.NotifyMessage, "")
		c.want()
		relay(g, s, "web", true, tools, "")
		c.want(tools)
		if relay(g, s, "web", false, mcpwire.NotifyMessage, ""); kind == session.Legacy {
			c.want(mcpwire.NotifyMessage)
		}
		c.want()
	})
}

func TestAnUpdateReachesThoseWhoWatchTheResourceWhilePolicyShowsIt(t *testing.T) {
	inBothEras(t, func(t *testing.T, g *proxytest.Gateway, _ lists, kind session.Kind) {
		s := g.Open("alice", kind)
		proxytest.Must(0, s.Listeners.Subscribe(notify.Subscription{MCP: "web", URI: "doc://a"}, nil))
		c := listen(t, s, endpoint.All, `"resourceSubscriptions":["doc://a","doc://refused"]`)
		for _, uri := range []string{"doc://a", "doc://a/part", "doc://ab", "doc://refused"} {
			relay(g, s, "web", true, mcpwire.NotifyResourceUpdated, uri)
		}
		c.want("fentaris://web/doc://a", "fentaris://web/doc://a/part")

		g.Apply(allowAll + "mcp \"other\" {\n http { url = \"https://other.example\" }\n}\npolicy \"but\" {\n deny \"web\" { resources = [\"doc://a\"] }\n}")
		relay(g, s, "web", true, mcpwire.NotifyResourceUpdated, "doc://a")
		relay(g, s, "other", true, mcpwire.NotifyResourceUpdated, "doc://a")
		c.want()
	})
}

func TestAServerIsToldWhenTheLastListenerOfAResourceLeaves(t *testing.T) {
	run(t, func(t *testing.T, g *proxytest.Gateway, _ lists) {
		s, box := g.Open("alice", session.Implied), g.Enrol("box")
		proxytest.Must(s.Workloads.Acquire(proxytest.Must(g.Router.Devices.Route(g.Router.View("alice"), "web", "builders", "box")))).Release()
		const filter = `"resourceSubscriptions":["doc://a"]`
		for told, c := range []*client{listen(t, s, endpoint.All, filter), listen(t, s, "web", filter)} {
			c.close(nil)
			if <-c.ended; len(box.Got[mcpwire.MethodUnsubscribe]) != told || (s.Watched().Load() == 0) != (told == 1) {
				t.Errorf("the server got %q, and %d bytes are watched", box.Got[mcpwire.MethodUnsubscribe], s.Watched().Load())
			}
		}
	})
}

func TestSubscriptionsAreBoundedForASessionAndForItsUser(t *testing.T) {
	run(t, func(t *testing.T, g *proxytest.Gateway, _ lists) {
		first, second := g.Open("alice", session.Legacy), g.Open("alice", session.Legacy)
		long := strings.Repeat("a", 16<<10-128) // With its overhead, each takes 16 KiB.
		for i := range 1024 {
			proxytest.Must(0, first.Listeners.Subscribe(notify.Subscription{URI: long, MCP: fmt.Sprint(i)}, nil))
		}
		one := notify.Subscription{MCP: "web", URI: "doc://a"}
		proxytest.Want(t, first.Listeners.Subscribe(one, nil), "may watch 1024 resources")
		proxytest.Want(t, second.Listeners.Subscribe(one, nil), "the limit of 16 MiB")
		first.End(session.Closed)
		proxytest.Want(t, first.Listeners.Subscribe(one, nil), "closed the session")

		// A legacy client that subscribes twice unsubscribes once.
		for range 2 {
			proxytest.Must(0, second.Listeners.Subscribe(one, nil))
		}
		second.Listeners.Unsubscribe(one)
		first.Listeners.Unsubscribe(notify.Subscription{URI: long, MCP: "0"})
		if left := second.Watched().Load(); left != 0 {
			t.Errorf("%d bytes are still counted", left)
		}
	})
}
