package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// search returns the structured result of search_tools, which its text must repeat.
func (c *bareClient) search(arguments string) jsontext.Value {
	c.t.Helper()
	result := c.result("tools/call", `{"name":"search_tools","arguments":`+arguments+`}`)
	wantSame(c.t, "the text of a search", textOf(result), string(mcpwire.Get(result, "structuredContent")))
	return mcpwire.Get(result, "structuredContent")
}

func (c *bareClient) found(query string) string {
	c.t.Helper()
	return strings.Join(column(c.search(fmt.Sprintf(`{"query":%q}`, query)), "tools", "name"), " ")
}

// wrapped returns the params of a call through call_tool.
func wrapped(tool, arguments string) string {
	return `{"name":"call_tool","arguments":{"name":"` + tool + `","arguments":` + arguments + `},"_meta":{"progressToken":1}}`
}

const searchedToolset = `
toolset "find" {
  include "one" {}
  include "two" {}
  include "edge" {}
  search { always = ["one__echo"] }
}`

func TestSearchFindsAndCallsToolsInTheCloudAndOnDevices(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, cloudAndDevice(j, `description = "Notes of the team"`, `tool "pid" {
    description = "查看进程编号"
    examples    = ["which process is running"]
  }`)+j.mcp("outside", "legacy")+searchedToolset+`
policy "alice" {
  users = ["alice"]
  allow "*" {}
  allow "edge" {}
  deny "*" { tools = ["env"] }
}`)
	g.startDevice("laptop", "--subject", "alice").setup("two", "dir="+j.dir)
	key := g.key("alice")
	j.release()

	inBothEras(t, func(t *testing.T, era string) {
		c := g.on(t).bare(key, era, "/mcp/find")
		wantSame(t, "tools", c.toolNames(), "call_read_only_tool call_tool one__echo search_tools")
		wantWithin(t, c.result("tools/list", "{}"), "edge, one (Notes of the team), two (Notes of the team).")
		wantWithin(t, c.names("prompts/list", "prompts", "name"), "one__greet two__greet")

		for _, query := range []string{"running processes", "进程"} {
			wantWithin(t, c.found(query), "one__pid two__pid")
		}
		wantSame(t, "a hidden tool", strings.Contains(c.found("env"), "env"), false)
		wantSame(t, "the result", string(mcpwire.Get(c.search(`{"query":"echo","mcp":"two","limit":1}`), "tools")),
			`[{"name":"two__echo","description":"","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]`)
		browsed := c.search(`{"query":"","mcp":"two","limit":20}`)
		wantWithin(t, browsed, "two__ask", "two__touch", "Use two with care.")
		wantWithout(t, string(browsed), "one__", "two__env", "which process")

		for _, mcp := range []string{"one", "two"} {
			echo := c.result("tools/call", strings.Replace(wrapped(mcp+"__echo", `{"n":9007199254740993}`), "call_tool", "call_read_only_tool", 1))
			wantWithin(t, echo, `"structuredContent":{"n":9007199254740993}`, `"novel":1.0`)
			wantSame(t, "a tool with headers", textOf(c.result("tools/call", wrapped(mcp+"__regional", `{"region":"eu"}`))), "regional")
			wantSame(t, "a tool that is not listed", c.text(mcp+"__touch"), "touch")

			holding := c.start("1", "tools/call", wrapped(mcp+"__hold", `{"tag":"x"}`))
			holding.expect(mcpwire.NotifyProgress)
			wantSame(t, "after progress", textOf(holding.last().Result), "released x")
			wantSame(t, "after a question", textOf(c.answerCall("Ada", wrapped(mcp+"__ask", "{}"))), "hello Ada")
		}
		wantWithin(t, c.result("tools/call", wrapped("edge__call", `{"device":{"name":"laptop"},"tool":"two__link"}`)), "fentaris://two/note://unlisted")

		// The official client checks all of it against the protocol.
		sdk := g.on(t).connect(key, dial{era: era, path: "/mcp/find"})
		wantWithin(t, sdk.call("search_tools", `{"query":"pid"}`), "one__pid")
		wantWithin(t, sdk.callFails("UNKNOWN_TOOL", "call_tool", `{"name":"two__tuoch"}`).text, "Did you mean two__touch")
		wantWithin(t, sdk.callFails("UNKNOWN_TOOL", "call_tool", `{"name":"touch"}`).text, "one__touch", "two__touch")
		for _, hidden := range []string{"one__env", "outside__log"} {
			wantSame(t, "mentions of "+hidden, strings.Count(sdk.callFails("UNKNOWN_TOOL", "call_tool", `{"name":"`+hidden+`"}`).text, hidden), 1)
		}
		wantWithin(t, sdk.callFails("NOT_READ_ONLY", "call_read_only_tool", `{"name":"two__log"}`).text, "Use call_tool")
		for arguments, want := range map[string]string{
			`{"name":"two__regional","arguments":{"region":7}}`: `"region" must be of type string. Nothing has run. Call two__regional again with arguments that fit its inputSchema: {"type"`,
			`{"name":"two__log","region":"eu"}`:                 `"region" is not a parameter`,
			`{"name":"two__log","Name":"two__env"}`:             `"Name" is not a parameter`,
			`{"name":"two__log","arguments":"{}"}`:              `"arguments" must be of type object`,
			`{"name":"call_tool"}`:                              "call it directly",
			`{}`:                                                `"name" is required`,
		} {
			wantWithin(t, sdk.callFails("INVALID_ARGUMENTS", "call_tool", arguments).text, want)
		}
		for arguments, want := range map[string]string{
			`{"query":" "}`: "empty", `{"query":"a","limit":21}`: "at most 20", `{"q":"a"}`: `"query" is required`,
			`{"query":"a","mcp":"outside"}`: "one of: edge, one, two.", `{"query":"` + strings.Repeat("a ", 40_000) + `"}`: "longer than 64 KiB",
		} {
			wantWithin(t, sdk.callFails("INVALID_ARGUMENTS", "search_tools", arguments).text, want)
		}
		wantSame(t, "calls that were refused", j.count("two", "call log")+j.count("outside", "call"), 0)

		// The three tools exist nowhere else.
		g.on(t).bare(key, era, "/mcp").refused(mcpwire.CodeInvalidParams, "tools/call", wrapped("one__pid", "{}"))
	})

	entries := decode[[]store.AuditEntry](t, g.run("audit", "--json", "--user", "alice", "--limit", "1000"))
	if !slices.ContainsFunc(entries, func(e store.AuditEntry) bool {
		return e.MCP == "two" && e.Name == "hold" && e.Device == "laptop" && e.Detail == "through call_tool"
	}) || slices.ContainsFunc(entries, func(e store.AuditEntry) bool { return e.Name == "search_tools" }) {
		t.Errorf("the audit log has %+v", entries)
	}

	// A stateless call needs no handshake, and must not tell that the toolset exists.
	bob := g.bare(g.key("bob"), statelessEra, "/mcp")
	for _, params := range []string{`{"name":"search_tools","arguments":{"query":"pid"}}`, `{"name":"search_tools"}`, `{"name":"call_tool"}`, wrapped("one__pid", "{}")} {
		var answers []string
		for _, name := range []string{"find", "nothing"} {
			bob.url = g.url + "/mcp/" + name
			answers = append(answers, bob.refused(mcpwire.CodeInvalidParams, "tools/call", params).Message)
		}
		wantSame(t, params, answers[0], answers[1])
	}
}

