//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestAChangedAddressNeverGetsAnOldToken(t *testing.T) {
	t.Parallel()
	k, first, second := startTracker(t, oauthtest.Options{}), startWiki(t), startWiki(t)
	address := filepath.Join(t.TempDir(), "address")
	writeFile(t, address, first.url)
	rest := wikiBlock("secret.address") + fmt.Sprintf("\nsecret \"address\" { file = %q }", address) + allowEverything
	g := startGateway(t, k.block()+rest, "--watch=false")
	alice, _ := g.newMember("alice"), g.newMember("bob")
	hers := g.connect(alice.key, dial{})
	alice.connectAt(k.Provider, hers.linkFrom("tracker__whoami"))
	g.remote(alice.key).run("account", "connect", "wiki", "--set", "token=hers-good")
	hers.call("tracker__whoami", "")
	hers.call("wiki__headers", "")

	// What does not bear on the account leaves it.
	g.apply(strings.Replace(k.block(), "http {", "call_timeout = \"1m\"\nhttp {", 1) + rest)
	wantSame(t, "whoami", hers.call("tracker__whoami", ""), "alice")

	// By the configuration, with a sign-in on its way. The plan names her, and not him.
	atProvider := alice.begin(alice.account("tracker").URL)
	moved := strings.Replace(k.block(), k.url, second.url, 1) + rest
	_, planned, _ := strings.Cut(g.try("plan", configDir(t, moved)).stdout, "Accounts")
	wantWithin(t, planned, "alice", "tracker", "its url changes")
	wantWithout(t, planned, "bob")
	g.apply(moved)
	wantSame(t, "reason", hers.callFails("ACCOUNT_REQUIRED", "tracker__whoami", "").failure.Details.Reason, "address_changed")
	wantWithin(t, alice.open(k.Approve(atProvider, "alice").String()).text, "changed while you were signing in")
	g.run("rollback", "2", "--yes")
	wantSame(t, "whoami after a rollback", hers.call("tracker__whoami", ""), "alice")

	// By a secret's value, which no plan sees.
	writeFile(t, address, second.url)
	g.connect(alice.key, dial{}).linkFrom("wiki__headers")
	wantSame(t, "status", alice.account("wiki").Status, adminapi.AccountExpired)
	second.seen.Range(func(header, _ any) bool {
		t.Errorf("the new address was sent a request, with %q", header)
		return true
	})
}

func TestALockTakesWhatItsCallerSeesAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	k := startTracker(t, oauthtest.Options{})
	dir := configDir(t, k.block()+allowEverything)
	g := startGateway(t, k.block()+allowEverything, "--watch=false")
	alice, bob, carol := g.newMember("alice", "--role", "admin"), g.newMember("bob"), g.newMember("carol")
	wantWithin(t, g.remote(alice.key).try("lock", dir).stderr, "tracker was left as it is", "fentaris account connect tracker")
	for _, m := range []*member{alice, bob} {
		m.connectAt(k.Provider, m.account("tracker").URL)
	}
	wantWithout(t, g.remote(alice.key).run("lock", dir), "for_bob", "connect_account")
	g.run("apply", dir, "--yes")
	g.connect(carol.key, dial{}).wantTools("tracker__connect_account")
	his := g.connect(bob.key, dial{})
	his.wantTools("tracker__blurt tracker__whoami tracker__write")
	his.callFails("TOOL_CHANGED", "tracker__for_bob", "")
	wantWithin(t, g.run("status"), "for_bob", "--as user:bob")

	ci := g.remote(g.key("ci", "--role", "plan"))
	if checked := ci.try("lock", dir, "--check"); checked.code != 1 || !checked.mentions("for_bob") {
		t.Errorf("a check with no account: %+v", checked)
	}
	ci.refuse("admin role", "lock", dir, "--as", "user:bob")
	wantWithout(t, g.run("lock", dir, "--as", "user:bob"), "for_alice")
	g.run("apply", dir, "--yes")
	his.wantTools("tracker__blurt tracker__for_bob tracker__whoami tracker__write")
	g.connect(alice.key, dial{}).call("tracker__for_alice", "")
}

func TestKeysAreRotatedAndALostOneCostsOnlyASignIn(t *testing.T) {
	t.Parallel()
	k := startTracker(t, oauthtest.Options{})
	g := startGateway(t, k.block()+allowEverything)
	alice, plain := g.newMember("alice"), g.shell
	restart := func(keys ...string) *client {
		g.stop()
		g.shell = plain.with(withKeys(keys...))
		g.start()
		return g.connect(alice.key, dial{})
	}
	warnings := func() string { return strings.Join(g.status().Warnings, "\n") }
	alice.connectAt(k.Provider, alice.account("tracker").URL)

	// From the key file to the variable, and from one key to the next.
	restart(oldKey).call("tracker__whoami", "")
	g.await("accounts.reencrypted")
	must(t, os.Remove(filepath.Join(g.state, "encryption.key")))
	restart(newKey, oldKey)
	eventually(t, "all is under the new key", func() bool { return !strings.Contains(warnings(), "older key") })
	restart(newKey).call("tracker__whoami", "")

	// A wrong key destroys nothing.
	lost := restart(oldKey).callFails("ACCOUNT_REQUIRED", "tracker__whoami", "")
	wantWithin(t, lost.text, "no longer has the encryption key")
	wantWithin(t, warnings(), "a key which this gateway lacks: 1")
	wantSame(t, "status", alice.account("tracker").Status, adminapi.AccountExpired)
	restart(newKey).call("tracker__whoami", "")
	wantSame(t, "sign-ins", k.Counts().SignIns, 1)

	c := restart()
	alice.connectAt(k.Provider, c.linkFrom("tracker__whoami"))
	wantSame(t, "whoami", c.call("tracker__whoami", ""), "alice")
	wantSame(t, "warnings", warnings(), "")

	g.stop()
	refused := plain.with(withKeys(oldKey, "not-a-key")).try("serve", g.dir, "--listen", "127.0.0.1:0")
	wantWithin(t, refused.stderr, "FENTARIS_ENCRYPTION_KEY", "key 2 of 2")
	wantWithout(t, refused.stderr, oldKey, "not-a-key")
}

func TestManagedModeNeedsAKeyOnlyForAccounts(t *testing.T) {
	t.Parallel()
	k, b := startTracker(t, oauthtest.Options{}), startBackend(t)
	m := b.startManaged(t, b.newDatabase(t), allowEverything, 1)
	g := m.gateways[0]
	m.refuse("FENTARIS_ENCRYPTION_KEY", "apply", configDir(t, m.adapt(k.block()+allowEverything)), "--yes")
	m.apply(k.block() + `
target "own" { device = user_default_device() }
placement "tracker" { target = "own" }` + allowEverything)

	// A gateway that is started without its key serves the rest, and says what it lacks.
	keyless := g.shell
	g.stop()
	g.shell = keyless.with(withKeys(oldKey))
	g.start()
	m.apply(k.block() + allowEverything)
	g.stop()
	g.shell = keyless
	g.start()
	wantWithin(t, m.connect(m.key("alice"), dial{}).callFails("UPSTREAM_UNAVAILABLE", "tracker__whoami", "").text, "FENTARIS_ENCRYPTION_KEY")
	wantWithin(t, strings.Join(m.status().Warnings, "\n"), "FENTARIS_ENCRYPTION_KEY")
}
