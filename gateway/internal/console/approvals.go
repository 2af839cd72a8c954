package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// The script asks after at most maxShown calls that it has drawn. Of those that have no room, maxLater get a link.
const maxShown, maxLater = 200, 200

type queue struct {
	Calls []waitingCall
	// Later are the first of More calls that wait, and are not drawn.
	Later         []govern.Queued
	Waiting, More int
	// Alone is set on the page of one call, to which no other is added.
	Alone bool
}

// waitingCall has only its Standing if the script has drawn it already.
type waitingCall struct {
	govern.Standing
	Summary, Tone, ClientName string
	// Drawn has the arguments, while the call is open.
	Drawn *adminapi.Approval
	// Settled is set when nothing more will become of it.
	Settled bool
}

func (c *console) describeCall(id string, q admin.Queue) waitingCall {
	standing, known := q.Standings[id]
	call := waitingCall{Standing: standing, Summary: standing.Summary(), Tone: quiet, Settled: standing.Settled() || !known && q.Complete}
	call.ClientName = c.clientName(call.User, call.Client)
	if at := slices.IndexFunc(q.Added, func(added adminapi.Approval) bool { return added.ID == id }); at >= 0 {
		call.Drawn = &q.Added[at]
	}
	switch {
	case !known && !q.Complete:
		call.ID, call.Summary = id, "A gateway does not answer, so how this call stands is not known."
	case !known:
		call.ID, call.Summary = id, "This call waits no longer, and how it ended is forgotten. The audit log has that, unless its gateway crashed."
	case standing.DeniedBy != "":
		call.Tone = bad
	case standing.Waits, standing.Unreachable:
	case standing.State == "approved" && outcomeOf(standing.Ending.Outcome).Class == succeeded:
		call.Tone = good
	default:
		call.Tone = warn
	}
	return call
}

func (c *console) approvals(v *visit) (page, error) {
	var query admin.QueueQuery
	if fromScript(v.Request) {
		ids := strings.Fields(v.query("shown"))
		query = admin.QueueQuery{Shown: ids[:min(len(ids), maxShown)], Alone: v.Form.Has("alone")}
	}
	q, err := invoke(c, v, admin.ReadQueue, query)
	shown := queue{Waiting: q.Waiting, More: len(q.Later), Later: q.Later[:min(len(q.Later), maxLater)]}
	for _, id := range query.Shown {
		shown.Calls = append(shown.Calls, c.describeCall(id, q))
	}
	for _, added := range q.Added {
		shown.Calls = append(shown.Calls, c.describeCall(added.ID, q))
	}
	return page{"approvals", "Approvals", shown}, err
}

// approval is one call's own page. A verdict leads here, where no other call's button can come under the pointer.
func (c *console) approval(v *visit) (page, error) {
	id := v.PathValue("id")
	q, err := invoke(c, v, admin.ReadQueue, admin.QueueQuery{Alone: true, Only: id})
	if _, known := q.Standings[id]; err == nil && !known {
		err = notFound("No such call waits for you, and the gateway remembers none that did. Look for it in the audit log.")
	}
	return page{"approvals", "Approval", queue{Calls: []waitingCall{c.describeCall(id, q)}, Waiting: q.Waiting, More: len(q.Later), Alone: true}}, err
}

func (c *console) decideCall(v *visit) (next string, _ notice, _ error) {
	verdict := v.PostFormValue("verdict")
	if verdict != "approve" && verdict != "deny" {
		return "", notice{}, errNoSuchAction
	}
	id := v.PostFormValue("id")
	next = Root + "/approvals/" + url.PathEscape(id)
	_, err := invoke(c, v, adminapi.DecideApproval, adminapi.ApprovalVerdict{ID: id, Approve: verdict == "approve"})
	switch {
	case errors.Is(err, govern.ErrNotWaiting):
		return next, c.lateNotice(v, id, verdict), nil
	case err == nil:
		c.await(v, time.Second, func() bool { // Long enough to tell that policy has stopped it after all.
			standing := c.standing(v, id)
			return standing.Waits || standing.Unreachable || standing.Settled()
		})
	}
	return next, notice{}, err
}

func (c *console) standing(v *visit, id string) govern.Standing {
	q, _ := invoke(c, v, admin.ReadQueue, admin.QueueQuery{Alone: true, Shown: []string{id}}) // The next page reports a failure.
	return q.Standings[id]
}

// lateNotice is empty for the same verdict twice, as from a double click.
func (c *console) lateNotice(v *visit, id, verdict string) notice {
	switch s := c.standing(v, id); {
	case verdict == "deny" && s.DeniedBy == v.who.User, verdict == "approve" && slices.Contains(s.ApprovedBy, v.who.User):
		return notice{}
	case s.Unreachable, s.Open:
		return notice{Tone: warn, Text: "Your answer was not recorded, since the gateway that holds the call did not answer. Give it again if the call still waits."}
	}
	return notice{Tone: warn, Text: "Your answer came too late, and changed nothing."}
}

// await gives what a form has set off a moment to happen, so that the next page can tell of it.
func (c *console) await(v *visit, limit time.Duration, happened func() bool) {
	for deadline := time.Now().Add(limit); !happened() && time.Now().Before(deadline); {
		select {
		case <-v.Context().Done():
			return
		case <-time.After(limit / 30):
		}
	}
}

// countWaiting is what the script asks on every other page.
func (c *console) countWaiting(w http.ResponseWriter, v *visit) {
	w.Header().Set("Cache-Control", "no-store")
	fmt.Fprint(w, c.API.CountWaiting(v.who))
}
