package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// cloudAndDevice declares a relay server in the cloud, "one", and one on alice's laptop, "two".
func cloudAndDevice(j journal, attributes ...string) string {
	return j.mcp("one", "legacy", attributes...) + j.mcp("two", "stateless", attributes...) + `
target "personal" { device = user_default_device() }
placement "two" { target = "personal" }
edge_control { enabled = true }
`
}

func (c *bareClient) names(method, list, member string) string {
	c.t.Helper()
	return strings.Join(column(c.result(method, "{}"), list, member), " ")
}

func (c *bareClient) toolNames() string { return c.names("tools/list", "tools", "name") }

const codingToolset = `
toolset "coding" {
  description = "For work on code."
  include "*" {
    tools     = ["pid", "grow", "added", "link", "touch", "env"]
    prompts   = ["greet"]
    resources = ["note://shared"]
  }
  include "edge" {}
}
toolset "reading" {
  include "*" { read_only = true }
  include "edge" { tools = ["call"] }
}
`

func TestAToolsetNarrowsListsAndCalls(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	hcl := cloudAndDevice(j) + j.mcp("secret", "legacy") + `
policy "alice" {
  users = ["alice"]
  allow "one" {}
  allow "two" {}
  allow "edge" {}
  deny "*" { tools = ["env"] }
}`
	g := startGateway(t, hcl+codingToolset)
	g.startDevice("laptop", "--subject", "alice").setup("two", "dir="+j.dir)
	key := g.key("alice")

	inBothEras(t, func(t *testing.T, era string) {
		c := g.on(t).bare(key, era, "/mcp/coding")
		instructions := mcpwire.GetString(c.greeting, "instructions")
		wantWithin(t, instructions, "For work on code.", "Use one with care.", "Use two with care.")
		wantWithout(t, instructions, "secret")
		wantWithin(t, c.toolNames(), "edge__call", "one__grow one__link one__pid one__touch two__grow two__link two__pid two__touch")
		wantSame(t, "prompts", c.names("prompts/list", "prompts", "name"), "one__greet two__greet")
		wantSame(t, "resources", c.names("resources/list", "resources", "uri"), "fentaris://one/note://shared fentaris://two/note://shared")
		wantSame(t, "templates", c.names("resources/templates/list", "resourceTemplates", "uriTemplate"), "")
		reading := g.on(t).bare(key, era, "/mcp/reading")
		wantSame(t, "read-only tools", reading.toolNames(), "edge__call one__echo two__echo")

		for _, mcp := range []string{"one", "two"} {
			wantWithin(t, c.result("tools/call", `{"name":"`+mcp+`__link"}`), "fentaris://"+mcp+"/note://unlisted")
			wantWithin(t, c.result("resources/read", `{"uri":"fentaris://`+mcp+`/note://shared"}`), mcp+" note://shared")
			wantWithin(t, c.result("prompts/get", `{"name":"`+mcp+`__greet"}`), "fentaris://"+mcp+"/note://shared")
			wantWithin(t, reading.result("tools/call", `{"name":"`+mcp+`__echo","arguments":{"a":1}}`), `{"a":1}`)

			// What is left out, what policy denies and what does not exist get one answer.
			for client, tools := range map[*bareClient][]string{c: {"log", "env", "nothing"}, reading: {"log", "nothing"}} {
				for _, tool := range tools {
					name := mcp + "__" + tool
					wantSame(t, name, client.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"`+name+`"}`).Message,
						fmt.Sprintf("Unknown tool %q: see tools/list for those that you may use", name))
				}
			}
			for _, uri := range []string{"note://private", "note://shared/../private", "note://number/1"} {
				if response := c.start("1", "resources/read", `{"uri":"fentaris://`+mcp+"/"+uri+`"}`).last(); response.Error == nil {
					t.Errorf("%s of %s was read: %s", uri, mcp, response.Result)
				}
			}
			completion := `{"ref":{"type":"ref/resource","uri":"fentaris://` + mcp + `/note://number/{n}"},"argument":{"name":"n","value":""}}`
			wantWithin(t, fmt.Sprint(c.start("1", "completion/complete", completion).last().Error), "Resource not found")
		}
		c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"secret__pid"}`)

		child := func(c *bareClient, tool string) string {
			return textOf(c.result("tools/call", `{"name":"edge__call","arguments":{"device":{"name":"laptop"},"tool":"`+tool+`","arguments":{}}}`))
		}
		wantWithin(t, child(c, "two__touch"), "touch")
		wantWithout(t, child(reading, "two__echo"), "EDGE_INPUT_INVALID")
		wantWithin(t, child(c, "two__log")+child(reading, "two__log"), `EDGE_INPUT_INVALID: Unknown tool "two__log"`)
		wantSame(t, "calls that were left out", j.count("one", "call log")+j.count("two", "call log")+j.count("secret", "call"), 0)
	})

	t.Run("is unknown to someone who has nothing in it", func(t *testing.T) {
		bob := g.key("bob")
		status, _, hidden := g.fetch("POST", "/mcp/coding", initializeBody, "Authorization", "Bearer "+bob, "Content-Type", "application/json")
		_, _, absent := g.fetch("POST", "/mcp/nothing", initializeBody, "Authorization", "Bearer "+bob, "Content-Type", "application/json")
		wantSame(t, "the answer", fmt.Sprint(status, hidden), fmt.Sprint(404, absent))
	})
	t.Run("is in the audit log", func(t *testing.T) {
		entries := decode[[]store.AuditEntry](t, g.run("audit", "--json", "--user", "alice", "--limit", "1000"))
		if !slices.ContainsFunc(entries, func(e store.AuditEntry) bool {
			return e.Toolset == "reading" && e.Name == "log" && e.Decision == "deny"
		}) {
			t.Errorf("no refusal names the toolset: %+v", entries)
		}
	})
	t.Run("follows a change at once", func(t *testing.T) {
		var clients []*bareClient
		var streams []*bareResponse
		for _, era := range []string{legacyEra, statelessEra} {
			c := g.bare(key, era, "/mcp/coding")
			c.toolNames()
			clients, streams = append(clients, c), append(streams, c.listen(`{"toolsListChanged":true}`))
		}
		g.apply(hcl + strings.Replace(codingToolset, `"pid", `, "", 1))
		for i, c := range clients {
			streams[i].expect(mcpwire.NotifyToolsChanged)
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__pid"}`)
		}
		g.apply(hcl)
		for _, c := range clients {
			c.refused(mcpwire.CodeInvalidParams, "tools/call", `{"name":"one__touch"}`)
		}
	})
}

const initializeBody = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}}`

func TestNamesKeepToTheirLengthAndDescriptionsAreTheOperators(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	const long = "a-server-with-a-long-name"
	declare := func(description string) string {
		return cloudAndDevice(j, fmt.Sprintf(`tool "pid" { description = %q }`, description)) + j.mcp(long, "legacy") + allowEverything + `
