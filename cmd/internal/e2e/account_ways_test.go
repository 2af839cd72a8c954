//go:build unix

package e2e

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// opensLinks is a client with URL elicitation. It passes on each link, and answers with the action.
func opensLinks(era, action string, links chan<- string) dial {
	return dial{era: era, options: &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, asked *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			links <- asked.Params.Mode + " " + asked.Params.URL
			return &mcp.ElicitResult{Action: action}, nil
		},
	}}
}

func nextLink(t *testing.T, links <-chan string) string {
	t.Helper()
	eventually(t, "the client is asked to open a link", func() bool { return len(links) > 0 })
	link, isURL := strings.CutPrefix(<-links, "url ")
	wantSame(t, "the mode is url", isURL, true)
	return link
}

func TestEveryKindOfClientHasAWayToConnect(t *testing.T) {
	t.Parallel()
	k := startTracker(t, trackerScopes)
	g := startGateway(t, k.block()+`
gateway { anonymous_user = "anyone" }
policy "most" {
  allow "tracker" { tools = ["who*", "write"] }
  deny "tracker" { when = user.id == "denied" }
}
test "the gateway's own tool needs no rule" {
  user = "anyone"
  call "tracker__connect_account" { expect = "allow" }
}`)

	inBothEras(t, func(t *testing.T, era string) {
		ann, links := g.newMember("ann"+era), make(chan string, 1)
		link := g.connect(ann.key, opensLinks(era, "decline", links)).linkFrom("tracker__whoami")
		wantSame(t, "what a client that declines is asked to open", nextLink(t, links), link)

		// The call waits, and runs once: for the first sign-in, and for more scopes.
		c := g.connect(ann.key, opensLinks(era, "accept", links))
		for _, tool := range []string{"tracker__whoami", "tracker__write"} {
			answered, writes := make(chan answer), k.writes.Load()
			go func() { answered <- c.attempt(tool, "") }()
			ann.connectAt(k.Provider, nextLink(t, links))
			if a := <-answered; !a.succeeded() || k.writes.Load()-writes > 1 {
				t.Errorf("%s: %v %q", tool, a.err, a.text)
			}
		}

		// A client that only listens hears of the tools.
		ben := g.newMember("ben" + era)
		bare := g.bare(ben.key, era, "/mcp")
		wantWithin(t, bare.result("tools/list", "{}"), "tracker__connect_account")
		stream := bare.listen(`{"toolsListChanged":true}`)
		ben.connectAt(k.Provider, ben.account("tracker").URL)
		stream.expect(mcpwire.NotifyToolsChanged)
		wantSame(t, "tools", strings.Join(column(bare.result("tools/list", "{}"), "tools", "name"), " "), "tracker__whoami tracker__write")
	})

	_, _, document := g.fetch(http.MethodGet, "/_fentaris/oauth/client.json", "")
	wantWithin(t, document, g.url+"/_fentaris/oauth/callback")

	t.Run("the command opens the page and waits", func(t *testing.T) {
		cat := g.newMember("cat")
		waiting := g.remote(cat.key).background("account", "connect", "tracker", "--no-browser")
		waiting.await("for=")
		cat.connectAt(k.Provider, regexp.MustCompile(`http://\S+`).FindString(waiting.log()))
		wantSame(t, "exit status", waiting.wait(), 0)
		wantWithin(t, waiting.log(), "Connected tracker for cat.")
		wantWithin(t, g.remote(cat.key).run("account", "list", "--json"), `"status": "connected"`, `"connected_at": "20`)
		g.remote(cat.key).refuse(`did you mean "tracker"`, "account", "connect", "traker")

		page := cat.reach(g.url + "/_fentaris/console/accounts")
		wantWithin(t, cat.submit(*page.form(func(form webForm) bool { return form.button == "Disconnect" })).text, "is disconnected", "required")
	})

	t.Run("a key for one endpoint connects that", func(t *testing.T) {
		dan := g.newMember("dan", "--mcp", "tracker")
		c := g.connect(dan.key, dial{path: "/mcp/tracker"})
		dan.connectAt(k.Provider, c.linkFrom("whoami"))
		wantSame(t, "whoami", c.call("whoami", ""), "dan")
	})

	t.Run("the anonymous user needs no key, and only their own browser finishes", func(t *testing.T) {
		anyone, c := &member{g.withKey(""), "anyone", "", g}, g.connect("", dial{})
		atProvider := anyone.begin(c.linkFrom("tracker__whoami"))
		wantSame(t, "another browser", g.withKey("").open(k.Approve(atProvider, "mallory").String()).status, http.StatusForbidden)
		wantWithin(t, anyone.open(k.Approve(atProvider, "anyone").String()).text, "is connected")
		wantSame(t, "whoami", c.call("tracker__whoami", ""), "anyone")
	})

	t.Run("policy comes first, and a form must be the page's own", func(t *testing.T) {
		denied := g.newMember("denied")
		g.connect(denied.key, dial{}).callFails("POLICY_DENIED", "tracker__whoami", "")
		wantSame(t, "a tool that policy hides", g.connect(denied.key, dial{}).attempt("tracker__blurt", "").err != nil, true)
		page := denied.reach(denied.account("tracker").URL)
		wantSame(t, "a forged form", denied.press(page, "token", "forged").status, http.StatusForbidden)
		wantWithin(t, denied.open(k.Approve(denied.begin(denied.account("tracker").URL), "").String()).text, "Nothing was connected", "Start again")
		wantSame(t, "after saying no at the provider", denied.account("tracker").Status, adminapi.AccountRequired)
		g.await("account.sign_in_failed")
	})

	t.Run("each of two tabs can finish, and a page under another name warns", func(t *testing.T) {
		eve := g.newMember("eve")
		link := eve.account("tracker").URL
		first, second := eve.begin(link), eve.begin(link)
		answer := k.Approve(second, "eve").String()
		wantWithin(t, eve.open(answer).text+eve.open(k.Approve(first, "eve").String()).text, "is connected")
		wantWithout(t, eve.open(link).text, "another address")
		wantWithin(t, eve.open(answer).text, "Your account there is connected already")
		eve.person = newPerson(t, "key", eve.key, strings.Replace(g.url, "127.0.0.1", "localhost", 1))
		wantWithin(t, eve.reach(strings.Replace(link, "127.0.0.1", "localhost", 1)).text, "another address")
	})
}

