package lastuse

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

func TestAFirstUseIsStoredPromptlyLaterOnesCoarselyAndTheLastAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := recordstest.New(t)
		open := func() *Tracker {
			tracker, err := Open(t.Context(), db, observe.New(nil, nil, nil))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(tracker.Close)
			return tracker
		}
		one, other := open(), open()
		use := func() time.Time {
			defer time.Sleep(time.Second)
			one.Note("alice", "key:1")
			return time.Now()
		}
		want := func(when string, here, elsewhere time.Time) {
			t.Helper()
			for tracker, at := range map[*Tracker]time.Time{one: here, other: elsewhere} {
				if !tracker.Of("key:1").Equal(at) || !tracker.OfUser("alice").Equal(at) {
					t.Errorf("%s, the key was used at %s and the user at %s, not %s", when, tracker.Of("key:1"), tracker.OfUser("alice"), at)
				}
			}
		}
		first := use()
		want("at first", first, first)
		written, err := one.stored.List(t.Context(), "")
		second := use()
		time.Sleep(time.Hour)
		want("soon after", second, first)
		if now, _ := one.stored.List(t.Context(), ""); err != nil || !slices.Equal(now, written) {
			t.Error("a second use, or an idle hour, wrote to the store")
		}
		third := use()
		want("much later", third, third)
		last := use()
		one.Close()
		want("after a stop", last, last)
	})
}
