//go:build unix

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// longSoak is the number of faults from which a run has time for a link to go stale, and for a lease to run out.
const longSoak = 100

// soakLifetime is that of every access token, the gateway's and the provider's.
const soakLifetime = 3 * time.Second

// TestCallsStaySafeUnderRandomFaults runs at least FENTARIS_SOAK_FAULTS faults in each mode, and every kind once.
// FENTARIS_SOAK_SEED chooses their order and their victims.
func TestCallsStaySafeUnderRandomFaults(t *testing.T) {
	t.Parallel()
	count := int(numberFromEnv(t, "FENTARIS_SOAK_FAULTS"))
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		s := newSoak(t)
		g := newGateway(t, s.config())
		g.flags = []string{"--watch=false"}
		g.start()
		s.begin(g, g)
		s.keepsMemoryFlat(count/2, s.commonFaults())
		s.inflict(count/2, append(s.commonFaults(), s.killGateway(g), s.killInRefresh()))
		s.end()
	})
	t.Run("managed", func(t *testing.T) {
		t.Parallel()
		s, b := newSoak(t), startBackend(t)
		b.env = []string{withKeys(oldKey)}
		m := b.startManaged(t, b.newDatabase(t), s.config(), 3)
		s.begin(m.daemon, m.gateways...)
		s.keepsMemoryFlat(count, append(s.commonFaults(),
			s.killGateway(m.gateways[1:]...), s.freezeGateway(m.gateways[1:]...), s.restart("NATS", b.nats), s.restart("PostgreSQL", b.postgres),
			s.stopBeforeStoring(b.postgres)))
		// These come last, since the gateway whose memory is watched must live until then.
		s.inflict(count/50, []soakFault{s.killEveryGateway()})
		if count >= longSoak {
			s.inflict(1, []soakFault{s.killInRefresh()})
		}
		s.end()
	})
}

func numberFromEnv(t *testing.T, name string) uint64 {
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(name), "1"), 10, 32)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return number
}

// soak is an installation whose users keep calling while faults strike it.
type soak struct {
	t      *testing.T
	random *rand.Rand
	// front is what clients and commands reach. The memory of the first of the gateways is watched.
	front    *daemon
	gateways []*daemon
	users    []*soaker
	// common is the ledger of the cloud server that all users share.
	common  ledger
	tracker *soakTracker
	struck  int
	// killedLogs is what the gateways that were killed had printed.
	killedLogs strings.Builder

	// These have been acknowledged: the catalog's version, and the status that each key must get.
	version atomic.Int64
	keys    map[string]int
}

func newSoak(t *testing.T) *soak {
	seed := numberFromEnv(t, "FENTARIS_SOAK_SEED")
	t.Logf("seed %d", seed)
	s := &soak{t: t, random: rand.New(rand.NewPCG(seed, 0)), common: newLedger(t), tracker: startSoakTracker(t), keys: map[string]int{}}
	s.version.Store(1)
	return s
}

func newLedger(t *testing.T) ledger {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	writeFile(t, filepath.Join(dir, "ledger"), "")
	return ledger(dir)
}

func (s *soak) config() string { return s.configOf(s.version.Load()) }

// configOf gives each user a ledger on their own device and one in their own account, and all one in the cloud. Each
// version denies ids that the last allowed, and still those of the last, which a call may be carrying.
func (s *soak) configOf(version int64) string {
	return strings.NewReplacer(`device   = pool("build")
  strategy = "round-robin"`, "device = user_default_device()", `mcp "ledger" {`, `mcp "ledger" {`+ledgerLabels).Replace(ledgerConfig("")) + fmt.Sprintf(`
mcp "common" {%s
  stdio {
    command = %q
    args    = [%q]
  }
  isolation = "shared"
}
%s
oauth_server { token_lifetime = %q }
policy "guard" {
  allow "common" {}
  allow "tracker" {}
  deny "*" { when = startswith(args.id, %q) || startswith(args.id, %q) }
}
%s`, ledgerLabels, ledgerServer, s.common, s.tracker.block(), soakLifetime, deniedPrefix(version), deniedPrefix(version-1), noLeaks)
}

