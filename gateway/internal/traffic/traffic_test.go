package traffic

import (
	"math"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func TestEachCallIsCountedOnceInTheSpansThatHoldIt(t *testing.T) {
	log, err := sqlite.Open(t.Context(), t.TempDir(), "default")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	m := New(log)
	defer m.Close()
	call := func(ago time.Duration, outcome string) store.AuditEntry {
		return store.AuditEntry{Action: store.ActionCall, MCP: "git", Time: time.Now().Add(-ago), Outcome: outcome}
	}
	failed, merged, other, verdict := call(0, "UPSTREAM_UNAVAILABLE"), call(0, "POLICY_DENIED"), call(0, "ok"), call(0, "ok")
	failed.Reason, merged.Count, other.MCP, verdict.Action = "it exited", 40, "wiki", "approval.approve"
	want := map[Span][4]int{}
	for _, batch := range [][]store.AuditEntry{
		{call(30*24*time.Hour, "ok"), call(48*time.Hour, "ok"), call(2*time.Hour, "error"), failed, merged, other, verdict},
		{call(48*time.Hour, "ok"), call(2*time.Hour, "error"), failed, merged},
	} {
		if err := log.AppendAudit(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
		for span, added := range map[Span][4]int{Hour: {41, 1, 0, 40}, Day: {42, 1, 1, 40}, Week: {43, 1, 1, 40}} {
			for i, before := range want[span] {
				added[i] += before
			}
			want[span] = added
			series, err := m.Read(t.Context(), "git", span)
			var all Step
			for _, step := range series.Steps {
				all.Add(step)
			}
			if got := [4]int{all.Calls, all.Failed, all.Errors, all.Refused}; err != nil || series.Counting || got != added {
				t.Errorf("%v: got %v, want %v (%v)", span, got, added, err)
			}
		}
	}
}

func TestLatencyIsCloseAndLeavesOutAPersonsWait(t *testing.T) {
	var s Step
	for i := 1; i <= 1000; i++ {
		s.count(&store.AuditEntry{Outcome: "ok", Duration: time.Duration(i) * time.Millisecond})
		s.count(&store.AuditEntry{Outcome: "ok", Duration: 100 * time.Hour, Detail: "approval abc"})
		s.count(&store.AuditEntry{Outcome: "POLICY_DENIED"})
	}
	for _, share := range []float64{0.01, 0.5, 0.95} {
		if got := s.Latency(share); math.Abs(got.Seconds()/share-1) > 0.125 {
			t.Errorf("at %v: got %v", share, got)
		}
	}
	if s.count(&store.AuditEntry{Outcome: "ok", Duration: 100 * time.Hour}); s.Latency(1) < time.Hour || (Step{}).Latency(0.5) != 0 {
		t.Errorf("the longest is %v", s.Latency(1))
	}
}
