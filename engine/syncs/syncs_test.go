package syncs

import (
	"math"
	"testing"
	"time"
)

func TestRaisesArriveAsOne(t *testing.T) {
	s := NewSignal()
	s.Raise()
	s.Raise()
	if len(s) != 1 {
		t.Errorf("%d are waiting", len(s))
	}
}

func TestBackoffDoublesUpToItsLongestAndNeverOverflows(t *testing.T) {
	for failures, want := range map[int]time.Duration{-1: time.Second, 0: time.Second, 5: 32 * time.Second, 6: time.Minute, 40: time.Minute, math.MaxInt: time.Minute} {
		if got := Backoff(time.Second, time.Minute, failures); got != want {
			t.Errorf("after %d failures: %s", failures, got)
		}
	}
}
