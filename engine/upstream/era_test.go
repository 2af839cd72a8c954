package upstream

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func TestTheEraIsFoundHoweverTheServerMeetsTheWrongOne(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		quirks string
		client *Client
		era    mcpwire.Era
		starts int32
	}{
		{"odd-error", statelessClient, mcpwire.Legacy, 1},
		{"agreeable", statelessClient, mcpwire.Legacy, 1},
		{"silent", statelessClient, mcpwire.Legacy, 1},
		{"exits", statelessClient, mcpwire.Legacy, 2},
		{"exits", legacyClient, mcpwire.Legacy, 1},
		{"stateless slow", statelessClient, mcpwire.Stateless, 1},
		{"stateless", legacyClient, mcpwire.Stateless, 1},
	} {
		t.Run(c.quirks+"/"+c.client.Era.String(), func(t *testing.T) {
			t.Parallel()
			s := open(t, fakeLaunch(strings.Fields(c.quirks)...), Config{Patience: 300 * time.Millisecond})
			request := toolCall(c.client, nil, "echo", "1")
			request.Params = mcpwire.EditMeta(request.Params,
				mcpwire.Member{Name: mcpwire.MetaVersion, Value: statelessVersion}, mcpwire.Member{Name: "trace", Value: emptyObject})
			meta := mcpwire.Get(s.must(request), mcpwire.Meta)
			if stateless := c.era == mcpwire.Stateless; (mcpwire.Get(meta, mcpwire.MetaVersion) != nil) != stateless ||
				(mcpwire.Get(meta, mcpwire.MetaCapabilities, "elicitation") != nil) != stateless || mcpwire.Get(meta, "trace") == nil {
				t.Errorf("a %s server was sent the _meta %s", c.era, meta)
			}
			s.wantStarts(c.starts)
		})
	}
}

func TestAQuestionReachesTheCallerInEveryPairing(t *testing.T) {
	t.Parallel()
	for _, quirk := range []string{"legacy", "stateless"} {
		for _, client := range []*Client{legacyClient, statelessClient} {
			peer, session := &recorder{}, &recorder{}
			s := open(t, fakeLaunch(quirk), Config{Session: session})
			result := s.must(toolCall(client, peer, "ask", "0"))
			if quirk == "stateless" && client == statelessClient {
				if !needsInput(Reply{Result: result}) || peer.String() != "" {
					t.Errorf("input_required should pass through: %s, %s", result, peer)
				}
			} else if string(result) != accepted || !strings.Contains(peer.String(), `elicitation/create {"message":"Name?"}`) || session.String() != "" {
				t.Errorf("%s client, %s server: result %s, caller %q, session %q", client.Era, quirk, result, peer, session)
			}
		}
	}
}

func TestAQuestionIsRefusedAtOnceIfTheCallerCannotAnswer(t *testing.T) {
	t.Parallel()
	for _, quirk := range []string{"legacy", "stateless"} {
		peer := &recorder{}
		reply, err := open(t, fakeLaunch(quirk), Config{}).Call(t.Context(), toolCall(&Client{}, peer, "ask", "0"))
		said := mcpwire.GetString(reply.Result, "refused")
		if reply.Error != nil {
			said = reply.Error.Message
		}
		if err != nil || !strings.Contains(said, "does not support elicitation") || strings.Contains(peer.String(), "elicitation") {
			t.Errorf("%s: %q, error %v, caller %q", quirk, said, err, peer)
		}
	}
}

// leaver gives up its call when it is asked something.
type leaver struct {
	recorder
	leave context.CancelFunc
}

func (l *leaver) Ask(context.Context, string, jsontext.Value) (Reply, error) {
	l.leave()
	return Reply{}, context.Canceled
}

func TestACancellationReachesTheServerBeforeItsQuestionIsRefused(t *testing.T) {
	t.Parallel()
	s := open(t, fakeLaunch("legacy"), Config{})
	ctx, cancel := context.WithCancel(t.Context())
	_, _ = s.Call(ctx, toolCall(legacyClient, &leaver{leave: cancel}, "ask", "0"))
	eventually(t, "the question is refused", func() bool { return strings.Contains(s.received(), "did not answer") })
	if before, _, _ := strings.Cut(s.received(), "did not answer"); strings.Count(before, mcpwire.NotifyCancelled) != 1 {
		t.Errorf("the server read %s", s.received())
	}
}

func clientOf(user, session string) *Client {
	client := *legacyClient
	client.User, client.Session = user, session
	return &client
}

func TestASharedProcessSendsNothingToTheWrongCaller(t *testing.T) {
	t.Parallel()
	for _, other := range []*Client{clientOf("bob", "b"), clientOf("alice", "a2")} {
		alice, bystander, session := &recorder{}, &recorder{}, &recorder{}
		s := open(t, fakeLaunch(), Config{Shared: true, Session: session})
		if result := s.must(toolCall(clientOf("alice", "a"), alice, "ask", "0")); string(result) != accepted {
			t.Errorf("the only caller was not asked: %s", result)
		}
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = s.Call(ctx, toolCall(other, bystander, "hang", "7")) }()
		bystander.await(t, "progress")
		result := s.must(toolCall(clientOf("alice", "a"), alice, "ask", "0"))
		cancel()
		if mcpwire.Get(result, "refused") == nil || strings.Contains(bystander.String(), "\n") || session.String() != "" {
			t.Errorf("result %s, bystander %q, session %q", result, bystander, session)
		}
		_, err := s.Call(t.Context(), toolCall(other, nil, "die", "0"))
		if f := wantFault(t, err, reasonExited, true, "status 3"); strings.Contains(f.Message, "out of luck") {
			t.Errorf("a shared log reached a caller: %v", f)
		}
	}
}

func TestASharedSubscriptionLastsUntilItsLastSessionLeaves(t *testing.T) {
	t.Parallel()
	s := open(t, fakeLaunch(), Config{Shared: true})
	change := func(method, session string) bool {
		s.must(Request{Method: method, Params: jsontext.Value(`{"uri":"a://b"}`), Client: clientOf("alice", session)})
		return strings.Contains(s.received(), mcpwire.MethodUnsubscribe)
	}
	change(mcpwire.MethodSubscribe, "1")
	change(mcpwire.MethodSubscribe, "2")
	if first, second := change(mcpwire.MethodUnsubscribe, "1"), change(mcpwire.MethodUnsubscribe, "2"); first || !second {
		t.Errorf("unsubscribed after the first: %v, after the second: %v", first, second)
	}
}
