package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func allowing(tool string) string {
	return fmt.Sprintf("mcp \"git\" {\n  stdio { command = \"git-server\" }\n}\npolicy \"all\" {\n  allow \"git\" { tools = [%q] }\n}\n", tool)
}

func open(t testing.TB, db *records.DB) *Catalog {
	c := must(Open(t.Context(), Options{DB: db, Observer: observe.New(nil, nil, nil)}))
	t.Cleanup(c.Close)
	return c
}

func candidate(c *Catalog, hcl string) *Candidate {
	return must(c.Compile(context.Background(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
}

func apply(c *Catalog, hcl string) Applied {
	return must(c.Apply(context.Background(), candidate(c, hcl), Change{Author: "alice"}))
}

func serves(c *Catalog, tool string) bool {
	all := c.Current().Catalog.Policies["all"]
	return all != nil && all.Rules[0].Tools[0] == tool
}

func save(t *testing.T, dir, hcl string) string {
	if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(hcl), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func follow(t *testing.T, c *Catalog, dir string, watch bool) *Catalog {
	t.Helper()
	if err := c.Follow(t.Context(), Folder{Dir: dir, Watch: watch}); err != nil {
		t.Fatal(err)
	}
	return c
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestVersionsSurviveARestartAndRollBack(t *testing.T) {
	t.Parallel()
	db := recordstest.New(t)
	var audited []store.AuditEntry
	c := must(Open(t.Context(), Options{DB: db, Observer: observe.New(nil, nil, nil), Audit: func(e store.AuditEntry) { audited = append(audited, e) }}))
	apply(c, allowing("a<b"))
	if again := apply(c, "# Reworded.\n"+allowing("a<b")); again.Changed || again.Version != 1 {
		t.Errorf("the same meaning made %+v", again)
	}
	apply(c, allowing("two"))
	must(c.Apply(t.Context(), must(c.Recall(t.Context(), 1)), Change{Author: "bob", Message: "Undo"}))
	c.Close()
	if len(audited) != 3 || audited[2].Action != "rollback" || audited[2].User != "bob" || audited[2].CatalogVersion != 3 {
		t.Errorf("audited %+v", audited)
	}

	c = open(t, db)
	history := must(c.History(t.Context()))
	if !serves(c, "a<b") || len(history) != 3 || history[0].RollbackOf != 1 || history[0].Digest != history[2].Digest ||
		c.Current().Catalog.Digest() != history[0].Digest {
		t.Errorf("serving %d, with history %+v", c.Current().Version, history)
	}
	if sources := must(c.versions.texts.Get(t.Context(), keyOf(3))); sources.Files["main.hcl"] != allowing("a<b") {
		t.Errorf("stored sources: %+v", sources)
	}
}

func TestOneOfManyAppliesOnOneBaseWinsAndEveryGatewayFollows(t *testing.T) {
	t.Parallel()
	db := recordstest.New(t)
	gateways := []*Catalog{open(t, db), open(t, db), open(t, db)}
	first := apply(gateways[0], allowing("first"))
	var (
		racers sync.WaitGroup
		won    atomic.Int32
	)
	for i := range 8 {
		c := gateways[i%2]
		next := candidate(c, allowing(fmt.Sprint("tool", i)))
		racers.Go(func() {
			if _, err := c.Apply(t.Context(), next, Change{Base: &Base{first.Version, first.Catalog.Digest()}}); err == nil {
				won.Add(1)
			} else if !errors.Is(err, ErrStale) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	history := must(gateways[0].History(t.Context()))
	if won.Load() != 1 || len(history) != 2 {
		t.Fatalf("%d won, with history %+v", won.Load(), history)
	}
	for _, c := range gateways {
		eventually(t, "each gateway follows", func() bool { return c.Current().Catalog.Digest() == history[0].Digest })
	}
	if _, err := gateways[0].Apply(t.Context(), candidate(gateways[0], allowing("x")), Change{Base: &Base{2, "sha256:elsewhere"}}); !errors.Is(err, ErrStale) {
		t.Errorf("a plan against another gateway's version 2: %v", err)
	}
}

func TestAVersionThatCannotBeLoadedIsReported(t *testing.T) {
	t.Parallel()
	db := recordstest.New(t)
	c := open(t, db)
	apply(c, allowing("one"))
	if err := db.Commit(t.Context(), c.versions.catalogs.Putting(keyOf(2), json.RawMessage(`{"quotas":{}}`)), c.versions.heads.Putting(headKey, head{Version: 2})); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the gateway knows that it is behind", func() bool { return c.Err() != nil })
	if _, err := Open(t.Context(), c.options); err == nil || !strings.Contains(err.Error(), "newer Fentaris") {
		t.Errorf("start-up: %v", err)
	}
}

func TestWithoutWatchingTheFolderIsReadOnlyIntoAnEmptyStore(t *testing.T) {
	t.Parallel()
	db := recordstest.New(t)
	if err := open(t, db).Follow(t.Context(), Folder{Dir: t.TempDir()}); err == nil {
		t.Error("an empty folder and an empty store are served")
	}
	c := follow(t, open(t, db), save(t, t.TempDir(), allowing("seed")), false)
	if !serves(c, "seed") {
		t.Fatal("the store was not seeded")
	}
	apply(c, allowing("newer"))
	if later := follow(t, open(t, db), save(t, t.TempDir(), allowing("older")), false); !serves(later, "newer") || later.Status().WatchPaused {
		t.Errorf("an older folder undid the catalog: %+v", later.Status())
	}
}

func TestApplyingTheWatchedFolderItselfDoesNotPause(t *testing.T) {
	t.Parallel()
	dir := save(t, t.TempDir(), allowing("one"))
	c := follow(t, open(t, recordstest.New(t)), dir, true)
	if apply(c, allowing("elsewhere")); !c.Status().WatchPaused {
		t.Fatal("another folder's catalog did not pause the watcher")
	}
	save(t, dir, allowing("two"))
	if apply(c, allowing("two")); c.Status().WatchPaused {
		t.Fatal("the folder's own catalog left the watcher paused")
	}
	save(t, dir, allowing("three"))
	eventually(t, "the next edit is applied", func() bool { return serves(c, "three") })

	save(t, dir, allowing("four")+`gateway { tenant = "other" }`)
	eventually(t, "another tenant's folder is refused", func() bool { return strings.Contains(c.Status().ReloadError, `tenant "other"`) })
	if !serves(c, "three") {
		t.Error("the last good version is not served")
	}
}

// recordCalls fills the audit log with calls by 1,000 users to four tools. The first is older than a day.
func recordCalls(t testing.TB, db *records.DB, calls int, withArguments bool) {
	var batch []store.AuditEntry
	for i := range calls {
		entry := store.AuditEntry{
			Time: time.Now(), Action: store.ActionCall, User: fmt.Sprint("user", i/4%1000), Credential: "key:abcdefgh", MCP: "git", Kind: "tool",
			Name: []string{"status", "push", "show", "gc"}[i%4], Decision: []string{"allow", "approve", "allow", "deny"}[i%4],
			Rule: "all main.hcl:5", CatalogVersion: 1, Target: "cloud", Duration: time.Millisecond, Outcome: "ok",
		}
		if i == 0 {
			entry.Time = entry.Time.Add(-48 * time.Hour)
		}
		if withArguments {
			entry.Arguments = fmt.Appendf(nil, `{"path":"src/%d/%s"}`, i, []string{".env", "main.go"}[i/4%2])
		}
		if batch = append(batch, entry); len(batch) == 5000 || i == calls-1 {
			if err := db.Store().AppendAudit(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
			batch = nil
		}
	}
}

const newDenies = `
policy "new" {
  deny "git" { tools = ["push", "gc"] }
  deny "git" {
    tools = ["show"]
    when  = path_matches(args.path, "**/.env")
  }
}
`

func replayOf(t testing.TB, calls int, withArguments bool) func() string {
	db := recordstest.New(t)
	c := open(t, db)
	apply(c, allowing("*"))
	recordCalls(t, db, calls, withArguments)
	return func() string {
		replay := must(c.Plan(t.Context(), candidate(c, allowing("*")+newDenies), plan.World{}, time.Now().Add(-24*time.Hour))).Replay
		return fmt.Sprintf("%d calls, %d denied, %d unjudged", replay.Calls, replay.Denied, replay.Unjudged)
	}
}

func TestReplayReadsTheAllowedCallsOfItsPeriod(t *testing.T) {
	t.Parallel()
	for withArguments, want := range map[bool]string{false: "29 calls, 10 denied, 10 unjudged", true: "29 calls, 15 denied, 0 unjudged"} {
		if got := replayOf(t, 40, withArguments)(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkReplayOfAMillionCalls(b *testing.B) {
	for withArguments, want := range map[bool]string{false: "749999 calls, 250000 denied, 250000 unjudged", true: "749999 calls, 375000 denied, 0 unjudged"} {
		b.Run(fmt.Sprint("arguments=", withArguments), func(b *testing.B) {
			replay := replayOf(b, 1_000_000, withArguments)
			for b.Loop() {
				if got := replay(); got != want {
					b.Fatalf("got %s, want %s", got, want)
				}
			}
		})
	}
}
