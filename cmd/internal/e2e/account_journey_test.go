//go:build unix

package e2e

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

var trackerScopes = oauthtest.Options{Scopes: []string{"read"}, ToolScopes: map[string][]string{"write": {"write"}}}

func TestPeoplesOwnAccountsOnOneGateway(t *testing.T) {
	t.Parallel()
	k := startTracker(t, trackerScopes)
	g := onOneGateway(t, k.block()+allowEverything)
	accountsJourney(t, k, g)

	backup := filepath.Join(t.TempDir(), "backup")
	g.run("backup", backup)
	packed, err := gzip.NewReader(strings.NewReader(folderBytes(t, filepath.Dir(backup))))
	must(t, err)
	lines, err := io.ReadAll(packed)
	must(t, err)
	key, err := os.ReadFile(filepath.Join(g.state, "encryption.key"))
	must(t, err)
	expectNoMarker(t, map[string]string{"backup": string(lines)}, append(k.Secrets(), strings.TrimSpace(string(key)))...)
}

func TestPeoplesOwnAccountsOnThreeGateways(t *testing.T) {
	t.Parallel()
	k := startTracker(t, trackerScopes)
	g, m := onThreeGateways(t, k.block()+allowEverything, withKeys(oldKey))
	accountsJourney(t, k, g)
	t.Run("many calls refresh once", func(t *testing.T) { refreshOnce(t, k, m) })
}

func accountsJourney(t *testing.T, k *tracker, g installation) {
	alice, bob := g.newMember("alice"), g.newMember("bob")
	var changes atomic.Int64
	hers := g.connect(alice.key, dial{options: &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) }}})
	his := g.connect(bob.key, dial{era: statelessEra, path: "/mcp/tracker"})

	// Before: one tool, and a link from any call.
	hers.wantTools("tracker__connect_account")
	his.wantTools("connect_account")
	link := hers.linkFrom("tracker__connect_account")
	wantSame(t, "the link of any other call", hers.linkFrom("tracker__whoami"), link)
	wantWithin(t, hers.InitializeResult().Instructions, link)
	wantSame(t, "status", alice.account("tracker").Status, adminapi.AccountRequired)

	// Her link, and the provider's address that it leads to, are of no use to him or to another browser of hers.
	refused := bob.reach(link)
	wantSame(t, "her link in his browser", refused.status, http.StatusForbidden)
	wantSame(t, "its forms", len(refused.forms), 0)
	atProvider := alice.begin(link)
	elsewhere := &member{g.withKey(alice.key), "alice", alice.key, g.daemon}
	elsewhere.reach(link)
	for who, browser := range map[string]*person{"he": bob.person, "her other browser": elsewhere.person, "a stranger": g.withKey("")} {
		wantSame(t, who+" returns from her sign-in", browser.open(k.Approve(atProvider, "bob").String()).status, http.StatusForbidden)
	}
	wantSame(t, "status", [2]adminapi.AccountStatus{alice.account("tracker").Status, bob.account("tracker").Status}, [2]adminapi.AccountStatus{"required", "required"})

	// She connects, and her client hears of it. The provider's answer works once.
	answer := k.Approve(atProvider, "alice").String()
	wantWithin(t, alice.open(answer).text, "tracker is connected")
	wantSame(t, "the same answer again", alice.open(answer).status, http.StatusForbidden)
	eventually(t, "list_changed", func() bool { return changes.Load() > 0 })
	hers.wantTools("tracker__blurt tracker__for_alice tracker__whoami tracker__write")
	wantSame(t, "whoami", hers.call("tracker__whoami", ""), "alice")
	wantWithin(t, hers.call("tracker__connect_account", ""), "is connected")
	his.wantTools("connect_account")
	bob.connectAt(k.Provider, his.linkFrom("whoami"))
	his.wantTools("blurt for_bob whoami write")
	wantSame(t, "whoami", his.call("whoami", ""), "bob")
	wantSame(t, "registrations", k.Counts().Registrations, 1)

	// A refused token is replaced, the call is sent once more, and the new token is masked.
	k.ExpireTokens()
	wantSame(t, "the server's error", hers.attempt("tracker__blurt", "").text, "I was sent [redacted]")
	wantSame(t, "refreshes", k.Counts().Refreshes, 1)

	// One tool needs more, and the others go on meanwhile.
	link = hers.linkFrom("tracker__write")
	wantSame(t, "whoami", hers.call("tracker__whoami", ""), "alice")
	alice.connectAt(k.Provider, link)
	wantSame(t, "writes", hers.call("tracker__write", ""), "1")
	wantSame(t, "scopes", strings.Join(alice.account("tracker").Scopes, " "), "read write")

	// An outage is one, and a crash loses nothing.
	k.SetDown(true)
	k.ExpireTokens()
	wantSame(t, "reason", hers.callFails("UPSTREAM_UNAVAILABLE", "tracker__write", "").failure.Details.Reason, "provider")
	wantSame(t, "status", alice.account("tracker").Status, adminapi.AccountConnected)
	wantServer(t, ask(g.shell, adminapi.ListServers, adminapi.ServerQuery{})[0], adminapi.ServerFailing, "provider", "503")
	k.SetDown(false)
	eventually(t, "the outage is over", func() bool { return hers.attempt("tracker__write", "").text == "2" })
	g.crash()
	hers, his = g.connect(alice.key, dial{}), g.connect(bob.key, dial{era: statelessEra, path: "/mcp/tracker"})
	wantSame(t, "after a crash", hers.call("tracker__whoami", "")+" "+his.call("whoami", ""), "alice bob")

	// Only the provider's word ends an account.
	k.RevokeUser("alice")
	link = hers.linkFrom("tracker__whoami")
	wantSame(t, "status", alice.account("tracker").Status, adminapi.AccountExpired)
	hers.wantTools("tracker__connect_account")
	alice.connectAt(k.Provider, link)
	wantSame(t, "whoami", hers.call("tracker__whoami", ""), "alice")

	// Disconnecting, and revoking a user, reach the provider.
	g.remote(bob.key).refuse("admin role", "account", "disconnect", "tracker", "--user", "alice")
	wantWithin(t, g.remote(alice.key).run("account", "disconnect", "tracker"), "Disconnected tracker for alice")
	hers.linkFrom("tracker__whoami")
	wantWithin(t, g.run("user", "revoke", "bob", "--yes"), "Accounts disconnected: 1.")
	wantSame(t, "accounts left", len(ask(g.shell, adminapi.ListAccounts, adminapi.UserRef{User: "bob"})), 1)
	wantSame(t, "status", g.newMember("bob").account("tracker").Status, adminapi.AccountRequired)
	for _, token := range k.Secrets() {
		wantSame(t, "whose a token still is", k.User(token), "")
	}
	wantSame(t, "reuses of a refresh token", k.Counts().Reuses, 0)

	var audit string
	for _, entry := range []string{"account.connect", "account.expire", "account.disconnect", "ACCOUNT_REQUIRED"} {
		// Each gateway writes its entries in batches.
		eventually(t, entry+" is in the audit log", func() bool {
			if !strings.Contains(audit, entry) {
				audit = g.run("audit", "--json")
			}
			return strings.Contains(audit, entry)
		})
	}
	kept := g.kept()
	kept["audit log"] = audit
	expectNoMarker(t, kept, k.Secrets()...)
}

