package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// serveByAccount runs a server whose tools and instructions name the account that asks, and returns its URL.
func serveByAccount(t *testing.T, provider *oauthtest.Provider) string {
	web := httptest.NewServer(provider.Guard(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		token := oauthtest.Token(r)
		account := provider.User(token)
		server := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, &mcp.ServerOptions{Instructions: "You act for " + account})
		for name, text := range map[string]string{"whoami": account, "write": "written", "token": token, "fail": "", "inbox_of_" + account: "empty"} {
			server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if name == "fail" {
					return nil, errors.New("no quota left for " + token)
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
			})
		}
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true})))
	t.Cleanup(func() { _ = web.Config.Close() }) // It does not wait for an agent that still listens.
	return web.URL + "/mcp"
}

func trackerOnDevice(address string) string {
	return fmt.Sprintf("mcp \"tracker\" {\n upgrade_grace = \"1h\"\n http {\n url = %q\n oauth {}\n }\n}\n", address) + allowEverything
}

var printedAddress = regexp.MustCompile(`\n  (http://\S+)\n`)

// approve is the browser that opens the address which a command prints.
func (p *process) approve(provider *oauthtest.Provider, account string) {
	p.t.Helper()
	p.await("/authorize?")
	back := provider.Approve(printedAddress.FindStringSubmatch(p.log())[1], account)
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, back.String(), nil)
	must(p.t, err)
	response, err := http.DefaultClient.Do(request)
	must(p.t, err)
	must(p.t, response.Body.Close())
}

// signIn sets an MCP up as its owner would, whose browser signs in to the provider as account.
func (d *device) signIn(provider *oauthtest.Provider, mcp, account string, flags ...string) {
	d.t.Helper()
	setup := d.background(append([]string{"edge", "setup", mcp, "--yes", "--no-browser"}, flags...)...)
	setup.approve(provider, account)
	wantSame(d.t, "the exit status of the setup", setup.wait(), 0)
	wantWithin(d.t, setup.log(), mcp+" is ready.")
	d.awaitReadiness(mcp, "ready")
}

func TestAnOwnerSignsInOnTheirDevice(t *testing.T) {
	t.Parallel()
	provider := oauthtest.Start(t, oauthtest.Options{Scopes: []string{"read"}, ToolScopes: map[string][]string{"write": {"change"}}})
	g := startGateway(t, trackerOnDevice(serveByAccount(t, provider))+onOwnDevice("tracker"))
	d := g.newDevice("laptop")
	d.join("--subject", "alice")
	d.process = d.background("edge", "run", "--protocol", "4")
	d.awaitReadiness("tracker", "agent-upgrade-required")
	d.awaitStatus("online")
	wantWithout(t, folderBytes(t, d.state), "oauth")
	d.stop()
	d.start()
	d.awaitReadiness("tracker", "setup-required")

	key := g.key("alice")
	var clients []*client
	var heard [2]atomic.Int32
	for i, era := range []string{legacyEra, statelessEra} {
		clients = append(clients, g.connect(key, dial{era: era, options: &mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { heard[i].Add(1) },
		}}))
	}
	var said strings.Builder
	allFail := func(code, tool, saying string) {
		t.Helper()
		for _, c := range clients {
			text := c.callFails(code, tool, "").text
			wantWithin(t, text, saying)
			said.WriteString(text)
		}
	}
	signIn := func(account string, flags ...string) {
		t.Helper()
		before := [2]int32{heard[0].Load(), heard[1].Load()}
		d.signIn(provider, "tracker", account, flags...)
		for i, c := range clients {
			eventually(t, "the client hears of the new list", func() bool { return heard[i].Load() > before[i] })
			tools := strings.Join(c.tools(), " ")
			if wantWithin(t, tools, "tracker__inbox_of_"+account); strings.Count(tools, "inbox") != 1 || strings.Contains(tools, "connect_account") {
				t.Errorf("%s is shown %s", account, tools)
			}
			wantSame(t, "the account", c.call("tracker__whoami", ""), account)
		}
	}
	const setUp = "fentaris edge setup tracker"

	wantWithin(t, d.run("edge", "setup", "--yes", "--no-sign-in"), "tracker awaits your sign-in", setUp)
	allFail("EDGE_SETUP_REQUIRED", "tracker__whoami", setUp)
	signIn("private")
	for _, c := range clients {
		said.WriteString(c.call("tracker__token", "") + c.attempt("tracker__fail", "").err.Error())
	}

	// Each session now holds a list of the first account's, which the second must replace.
	for _, c := range clients {
		c.attempt("tracker__unlisted", "")
	}
	signIn("work", "--sign-in")

	allFail("ACCOUNT_REQUIRED", "tracker__write", setUp)
	eventually(t, "the gateway knows what is lacking", func() bool { return strings.Contains(d.inventory().Deployments[0].Detail, setUp) })
	wantWithin(t, d.run("edge", "status"), "need more access (change)", setUp)
	clients[0].call("tracker__whoami", "")
	d.signIn(provider, "tracker", "work")
	clients[0].call("tracker__write", "")

	provider.SetDown(true)
	provider.ExpireTokens()
	allFail("EDGE_WORKLOAD", "tracker__whoami", "answered HTTP 503")
	provider.SetDown(false)
	serves := func(when string) {
		t.Helper()
		for _, c := range clients {
			eventually(t, "it serves "+when, func() bool { return c.attempt("tracker__whoami", "").text == "work" })
		}
	}
	serves("after the outage")

	agentLog := d.log()
	d.kill()
	d.awaitStatus("offline")
	provider.ExpireTokens()
	d.start()
	serves("after a crash")

	provider.RevokeUser("work")
	allFail("ACCOUNT_REQUIRED", "tracker__whoami", setUp)
	d.awaitReadiness("tracker", "sign-in-required")
	allFail("ACCOUNT_REQUIRED", "tracker__whoami", setUp)
	d.signIn(provider, "tracker", "work")
	serves("after a new sign-in")

	// The old address serves under grace, until the owner has signed in for the new.
	other := oauthtest.Start(t, oauthtest.Options{})
	g.apply(trackerOnDevice(serveByAccount(t, other)) + onOwnDevice("tracker"))
	d.run("edge", "setup", "tracker", "--yes", "--no-sign-in")
	wantWithin(t, clients[0].call("tracker__whoami", ""), "work")
	last := provider.Counts().Revocations
	d.signIn(other, "tracker", "moved")
	wantSame(t, "the account at the new address", clients[1].call("tracker__whoami", ""), "moved")
	wantSame(t, "the revocations at the old provider", provider.Counts().Revocations, last+2)
	wantSame(t, "the refresh tokens used twice", provider.Counts().Reuses, 0)

	var audit string
	eventually(t, "the calls are in the audit log", func() bool {
		audit = mustJSON(t, ask(g.shell, adminapi.ReadAudit, adminapi.AuditQuery{Limit: adminapi.MaxAuditPage}))
		return strings.Contains(audit, "ACCOUNT_REQUIRED")
	})
	expectNoMarker(t, map[string]string{
		"gateway's log": g.log(), "gateway's state": folderBytes(t, g.state), "audit log": audit, "answers": said.String(),
		"inventory": mustJSON(t, d.inventory()), "agent's logs": agentLog + d.log() + d.run("edge", "logs"),
	}, slices.Concat(provider.Secrets(), other.Secrets())...)
}

