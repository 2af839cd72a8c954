package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// beginSignIn starts a browser's sign-in to the console, and returns its cookie and where it is sent.
func (g *daemon) beginSignIn() (cookie string, provider *url.URL) {
	g.t.Helper()
	status, headers, body := g.fetch(http.MethodGet, consolePath+"/sign-in/start?issuer=company", "")
	provider, err := url.Parse(headers.Get("Location"))
	if err != nil || status != http.StatusSeeOther {
		g.t.Fatalf("got %d, %v: %s", status, err, body)
	}
	cookie, _, _ = strings.Cut(headers.Get("Set-Cookie"), ";")
	return cookie, provider
}

func TestOneStrangerDoesNotStopSignInToTheConsole(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := newGateway(t, p.block(clientsApart)+claimedFiles(t.TempDir())+`gateway { trusted_proxies = ["127.0.0.1"] }`)
	g.env = append(g.env, "OIDC_SECRET="+p.ClientSecret)
	g.start()

	cookie, sent := g.beginSignIn()
	eventually(t, "wrong codes are refused without asking the provider", func() bool {
		var status int
		for range 20 {
			status, _, _ = g.fetch(http.MethodGet, consolePath+"/callback?code=wrong&state="+sent.Query().Get("state"), "", "Cookie", cookie, "X-Forwarded-For", "192.0.2.1")
		}
		return status == http.StatusTooManyRequests
	})

	p.expect("carol@example.com", "sre")
	cookie, sent = g.beginSignIn()
	atProvider := daemon{t: t, url: sent.String()}
	_, headers, _ := atProvider.fetch(http.MethodGet, "", "")
	status, headers, body := g.fetch(http.MethodGet, strings.TrimPrefix(headers.Get("Location"), g.url), "", "Cookie", cookie, "X-Forwarded-For", "192.0.2.2")
	wantSame(t, body, status, http.StatusSeeOther)
	cookie, _, _ = strings.Cut(headers.Values("Set-Cookie")[1], ";")
	status, _ = visitor{g, cookie}.get("/history")
	wantSame(t, "an admin's page, though the console's client is not an operator's", status, http.StatusOK)

	cookie, sent = g.beginSignIn()
	_ = p.Server.Close()
	status, _, body = g.fetch(http.MethodGet, consolePath+"/callback?code=any&state="+sent.Query().Get("state"), "", "Cookie", cookie)
	wantSame(t, "with the provider down", status, http.StatusServiceUnavailable)
	wantWithin(t, body, "try again shortly")
}

func TestConsoleSessionsAreBoundedAndEndWithTheirCredential(t *testing.T) {
	t.Parallel()
	g := startGateway(t, `user "dave" {}`)
	want := func(what string, v visitor, path string, status int) {
		t.Helper()
		got, _ := v.get(path)
		wantSame(t, what, got, status)
	}
	key := g.key("alice")
	var sessions []visitor
	for range 21 {
		sessions = append(sessions, g.visit(key))
	}
	want("the oldest of 21", sessions[0], "/", http.StatusSeeOther)
	want("the next", sessions[1], "/", http.StatusOK)
	want("a long address", sessions[1], "/devices?search="+strings.Repeat("x", 9000), http.StatusRequestURITooLong)
	g.run("user", "revoke", "alice", "--yes")
	want("a revoked user's", sessions[1], "/", http.StatusSeeOther)

	dave := g.visit(g.key("dave"))
	g.apply(`user "dave" { disabled = true }`)
	want("a disabled user's", dave, "/", http.StatusSeeOther)

	bob := g.visit(g.key("bob", "--expires", "5s"))
	eventually(t, "the session ends with its key", func() bool {
		status, _ := bob.get("/")
		return status == http.StatusSeeOther
	})
}
