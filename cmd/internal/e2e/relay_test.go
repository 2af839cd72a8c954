package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// TestRelay has one gateway with two servers in the cloud and the same two on a device, and a client of each era.
func TestRelay(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+j.mcp("two", "legacy")+j.mcp("modern", "stateless")+`
target "personal" { device = user_default_device() }
placement "two" { target = "personal" }
policy "all" {
  allow "*" {}
  deny "one" {
    tools     = ["env"]
    resources = ["note://private"]
  }
  deny "one" {
    tools   = ["echo"]
    when    = try(args.amount, 0) >= 100
    message = "Too much."
  }
}`)
	key := g.key("alice")
	g.startDevice("laptop", "--subject", "alice").setup("two", "dir="+j.dir)

	cases := map[string]func(t *testing.T, c *bareClient){
		"keeps every byte that need not change": func(t *testing.T, c *bareClient) {
			wantWithin(t, c.greeting, `Server \"one\"`, "Use one with care.", "Use two with care.")
			wantWithin(t, c.result("tools/list", "{}"), `{"name":"two__echo","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true},`+
				`"outputSchema":{"type":"object","maximum":9007199254740993},"novel":[1.0],`)
			for _, tool := range []string{"one__echo", "two__echo", "modern__echo"} {
				result := c.result("tools/call", `{"name":"`+tool+`","arguments":{"n":9007199254740993,"s":"\u00e9 😀"}}`)
				wantWithin(t, result, `"structuredContent":{"n":9007199254740993,"s":"\u00e9 😀"}`, `"novel":1.0`, `"_meta":{"n":9007199254740993}`)
				if c.stateless {
					wantWithin(t, result, `"resultType":"complete"`)
				}
			}
		},
		"gives safe names that route back": func(t *testing.T, c *bareClient) {
			names := column(c.result("tools/list", "{}"), "tools", "name")
			var called []string
			for _, name := range names {
				if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(name) || strings.HasSuffix(name, "twin") {
					t.Errorf("%q is listed", name)
				}
				if strings.HasPrefix(name, "two__ns") || strings.HasPrefix(name, "two__a_tool") {
					called = append(called, c.text(name))
				}
			}
			wantSame(t, "sorted", slices.IsSorted(names), true)
			wantSame(t, "called", strings.Join(called, " "), longToolName+" ns:with/odd.name")
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__twin"}`)
			eventually(t, "the log names both", func() bool {
				return strings.Contains(g.logs(), "name.shortened") && strings.Contains(g.logs(), "name.withheld")
			})
		},
		"judges every call": func(t *testing.T, c *bareClient) {
			listed := column(c.result("tools/list", "{}"), "tools", "name")
			wantSame(t, "a denied tool is listed", slices.Contains(listed, "one__env"), false)
			wantSame(t, "a conditional tool is listed", slices.Contains(listed, "one__echo"), true)
			before := j.count("one", "call")
			hidden := c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__env"}`)
			absent := c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__nev"}`)
			wantSame(t, "hidden and absent", hidden.Message, strings.Replace(absent.Message, "nev", "env", 1))
			wantSame(t, "denial", textOf(c.result("tools/call", `{"name":"one__echo","arguments":{"amount":100}}`)), "POLICY_DENIED: Too much.")
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__echo","Arguments":{"amount":100}}`)
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__pid","NAME":"env"}`)
			wantSame(t, "calls that reached the server", j.count("one", "call"), before)
		},
		"reads each URI from its owner": func(t *testing.T, c *bareClient) {
			read := func(uri string) string {
				result := c.result("resources/read", fmt.Sprintf(`{"uri":%q}`, uri))
				if c.stateless {
					wantWithin(t, result, `"cacheScope":"private"`, `"ttlMs":0`)
				}
				return strings.Join(column(result, "contents", "text"), "")
			}
			var texts []string
			for _, uri := range column(c.result("resources/list", "{}"), "resources", "uri") {
				texts = append(texts, read(uri))
			}
			wantSame(t, "listed", strings.Join(texts, ", "),
				"modern note://private, modern note://shared, one note://shared, two note://private, two note://shared")
			links := column(c.result("tools/call", `{"name":"two__link"}`), "content", "uri")
			wantSame(t, "link", read(links[0]), "two note://unlisted")
			wantSame(t, "web link", links[1]+" "+read(links[1]), "https://docs.example/a two https://docs.example/a")
			wantSame(t, "prompt", read(column(c.result("prompts/get", `{"name":"one__greet"}`), "messages", "content", "resource", "uri")[0]), "one note://shared")

			tools := c.result("tools/list", "{}")
			page := column(tools, "tools", "_meta", "ui", "resourceUri")[slices.Index(column(tools, "tools", "name"), "two__echo")]
			wantSame(t, "scheme", strings.HasPrefix(page, "ui://"), true)
			wantSame(t, "page", read(page), "two ui://app/page")

			template := column(c.result("resources/templates/list", "{}"), "resourceTemplates", "uriTemplate")[2]
			wantSame(t, "template", read(strings.Replace(template, "{n}", "7", 1)), "two note://number/7")
			wantWithin(t, c.result("completion/complete", fmt.Sprintf(`{"ref":{"type":"ref/resource","uri":%q}}`, template)), "two note://number/{n}")
			wantWithin(t, c.result("completion/complete", `{"ref":{"type":"ref/prompt","name":"one__greet"}}`), "one greet")

			missing := map[bool]int{false: mcpwire.CodeResourceNotFound, true: mcpwire.CodeInvalidParams}[c.stateless]
			c.refused(missing, "resources/read", `{"uri":"fentaris://one/note://private"}`)
			c.refused(missing, "resources/read", `{"uri":"note://shared"}`)
		},
		"follows a list that changes": func(t *testing.T, c *bareClient) {
			stream := c.listen(`{"toolsListChanged":true}`)
			for _, server := range []string{"one", "two"} {
				c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"`+server+`__added"}`)
				c.text(server + "__grow")
				if changed := stream.expect(mcpwire.NotifyToolsChanged); c.stateless {
					wantSame(t, "tag", mcpwire.GetString(changed.Params, "_meta", mcpwire.MetaSubscriptionID), "watch")
				}
				wantWithin(t, c.result("tools/list", "{}"), server+"__added")
				wantSame(t, "call", c.text(server+"__added"), "added")
			}
		},
		"sends updates of what is watched": func(t *testing.T, c *bareClient) {
			const uri = "fentaris://two/note://shared"
			before := j.count("two", "resources/unsubscribe")
			stream := c.listen(`{"resourceSubscriptions":["` + uri + `"]}`)
			if !c.stateless {
				c.result("resources/subscribe", `{"uri":"`+uri+`"}`)
			}
			c.text("two__touch")
			wantSame(t, "updated", mcpwire.GetString(stream.expect(mcpwire.NotifyResourceUpdated).Params, "uri"), uri)
			if stream.Body.Close(); !c.stateless {
				c.result("resources/unsubscribe", `{"uri":"`+uri+`"}`)
			}
			j.await("two", "resources/unsubscribe", before+1)
		},
		"relays progress and cancellation": func(t *testing.T, c *bareClient) {
			for _, server := range []string{"one", "two"} {
				before := j.count(server, "cancelled")
				call := c.start(`"mine"`, "tools/call", `{"name":"`+server+`__hold","_meta":{"progressToken":9007199254740993}}`)
				wantWithin(t, call.expect(mcpwire.NotifyProgress).Params, `"progressToken":9007199254740993`)
				if c.stateless {
					call.Body.Close()
				} else {
					c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"mine"}}`)
					_, answered := call.next()
					wantSame(t, "a cancelled call is answered", answered, false)
				}
				j.await(server, "cancelled", before+1)
			}
		},
		"sends the logs that were asked for": func(t *testing.T, c *bareClient) {
			if c.stateless {
				c.start("1", "tools/call", `{"name":"two__log"}`).expect("")
				c.meta = []mcpwire.Member{{Name: mcpwire.MetaLogLevel, Value: mcpwire.Quote("warning")}}
			} else {
				c.result("logging/setLevel", `{"level":"warning"}`)
			}
			wantWithin(t, c.start("1", "tools/call", `{"name":"two__log"}`).expect(mcpwire.NotifyMessage).Params, "loud")
		},
		"completes an elicitation with a server of either era": func(t *testing.T, c *bareClient) {
			for _, tool := range []string{"one__ask", "two__ask", "modern__ask"} {
				wantSame(t, tool, textOf(c.answerAs("Ada", tool)), "hello Ada")
			}
		},
	}
	inBothEras(t, func(t *testing.T, era string) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) { test(t, g.on(t).bare(key, era, "/mcp", "Fentaris-Session", name)) })
		}
		t.Run("shows one server as it is", func(t *testing.T) {
			c := g.on(t).bare(key, era, "/mcp/one")
			wantSame(t, "instructions", mcpwire.GetString(c.greeting, "instructions"), "Use one with care.")
			wantWithin(t, c.result("tools/list", "{}"), `"name":"ns:with/odd.name"`, `"ui://app/page"`)
			wantWithin(t, c.result("resources/read", `{"uri":"note://shared"}`), `"uri":"note://shared"`)
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"env"}`)
		})
	})

	t.Run("keeps apart calls with one id", func(t *testing.T) {
		clients := []*bareClient{g.on(t).bare(key, legacyEra, "/mcp/one"), g.on(t).bare(key, statelessEra, "/mcp/one")}
		ids := []string{`1`, `1`, `"1"`, `1`, `9007199254740993`, `1`}
		var calls []*bareResponse
		for i, id := range ids {
			calls = append(calls, clients[i%2].start(id, "tools/call", fmt.Sprintf(`{"name":"hold","arguments":{"tag":"%d"},"_meta":{"progressToken":1}}`, i)))
		}
		j.release()
		for i, call := range calls {
			response := call.last()
			wantSame(t, "answer", string(response.ID)+" "+textOf(response.Result), fmt.Sprintf("%s released %d", ids[i], i))
		}
	})
	t.Run("refuses at once what a client cannot answer", func(t *testing.T) {
		inBothEras(t, func(t *testing.T, era string) {
			wantSame(t, "answer", g.on(t).connect(key, dial{era: era}).call("two__ask", ""), "refused")
		})
	})
}

// on returns the gateway as a subtest sees it.
func (g *daemon) on(t testing.TB) *daemon {
	view := *g
	view.t, view.shell.t = t, t
	return &view
}

// answerAs calls a tool and gives a name to the one question that it asks.
func (c *bareClient) answerAs(name, tool string) jsontext.Value {
	c.t.Helper()
	return c.answerCall(name, fmt.Sprintf(`{"name":%q}`, tool))
}

func (c *bareClient) answerCall(name, params string) jsontext.Value {
	c.t.Helper()
	if c.stateless {
		return c.result("tools/call", continuation(params, c.result("tools/call", params), name))
	}
	call := c.start("1", "tools/call", params)
	c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"accept","content":{"name":%q}}}`, call.expect(mcpwire.MethodElicit).ID, name))
	return call.last().Result
}