func TestSearchFindsServersThatAwaitAnAccountOrSetup(t *testing.T) {
	t.Parallel()
	j, k := newJournal(t), startTracker(t, trackerScopes)
	g := startGateway(t, strings.Replace(k.block(), "{\n", "{\ndescription = \"Tickets and bugs\"\n", 1)+allowEverything+
		j.mcp("one", "legacy")+j.mcp("two", "legacy", `tool "touch" { examples = ["refresh my notebook"] }`)+`
target "personal" { device = user_default_device() }
placement "two" { target = "personal" }
toolset "find" {
  include "tracker" { tools = ["whoami"] }
  include "one" {}
  include "two" {}
  search {}
}
toolset "reading" {
  include "tracker" { read_only = true }
}`)
	inBothEras(t, func(t *testing.T, era string) {
		ann := g.on(t).newMember("ann" + era)
		laptop := g.on(t).startDevice("laptop"+era, "--subject", ann.name)
		laptop.awaitReadiness("two", "setup-required")
		wantSame(t, "tools", g.on(t).bare(ann.key, era, "/mcp/reading").toolNames(), "tracker__connect_account")

		c, sdk := g.on(t).bare(ann.key, era, "/mcp/find"), g.on(t).connect(ann.key, dial{era: era, path: "/mcp/find"})
		bug := c.search(`{"query":"report a bug","limit":1}`)
		link := sdk.callFails("ACCOUNT_REQUIRED", "call_read_only_tool", `{"name":"tracker__connect_account"}`).failure.Details.URL
		wantWithin(t, bug, `"name":"tracker__connect_account"`, `"waiting":[{"mcp":"tracker","description":"Tickets and bugs"`, link)
		wantWithin(t, c.search(`{"query":"notebook","limit":1}`), `"waiting":[{"mcp":"two"`, "fentaris edge setup")
		sdk.callFails("ACCOUNT_REQUIRED", "call_tool", `{"name":"tracker__whoami"}`)
		sdk.callFails("EDGE_SETUP_REQUIRED", "call_tool", `{"name":"two__touch"}`)

		ann.connectAt(k.Provider, link)
		laptop.setup("two", "dir="+j.dir)
		wantSame(t, "what her account has", c.found("tickets"), "tracker__whoami")
		wantSame(t, "as whom", sdk.call("call_tool", `{"name":"tracker__whoami"}`), ann.name)
		eventually(t, "the device's tool is found", func() bool { return c.found("notebook") == "two__touch" })
		wantWithout(t, string(c.search(`{"query":"notebook"}`)), "waiting")
	})
}

