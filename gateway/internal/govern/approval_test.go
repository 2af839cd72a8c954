package govern

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const approveByLeads = `
approve "git" {
  tools   = ["push"]
  by      = ["leads"]
  timeout = "5m"
}
`

func member(user string, groups ...string) Approver {
	return Approver{Subject: catalog.Subject{ID: user, Groups: groups}, Credential: "key:" + user}
}

var (
	lead  = member("lena", "leads")
	admin = Approver{Subject: catalog.Subject{ID: "root"}, Admin: true}
)

func (r *rig) shownTo(approver Approver) []adminapi.Approval {
	return must(r.Waiting(r.t.Context(), approver))
}

// ask starts a call that must wait, and returns it with the id of its approval.
func (r *rig) ask(call Call) (*attempt, string) {
	r.t.Helper()
	time.Sleep(time.Millisecond) // It is then the last in a list.
	a := r.start(call)
	wantError(r.t, a.outcome(), errStillWaiting)
	waiting := r.shownTo(admin)
	return a, waiting[len(waiting)-1].ID
}

func (r *rig) verdict(approver Approver, id string, approve bool) error {
	_, err := r.Decide(r.t.Context(), approver, id, approve)
	return err
}

// wantGone checks that an approval is not stored, and can be neither seen nor given.
func (r *rig) wantGone(id string) {
	r.t.Helper()
	if stored := must(r.approvals.List(r.t.Context(), id)); len(stored) > 0 || len(r.shownTo(admin)) > 0 {
		r.t.Errorf("%+v is stored, and %+v is listed", stored, r.shownTo(admin))
	}
	wantError(r.t, r.verdict(lead, id, true), ErrNotWaiting)
}

func TestAnApprovalAdmitsOneCallAtOnce(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		call := r.call("alice", "push")
		call.Target, call.Device = "builders", "box"
		first, id := r.ask(call)
		shown := r.shownTo(lead)[0]
		if got := fmt.Sprintf("%s %s %s %s %s %s %s %s %t %s", shown.User, shown.MCP, shown.Name, shown.Arguments, shown.Target, shown.Device,
			shown.State, shown.By, shown.CanApprove, time.Until(shown.ExpiresAt)); got != `alice git push {"branch":"main"} builders box pending [leads] true 5m0s` {
			t.Errorf("the approver is shown %s", got)
		}
		if decided := must(r.Decide(t.Context(), lead, id, true)); decided.State != approved || decided.CanApprove {
			t.Errorf("afterwards it is %+v", decided)
		}
		wantError(t, first.outcome(), nil)
		if first.Approval != id {
			t.Errorf("it was admitted by %q, not %q", first.Approval, id)
		}
		r.wantGone(id)

		second, _ := r.ask(call)
		wantError(t, r.verdict(lead, id, true), ErrNotWaiting)
		wantError(t, second.outcome(), errStillWaiting)
	})
}

func TestADeniedCallFailsAtOnce(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		for _, denier := range []Approver{lead, admin, member("alice")} {
			a, id := r.ask(r.call("alice", "push"))
			wantError(t, r.verdict(denier, id, false), nil)
			wantFault(t, a.outcome(), fault.ApprovalDenied, denier.ID+" denied the call")
			r.wantGone(id)
		}
	})
}

func TestAVerdictIsFinalWhileItsCallHasNotYetSeenIt(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		call := r.call("alice", "push")
		call.Progress = func(string) { time.Sleep(time.Second) }
		a, id := r.ask(call)
		wantError(t, r.verdict(lead, id, true), nil)
		wantError(t, r.verdict(admin, id, false), ErrNotWaiting)
		if listed := r.shownTo(admin); len(listed) > 0 {
			t.Errorf("%+v is still listed", listed)
		}
		time.Sleep(time.Second)
		wantError(t, a.outcome(), nil)
	})
}

func TestAnApprovalExpiresAndReportsProgressUntilThen(t *testing.T) {
	onFakeClock(t, strings.Replace(approveByLeads, "5m", "12s", 1), func(t *testing.T, r *rig) {
		call, reports := r.call("alice", "push"), make(chan string, 10)
		call.Progress = func(message string) { reports <- time.Now().Format("05 ") + message }
		a, id := r.ask(call)
		time.Sleep(12*time.Second - time.Millisecond)
		wantError(t, a.outcome(), errStillWaiting)
		time.Sleep(time.Millisecond)
		wantFault(t, a.outcome(), fault.ApprovalTimeout, "no approval came from leads within 12s")
		r.wantGone(id)
		close(reports)
		for _, second := range []string{"00", "05", "10"} {
			if got := <-reports; got != second+" Waiting for approval by leads: `fentaris approvals approve "+id+"`, or the console." {
				t.Errorf("the report at second %s is %q", second, got)
			}
		}
	})
}

