//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// oneSessionEach is a server that gives a user's new session the place of their old one. It lists one tool twice.
type oneSessionEach struct {
	sessions sync.Map
	opened   atomic.Int64
}

func (s *oneSessionEach) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, _ := mcpwire.Parse(body) // Only a POST has one.
	user, session, result := r.Header.Get("X-User"), r.Header.Get(mcpwire.HeaderSession), "{}"
	switch current, _ := s.sessions.Load(user); {
	case m.Method == mcpwire.MethodInitialize:
		session = fmt.Sprint("session ", s.opened.Add(1))
		s.sessions.Store(user, session)
		w.Header().Set(mcpwire.HeaderSession, session)
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"one","version":"1"}}`
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case current != session:
		w.WriteHeader(http.StatusNotFound)
		return
	case !m.IsRequest():
		w.WriteHeader(http.StatusAccepted)
		return
	case m.Method == mcpwire.MethodListTools:
		result = `{"tools":[{"name":"session","inputSchema":{"type":"object"}},{"name":"twin","title":"a"},{"name":"twin","title":"b"}]}`
	case m.Method == mcpwire.MethodCallTool:
		result = fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, session)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
}

func TestAPersonsOwnServerHasTheGuardsOfOneThatAllShare(t *testing.T) {
	t.Parallel()
	for name, user := range map[string]string{"shared": `"alice"`, "personal": "user.id"} {
		t.Run(name, func(t *testing.T) {
			web := httptest.NewServer(&oneSessionEach{})
			defer web.Close()
			g := startGateway(t, fmt.Sprintf(`
mcp "web" {
  http {
    url     = %q
    headers = { X-User = %s }
  }
}
mcp "once" {
  stdio {
    command = "sh"
    args    = ["-c", "exec 9>\"$0/$WHO\"; flock -n 9 || exit 1; exec \"$@\"", %[3]q, %[4]q, "once", %[3]q, "legacy"]
    env     = { WHO = %[2]s }
  }
}`, web.URL, user, t.TempDir(), relayServer)+allowEverything)
			needProgram(t, "flock")
			key := g.key("alice")
			c := g.connect(key, dial{})
			try := func(mcp string) adminapi.Server {
				return ask(g.remote(key), adminapi.ListServers, adminapi.ServerQuery{MCP: mcp})[0]
			}
			before := c.call("web__session", "")
			tried := wantServer(t, try("web"), adminapi.ServerOK)
			wantSame(t, "her session after a probe", c.call("web__session", ""), before)
			wantWithin(t, fmt.Sprint(tried.Findings), "twin")
			c.call("once__pid", "")
			wantServer(t, try("once"), adminapi.ServerOK)
		})
	}
}

func TestACallThatWaitsForItsAccountIsCountedOnce(t *testing.T) {
	t.Parallel()
	k := startTracker(t, trackerScopes)
	g := startGateway(t, k.block()+wikiBlock(fmt.Sprintf("%q", startWiki(t).url))+`
policy "sparing" {
  allow "*" {}
  limit "*" {
    calls = 2
    per   = "1h"
  }
}`)
	inBothEras(t, func(t *testing.T, era string) {
		ann, links := g.newMember("ann"+era), make(chan string, 1)
		g.connect(ann.key, dial{era: era}).linkFrom("tracker__whoami")
		g.remote(ann.key).run("account", "connect", "wiki", "--set", "token=mistyped")
		g.connect(ann.key, dial{era: era}).linkFrom("wiki__headers")
		c := g.connect(ann.key, opensLinks(era, "accept", links))
		for _, tool := range []string{"tracker__whoami", "tracker__write"} {
			answered := make(chan answer)
			go func() { answered <- c.attempt(tool, "") }()
			ann.connectAt(k.Provider, nextLink(t, links))
			if a := <-answered; !a.succeeded() {
				t.Fatalf("%s: %v %q", tool, a.err, a.text)
			}
		}
		c.callFails("RATE_LIMITED", "tracker__whoami", "")
	})
}

func TestOnePersonsWrongValueLeavesASharedTokenAlone(t *testing.T) {
	t.Parallel()
	provider, k := oauthtest.Start(t, oauthtest.Options{ClientID: "robot", ClientSecret: "robots-own-secret"}), &tracker{}
	k.Provider = provider
	guarded := provider.Guard(mcp.NewStreamableHTTPHandler(k.serverFor, nil))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") == "wrong" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		guarded.ServeHTTP(w, r)
	}))
	defer func() { web.CloseClientConnections(); web.Close() }()
	g := newGateway(t, fmt.Sprintf(`
mcp "tracker" {
  http {
    url     = "%s/mcp"
    headers = { X-Key = setup.key }
    oauth {
      flow          = "client_credentials"
      client_id     = "robot"
      client_secret = secret.robot
    }
  }
  setup {
    string "key" {}
  }
  user_values = ["key"]
}
secret "robot" { env = "ROBOT" }`, web.URL)+allowEverything)
	g.shell = g.with("ROBOT=robots-own-secret")
	g.start()
	defer g.stop()
	g.run("account", "connect", "tracker", "--user", "alice", "--set", "key=right")
	g.run("account", "connect", "tracker", "--user", "bob", "--set", "key=wrong")
	hers := g.connect(g.key("alice"), dial{})
	hers.call("tracker__whoami", "")
	g.connect(g.key("bob"), dial{}).linkFrom("tracker__whoami")
	provider.ExpireTokens()
	hers.call("tracker__whoami", "")

	// Nor does a server's passing refusal keep her from the next token.
	provider.RejectTokens(true)
	hers.linkFrom("tracker__whoami")
	provider.RejectTokens(false)
	provider.ExpireTokens()
	hers.call("tracker__whoami", "")
}
