package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func TestWhatIsJudgedOrKeptHasALength(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+allowEverything)
	long := strings.Repeat("a", 8<<10)
	inBothEras(t, func(t *testing.T, era string) {
		c := g.bare(g.key("alice"), era, "/mcp/one")
		c.t = t
		c.result(mcpwire.MethodReadResource, `{"uri":"`+long+`"}`)
		for _, request := range [][3]string{
			{mcpwire.MethodReadResource, `{"uri":"a` + long + `"}`, "8 KiB"},
			{mcpwire.MethodCallTool, `{"name":"a` + long + `"}`, "8 KiB"},
			{mcpwire.MethodGetPrompt, `{"name":"a` + long + `"}`, "8 KiB"},
			{mcpwire.MethodComplete, `{"ref":{"type":"ref/resource","uri":"a` + long + `"}}`, "8 KiB"},
			{mcpwire.MethodCallTool, `{"name":"hold","_meta":{"progressToken":"` + long + `"}}`, "1 KiB"},
		} {
			wantWithin(t, c.refused(mcpwire.CodeInvalidParams, request[0], request[1]).Message, "limit of "+request[2])
		}
		wantWithin(t, c.start(strconv.Quote(long), mcpwire.MethodListTools, "{}").upToAQuestion(), "limit of 1 KiB")
		if c.stateless {
			wantSame(t, "what is watched", strings.Contains(c.start("1", mcpwire.MethodListen,
				`{"notifications":{"resourceSubscriptions":["a`+long+`"]}}`).expect(mcpwire.NotifyAcknowledged).Params.String(), long), false)
			c.meta = []mcpwire.Member{{Name: mcpwire.MetaClientInfo, Value: []byte(`{"name":"` + strings.Repeat(long, 8) + `"}`)}}
			wantWithin(t, c.refused(mcpwire.CodeInvalidParams, mcpwire.MethodCallTool, `{"name":"pid"}`).Message, "limit of 64 KiB")
		} else {
			c.refused(mcpwire.CodeInvalidParams, mcpwire.MethodSubscribe, `{"uri":"a`+long+`"}`)
		}
	})
}

func TestAServersEndlessOutputIsDroppedAndCounted(t *testing.T) {
	t.Parallel()
	r := startTwins(t, "", twin{"cloud", "stdio", "legacy", ""}, twin{"device", "stdio", "legacy", ""})
	logs := map[string]func() string{"cloud": r.logs, "device": func() string { return r.laptop.run("edge", "logs", "device-stdio-legacy") }}
	for _, w := range r.twins {
		// More sessions bring more processes, and no more room.
		for range 4 {
			r.session(w, legacyEra).result(mcpwire.MethodCallTool, work("babble"))
		}
		eventually(t, w.place+" says what it dropped", func() bool { return strings.Contains(logs[w.place](), "lines (") })
		log := logs[w.place]()
		if wantWithin(t, log, "babble", "fentaris: dropped", "KiB a second"); len(log) > 900<<10 {
			t.Errorf("%s: 56 MB of output left %d bytes in the log", w.place, len(log))
		}
	}
}

func TestOneUserCannotTakeAllSubscriptionsOfASharedServer(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy", `isolation = "shared"`)+allowEverything)
	subscribe := func(c *bareClient, uri string) mcpwire.Message {
		return c.start("1", mcpwire.MethodSubscribe, `{"uri":"note://`+uri+`"}`).last()
	}
	alice := g.key("alice")
	first, second := g.bare(alice, legacyEra, "/mcp/one"), g.bare(alice, legacyEra, "/mcp/one")
	inParallel(1024, func(i int) {
		if refusal := subscribe(first, strconv.Itoa(i)).Error; refusal != nil {
			t.Error(refusal)
		}
	})
	wantWithin(t, subscribe(second, "more").Append(nil), "limit of 1024 for one user")
	if refusal := subscribe(g.bare(g.key("bob"), legacyEra, "/mcp/one"), "bobs").Error; refusal != nil {
		t.Errorf("another user: %v", refusal)
	}
	first.do(http.MethodDelete, "")
	eventually(t, "she has room again", func() bool { return subscribe(second, "more").Error == nil })
}