func TestACancelledCallLeavesNothingToApprove(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		a, id := r.ask(r.call("alice", "push"))
		cause := errors.New("the client has gone")
		a.cancel(cause)
		wantError(t, a.outcome(), cause)
		r.wantGone(id)
	})
}

func TestTheCallOfAGatewayThatIsGoneCannotBeApproved(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		_, id := r.ask(r.call("alice", "push"))
		r.restart()
		if listed := r.shownTo(lead); len(listed) > 0 {
			t.Errorf("%+v is listed", listed)
		}
		wantError(t, r.verdict(lead, id, true), ErrNotWaiting)
	})
}

func TestWhoMaySeeAndApprove(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		call := r.call("alice", "push")
		call.Actor = "ada"
		a, id := r.ask(call)
		actor := member("ada", "leads")
		actor.Admin = true
		for _, c := range []struct {
			approver Approver
			sees     int
			refusal  string
		}{
			{member("alice", "leads"), 1, "no one approves their own call"},
			{actor, 1, "no one approves their own call"},
			{admin, 1, "only leads may approve"},
			{member("sam", "security"), 0, "no such call"},
		} {
			if shown := r.shownTo(c.approver); len(shown) != c.sees || c.sees > 0 && shown[0].CanApprove {
				t.Errorf("%s is shown %+v", c.approver.ID, shown)
			}
			if err := r.verdict(c.approver, id, true); err == nil || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v, want %q", c.approver.ID, err, c.refusal)
			}
		}
		wantError(t, r.verdict(member("sam", "security"), id, false), ErrNotWaiting)
		wantError(t, a.outcome(), errStillWaiting)
	})
}

func TestEveryRuleMustBeMetWithinTheShortestTimeout(t *testing.T) {
	rules := approveByLeads + "approve \"git\" {\nby = [\"security\"]\ntimeout = \"1m\"\n}\napprove \"git\" {}"
	onFakeClock(t, rules, func(t *testing.T, r *rig) {
		a, id := r.ask(r.call("alice", "push"))
		for _, approver := range []Approver{lead, member("sam", "security"), member("alice")} {
			wantError(t, a.outcome(), errStillWaiting)
			wantError(t, r.verdict(approver, id, true), nil)
		}
		wantError(t, a.outcome(), nil)

		a, id = r.ask(r.call("alice", "push"))
		wantError(t, r.verdict(member("both", "leads", "security"), id, true), nil)
		time.Sleep(time.Minute)
		wantFault(t, a.outcome(), fault.ApprovalTimeout, "from alice within 1m0s")
	})
}

func TestAVerdictIsAudited(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		var got, want []string
		for action, approve := range map[string]bool{"approval.approve": true, "approval.deny": false} {
			_, id := r.ask(r.call("alice", "push"))
			wantError(t, r.verdict(lead, id, approve), nil)
			want = append(want, action+" lena key:lena git push call "+id+" by alice")
		}
		must(0, r.Audit.Flush(t.Context()))
		for e, err := range r.DB.Store().Audit(t.Context(), store.AuditQuery{}) {
			wantError(t, err, nil)
			got = append(got, strings.Join([]string{e.Action, e.User, e.Credential, e.MCP, e.Name, e.Detail}, " "))
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestASpentLimitAsksNoOne(t *testing.T) {
	onFakeClock(t, approveByLeads+limit("push", 1, "1m"), func(t *testing.T, r *rig) {
		r.ask(r.call("alice", "push"))
		if admission := r.wantSpent("alice", "push", time.Minute); admission.Approval != "" || len(r.shownTo(lead)) != 1 {
			t.Errorf("got %+v, and %+v waits", admission, r.shownTo(lead))
		}
	})
}

func TestWhatWaitsIsBounded(t *testing.T) {
	onFakeClock(t, approveByLeads, func(t *testing.T, r *rig) {
		long := r.call("alice", "push")
		long.Args = make([]byte, 256<<10)
		wantFault(t, r.start(long).outcome(), fault.ApprovalDenied, "at most 256 KiB")

		var last *attempt
		for range 50 {
			last = r.start(r.call("alice", "push"))
		}
		wantError(t, last.outcome(), errStillWaiting)
		if details := wantFault(t, r.start(r.call("alice", "push")).outcome(), fault.ApprovalDenied, "50 of your calls"); details.Reason != "limit" {
			t.Errorf("got %+v", details)
		}
		r.ask(r.call("bob", "push"))
		last.cancel(nil)
		r.ask(r.call("alice", "push"))
	})
}
