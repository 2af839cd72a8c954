//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// staffToolsets goes with staffServers. An engineer may use one MCP of "coding", and nothing of "books".
const staffToolsets = `
toolset "coding" {
  description = "For <b>work</b> on code"
  include "one" {}
  include "ledger" {}
}
toolset "both" {
  include "one" {}
  include "two" {}
}
toolset "books" {
  description = "The year's figures"
  include "ledger" {}
}
`

func TestACredentialForAToolsetIsGoodThereAlone(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, staffServers(t)+staffToolsets+oauthServer+fmt.Sprintf(`oidc "company" { issuer = %q }`, p.Issuer()))
	endpoints := []string{"/mcp", "/mcp/one", "/mcp/coding", "/mcp/both"}
	wantOnlyAt := func(what, credential, own string) {
		t.Helper()
		for _, path := range endpoints {
			if status := g.statusWith(credential, path); (status == http.StatusOK) != (path == own) {
				t.Errorf("%s for %s gave %d at %s", what, own, status, path)
			}
		}
		if status, _ := g.whoAmI(credential); status == http.StatusOK {
			t.Errorf("the operator API took %s for %s", what, own)
		}
	}
	kim := g.newMember("kim")
	for _, path := range endpoints {
		wantOnlyAt("a token", g.newApp(path, "Editor", "http://localhost/callback").signIn(kim.person).Access, path)
		if name, named := strings.CutPrefix(path, "/mcp/"); named {
			wantOnlyAt("a key", g.key("kim", "--mcp", name), path)
			wantOnlyAt("a provider's token", p.token(jwt.MapClaims{"aud": g.url + path, "sub": "kim", "email": nil}), path)
		}
	}
	wantWithin(t, g.run("authorizations", "list"), g.url+"/mcp/coding ")

	bound := ask(g.remote(kim.key), adminapi.CreateKey, adminapi.KeyRequest{MCP: "coding"})
	successor := ask(g.remote(kim.key), adminapi.RotateKey, adminapi.KeyRotation{ID: bound.ID})
	wantSame(t, "a successor's endpoint", successor.MCP, "coding")
	wantOnlyAt("a successor", successor.Token, "/mcp/coding")
	inBothEras(t, func(t *testing.T, era string) {
		c := g.connect(successor.Token, dial{era: era, path: "/mcp/coding"})
		c.call("one__pid", "")
		wantSame(t, "a call past the toolset is unknown", c.attempt("two__pid", "").err != nil, true)
	})
	wide := g.bare(kim.key, legacyEra, "/mcp").header.Get(mcpwire.HeaderSession)
	borrowed := g.unconnected(successor.Token, "/mcp/coding", mcpwire.HeaderSession, wide).start("1", "tools/list", "{}")
	wantSame(t, "a session of /mcp, with the toolset's key", borrowed.StatusCode, http.StatusNotFound)

	// A sign-in with such a key lets a client in there and nowhere else, and a refresh does not move a token.
	holder := &member{g.withKey(successor.Token), "kim", successor.Token, g}
	editor := g.newApp("/mcp/coding", "Editor", "http://localhost/callback")
	held := editor.signIn(holder.person)
	editor.resource = g.url + "/mcp/one"
	address, _ := editor.request()
	wantWithin(t, holder.reach(address).text, "the key is only for "+g.url+"/mcp/coding")
	editor.wantRefused("a refresh for an MCP of the toolset", editor.refresh(held), "invalid_target")
}

func TestOnlyThoseWhoMayUseAToolsetAreToldOfIt(t *testing.T) {
	t.Parallel()
	g := startGateway(t, staffServers(t)+staffToolsets+oauthServer)
	kim, editor := g.newMember("kim"), g.newApp("/mcp/coding", "Editor", "http://localhost/callback")
	requestFor := func(name string) string {
		address, _ := editor.request("resource", g.url+"/mcp/"+name)
		return address
	}
	// The name is all that may differ from what is told of one that does not exist.
	wantAsIfAbsent := func(what, name string, told func(name string) string) {
		t.Helper()
		wantSame(t, what, strings.ReplaceAll(told(name), name, "absent"), told("absent"))
	}
	wantAsIfAbsent("a stranger's challenge, metadata and page", "coding", func(name string) string {
		status, headers, _ := g.fetch(http.MethodPost, "/mcp/"+name, "{}", "Content-Type", "application/json")
		_, _, metadata := g.fetch(http.MethodGet, adminapi.ResourceMetadataPath+"/mcp/"+name, "")
		return fmt.Sprint(status, headers.Values("WWW-Authenticate"), metadata, g.withKey("").open(requestFor(name)).text)
	})
	wantAsIfAbsent("a toolset with nothing for her", "books", func(name string) string {
		client, err := g.remote(kim.key).operator()
		must(t, err)
		_, key := adminapi.CreateKey.Call(t.Context(), client, adminapi.KeyRequest{MCP: name})
		_, account := adminapi.ConnectAccount.Call(t.Context(), client, adminapi.AccountRequest{AccountRef: adminapi.AccountRef{MCP: name}})
		_, servers := adminapi.ListServers.Call(t.Context(), client, adminapi.ServerQuery{MCP: name})
		return strings.ReplaceAll(fmt.Sprint(g.statusWith(kim.key, "/mcp/"+name), kim.signIn(requestFor(name)).text, key, account, servers), "both, coding", "hers")
	})
	g.remote(kim.key).refuse("the toolsets are both, coding\n", "key", "create", "--mcp", "absent")

	page := kim.signIn(requestFor("coding"))
	wantWithin(t, page.text, "Use the toolset coding as you", "For <b>work</b> on code", "tools and data of one.")
	overview := kim.reach(g.url + "/_fentaris/console/").text
	wantWithin(t, overview, g.url+"/mcp/coding", g.url+"/mcp/both")
	wantWithout(t, overview, "books", "ledger")
	wantWithin(t, g.newMember("root", "--role", "admin").reach(g.url+"/_fentaris/console/").text, g.url+"/mcp/books", "ledger, one")

	g.apply(staffServers(t) + strings.Replace(staffToolsets, `include "ledger"`, `include "two"`, 1) + oauthServer)
	again := kim.submit(*page.consent())
	wantSame(t, "an answer from before the toolset grew", again.status, http.StatusForbidden)
	wantWithin(t, again.text, "tools and data of one, two.")
}

func TestAKeyForAToolsetConnectsTheAccountsThatItCovers(t *testing.T) {
	t.Parallel()
	k := startTracker(t, oauthtest.Options{})
	config := func(included string) string {
		return k.block() + strings.Replace(k.block(), `"tracker"`, `"other"`, 1) + fmt.Sprintf(`
toolset "coding" {
  include %q { tools = ["whoami"] }
}
policy "all" {
  allow "*" {}
}`, included)
	}
	g := startGateway(t, config("tracker"))
	dan := g.newMember("dan", "--mcp", "coding")
	c := g.connect(dan.key, dial{path: "/mcp/coding"})
	link := c.linkFrom("tracker__whoami")
	dan.connectAt(k.Provider, link)
	wantSame(t, "whoami", c.call("tracker__whoami", ""), "dan")

	outside := dan.reach(g.url + "/_fentaris/console/accounts/other")
	wantSame(t, "an MCP that the toolset leaves out", outside.status, http.StatusForbidden)
	wantWithin(t, outside.text, "only for "+g.url+"/mcp/coding")

	atProvider := dan.begin(link)
	g.apply(config("other"))
	wantSame(t, "one that has left it during the sign-in", dan.open(k.Approve(atProvider, "dan").String()).status, http.StatusForbidden)
}
