package govern

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// maxRemembered is of how many calls that wait no longer a gateway can still say what became of them.
const maxRemembered = 5000

// Standing is what has become of a call that needed approval.
type Standing struct {
	// Approval has no Arguments, and no Name if that is a private URI.
	adminapi.Approval
	DeniedBy string
	// Waits is set while the call still needs someone, and Open while the asker can decide it.
	Waits, Open bool
	// Ending is zero while the call waits or runs.
	Ending Ending
}

// Ending is how a call ended. It holds no text of a server's.
type Ending struct {
	// Outcome is that of the audit log, or AskedAgain. Reason is the fault's, such as why the session ended.
	Outcome string `json:"outcome,omitzero"`
	Reason  string `json:"reason,omitzero"`
	// Unsent is set if the call cannot have run.
	Unsent bool `json:"unsent,omitzero"`
}

// AskedAgain is the Outcome of an approval that was given, when the call has come to need another.
const AskedAgain = "asked_again"

// memo is what the gateway that holds a call knows of it beyond the store, which forgets it when it stops waiting.
type memo struct {
	// Asked is what was missing at first. Whoever could give any of it may know how the call went on.
	Asked  [][]string `json:"asked"`
	Latest approval   `json:"latest"`
	Waits  bool       `json:"waits"`
	Ending Ending     `json:"ending"`
}

// Conclude notes how the call of an approval has ended.
func (g *Gate) Conclude(id string, ending Ending) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m, known := g.past.Peek(id); known {
		m.Ending = ending
	}
}

func (g *Gate) memos(ids []string) map[string]memo {
	g.mu.Lock()
	defer g.mu.Unlock()
	known := map[string]memo{}
	for _, id := range ids {
		if w := g.waiting[id]; w != nil {
			known[id] = memo{Asked: w.asked.Missing, Latest: w.asked, Waits: true}
		} else if m, found := g.past.Peek(id); found {
			known[id] = *m
		}
	}
	return known
}

// Standings leaves out the calls that are forgotten, and those that were never the approver's business.
func (g *Gate) Standings(ctx context.Context, approver Approver, ids []string) map[string]Standing {
	standings, stored := map[string]Standing{}, map[string]approval{}
	var closed []string
	for _, id := range ids {
		a, found := g.approvals.Lookup(id)
		if found {
			stored[id] = a // It has a verdict before the call wakes to it, and is gone after.
		}
		if found && g.isOpen(a, approver) {
			standings[id] = memo{Latest: a, Waits: true}.standing(id, approver)
		} else {
			closed = append(closed, id)
		}
	}
	if closed == nil {
		return standings
	}
	answers, _ := g.poll.Ask(ctx, closed)
	for _, memos := range answers {
		for id, m := range memos {
			if a, found := stored[id]; found && m.Waits {
				m.Latest = a
			}
			if m.concerns(approver) {
				standings[id] = m.standing(id, approver)
			}
		}
	}
	return standings
}

func (m memo) concerns(approver Approver) bool {
	first := m.Latest
	first.Missing, first.DeniedBy = m.Asked, ""
	return first.isOpenTo(approver)
}

func (m memo) standing(id string, approver Approver) Standing {
	s := Standing{Approval: m.Latest.describe(id, nil, approver), DeniedBy: m.Latest.DeniedBy, Ending: m.Ending}
	s.Waits, s.Open = m.Waits && s.State == pending, m.Waits && m.Latest.isOpenTo(approver)
	s.CanApprove = s.CanApprove && s.Open
	return s
}

// Settled reports whether nothing more will become of the call.
func (s Standing) Settled() bool { return s.DeniedBy != "" || s.Ending.Outcome != "" }

// Summary says who has decided what, and what came of it.
func (s Standing) Summary() string {
	if s.DeniedBy != "" {
		return "Denied by " + s.DeniedBy + ". The call did not run."
	}
	verdict := ""
	if len(s.ApprovedBy) > 0 {
		verdict = "Approved by " + strings.Join(s.ApprovedBy, " and ") + ". "
	}
	switch {
	case s.Waits:
		var awaited []string
		for _, groups := range s.Needs {
			awaited = append(awaited, cmp.Or(strings.Join(groups, " or "), s.User))
		}
		return verdict + "The call waits for " + strings.Join(slices.Compact(awaited), ", and for ") + "."
	case s.Ending.Outcome != "":
		return verdict + s.Ending.sentence()
	case s.State == approved:
		return verdict + "The call has not finished yet."
	}
	return verdict + "The call waits no longer, and did not run."
}

func (e Ending) sentence() string {
	switch e.Outcome {
	case observe.OK:
		return "The call ran."
	case observe.Errored:
		return "The call ran, and its server answered with an error."
	case mcpwire.ResultInputRequired:
		return "The call reached its server, which has asked the caller for more."
	case AskedAgain:
		return "The rules or the call's place have changed since, so it has asked for approval anew."
	}
	if e.Unsent {
		return "The call did not run: " + e.cause() + "."
	}
	return "The call got no result, and may have run: " + e.cause() + "."
}

func (e Ending) cause() string {
	switch e.Reason {
	case observe.Cancelled:
		return "its client gave up"
	case "closed", "ended", "idle", "expired", "device_away", "moved":
		return "its session ended"
	case "revoked":
		return "its caller's credential ended"
	case "stopped":
		return "its gateway stopped"
	}
	switch fault.Code(e.Outcome) {
	case fault.ApprovalTimeout:
		return "the time to approve it ran out"
	case fault.PolicyDenied:
		return "policy now denies it"
	case fault.RateLimited:
		return "it is over a limit"
	case fault.ToolChanged:
		return "the tool differs from the lock"
	case observe.TimedOut:
		return "it took too long"
	}
	return "its server or its device failed, as the audit log tells"
}