func deniedPrefix(version int64) string { return fmt.Sprintf("denied-%d-", version) }

func (s *soak) begin(front *daemon, gateways ...*daemon) {
	s.front, s.gateways = front, gateways
	s.awaitCluster()
	s.users = []*soaker{s.newSoaker("alice", legacyEra), s.newSoaker("bob", statelessEra)}
}

// inflict has the users call through whole rounds of the faults, each round in a new order.
func (s *soak) inflict(count int, faults []soakFault) {
	for _, u := range s.users {
		defer u.startCalling()()
	}
	s.awaitSuccess(s.users...)
	for _, u := range s.users {
		u.relabel()
	}
	for done := 0; done < max(count, 1); done += len(faults) {
		for _, pick := range s.random.Perm(len(faults)) {
			s.strike(faults[pick], s.users[s.random.IntN(len(s.users))])
		}
	}
}

// strike lands a fault while every user has calls running on their device and in their account, which is when a replay
// would happen. The victim has just seen a label, and the others have had theirs for longer.
func (s *soak) strike(fault soakFault, victim *soaker) {
	s.struck++
	finished := false
	defer func() {
		if !finished {
			s.t.Logf("it stopped at fault %d, with %s as its victim: %s", s.struck, victim.name, fault.name)
		}
	}()
	victim.relabel()
	var releases []func()
	release := func() {
		for _, one := range releases {
			one()
		}
	}
	defer release() // A run that fails would otherwise wait for them.
	for _, u := range s.users {
		releases = append(releases, u.withKey.holdCall("ledger"))
		releases = append(releases, u.withToken.holdCall("tracker"))
	}
	fault.strike(victim)
	release()
	s.awaitSuccess(s.users...)
	finished = true
}

// end holds the ledgers and the store against all that was answered and acknowledged.
func (s *soak) end() {
	answered := map[ledger][]string{}
	for _, u := range s.users {
		u.checkOwnLedgers()
		u.checkAuthorizations()
		u.checkAccount()
		u.checkLabels()
		for book, ids := range u.answered {
			answered[book] = append(answered[book], ids...)
		}
		s.t.Logf("%s made %d calls through %d faults: %d succeeded, %d were denied", u.name, u.calls.Load(), s.struck, u.succeeded.Load(), u.denied.Load())
	}
	for book, ids := range answered {
		book.check(s.t, ids)
	}
	for _, g := range s.gateways {
		for key, want := range s.keys {
			status, _ := g.whoAmI(key)
			wantSame(s.t, "a key that was made or revoked just before a crash", status, want)
		}
		wantSame(s.t, "the version that is served", g.status().Version, s.version.Load())
	}
	secrets := s.tracker.Secrets()
	for _, u := range s.users {
		secrets = append(secrets, strings.Fields(u.oauth.secrets.String())...)
	}
	logs := s.killedLogs.String()
	for _, g := range s.gateways {
		logs += g.log()
	}
	expectNoMarker(s.t, map[string]string{"log": logs}, secrets...)
}

// wantExercised logs how often a user took each of some paths. A check of one that was never taken shows nothing.
func (u *soaker) wantExercised(counts map[string]int64) {
	u.t.Logf("%s: %v", u.name, counts)
	for path, count := range counts {
		if count == 0 {
			u.t.Errorf("%s had no %s", u.name, path)
		}
	}
}

// changeKeys makes one key that must stay valid, and revokes another.
func (s *soak) changeKeys() {
	s.keys[s.front.key("carol")] = http.StatusOK
	leaver := fmt.Sprint("leaver", s.struck)
	s.keys[s.front.key(leaver)] = http.StatusUnauthorized
	s.front.run("user", "revoke", leaver, "--yes")
}