// continuation returns the params that answer an input_required result.
func continuation(params string, asking jsontext.Value, name string) string {
	var answers []mcpwire.Member
	for key := range mcpwire.Members(mcpwire.Get(asking, "inputRequests")) {
		answers = append(answers, mcpwire.Member{Name: string(key), Value: fmt.Appendf(nil, `{"action":"accept","content":{"name":%q}}`, name)})
	}
	return string(mcpwire.Edit([]byte(params),
		mcpwire.Member{Name: "requestState", Value: mcpwire.Get(asking, "requestState")},
		mcpwire.Member{Name: "inputResponses", Value: mcpwire.Object(answers...)}))
}

func TestRequestStateIsBoundToItsCall(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	servers := j.mcp("old", "legacy") + j.mcp("modern", "stateless")
	g := startGateway(t, servers+`
policy "all" {
  allow "*" {}
  limit "modern" {
    calls = 2
    per   = "1h"
  }
}`)
	key := g.key("alice")
	alice, bob := g.bare(key, statelessEra, "/mcp"), g.bare(g.key("bob"), statelessEra, "/mcp")
	for _, server := range []string{"old", "modern"} {
		params := `{"name":"` + server + `__ask","arguments":{"a":1,"b":2}}`
		asking := alice.result("tools/call", params)
		next, state := continuation(params, asking, "Ada"), mcpwire.GetString(asking, "requestState")
		bob.refused(mcpwire.CodeInvalidParams, "tools/call", next)
		for _, change := range [][2]string{{`"a":1`, `"a":2`}, {"__ask", "__pid"}, {state, state[1:]}, {state, "the server's own"}} {
			alice.refused(mcpwire.CodeInvalidParams, "tools/call", strings.Replace(next, change[0], change[1], 1))
		}
		wantSame(t, "reordered arguments", textOf(alice.result("tools/call", strings.Replace(next, `"a":1,"b":2`, `"b":2, "a":1`, 1))), "hello Ada")
		if server == "old" {
			alice.refused(mcpwire.CodeInvalidParams, "tools/call", next)
			continue
		}
		// The two round trips counted once. Each use of the state after that counts as a call.
		wantSame(t, "second use", textOf(alice.result("tools/call", next)), "hello Ada")
		wantWithin(t, textOf(alice.result("tools/call", next)), "RATE_LIMITED")
	}

	params := `{"name":"old__ask"}`
	next := continuation(params, alice.result("tools/call", params), "Ada")
	g.apply(servers + `
policy "all" {
  allow "*" { tools = ["pid"] }
}`)
	alice.refused(mcpwire.CodeInvalidParams, "tools/call", next)
	j.await("old", "cancelled", 1)
}

