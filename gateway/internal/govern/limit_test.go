package govern

import (
	"fmt"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
)

func limit(tools string, calls int, per string) string {
	return fmt.Sprintf("limit \"git\" {\ntools = [%q]\ncalls = %d\nper = %q\n}\n", tools, calls, per)
}

func (r *rig) wantAdmitted(user, tool string, calls int) {
	r.t.Helper()
	for i := range calls {
		if _, err := r.Admit(r.t.Context(), r.call(user, tool)); err != nil {
			r.t.Fatalf("call %d of %d: %v", i+1, calls, err)
		}
	}
}

// wantSpent returns the way of a call that must be told to wait so long.
func (r *rig) wantSpent(user, tool string, wait time.Duration) Admission {
	r.t.Helper()
	admission, err := r.Admit(r.t.Context(), r.call(user, tool))
	if details := wantFault(r.t, err, fault.RateLimited, `policy "all"`); details.RetryAfterMs != wait.Milliseconds() || details.MCP != "git" {
		r.t.Fatalf("got %+v, want a wait of %s", details, wait)
	}
	return admission
}

func TestAWindowOpensAtEachUsersFirstCallAndLastsItsPeriod(t *testing.T) {
	onFakeClock(t, limit("push", 2, "1m"), func(t *testing.T, r *rig) {
		time.Sleep(45 * time.Second)
		r.wantAdmitted("alice", "push", 1)
		time.Sleep(20 * time.Second)
		r.wantAdmitted("alice", "push", 1)
		r.wantSpent("alice", "push", 40*time.Second)
		r.wantAdmitted("alice", "pull", 3)
		r.wantAdmitted("bob", "push", 2)

		time.Sleep(40*time.Second - time.Millisecond)
		r.wantSpent("alice", "push", time.Millisecond)
		wantFault(t, r.start(r.call("alice", "push")).outcome(), fault.RateLimited, "allows 2 calls per 1m: try again in 1s.")
		time.Sleep(time.Millisecond)
		r.wantAdmitted("alice", "push", 2)
		r.wantSpent("alice", "push", time.Minute)
		r.wantSpent("bob", "push", 20*time.Second)
	})
}

func TestACallCountsAgainstAllItsLimitsOrNone(t *testing.T) {
	onFakeClock(t, limit("*", 3, "1h")+limit("push", 1, "1m"), func(t *testing.T, r *rig) {
		r.wantAdmitted("alice", "push", 1)
		if spent := r.wantSpent("alice", "push", time.Minute).Spent; spent.Calls != 1 {
			t.Errorf("it was refused by %+v", spent.Rule)
		}
		r.wantAdmitted("alice", "pull", 2)
		time.Sleep(time.Minute)
		if spent := r.wantSpent("alice", "push", 59*time.Minute).Spent; spent.Calls != 3 {
			t.Errorf("it was refused by %+v", spent.Rule)
		}
	})
}

func TestACountSurvivesAnEdit(t *testing.T) {
	// Each starts ten seconds into a window of four calls a minute, which is spent.
	for name, c := range map[string]struct {
		edited string
		more   int
		wait   time.Duration
	}{
		"none":              {limit("push", 4, "1m") + limit("pull", 1, "1m"), 0, 50 * time.Second},
		"fewer calls":       {limit("push", 2, "1m"), 0, 50 * time.Second},
		"more calls":        {limit("push", 6, "1m"), 2, 50 * time.Second},
		"a shorter period":  {limit("push", 4, "30s"), 0, 20 * time.Second},
		"a longer period":   {limit("push", 4, "1h"), 0, 50 * time.Second},
		"a period now past": {limit("push", 4, "5s"), 4, 5 * time.Second},
		"other tools":       {limit("pu*", 4, "1m"), 4, time.Minute},
	} {
		for _, restarted := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, restarted %t", name, restarted), func(t *testing.T) {
				onFakeClock(t, limit("push", 4, "1m"), func(_ *testing.T, r *rig) {
					r.wantAdmitted("alice", "push", 4)
					time.Sleep(10 * time.Second)
					r.apply(c.edited)
					if restarted {
						r.restart()
					}
					r.wantAdmitted("alice", "push", c.more)
					r.wantSpent("alice", "push", c.wait)
					time.Sleep(c.wait)
					edited := r.call("alice", "push").Decision.Limits[0]
					r.wantAdmitted("alice", "push", edited.Calls)
					r.wantSpent("alice", "push", time.Duration(edited.Per))
				})
			})
		}
	}
}

func TestAnEditThatIsUndoneGivesNoCallBack(t *testing.T) {
	onFakeClock(t, limit("push", 3, "1m"), func(_ *testing.T, r *rig) {
		r.wantAdmitted("alice", "push", 1)
		r.apply(limit("push", 10, "1m"))
		r.wantAdmitted("alice", "push", 1)
		r.apply(limit("push", 3, "1m"))
		r.wantAdmitted("alice", "push", 1)
		r.wantSpent("alice", "push", time.Minute)
	})
}

func TestACallThatCannotBeRecordedDoesNotRun(t *testing.T) {
	onFakeClock(t, limit("pull", 5, "1m")+approveByLeads, func(t *testing.T, r *rig) {
		must(0, r.DB.Store().Close())
		wantFault(t, r.start(r.call("alice", "pull")).outcome(), fault.UpstreamUnavailable, "this call's limit")
		wantFault(t, r.start(r.call("alice", "push")).outcome(), fault.UpstreamUnavailable, "this call's request for approval")
		r.wantAdmitted("alice", "status", 1)
	})
}
