package audit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func TestPagesInEitherDirectionHoldEachMatchOnceAndOnlyAPausedOneLeadsToNothing(t *testing.T) {
	log, err := sqlite.Open(t.Context(), t.TempDir(), "default")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	random, start := rand.New(rand.NewPCG(1, 2)), time.Unix(1_800_000_000, 0)
	entries := make([]store.AuditEntry, 3*searchWindow+500)
	for i := range entries {
		// A call is recorded when it ends, with the time at which it began.
		entries[i] = store.AuditEntry{ID: int64(i + 1), Time: start.Add(time.Duration(i-random.IntN(900)) * time.Second), User: "bob", Outcome: "ok"}
		if random.IntN(700) == 0 || i%searchWindow == 499 || i%searchWindow == 500 || i == len(entries)-1 {
			entries[i].User, entries[i].Outcome = "alice", []string{"ok", "error"}[random.IntN(2)]
		}
	}
	if err := log.AppendAudit(t.Context(), entries); err != nil {
		t.Fatal(err)
	}
	failed := func(e store.AuditEntry) (store.AuditEntry, bool) { return e, e.Outcome == "error" }
	for _, search := range []Search{
		{AuditQuery: store.AuditQuery{User: "alice"}},
		{AuditQuery: store.AuditQuery{User: "nobody"}},
		{AuditQuery: store.AuditQuery{User: "alice", Since: start.Add(time.Hour), Until: start.Add(5 * time.Hour)}},
		{AuditQuery: store.AuditQuery{User: "alice", Since: start.Add((2*searchWindow + 100) * time.Second)}},
		{AuditQuery: store.AuditQuery{User: "alice", Since: start.Add(time.Hour), Until: start.Add(8 * time.Hour)}}, // Too wide to look for its ends.
		{AuditQuery: store.AuditQuery{User: "alice", Since: start.Add(1000 * time.Hour)}},
		{Keep: failed},
	} {
		var want []int64
		for _, e := range slices.Backward(entries[1:]) {
			if (search.User == "" && e.Outcome == "error" || e.User == search.User) && !e.Time.Before(search.Since) && (search.Until.IsZero() || e.Time.Before(search.Until)) {
				want = append(want, e.ID)
			}
		}
		for _, search.Patience = range []time.Duration{0, time.Hour} {
			for _, newer := range []bool{false, true} {
				s, got, promised := search, []int64{}, false
				for page := (Page{Next: map[bool]int64{true: 1, false: -1}[newer]}); page.Next != 0; promised = !page.Paused {
					if s.Limit, s.BeforeID = 7, max(page.Next, 0); newer {
						s.AfterID, s.BeforeID = page.Next, 0
					}
					if page, err = s.Run(t.Context(), log); err != nil || promised && len(page.Entries) == 0 && !page.Paused || page.Paused && s.Patience > 0 {
						t.Fatalf("%+v gave %+v, %v", s, page, err)
					}
					var ids []int64
					for _, e := range page.Entries {
						ids = append(ids, e.ID)
					}
					got = slices.Insert(got, map[bool]int{true: 0, false: len(got)}[newer], ids...)
				}
				if !slices.Equal(got, want) {
					t.Errorf("%+v, newer %v: got %v, want %v", search, newer, got, want)
				}
			}
		}
	}
}
