//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const markupName = `<img src=x onerror=alert(1)><b>Chat</b>`

// It needs no Node, so the race detector sees it, on one gateway and on three.
func TestAKeyHoldersClientMeetsEveryRefusal(t *testing.T) {
	t.Parallel()
	g := startGateway(t, oauthServer+staffServers(t))
	key := g.key("kim", "--role", "admin")
	chat, kim := g.newApp("/mcp/one", markupName, webRedirect), g.withKey(key)

	for what, changes := range map[string][]string{
		"another host":          {"redirect_uri", "https://evil.example/callback"},
		"a longer path":         {"redirect_uri", webRedirect + "/../evil"},
		"with a second fault":   {"redirect_uri", "https://evil.example/callback", "response_type", "token"},
		"with no PKCE":          {"redirect_uri", "https://evil.example/callback", "code_challenge", ""},
		"of an unknown client":  {"client_id", "nobody"},
		"on loopback, unlisted": {"redirect_uri", "http://127.0.0.1/callback"},
	} {
		address, _ := chat.request(changes...)
		if page := kim.open(address); page.status != http.StatusBadRequest || page.leftFor != nil || len(page.forms) > 0 {
			t.Errorf("an unregistered redirect (%s) gave %d, to %v: %s", what, page.status, page.leftFor, page.text)
		}
	}

	address, _ := chat.request()
	asked := kim.signIn(address)
	wantWithin(t, asked.text, markupName, "chat.example")
	wantWithout(t, asked.source, "<img src=x", "<b>")
	other, _ := chat.request("resource", g.url+"/mcp")
	widened := *kim.open(other).consent()
	widened.fields = asked.consent().fields
	for what, page := range map[string]webPage{
		"from another site":           kim.submit(*asked.consent(), "Origin", "https://evil.example", "Sec-Fetch-Site", "cross-site"),
		"from a neighbouring host":    kim.submit(*asked.consent(), "Origin", "http://127.0.0.1", "Sec-Fetch-Site", "same-site"),
		"for more than she was asked": kim.submit(widened),
		"from another browser":        g.withKey(key).submit(*asked.consent()),
		"as a link":                   kim.open(address + "&" + asked.consent().fields.Encode()),
	} {
		if page.leftFor != nil {
			t.Errorf("a consent %s was taken: %s", what, page.leftFor)
		}
	}
	denied := kim.submit(*asked.form(func(form webForm) bool { return form.button == "Deny" }))
	wantSame(t, "her refusal", chat.answerTo(address, denied.leftFor).Get("error"), "access_denied")

	code, verifier := chat.code(kim)
	chat.wantRefused("a wrong verifier", chat.redeem(code, oauth2.GenerateVerifier()), "invalid_grant")
	chat.wantRefused("the right one, afterwards", chat.redeem(code, verifier), "invalid_grant")

	code, verifier = chat.code(kim)
	thief := g.newApp("/mcp/one", "Thief", webRedirect)
	thief.wantRefused("another client's code", thief.redeem(code, verifier), "invalid_grant")
	held := chat.granted(chat.redeem(code, verifier))
	thief.wantRefused("another client's refresh token", thief.refresh(held), "invalid_grant")
	wantSame(t, "its own endpoint", g.statusWith(held.Access, "/mcp/one"), http.StatusOK)
	chat.wantRefused("a replayed code", chat.redeem(code, verifier), "invalid_grant")
	wantShutOut(g, chat, "after its code was replayed", held)

	held = chat.signIn(kim)
	for _, path := range []string{"/mcp", "/mcp/two"} {
		wantSame(t, "the token at "+path, g.statusWith(held.Access, path), http.StatusUnauthorized)
	}
	wantSame(t, "a refresh token for an access token", g.statusWith(held.Refresh, "/mcp/one"), http.StatusUnauthorized)
	if ended := g.remote(held.Access).try("key", "list"); ended.code != 1 || ended.stdout != "" {
		t.Errorf("an admin's client reached the operator API: %+v", ended)
	}
	greedy := *chat
	greedy.resource = g.url + "/mcp/two"
	chat.wantRefused("a refresh for another endpoint", greedy.refresh(held), "invalid_target")
	newest := chat.granted(chat.refresh(chat.granted(chat.refresh(held))))
	chat.wantRefused("a reused refresh token", chat.refresh(held), "invalid_grant")
	wantShutOut(g, chat, "after a refresh token was reused", newest)

	var refusal oauthAnswer
	for count := 0; refusal.Error == "" && count < 500; count++ {
		refusal = chat.register(strings.Repeat("x", 50))
	}
	if refusal.status != http.StatusTooManyRequests || refusal.header.Get("Retry-After") == "" {
		t.Errorf("a flood of registrations ended with %+v", refusal)
	}
	held = thief.signIn(kim) // It registered before the flood, and no one had let it in.

	stream := g.bare(held.Access, legacyEra, "/mcp/one").listen("")
	wantSame(t, "the stream", stream.StatusCode, http.StatusOK)
	ask(g.shell, adminapi.RevokeKey, adminapi.KeyRef{ID: key})
	stream.last()
	wantShutOut(g, thief, "after its key was revoked", held)
	expectNoMarker(t, map[string]string{"log": g.logs()}, strings.Fields(chat.secrets.String()+thief.secrets.String()+key)...)
}
