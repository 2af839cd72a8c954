//go:build unix

package e2e

import (
	"fmt"
	"testing"
	"time"
)

func limitRule(calls int, per string) string {
	return fmt.Sprintf("limit \"files\" {\ncalls = %d\nper = %q\n}\n", calls, per)
}

// limitedFiles serves the working folder under one limit.
func limitedFiles(calls int, per string) string {
	return governedFiles(".", limitRule(calls, per)) + "\n"
}

func spend(t *testing.T, c *client, calls int) {
	t.Helper()
	for range calls {
		c.call("files__list_files", "")
	}
}

// wantAdmitted has the clients call in turn until a limit refuses, and returns the wait that it names.
func wantAdmitted(t *testing.T, when string, want int, clients ...*client) time.Duration {
	t.Helper()
	for i := range want {
		if a := clients[i%len(clients)].attempt("files__list_files", ""); !a.succeeded() {
			t.Fatalf("%s: %d calls were admitted, want %d: error %v, text %q", when, i, want, a.err, a.text)
		}
	}
	var a answer
	for _, c := range clients {
		if a = c.attempt("files__list_files", ""); a.failure.Code != "RATE_LIMITED" {
			t.Fatalf("%s: more than %d calls were admitted: error %v, text %q", when, want, a.err, a.text)
		}
	}
	return time.Duration(a.failure.Details.RetryAfterMs) * time.Millisecond
}

func TestACountSurvivesEditsOfItsLimit(t *testing.T) {
	t.Parallel()
	g := startGateway(t, limitedFiles(6, "1h"))
	key := g.key("alice")
	alice := []*client{g.connect(key, dial{}), g.connect(key, dial{era: statelessEra})}
	wantAdmitted(t, "at first", 6, alice...)
	for _, edit := range []struct {
		what, rules string
		more        int
	}{
		{"lowered", limitRule(3, "1h"), 0},
		{"raised", limitRule(8, "1h"), 2},
		{"as it was", limitRule(6, "1h"), 0},
		{"as two that differ only in calls", limitRule(12, "1h") + limitRule(14, "1h"), 4},
		{"as the higher of the two", limitRule(14, "1h"), 2},
		{"for longer", limitRule(15, "2h"), 1},
		{"for less long", limitRule(16, "30m"), 1},
	} {
		g.apply(governedFiles(".", edit.rules))
		if wait := wantAdmitted(t, edit.what, edit.more, alice...); edit.what == "for less long" && wait > 30*time.Minute {
			t.Errorf("the wait is %s", wait)
		}
	}
	wantAdmitted(t, "another user", 16, g.connect(g.key("bob"), dial{}))
}

func TestAnEditedCountSurvivesACrashAndPruning(t *testing.T) {
	t.Parallel()
	const keepOne = "audit { keep_versions = 1 }"
	g := startGateway(t, limitedFiles(4, "1h")+keepOne)
	key := g.key("alice")
	spend(t, g.connect(key, dial{}), 4)
	g.apply(limitedFiles(5, "1h") + keepOne)
	for range 2 { // The first start prunes.
		g.kill()
		g.start()
		g.run("history")
	}
	wantAdmitted(t, "after the crash", 1, g.connect(key, dial{}))
}

func TestAnEditedLimitKeepsItsWindow(t *testing.T) {
	t.Parallel()
	g := startGateway(t, limitedFiles(2, "1h"))
	alice := g.connect(g.key("alice"), dial{})
	spend(t, alice, 2)
	var before time.Duration
	eventually(t, "the window has aged", func() bool {
		before = wantAdmitted(t, "at first", 0, alice)
		return before < time.Hour-2*time.Second
	})
	g.apply(limitedFiles(5, "1h"))
	spend(t, alice, 1)
	// This leaves the counter of five, with one call, as the last to reopen if it has a window of its own.
	g.apply(limitedFiles(1, "1h"))
	if after := wantAdmitted(t, "lowered", 0, alice); after > before {
		t.Errorf("the wait grew from %s to %s", before, after)
	}
	g.apply(limitedFiles(1, "1s"))
	eventually(t, "a shorter period has ended the window", func() bool { return alice.attempt("files__list_files", "").succeeded() })
}
