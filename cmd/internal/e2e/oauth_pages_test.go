//go:build unix

package e2e

import (
	"fmt"
	"html"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
)

// pagesSettings are what testdata/npm/oauth-pages.mjs is told.
type pagesSettings struct {
	Browser     string `json:"executablePath"`
	Screenshots string `json:"shots"`
	Gateway     string `json:"gateway"`
	Key         string `json:"key"`
	// Name is that of the client on the web.
	Name string `json:"name"`
	// These are requests: of the client on the web, of one on the person's computer, and two that are wrong.
	Web          string `json:"web"`
	Local        string `json:"local"`
	Faulty       string `json:"faulty"`
	Unregistered string `json:"unregistered"`
	// Neighbour is an origin on the gateway's host.
	Neighbour string `json:"neighbour"`
}

// TestLettingClientsInWithABrowser saves pictures of the pages into the folder that FENTARIS_SCREENSHOTS names, if any.
func TestLettingClientsInWithABrowser(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	npmFile(t, "playwright-core")
	g := startGateway(t, c.block()+oauthServer+staffServers(t))
	c.register(g)
	c.employ("alice@example.com", "eng")

	// The browser finds every host under .test at 127.0.0.1.
	sites := http.NewServeMux()
	neighbour, secure := httptest.NewServer(sites), httptest.NewUnstartedServer(sites)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0) // The browser hangs up once at each certificate that it does not know.
	secure.StartTLS()
	defer neighbour.Close()
	defer secure.Close()
	site := func(name string) string { return strings.Replace(secure.URL, "127.0.0.1", name, 1) }
	chat, editor := g.newApp("/mcp", markupName, site("chat.test")+"/callback"), g.newApp("/mcp/one", "Editor", neighbour.URL+"/callback")
	settings := pagesSettings{
		Browser: needProgram(t, "chromium"), Screenshots: os.Getenv("FENTARIS_SCREENSHOTS"),
		Gateway: g.url, Key: g.key("kim"), Name: markupName, Neighbour: neighbour.URL,
	}
	var webVerifier, localVerifier string
	settings.Web, webVerifier = chat.request()
	settings.Local, localVerifier = editor.request()
	settings.Faulty, _ = chat.request("code_challenge_method", "plain")
	settings.Unregistered, _ = chat.request("redirect_uri", site("evil.test")+"/callback")

	sites.HandleFunc("/callback", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, site("home.test")+"/welcome?"+r.URL.RawQuery, http.StatusFound)
	})
	sites.HandleFunc("/welcome", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Welcome") })
	sites.HandleFunc("/forge", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s"></iframe><form method="post" action="%[1]s">%s</form>`,
			html.EscapeString(r.FormValue("action")), r.FormValue("fields"))
	})
	var tokens sync.Map
	sites.HandleFunc("/redeem", func(_ http.ResponseWriter, r *http.Request) {
		tokens.Store("local", editor.redeem(r.FormValue("local"), localVerifier))
		for _, name := range []string{"web", "webAgain", "key"} {
			tokens.Store(name, chat.redeem(r.FormValue(name), webVerifier))
		}
	})

	if driven := g.tryProgram("node", npmScript(t, "oauth-pages.mjs"), mustJSON(t, settings)); driven.code != 0 {
		t.Fatal(driven.stderr)
	}
	held := func(name string) oauthAnswer {
		answer, _ := tokens.Load(name)
		return chat.granted(answer.(oauthAnswer))
	}
	// The first tab's client outlives the browser's session that the second tab replaced.
	for _, name := range []string{"web", "webAgain", "key"} {
		wantSame(t, name, g.statusWith(chat.granted(chat.refresh(held(name))).Access, "/mcp"), http.StatusOK)
	}
	wantShutOut(g, editor, "revoked in the console", held("local"))
	wantSame(t, "alice's authorizations", len(g.authorizations("alice@example.com")), 2)
	wantSame(t, "kim's authorizations", len(g.authorizations("kim")), 1)
}
