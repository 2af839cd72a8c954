//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// chainSettings are what testdata/npm/accounts.mjs is told.
type chainSettings struct {
	Browser     string `json:"executablePath"`
	Screenshots string `json:"shots"`
	// Link and WikiLink are pages of the near gateway.
	Link     string `json:"link"`
	WikiLink string `json:"wikiLink"`
	NearKey  string `json:"nearKey"`
	FarKey   string `json:"farKey"`
}

func TestOneFentarisConnectsToAnotherInABrowser(t *testing.T) {
	t.Parallel()
	npmFile(t, "playwright-core")
	// Both are on 127.0.0.1, where a browser gives each the cookies of the other.
	far := startGateway(t, oauthServer+newJournal(t).mcp("one", "legacy")+allowEverything)
	near := startGateway(t, fmt.Sprintf(`
mcp "far" {
  description = "The tools of <b>another</b> company"
  http {
    url = "%s/mcp/one"
    oauth {}
  }
}`, far.url)+wikiBlock(fmt.Sprintf("%q", startWiki(t).url))+allowEverything)
	alice := near.newMember("alice")
	c := near.connect(alice.key, dial{})

	settings := chainSettings{
		Browser: needProgram(t, "chromium"), Screenshots: os.Getenv("FENTARIS_SCREENSHOTS"),
		Link: c.linkFrom("far__connect_account"), WikiLink: c.linkFrom("wiki__connect_account"), NearKey: alice.key, FarKey: far.key("a.smith"),
	}
	if driven := near.tryProgram("node", npmScript(t, "accounts.mjs"), mustJSON(t, settings)); driven.code != 0 {
		t.Fatal(driven.stderr)
	}
	c.call("far__pid", "")
	wantSame(t, "headers", c.call("wiki__headers", ""), "alice Bearer typed-good")
	eventually(t, "the far gateway has the call as hers", func() bool { return strings.Contains(far.run("audit", "--user", "a.smith", "--json"), `"pid"`) })

	// Each side can end it.
	ask(far.shell, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: far.authorizations("a.smith")[0].ID})
	alice.open(far.withKey(settings.FarKey).allow(alice.begin(c.linkFrom("far__pid"))).String())
	c.call("far__pid", "")
	near.remote(alice.key).run("account", "disconnect", "far")
	wantSame(t, "authorizations at the far gateway", len(far.authorizations("a.smith")), 0)
}
