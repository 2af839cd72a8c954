package install

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

func (d *device) want(recipes ...*catalog.Install) {
	var needs []Need
	for _, recipe := range recipes {
		needs = append(needs, Need{MCP: "server", Name: "tool", Recipe: recipe})
	}
	d.must(d.Retain(needs))
}

func (d *device) tidy() []Removal {
	removals, err := d.Coordinator.Cleanup(d.Context(), "")
	d.must(err)
	return removals
}

func TestManyCallersMakeOneAttempt(t *testing.T) {
	d := newDevice(t)
	recipe := d.version("hello")
	d.must(d.Approve(t.Context(), "tool", recipe, ""))
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if err := deviceAt(t, d.root, adapter.Installers{}).Ensure(t.Context(), "tool", recipe, nil); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); d.served.Load() != 1 {
		t.Errorf("%d downloads", d.served.Load())
	}
}

func TestAnUpgradeIsRolledBackWithoutDownloading(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	first, broken, second := d.version("one"), built("two", "false"), d.version("three")
	d.must(d.install(first))
	d.fails(d.Rollback(t.Context(), "tool", first), "no earlier version")
	d.want(broken)
	d.fails(d.install(broken), "exit status 1")
	d.tidy()
	d.prints(first, "one")
	d.must(d.Rollback(t.Context(), "tool", broken))
	d.is(broken, adapter.InstallRolledBack)
	d.prints(broken, "one")
	d.fails(d.Retry(t.Context(), "tool", broken, nil), "exit status 1")
	d.prints(broken, "one")

	d.want(second)
	d.must(d.install(second))
	d.must(d.Rollback(t.Context(), "tool", second))
	d.tidy()
	d.must(d.Ensure(t.Context(), "tool", second, nil))
	d.prints(second, "one")
	d.must(d.Retry(t.Context(), "tool", second, nil))
	d.prints(second, "three")
	if d.served.Load() != 2 {
		t.Errorf("%d downloads for two versions", d.served.Load())
	}
	for _, event := range []string{"source", "approval", "attempt", "verification", "activation", "rollback"} {
		if !strings.Contains(strings.Join(d.logged, "\n"), "installation."+event+" ") {
			t.Errorf("no %s event in %q", event, d.logged)
		}
	}
}

func TestCleanupNeverRemovesWhatIsInUse(t *testing.T) {
	d := newDevice(t)
	running, needed := d.version("running"), d.version("needed")
	d.want(running, needed)
	d.must(d.install(running))
	d.must(d.install(needed))
	use, err := d.Acquire(t.Context(), launchOf(running))
	d.must(err)
	for _, word := range []string{"unused", "previous", "active"} {
		d.want(needed)
		d.must(d.install(d.version(word)))
	}
	d.hasFolders(4)

	d.want()
	if removals := d.tidy(); len(removals) != 1 || removals[0].Folders != 3 || removals[0].InUse != 1 || removals[0].Bytes == 0 {
		t.Errorf("%+v", removals)
	}
	d.prints(running, "running")
	use.Release()
	d.tidy()
	d.hasFolders(0)
	d.is(needed, adapter.InstallRemoved)
	d.must(d.Ensure(t.Context(), "tool", needed, nil)) // Its approval stands.
	if !strings.Contains(strings.Join(d.logged, "\n"), "installation.cleanup ") {
		t.Error("no cleanup event")
	}
}

func TestRevokingStopsLaunchesAttemptsAndAutomaticApproval(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	first, slow, next := d.version("one"), built("two", "sleep 60"), d.version("three")
	d.want(first)
	d.must(d.install(first))
	d.must(d.Approve(t.Context(), "tool", slow, ""))
	d.fails(d.Ensure(t.Context(), "tool", slow, func(string) { d.must(d.Revoke("tool")) }), "approval was withdrawn")
	_, err := d.Acquire(t.Context(), launchOf(first))
	d.fails(err, "was revoked")
	d.fails(d.Rollback(t.Context(), "tool", next), "no earlier version")
	d.must(d.ApproveByPolicy("tool", next))
	d.is(next, adapter.InstallApprovalRequired)
	d.tidy()
	d.hasFolders(0)
	d.must(d.install(first))
	d.prints(first, "one")
}

func TestAnInterruptedAttemptResumesButNotForEver(t *testing.T) {
	d := newDevice(t)
	recipe := built("a", "sleep 60")
	d.must(d.Approve(t.Context(), "tool", recipe, ""))
	for range maxInterruptions {
		d.is(recipe, adapter.InstallApproved)
		ctx, cancel := context.WithCancel(t.Context())
		d.fails(d.Ensure(ctx, "tool", recipe, func(string) { cancel() }), "interrupted")
		cancel()
	}
	d.is(recipe, adapter.InstallFailed)
}

func TestEachHealthCheckNoticesItsFault(t *testing.T) {
	now := time.Now()
	for name, cause := range map[string]func(*device){
		"": func(*device) {},
		"interrupted_attempts": func(d *device) {
			d.must(d.update("tool", func(r record) error {
				r.add(d.version("two")).Attempts = []adapter.InstallAttempt{{Started: now}}
				return nil
			}))
		},
		"stale_lifecycle": func(d *device) {
			waiting := d.version("two")
			d.want(waiting)
			d.must(d.Approve(t.Context(), "tool", waiting, ""))
		},
		"storage_pressure":   func(d *device) { d.options.FreeBytes = 1 << 62 },
		"isolation_support":  func(d *device) { d.options.Support = func() sandbox.Enforcement { return sandbox.Enforcement{} } },
		"orphaned_artifacts": func(d *device) { d.must(os.Mkdir(d.artifactDir("tool", "stray"), 0o700)) },
		"agent_upgrade": func(d *device) {
			d.must(d.update("tool", func(r record) error {
				r.Format++
				return nil
			}))
		},
	} {
		d := newDevice(t)
		d.options.FreeBytes, d.options.Support = 1, func() sandbox.Enforcement { return sandbox.Enforcement{Files: true, Network: true} }
		d.must(d.install(d.version("one")))
		cause(d)
		if got := d.unhealthy(now.Add(time.Hour)); !slices.Equal(got, strings.Fields(name)) {
			t.Errorf("want %q, got %q", name, got)
		}
	}
}

func TestAnOfferThatIsWithdrawnLeavesNoRecord(t *testing.T) {
	d := newDevice(t)
	d.want(d.version("one"))
	d.want()
	if names, err := d.Store.Names(); len(names) > 0 || err != nil {
		t.Errorf("%q, %v", names, err)
	}
}

func TestARecordOfANewerAgentIsLeftAlone(t *testing.T) {
	d := newDevice(t)
	recipe := d.version("one")
	d.must(d.install(recipe))
	file := "'" + fileStore(d.path("records")).path("tool") + "'"
	d.sh(`sed -i.old 's/"format": 1,/"format": 1, "later": true,/' ` + file)
	d.want(recipe)
	d.sh("grep later " + file)

	d.sh(`sed -i.old 's/"format": 1/"format": 2/' ` + file)
	before := d.sh("cat " + file)
	d.want()
	d.must(d.Recover(t.Context()))
	_, err := d.Coordinator.Cleanup(t.Context(), "")
	d.fails(err, "newer Fentaris")
	d.fails(d.install(recipe), "newer Fentaris")
	if d.hasFolders(1); d.sh("cat "+file) != before {
		t.Error("the record was changed")
	}
}
