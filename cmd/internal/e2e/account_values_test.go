//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// wiki is an HTTP server that takes personal tokens: any that ends in "-good". It keeps every one that it is sent.
type wiki struct {
	url  string
	seen sync.Map
}

func startWiki(t *testing.T) *wiki {
	k, server := &wiki{}, mcp.NewServer(&mcp.Implementation{Name: "wiki", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "headers"}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		said := call.Extra.Header.Get("X-User") + " " + call.Extra.Header.Get("Authorization")
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: said}}}, nil, nil
	})
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if k.seen.Store(r.Header.Get("Authorization"), true); !strings.HasSuffix(r.Header.Get("Authorization"), "-good") {
			http.Error(w, "I do not know "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	k.url = web.URL
	return k
}

func wikiBlock(url string) string {
	return fmt.Sprintf(`
mcp "wiki" {
  http {
    url     = %s
    headers = { Authorization = "Bearer ${setup.token}", X-User = user.id }
  }
  setup {
    secret "token" { description = "Your <b>personal</b> token" }
  }
  user_values = ["token"]
}`, url)
}

func TestEachPersonGivesTheirOwnValues(t *testing.T) {
	t.Parallel()
	k, j := startWiki(t), newJournal(t)
	g := startGateway(t, wikiBlock(fmt.Sprintf("%q", k.url))+fmt.Sprintf(`
mcp "notes" {
  isolation = "user"
  stdio {
    command = "sh"
    args    = ["-c", "echo \"starting with $RELAY_VALUE\" >&2; case $RELAY_VALUE in *broken*) exit 1;; esac; exec \"$@\"", "sh", %q, "notes", %q, "legacy"]
    env     = { RELAY_VALUE = "${user.id} ${setup.token} ${setup.depth}" }
  }
  setup {
    secret "token" {}
    number "depth" {
      default = 3
      max     = 9
    }
  }
  user_values = ["token", "depth"]
}`, relayServer, j.dir)+allowEverything)
	alice, bob := g.newMember("alice"), g.newMember("bob")
	hers, his := g.connect(alice.key, dial{}), g.connect(bob.key, dial{era: statelessEra})
	hers.wantTools("notes__connect_account wiki__connect_account")

	// On the page. A token that the server refuses leads back to it.
	page := alice.reach(hers.linkFrom("wiki__headers"))
	wantWithin(t, page.text, "Your <b>personal</b> token")
	wantWithin(t, alice.press(page).text, `also needs a value for "token"`)
	wantWithin(t, alice.press(page, "value.token", "one\r\nX-User: bob").text, "line break")
	alice.press(page, "value.token", "marker-mistyped") // The next page says that it is refused, if the server has said so by then.
	link := hers.linkFrom("wiki__headers")
	wantSame(t, "status", alice.account("wiki").Status, adminapi.AccountExpired)
	wantWithin(t, alice.press(alice.reach(link), "value.token", " marker-alice-good ").text, "wiki is connected")
	wantSame(t, "headers", hers.call("wiki__headers", ""), "alice Bearer marker-alice-good")
	his.linkFrom("wiki__headers")

	// By the command, from a file as Notepad saves it.
	file := filepath.Join(t.TempDir(), "mon jeton é.txt")
	writeFile(t, file, "\ufeffmarker-bob-good\r\n")
	bobs := g.remote(bob.key)
	bobs.run("account", "connect", "wiki", "--set-file", "token="+file)
	wantSame(t, "headers", his.call("wiki__headers", ""), "bob Bearer marker-bob-good")
	bobs.refuse("its fields are depth, token", "account", "connect", "notes", "--set", "tokn=marker-typo")
	bobs.refuse("at most 9", "account", "connect", "notes", "--set", "token=marker-notes-bob", "--set", "depth=10")
	bobs.refuse("admin role", "account", "connect", "notes", "--user", "alice", "--set", "token=marker-notes-bob")
	g.refuse("--user NAME", "account", "connect", "notes", "--set", "token=marker-operator")

	// Each has a process of their own, which ends with their values.
	g.run("account", "connect", "notes", "--user", "alice", "--set", "token=marker-notes-alice")
	bobs.run("account", "connect", "notes", "--set", "token=marker-notes-bob")
	wantSame(t, "environments", hers.call("notes__env", "")+", "+his.call("notes__env", ""), "alice marker-notes-alice 3, bob marker-notes-bob 3")
	herProcess, hisProcess := hers.call("notes__pid", ""), his.call("notes__pid", "")
	bobs.run("account", "connect", "notes", "--set", "depth=5")
	wantSame(t, "environment", his.call("notes__env", ""), "bob marker-notes-bob 5")
	awaitExit(t, hisProcess)
	hisProcess = his.call("notes__pid", "")
	bobs.run("account", "disconnect", "notes")
	awaitExit(t, hisProcess)
	wantSame(t, "her process", hers.call("notes__pid", ""), herProcess)

	// What fails for one person is not the server's state, and tells no one else anything.
	bobs.run("account", "connect", "notes", "--set", "token=marker-broken")
	wantWithin(t, his.callFails("UPSTREAM_UNAVAILABLE", "notes__env", "").text, "starting with bob [redacted]", his.linkFrom("notes__connect_account"))
	his.wantTools("notes__connect_account wiki__headers")
	wantServer(t, ask(g.remote(alice.key), adminapi.ListServers, adminapi.ServerQuery{})[0], adminapi.ServerOK)
	wantServer(t, ask(bobs, adminapi.ListServers, adminapi.ServerQuery{})[0], adminapi.ServerFailing, "starting with bob")

	links, answered := make(chan string, 1), make(chan answer)
	opener := g.connect(bob.key, opensLinks(legacyEra, "accept", links))
	go func() { answered <- opener.attempt("notes__connect_account", "") }()
	bob.press(bob.reach(nextLink(t, links)), "value.token", "marker-mended")
	wantWithin(t, (<-answered).text, "is connected")

	g.await("starting with")
	expectNoMarker(t, map[string]string{"log": g.log(), "state folder": folderBytes(t, g.state), "audit log": g.run("audit", "--json")}, "marker-")
}
