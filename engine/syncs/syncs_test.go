package syncs

import (
	"math"
	"testing"
	"testing/synctest"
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

func TestABurstIsServedOnceMoreAfterTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := NewSignal(), time.Now()
		served := make(chan time.Duration, 8)
		go s.Serve(t.Context(), time.Second, func() { served <- time.Since(began) })
		for range 3 {
			s.Raise()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		if first, second := <-served, <-served; first != 0 || second != time.Second || len(served) > 0 {
			t.Errorf("served at %s, %s and %d more times", first, second, len(served))
		}
	})
}
