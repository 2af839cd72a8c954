package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func (s shell) user(name string) adminapi.User {
	s.t.Helper()
	users := ask(s, adminapi.ListUsers, adminapi.None{})
	i := slices.IndexFunc(users, func(user adminapi.User) bool { return user.User == name })
	if i < 0 {
		s.t.Fatalf("%s is not among %+v", name, users)
	}
	return users[i]
}

func TestABlockHoldsAcrossARollbackAndARestart(t *testing.T) {
	t.Parallel()
	const alice = "alice@example.com"
	p := startProvider(t)
	hcl := p.block("") + governedFiles(t.TempDir(), writeApproval(`by = ["leads"]`))
	g := newGateway(t, hcl)
	g.env = append(g.env, "OIDC_SECRET="+p.ClientSecret)
	g.start()
	g.apply(hcl + "\nuser \"someone\" {}")
	before, key := p.token(nil), g.key(alice)
	console, laptop := g.visit(key), g.startDevice("laptop", "--subject", alice)
	_, waiting := waitingCall(t, g.connect(before, dial{}), g.shell, "a.txt")
	stream := g.bare(before, statelessEra, "/mcp").listen(`{"toolsListChanged":true}`)
	if user := g.user(alice); user.Keys != 1 || user.Devices != 1 || user.LastUsed.IsZero() || user.Status != adminapi.UserActive {
		t.Errorf("she is %+v", user)
	}

	wantWithin(t, g.run("user", "block", alice, "--yes"), "keys 1, devices 1")
	if a := <-waiting; a.succeeded() {
		t.Error("her waiting call ran")
	}
	stream.last()
	laptop.awaitStatus("revoked")
	status, _ := console.get("/")
	wantSame(t, "her console", status, http.StatusSeeOther)

	g.run("rollback", "1", "--yes")
	g.stop()
	g.start()
	during := p.token(nil)
	status, answer := g.whoAmI(during)
	wantSame(t, "a new token", status, http.StatusForbidden)
	wantWithin(t, answer, "is blocked")
	p.expect(alice)
	cookie, sent := g.beginSignIn()
	_, headers, _ := (&daemon{t: t, url: sent.String()}).fetch(http.MethodGet, "", "")
	status, _, answer = g.fetch(http.MethodGet, strings.TrimPrefix(headers.Get("Location"), g.url), "", "Cookie", cookie)
	wantSame(t, "a new sign-in to the console", status, http.StatusForbidden)
	wantWithin(t, answer, "is blocked")
	if user := g.user(alice); user.Keys+user.Devices != 0 || user.LastUsed.IsZero() || user.Status != adminapi.UserBlocked {
		t.Errorf("she is %+v", user)
	}

	g.run("user", "unblock", alice)
	for token, want := range map[string]int{p.token(nil): http.StatusOK, before: http.StatusUnauthorized, during: http.StatusUnauthorized, key: http.StatusUnauthorized} {
		status, answer := g.whoAmI(token)
		wantSame(t, answer, status, want)
	}
}

func TestAKeysStreamsAndSessionsEndWithItsOverlap(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	g := startGateway(t, j.mcp("one", "legacy")+allowEverything)
	key := g.key("alice", "--mcp", "one")
	var streams []*bareResponse
	for _, era := range []string{legacyEra, statelessEra} {
		c := g.bare(key, era, "/mcp/one")
		c.text("pid")
		streams = append(streams, c.listen(`{"toolsListChanged":true}`))
	}
	next := g.run("key", "rotate", key, "--overlap", "300ms")
	for _, stream := range streams {
		stream.last()
	}
	eventually(t, "no session is left", func() bool { return g.status().Sessions == 0 })
	g.bare(next, statelessEra, "/mcp/one").text("pid")

	status, _, page := g.fetch(http.MethodPost, consolePath+"/sign-in", url.Values{"key": {next}}.Encode(), "Content-Type", formType)
	wantSame(t, "the console", status, http.StatusForbidden)
	wantWithin(t, page, "/mcp/one")
}

func (b backend) peopleAreTheSameEverywhere(t *testing.T) {
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig(ledger(t.TempDir())), 3)
	first, second, third := m.gateways[0], m.gateways[1], m.gateways[2]
	wantOnAll := func(token string, want int) {
		t.Helper()
		for _, g := range m.gateways {
			status, answer := g.whoAmI(token)
			wantSame(t, answer, status, want)
		}
	}
	key := first.key("alice")
	own := ask(second.remote(key), adminapi.CreateKey, adminapi.KeyRequest{})
	eventually(t, "a use on one gateway shows on another", func() bool {
		return !ask(third.shell, adminapi.ListKeys, adminapi.UserRef{})[0].LastUsed.IsZero()
	})
	wantOnAll(own.Token, http.StatusOK)
	next := third.remote(key).run("key", "rotate", key, "--overlap", "0")
	wantOnAll(key, http.StatusUnauthorized)
	wantOnAll(own.Token, http.StatusUnauthorized)
	wantOnAll(next, http.StatusOK)

	ask(second.shell, adminapi.BlockUser, adminapi.UserBlock{User: "alice"})
	wantOnAll(next, http.StatusUnauthorized)
	third.refuse("is blocked", "key", "create", "alice")
	ask(first.shell, adminapi.UnblockUser, adminapi.UserRef{User: "alice"})
	wantOnAll(third.key("alice"), http.StatusOK)
}

// wantLimitsKeptBy checks that a gateway of the first release takes no key for more than it is, and keeps a block.
func (g *daemon) wantLimitsKeptBy(old *daemon) {
	t := g.t
	plain := g.key("bob")
	own, bound := g.remote(plain).run("key", "create"), g.key("bob", "--mcp", "files")
	next := g.run("key", "rotate", plain)
	for token, want := range map[string]int{next: http.StatusOK, own: http.StatusUnauthorized, bound: http.StatusUnauthorized} {
		status, answer := old.whoAmI(token)
		wantSame(t, answer, status, want)
	}
	g.run("user", "block", "bob", "--yes")
	status, answer := old.whoAmI(old.key("bob"))
	wantSame(t, answer, status, http.StatusUnauthorized)
}
