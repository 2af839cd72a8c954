//go:build unix

package e2e

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// link returns where a page's link with some words leads within the console, or "".
func link(page, words string) string {
	found := regexp.MustCompile(`href="` + consolePath + `([^"]*)"[^>]*>` + words + `</a>`).FindStringSubmatch(page)
	if found == nil {
		return ""
	}
	return html.UnescapeString(found[1])
}

// read follows a redirect.
func (v visitor) read(path string) string {
	v.g.t.Helper()
	status, headers, body := v.g.fetch(http.MethodGet, consolePath+path, "", "Cookie", v.cookie)
	if status == http.StatusSeeOther {
		return v.read(strings.TrimPrefix(headers.Get("Location"), consolePath))
	}
	return body
}

func TestTheAuditPageFiltersAndPagesBothWays(t *testing.T) {
	t.Parallel()
	g, noon := newGateway(t, governedFiles(t.TempDir(), "")), time.Now().UTC().Truncate(time.Hour).Add(-24*time.Hour)
	entries := make([]store.AuditEntry, 300)
	for i := range entries {
		entries[i] = store.AuditEntry{
			Time: noon.Add(time.Duration(i) * time.Minute), Action: store.ActionCall, User: "alice", MCP: "files", Kind: "tool", Name: "call" + strconv.Itoa(i),
			Decision: "allow", Outcome: []string{"ok", "RATE_LIMITED", "timeout"}[i%3],
		}
	}
	recordEarlier(t, g, entries)
	g.start()
	calls := func(page string) string {
		found := regexp.MustCompile(`<code>call(\d+)`).FindAllStringSubmatch(page, -1)
		if found == nil {
			return "none"
		}
		return strconv.Itoa(len(found)) + " from " + found[0][1] + " to " + found[len(found)-1][1]
	}
	for _, v := range []visitor{g.visit(g.key("root", "--role", "admin")), g.visit(g.key("alice"))} {
		first := v.read("/audit?outcome=denied")
		second := v.read(link(first, "Older"))
		wantSame(t, "the first page", calls(first)+link(first, "Newer"), "50 from 298 to 151")
		wantSame(t, "the last page, which is just full", calls(second)+link(second, "Older"), "50 from 148 to 1")
		back := v.read(link(second, "Newer"))
		wantSame(t, "the first page again", calls(back)+link(back, "Newer"), calls(first))
		wantSame(t, "the last page again", calls(v.read(link(back, "Older"))), calls(second))

		minute := func(i int) string { return entries[i].Time.Format("2006-01-02T15:04") }
		wantSame(t, "a span", calls(v.read("/audit?from="+minute(10)+"&to="+minute(20))), "11 from 20 to 10")
		wantSame(t, "a span's failures", calls(v.read("/audit?outcome=failed&from="+minute(10)+"&to="+minute(20))), "4 from 20 to 11")
		wantSame(t, "one outcome", calls(v.read("/audit?outcome=timeout&to="+minute(6))), "2 from 5 to 2")
		wantWithin(t, v.read("/audit?from=yesterday"), "must look like")
		wantWithin(t, v.read("/audit?from="+minute(20)+"&to="+minute(10)), "ends before it begins")
		wantWithin(t, v.read("/audit?mcp=Files"), "Did you mean", "mcp=files")
	}
}

func TestAccessAnswersOnlyForNamesThatExist(t *testing.T) {
	t.Parallel()
	g := startGateway(t, governedFiles(t.TempDir(), `deny "files" { tools = ["write_file"] }`))
	g.key("bob")
	root := g.visit(g.key("root", "--role", "admin"))
	for _, name := range []string{"user:bob", "Bob", "bob ", "bbo"} {
		page := root.read("/access?user=" + url.QueryEscape(name))
		wantSame(t, "the suggestion for "+name, link(page, "bob"), "/access?user=bob")
		wantWithout(t, page, "<table")
	}
	wantWithin(t, root.read("/access?user=bob"), "no group", "write_file", "cloud")
	wantWithout(t, g.visit(g.key("bob")).read("/access"), "write_file")
	g.run("user", "block", "bob", "--yes")
	wantWithin(t, root.read("/access?user=bob"), "is blocked, and reaches nothing")
}

func TestHistoryKeepsARejectedEditThroughARestart(t *testing.T) {
	t.Parallel()
	good := governedFiles(t.TempDir(), "")
	g := startGateway(t, good)
	key := g.key("root", "--role", "admin")
	const token = "ghp_" + "0123456789abcdefghijABCDEFGHIJ012345"
	g.save(good + "\nplacement \"" + token + "\" { target = \"cloud\" }\nmcp \"h\" {\nhttp {\nurl = \"https://h.example\"\nheaders = { \"Authorization: Bearer MARKERheader\" = \"\" }\n}\n}")
	eventually(t, "the history has it", func() bool { return strings.Contains(g.visit(key).read("/history"), "A saved edit was rejected") })
	wantWithout(t, g.visit(key).read("/")+g.run("status")+g.log(), token, "MARKERheader")
	g.stop()
	g.start()
	g.save(good + "\ngroup \"new\" {}")
	eventually(t, "the edit is applied", func() bool { return g.status().Version == 2 })
	g.save(good)
	eventually(t, "it is undone", func() bool { return g.status().Version == 3 })
	page := g.visit(key).read("/history")
	wantSame(t, "the rejections", strings.Count(page, "A saved edit was rejected"), 1)
	wantWithin(t, page, "version 1 went on serving", "back to what version 1 was", "[REDACTED:credentials]")
	wantWithout(t, page+folderBytes(t, g.state), token, "MARKERheader")
}

func TestADevicesPageChangesOnlyThatDeviceAndOnlyForItsOwner(t *testing.T) {
	t.Parallel()
	g := startGateway(t, `
mcp "broken" {
  stdio { command = "false" }
}
pool "shared" {}
target "personal" { device = user_default_device() }
placement "broken" { target = "personal" }
policy "all" {
  allow "*" {}
}`)
	laptop := g.startDevice("laptop", "--subject", "alice", "--pool", "shared")
	laptop.awaitReadiness("broken", "setup-required")
	laptop.try("edge", "setup", "broken", "--yes")
	laptop.awaitReadiness("broken", "failed")
	alice, bob, address := g.newMember("alice"), g.newMember("bob"), g.url+consolePath+"/device?name=laptop"
	wantWithin(t, alice.reach(g.url+consolePath+"/devices?search=FAILED").text, "laptop", "fentaris edge logs broken")
	wantWithin(t, alice.reach(g.url+consolePath+"/devices?search=healthy").text, "No device matches")

	revoking := *alice.reach(address).form(func(form webForm) bool { return form.button == "Revoke device" })
	his := bob.reach(address)
	wantWithout(t, his.text, "Revoke")
	forged := webForm{action: revoking.action, fields: url.Values{"token": his.forms[0].fields["token"], "fingerprint": revoking.fields["fingerprint"], "do": {"revoke"}}}
	wantWithin(t, bob.submit(forged).text, "among yours")

	ask(g.shell, adminapi.UpdateDevice, adminapi.DeviceUpdate{Name: "laptop", NewName: new("old")})
	g.newDevice("laptop").join("--subject", "alice")
	wantWithin(t, alice.submit(revoking).text, "renamed or replaced")
	wantWithout(t, g.run("edge", "list"), "revoked")
}