func TestASharedDeviceKeepsItsOwnersAccountToThem(t *testing.T) {
	t.Parallel()
	provider := oauthtest.Start(t, oauthtest.Options{})
	g := startGateway(t, trackerOnDevice(serveByAccount(t, provider))+`
pool "team" {}
target "shared" { device = pool("team") }
placement "tracker" { target = "shared" }
edge_control { enabled = true }
policy "control" {
  allow "edge" {}
}
`)
	spare := g.startDevice("spare", "--pool", "team")
	spare.awaitReadiness("tracker", "owner-required")
	spare.refuse("this device has no owner", "edge", "setup", "tracker", "--yes")
	hers := g.startDevice("hers", "--subject", "alice", "--pool", "team")
	hers.signIn(provider, "tracker", "hilda")

	bob := g.key("bob")
	inBothEras(t, func(t *testing.T, era string) {
		c := g.connect(bob, dial{era: era})
		shown := mustJSON(t, c.InitializeResult()) + strings.Join(c.tools(), " ") + c.call("edge__list", "") +
			c.callFails("EDGE_UNAUTHORIZED_TARGET", "tracker__whoami", "").text +
			c.attempt("edge__call", `{"device":{"name":"hers"},"tool":"tracker__whoami"}`).text + g.remote(bob).run("servers", "tracker", "--json")
		wantWithin(t, shown, `"hers" is not yours`)
		wantWithout(t, shown, "hilda", "inbox", "tracker__", `"ready"`)

		owner := g.connect(g.key("alice"), dial{era: era})
		wantWithin(t, owner.InitializeResult().Instructions, "You act for hilda")
		wantSame(t, "her account", owner.call("tracker__whoami", ""), "hilda")
		wantWithin(t, owner.call("edge__call", `{"device":{"name":"hers"},"tool":"tracker__whoami"}`), "hilda")
	})

	wantWithin(t, g.visit(g.key("alice", "--role", "admin")).read("/servers/tracker"), "inbox_of_hilda")
	for _, key := range []string{bob, g.key("root", "--role", "admin"), g.key("alice", "--role", "plan")} {
		wantWithout(t, g.visit(key).read("/servers/tracker"), "hilda")
	}

	wantWithin(t, g.lockAndApply()+g.lockText(), "inbox_of_hilda")
	his := g.startDevice("his", "--subject", "bob", "--pool", "team")
	his.signIn(provider, "tracker", "bert")
	for range 3 { // The pool takes its devices in turn.
		c := g.connect(bob, dial{})
		wantSame(t, "his account", c.call("tracker__whoami", ""), "bert")
	}

	hers.run("edge", "deny", "tracker")
	hers.awaitReadiness("tracker", "denied")
	wantSame(t, "the revocations", provider.Counts().Revocations, 2)
}

func TestDevSignsInAndRevokesAtItsEnd(t *testing.T) {
	t.Parallel()
	provider := oauthtest.Start(t, oauthtest.Options{})
	dir := configDir(t, trackerOnDevice(provider.Serve())+onOwnDevice("tracker"))
	dev := newShell(t, "BROWSER=true").background("dev", dir, "--listen", "127.0.0.1:0")
	dev.approve(provider, "alice")
	dev.await("Watching")
	dev.stop()
	wantSame(t, "the revocations", provider.Counts().Revocations, 2)
}
