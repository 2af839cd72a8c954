package visits

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

var alices = Source{MCP: "web", User: "alice"}

func TestAFloodOfNamesIsCountedWholeAndLeavesRoomForOthers(t *testing.T) {
	tally := NewTally(time.Minute)
	const flood = 100_000
	for i := range flood {
		tally.Add(Count{alices, strconv.Itoa(i) + ".example", false, 1})
	}
	others := []Count{{alices, "api.example", true, 2}, {Source{MCP: "web", User: "bob"}, "new.example", false, 1}}
	for _, c := range others {
		tally.Add(c)
	}
	counts, tries := tally.Take(true), 0
	for _, c := range counts {
		tries += c.Tries
	}
	if tries != flood+3 || len(counts) != maxRefused+3 || len(tally.Take(true)) > 0 {
		t.Errorf("%d tries in %d counts", tries, len(counts))
	}
	for _, want := range append(others, Count{alices, "", false, flood - maxRefused}) {
		if !slices.Contains(counts, want) {
			t.Errorf("%v is missing", want)
		}
	}
}

func TestManySourcesAreBoundedAndStillCounted(t *testing.T) {
	tally := NewTally(time.Hour)
	for i := range 2 * maxSources {
		tally.Add(Count{Source{MCP: "web", User: strconv.Itoa(i)}, strconv.Itoa(i) + ".example", false, 1})
	}
	tally.Add(Count{alices, "api.example", true, 1})
	counts := tally.Take(true)
	for _, want := range []Count{{Source{MCP: "web"}, "", false, maxSources}, {Source{MCP: "web"}, "api.example", true, 1}} {
		if !slices.Contains(counts, want) || len(counts) != maxSources+2 {
			t.Errorf("%v is not among %d counts", want, len(counts))
		}
	}
}

func TestEachSourceIsDueSoonAndThenMoreRarelyUntilItHasBeenQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tally := NewTally(10 * time.Second)
		waits := func(of Source, want time.Duration) {
			t.Helper()
			began := time.Now()
			tally.Add(Count{of, "api.example", true, 1})
			<-tally.Due()
			if counts := tally.Take(false); time.Since(began) != want || len(counts) != 1 || counts[0].Source != of {
				t.Fatalf("%v after %s, not %s", counts, time.Since(began), want)
			}
		}
		for _, seconds := range []int{1, 2, 4, 8, 10, 10} {
			waits(alices, time.Duration(seconds)*time.Second)
		}
		tally.Add(Count{alices, "api.example", true, 1})
		waits(Source{MCP: "other"}, time.Second)
		tally.Take(true)
		time.Sleep(11 * time.Second)
		if synctest.Wait(); len(tally.sources) > 0 {
			t.Error("quiet sources are remembered")
		}
		waits(alices, time.Second)
	})
}