// refreshOnce has sessions on every gateway meet one expired token together, and the first of them give up.
func refreshOnce(t *testing.T, k *tracker, m *managed) {
	carol := m.newMember("carol")
	carol.connectAt(k.Provider, carol.account("tracker").URL)
	var clients []*client
	for range 4 {
		for _, g := range m.gateways {
			clients = append(clients, g.connect(carol.key, dial{}))
			clients[len(clients)-1].call("tracker__whoami", "")
		}
	}
	before := k.Counts().Refreshes
	arrived, release := k.HoldRefreshes()
	k.ExpireTokens()
	impatient, giveUp := context.WithCancel(t.Context())
	go func() { <-arrived; giveUp() }()
	if _, err := clients[0].CallTool(impatient, &mcp.CallToolParams{Name: "tracker__whoami"}); err == nil {
		t.Fatal("the call did not wait for the refresh")
	}
	must(t, clients[0].Close())

	answers, refusedBefore := make([]answer, len(clients)-1), k.refusals.Load()
	var calls sync.WaitGroup
	for i, c := range clients[1:] {
		calls.Go(func() { answers[i] = c.attempt("tracker__whoami", "") })
	}
	eventually(t, "every call is refused once", func() bool { return k.refusals.Load()-refusedBefore >= int64(len(answers)) })
	release()
	calls.Wait()
	for _, a := range answers {
		wantSame(t, "whoami", a.text, "carol")
	}
	wantSame(t, "refreshes and reuses", [2]int{k.Counts().Refreshes - before, k.Counts().Reuses}, [2]int{1, 0})
}
