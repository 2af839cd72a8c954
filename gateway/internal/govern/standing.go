package govern

import (
	"context"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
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
	// Unreachable is set if its gateway is silent, or too old to say more than the store does.
	Unreachable bool
	// Ending is zero while the call waits or runs.
	Ending Ending
}

// Ending is how a call ended. It holds no text of a server's.
type Ending struct {
	// Outcome is that of the audit log, or AskedAgain. ClosedBy names the close reason of its request or session, if any.
	Outcome  string `json:"outcome,omitzero"`
	ClosedBy string `json:"closed_by,omitzero"`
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

// Standings leaves out the calls that are forgotten, and those that were never the approver's business. Unless it is
// complete, a gateway that did not answer may know of more.
func (g *Gate) Standings(ctx context.Context, approver Approver, ids []string) (_ map[string]Standing, complete bool) {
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
		return standings, true
	}
	answers, silent := g.poll.Ask(ctx, closed)
	for _, id := range closed {
		a, found := stored[id]
		if _, answered := answers[a.Gateway]; found && !answered && (a.isOpenTo(approver) || slices.Contains(a.ApprovedBy, approver.ID)) {
			standings[id] = Standing{Approval: memo{Latest: a}.standing(id, approver).Approval, DeniedBy: a.DeniedBy, Unreachable: true}
		}
	}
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
	return standings, silent == 0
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