func TestOneUsersLargeRequestsAreBoundedAndOthersGoOn(t *testing.T) {
	// Not parallel: it keeps the processors busy while calls are open.
	c := newCommons(t).open()
	bob, key := c.newBystander(), c.key("alice")
	alice := c.bare(key, legacyEra, "/mcp")
	large := func(tool string) string {
		return `{"name":"` + tool + `","_meta":{"progressToken":1},"arguments":{"pad":"` + strings.Repeat("x", 24<<20-1024) + `"}}`
	}
	var held []*bareResponse
	for i := range 4 {
		held = append(held, alice.start(strconv.Itoa(i), mcpwire.MethodCallTool, large(sharedServers[i%2]+"__hold")))
		held[i].expect(mcpwire.NotifyProgress)
	}

	var refusals sync.WaitGroup
	for _, era := range []string{legacyEra, statelessEra} {
		other := c.bare(key, era, "/mcp")
		refusals.Go(func() {
			refused := other.start("9", mcpwire.MethodCallTool, large("cloud__regional"))
			wantSame(t, "status", refused.StatusCode, http.StatusTooManyRequests)
			wantWithin(t, refused.upToAQuestion(), "RATE_LIMITED", "96 MiB for one user")
		})
	}
	refusals.Go(func() {
		unsized, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, alice.url, io.MultiReader(strings.NewReader(large("cloud__regional"))))
		unsized.Header = alice.header.Clone()
		if refused, err := alice.http.Do(unsized); err != nil || refused.Body.Close() != nil || refused.StatusCode != http.StatusTooManyRequests {
			t.Errorf("a body of unknown length: %v, error %v", refused, err)
		}
	})
	bob.isServed()
	wantSame(t, "another user's large call", textOf(bob.earlier.result(mcpwire.MethodCallTool, large("pooled__regional"))), "regional")
	wantSame(t, "her own small call", alice.text("pooled__touch"), "touch")
	refusals.Wait()
	wantSame(t, "refused calls that ran", c.journal.count("cloud", "call regional"), 0)

	c.journal.release()
	for _, answer := range held {
		wantWithin(t, textOf(answer.last().Result), "released")
	}
	wantSame(t, "once they have ended", textOf(alice.result(mcpwire.MethodCallTool, large("cloud__regional"))), "regional")
}

// Together the answers are several times what one user may have in flight, so they arrive only if each gives its room back.
func TestOneUsersLargeAnswersTakeTurns(t *testing.T) {
	// Not parallel: it keeps the processors busy while calls are open.
	r := startTwins(t, "", twin{"cloud", "stdio", "legacy", ""}, twin{"cloud", "stdio", "stateless", "user"}, twin{"cloud", "http", "legacy", "shared"},
		twin{"device", "stdio", "stateless", ""}, twin{"device", "http", "legacy", ""})
	const size = 12 << 20
	var calls sync.WaitGroup
	for _, w := range r.twins {
		for i := range sized(t, 4, 2) {
			c := r.session(w, []string{legacyEra, statelessEra}[i%2])
			calls.Go(func() {
				answer := c.start("1", mcpwire.MethodCallTool, fmt.Sprintf(`{"name":"work","arguments":{"do":"swell","bytes":%d}}`, size)).last()
				if text := textOf(answer.Result); len(text) != size {
					t.Errorf("%s: %.300s", w.name(), text)
				}
			})
		}
	}
	calls.Wait()
}

// padding makes a message of which three fit in a user's share, and four do not.
// It is made on first use, because every program that a test starts runs this package's initializers.
var padding = sync.OnceValue(func() string { return strings.Repeat("x", 25<<20) })

// hasRoom reports whether one more large call is let in, by the gateway and by the device.
func hasRoom(c *bareClient) bool {
	answer := c.start("9", mcpwire.MethodCallTool, `{"name":"work","arguments":{"pad":"`+padding()+`"}}`).upToAQuestion()
	if !strings.Contains(answer, "said") {
		wantWithin(c.t, answer, "96 MiB for one user")
	}
	return strings.Contains(answer, "said")
}

func TestARequestThatIsGivenUpCountsUntilItsServerHasReadIt(t *testing.T) {
	lengthy(t, "it moves a great many bytes, one call at a time")
	t.Parallel()
	for _, place := range []string{"cloud", "device"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			w := twin{place, "stdio", "legacy", ""}
			r := startTwins(t, "", w)
			defer r.journal.release()
			var calls sync.WaitGroup
			for i := range 3 {
				c := r.session(w, legacyEra)
				// The server reads the start of the next request, says so, and reads no more.
				c.result(mcpwire.MethodCallTool, work("stall"))
				calls.Go(func() {
					c.start("2", mcpwire.MethodCallTool, `{"name":"work","arguments":{"pad":"`+padding()+`"}}`).last()
				})
				r.journal.await(w.name(), "stalled", i+1)
				c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
				calls.Wait()
			}
			other := r.session(w, legacyEra)
			wantSame(t, "room while the servers have not read", hasRoom(other), false)
			r.journal.release()
			eventually(t, "there is room again", func() bool { return hasRoom(other) })
		})
	}
}

func TestAClientsAnswerCountsUntilItsCallEnds(t *testing.T) {
	lengthy(t, "it moves a great many bytes, one call at a time")
	t.Parallel()
	w := twin{"cloud", "http", "stateless", ""}
	r := startTwins(t, "", w)
	defer r.journal.release()
	c := r.session(w, legacyEra)
	for i := range 3 {
		question := c.start(strconv.Itoa(i), mcpwire.MethodCallTool, work("ask")).expect(mcpwire.MethodElicit)
		c.post(`{"jsonrpc":"2.0","id":` + string(question.ID) + `,"result":{"action":"accept","content":{"a":"` + padding() + `"}}}`)
		r.journal.await(w.name(), "answered", i+1)
	}
	wantSame(t, "room while the calls run", hasRoom(c), false)
	r.journal.release()
	eventually(t, "there is room again", func() bool { return hasRoom(c) })
}