func learningToolset(j journal) string {
	return j.mcp("one", "legacy") + allowEverything + `
toolset "learns" {
  include "one" {}
  search { learn = true }
}
toolset "plain" {
  include "one" {}
  search {}
}
toolset "reading" {
  include "one" { read_only = true }
  search {}
}`
}

func TestSearchLearnsOnOneGateway(t *testing.T) {
	t.Parallel()
	learningJourney(t, onOneGateway(t, learningToolset(newJournal(t))))
}

func TestSearchLearnsOnThreeGateways(t *testing.T) {
	t.Parallel()
	g, _ := onThreeGateways(t, learningToolset(newJournal(t)))
	learningJourney(t, g)
}

func learningJourney(t *testing.T, g installation) {
	const query = "zebracorn quuxification"
	keys := map[string]string{}
	open := func(user, era, toolset string) *bareClient {
		if keys[user] == "" {
			keys[user] = g.key(user)
		}
		return g.bare(keys[user], era, "/mcp/"+toolset)
	}
	teach := func(user, era, toolset string) *bareClient {
		c := open(user, era, toolset)
		c.found(query)
		c.found("touch")
		c.result("tools/call", wrapped("one__regional", `{"region":7}`)) // A call that fails teaches nothing.
		c.result("tools/call", wrapped("one__touch", "{}"))
		c.result("tools/call", wrapped("one__pid", "{}")) // Nor does a later one.
		return c
	}
	// Each new session may have another home.
	foundBy := func(user string) string { return open(user, legacyEra, "learns").found(query) }
	everywhere := func(what, user, want string) {
		t.Helper()
		eventually(t, what, func() bool {
			return slices.Equal([]string{foundBy(user), foundBy(user), foundBy(user)}, []string{want, want, want})
		})
	}

	wantSame(t, "without learn", teach("ann", legacyEra, "plain").found(query), "")
	wantSame(t, "her own lesson", teach("ann", legacyEra, "learns").found(query), "one__touch")
	for range 5 {
		teach("bob", statelessEra, "learns")
	}
	everywhere("bob's lessons are saved", "bob", "one__touch")
	wantSame(t, "what two people taught, for a third", foundBy("dave"), "")
	teach("carol", legacyEra, "learns")
	everywhere("what three people taught counts for a fourth", "dave", "one__touch")
	wantSame(t, "on another toolset", open("dave", legacyEra, "plain").found(query), "")

	// A lesson is safe once it is stored, which only the database shows.
	eventually(t, "the last lesson is stored", func() bool {
		for _, kept := range g.kept() {
			if strings.Contains(kept, "learns/carol") {
				return true
			}
		}
		return false
	})
	outlasting := []*bareClient{open("dave", legacyEra, "reading"), open("dave", statelessEra, "reading")}
	g.crash()
	wantSame(t, "after a crash", foundBy("dave"), "one__touch")
	for _, c := range slices.Repeat(outlasting, 3) { // Each request may reach another gateway.
		wantWithin(t, c.result("tools/call", wrapped("one__touch", "{}")), "UNKNOWN_TOOL")
		c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__touch"}`)
		wantWithin(t, c.result("tools/call", wrapped("one__echo", `{"a":1}`)), `{"a":1}`)
	}
	g.run("user", "revoke", "carol", "--yes")
	everywhere("a revoked person's lessons are gone", "dave", "")
	expectNoMarker(t, g.kept(), "zebracorn", "quuxif")
}
