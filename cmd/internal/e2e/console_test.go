package e2e

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

const consolePath = "/_fentaris/console"

// visitor is someone who has signed in to the console with a key.
type visitor struct {
	g      *daemon
	cookie string
}

const formType = "application/x-www-form-urlencoded"

func (g *daemon) visit(key string) visitor {
	g.t.Helper()
	form := url.Values{"key": {key}, "next": {"https://evil.example/"}}
	status, headers, body := g.fetch(http.MethodPost, consolePath+"/sign-in", form.Encode(), "Content-Type", formType)
	if status != http.StatusSeeOther || headers.Get("Location") != consolePath+"/" {
		g.t.Fatalf("signing in gave %d, to %q: %s", status, headers.Get("Location"), body)
	}
	cookie, _, _ := strings.Cut(headers.Get("Set-Cookie"), ";")
	return visitor{g, cookie}
}

func (v visitor) get(path string) (status int, body string) {
	status, _, body = v.g.fetch(http.MethodGet, consolePath+path, "", "Cookie", v.cookie)
	return status, body
}

func formToken(page string) string {
	return regexp.MustCompile(`name="token" value="(\w+)"`).FindStringSubmatch(page)[1]
}

func (v visitor) everyPage(paths ...string) string {
	var all string
	for _, path := range append(paths, "/", "/home", "/servers", "/devices", "/sessions", "/access?user=alice", "/approvals", "/audit", "/verify", "/accounts", "/keys", "/clients") {
		status, body := v.get(path)
		if all += body; status != http.StatusOK {
			v.g.t.Errorf("%s gave %d: %s", path, status, body)
		}
	}
	return all
}

func TestTheAdviceOnExposureIsNoSubject(t *testing.T) {
	t.Parallel()
	g := newGateway(t, `
mcp "notes" {
  labels = ["private", "outbound"]
  stdio { command = "notes" }
}
policy "all" {
  allow "notes" {}
}`)
	g.start()
	_, page := g.visit(g.key("root", "--role", "admin")).get("/history/1")
	above, table, _ := strings.Cut(page, "<table>")
	if !strings.Contains(above, "<p>Private data can newly reach") || strings.Contains(table, "Private data can") || !strings.Contains(table, "→ notes") {
		t.Error(page)
	}
}

func TestTheConsoleKeepsPeopleAndOriginsApart(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	g := startGateway(t, governedFiles(folder, writeApproval(`by = ["leads"]`)))
	g.newDevice("alices-laptop").join("--subject", "alice")
	g.newDevice("bobs-laptop").join("--subject", "bob")
	call, ended := waitingCall(t, g.connect(g.key("alice"), dial{}), g.shell, "private.txt")

	bobKey := g.key("bob")
	bob := g.visit(bobKey)
	pages := bob.everyPage()
	expectNoMarker(t, map[string]string{"console for bob": pages}, "alice", "private.txt")
	if !strings.Contains(pages, "bobs-laptop") {
		t.Error("bob does not see his own device")
	}
	for _, path := range []string{"/history", "/history/1", "/audit?user=alice"} {
		if status, _ := bob.get(path); status != http.StatusForbidden {
			t.Errorf("bob got %d for %s", status, path)
		}
	}
	g.run("key", "revoke", bobKey)
	if status, _ := bob.get("/"); status != http.StatusSeeOther {
		t.Errorf("after his key was revoked, bob got %d", status)
	}

	carol := g.visit(g.key("carol"))
	_, page := carol.get("/approvals")
	token := formToken(page)
	approve := func(token string, headers ...string) int {
		form := url.Values{"token": {token}, "id": {call.ID}, "verdict": {"approve"}}
		status, _, _ := g.fetch(http.MethodPost, consolePath+"/approvals", form.Encode(), append(headers, "Content-Type", formType, "Cookie", carol.cookie)...)
		return status
	}
	for _, status := range []int{approve(token, "Origin", "https://evil.example"), approve(token, "Sec-Fetch-Site", "same-site"), approve("")} {
		if status != http.StatusForbidden {
			t.Errorf("a request from elsewhere got %d", status)
		}
	}
	awaitApproval(t, g.shell, "private.txt")
	if status := approve(token, "Sec-Fetch-Site", "same-origin"); status != http.StatusSeeOther || !(<-ended).succeeded() {
		t.Errorf("carol's own request got %d", status)
	}
}
