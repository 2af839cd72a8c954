package admin

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAUserReadsOnePageAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := &Server{}, time.Now()
		done, err := s.takeTurn(t.Context(), "alice")
		if _, otherErr := s.takeTurn(t.Context(), "bob"); err != nil || otherErr != nil {
			t.Fatalf("the first turns: %v, %v", err, otherErr)
		}
		if _, err := s.takeTurn(t.Context(), "alice"); !errors.Is(err, errReading) || time.Since(began) != turnWait {
			t.Errorf("while hers was taken: %v, after %s", err, time.Since(began))
		}
		time.AfterFunc(time.Second, done)
		if _, err := s.takeTurn(t.Context(), "alice"); err != nil || time.Since(began) != turnWait+time.Second {
			t.Errorf("once it was free: %v, after %s", err, time.Since(began))
		}
	})
}