func TestEndpointRefusesWhatIsMalformed(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, `gateway { allowed_origins = ["https://app.example"] }`+j.mcp("one", "legacy")+allowEverything)
	key := g.key("alice")
	c := g.bare(key, legacyEra, "/mcp")
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	for body, code := range map[string]int{
		`{"jsonrpc":"2.0","id":1,`: mcpwire.CodeParse,
		``:                         mcpwire.CodeParse,
		`[` + ping + `]`:           mcpwire.CodeInvalidRequest,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"one__pid","name":"one__env"}}`: mcpwire.CodeInvalidRequest,
		`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":` + strings.Repeat("[", 100_000):         mcpwire.CodeInvalidRequest,
	} {
		response := c.post(body)
		if refusal := response.last().Error; response.StatusCode != http.StatusBadRequest || refusal == nil || refusal.Code != code {
			t.Errorf("%.60s: status %d, %v", body, response.StatusCode, refusal)
		}
	}
	status := func(what string, c *bareClient, method, body string, want int) *bareResponse {
		t.Helper()
		response := c.do(method, body)
		wantSame(t, what, response.StatusCode, want)
		return response
	}
	status("too large", c, "POST", strings.Repeat(" ", mcpwire.MaxMessageBytes+1), 413)
	status("a form", c.with("Content-Type", "text/plain"), "POST", ping, 415)
	status("no session", g.unconnected(key, "/mcp"), "POST", ping, 400)
	status("no credential", g.unconnected("", "/mcp"), "POST", ping, 401)
	status("an unknown session", c.with("Mcp-Session-Id", "gone"), "POST", ping, 404)
	status("another's session", c.with("Authorization", "Bearer "+g.key("bob")), "POST", ping, 404)
	status("an unknown version", c.with("Mcp-Protocol-Version", "1999-01-01"), "POST", ping, 400)
	status("a bad target header", c.with("Fentaris-Target", "cloud"), "POST", ping, 400)
	status("a foreign page", c.with("Origin", "https://other.example"), "POST", ping, 403)
	wantWithin(t, status("an allowed page", c.with("Origin", "https://app.example"), "POST", ping, 200).Header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id")
	preflight := g.unconnected("", "/mcp", "Origin", "https://app.example", "Access-Control-Request-Headers", "authorization, mcp-param-region")
	wantWithin(t, status("a preflight", preflight, "OPTIONS", "", 204).Header.Get("Access-Control-Allow-Headers"), "mcp-param-region")
	status("a foreign preflight", preflight.with("Origin", "https://other.example"), "OPTIONS", "", 403)
	c.refused(mcpwire.CodeInvalidParams, "tools/list", `{"cursor":"made up"}`)

	modern := g.bare(key, statelessEra, "/mcp")
	const regional = `{"name":"one__regional","arguments":{"region":"eu"}}`
	modern.refused(mcpwire.CodeHeaderMismatch, "tools/call", regional)
	modern.with("Mcp-Param-Region", "us").refused(mcpwire.CodeHeaderMismatch, "tools/call", regional)
	modern.with("Mcp-Param-Region", "=?base64?ZXU=?=").result("tools/call", regional)
	wantSame(t, "calls that reached the server", j.count("one", "call"), 1)
	wantSame(t, "a removed method", modern.start("1", "ping", "{}").StatusCode, 404)
}

func TestBrokenServersDoNotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	late := filepath.Join(t.TempDir(), filepath.Base(needProgram(t, relayServer)))
	g := startGateway(t, j.mcp("good", "legacy")+strings.Replace(j.mcp("late", "legacy"), strconv.Quote(needProgram(t, relayServer)), strconv.Quote(late), 1)+
		fmt.Sprintf("mcp \"silent\" {\n stdio { command = %q }\n}", silentServer)+allowEverything)
	c := g.bare(g.key("alice"), legacyEra, "/mcp")
	wantWithin(t, c.greeting, `\"late\" has no tools for now. UPSTREAM_UNAVAILABLE`, `\"silent\" is starting`)
	wantWithin(t, c.result("tools/list", "{}"), "good__pid")
	wantWithin(t, c.text("late__pid"), "UPSTREAM_UNAVAILABLE")
	wantWithin(t, g.run("status", "--json"), "failing: late")

	stream := c.listen("")
	if err := os.Symlink(needProgram(t, relayServer), late); err != nil {
		t.Skip("needs symbolic links")
	}
	stream.expect(mcpwire.NotifyToolsChanged)
	wantWithin(t, c.result("tools/list", "{}"), "late__pid")
}

var silentServer = program("silent-relay-server", func() { _, _ = io.Copy(io.Discard, os.Stdin) })