gateway { max_name_length = 50 }
toolset "short" {
  max_name_length = 30
  include "*" {}
}`
	}
	g := startGateway(t, declare("The first words."))
	g.startDevice("laptop", "--subject", "alice").setup("two", "dir="+j.dir)
	key := g.key("alice")

	inBothEras(t, func(t *testing.T, era string) {
		for path, limit := range map[string]int{"/mcp": 50, "/mcp/short": 30} {
			c := g.on(t).bare(key, era, path)
			names, called := strings.Fields(c.toolNames()), 0
			wantSame(t, "the longest name on "+path, len(slices.MaxFunc(names, func(a, b string) int { return len(a) - len(b) })), limit)
			for _, name := range names {
				if strings.Contains(name, "__a_to") {
					wantSame(t, name, c.text(name), longToolName)
					called++
				}
			}
			wantSame(t, "servers whose long tool was called", called, 3)
		}
		wantWithin(t, g.on(t).bare(key, era, "/mcp/one").toolNames(), longToolName)
	})

	pid := g.bare(key, statelessEra, "/mcp").text("one__pid")
	g.apply(declare("Other words."))
	for path, times := range map[string]int{"/mcp": 2, "/mcp/short": 2, "/mcp/one": 1, "/mcp/two": 1} {
		listed := string(g.bare(key, legacyEra, path).result("tools/list", "{}"))
		wantSame(t, "new descriptions on "+path, strings.Count(listed, "Other words."), times)
		wantWithout(t, listed, "The first words.")
	}
	wantSame(t, "the server's process", g.bare(key, statelessEra, "/mcp").text("one__pid"), pid)
}