func TestClientCredentialsAreOneAccountForAll(t *testing.T) {
	t.Parallel()
	k := startTracker(t, oauthtest.Options{ClientID: "robot", ClientSecret: "robots-own-secret"})
	g := newGateway(t, k.block(`flow = "client_credentials"`, `client_id = "robot"`, "client_secret = secret.robot")+`secret "robot" { env = "ROBOT" }`+allowEverything)
	g.shell = g.with("ROBOT=robots-own-secret")
	g.start()
	alice, bob := g.connect(g.key("alice"), dial{}), g.connect(g.key("bob"), dial{era: statelessEra})
	wantSame(t, "whoami", alice.call("tracker__whoami", "")+" "+bob.call("tracker__whoami", ""), "robot robot")
	wantSame(t, "tokens", k.Counts().ClientTokens, 1)
	k.ExpireTokens()
	wantSame(t, "the server's error", alice.attempt("tracker__blurt", "").text, "I was sent [redacted]")
	wantSame(t, "accounts", g.run("account", "list", "--json"), "[]")
	expectNoMarker(t, map[string]string{"log": g.log(), "state folder": folderBytes(t, g.state)}, append(k.Secrets(), "robots-own-secret")...)
}

func TestDevRevokesWhatItForgets(t *testing.T) {
	t.Parallel()
	k := startTracker(t, oauthtest.Options{})
	dev := newShell(t).background("dev", configDir(t, k.block()+allowEverything), "--listen", "127.0.0.1:0")
	dev.await("/mcp")
	g := &daemon{t: t, url: regexp.MustCompile(`http://127.0.0.1:\d+`).FindString(dev.log())}
	(&member{g.withKey(""), "me", "", g}).connectAt(k.Provider, g.connect("", dial{}).linkFrom("tracker__whoami"))
	dev.stop()
	for _, token := range k.Secrets() {
		wantSame(t, "whose a token still is", k.User(token), "")
	}
}