func TestLargeResultsShareADeviceLink(t *testing.T) {
	// Not parallel: it keeps the processors busy while calls are open.
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+onOwnDevice("one")+allowEverything)
	g.startDevice("laptop", "--subject", "alice").setup("one", "dir="+j.dir)
	key := g.key("alice")
	c, other := g.bare(key, legacyEra, "/mcp/one"), g.connect(key, dial{path: "/mcp/one"})
	pid, stop, answered := other.call("pid", ""), make(chan struct{}), make(chan int)
	go func() {
		for count := 0; ; count++ {
			select {
			case <-stop:
				answered <- count
				return
			default:
				wantSame(t, "a small call", other.attempt("pid", "").text, pid)
			}
		}
	}()
	big := func(size int) string {
		return textOf(c.result("tools/call", fmt.Sprintf(`{"name":"big","arguments":{"bytes":%d}}`, size)))
	}
	wantSame(t, "intact", big(30<<20) == strings.Repeat("0123456789abc\u20ac", 30<<20/16), true)
	close(stop)
	if count := <-answered; count < 3 {
		t.Errorf("only %d small calls were answered meanwhile", count)
	}
	before := c.text("pid")
	wantWithin(t, big(33<<20), "32 MiB")
	wantSame(t, "the server after a result over the limit", c.text("pid"), before)
}

func onOwnDevice(mcps ...string) string {
	hcl := "\ntarget \"personal\" { device = [session_device(), user_default_device()] }\n"
	for _, mcp := range mcps {
		hcl += fmt.Sprintf("placement %q { target = \"personal\" }\n", mcp)
	}
	return hcl
}
