package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// needsApproval reports whether policy wants one. A subscription runs nothing, so it waits for none.
func (c *call) needsApproval() bool {
	return len(c.decision.Approvals) > 0 && c.method != mcpwire.MethodSubscribe
}

// approvalsDue returns the rules that no one has yet approved the call for, in the place that is planned.
func (c *call) approvalsDue() []*policy.Rule {
	if !c.needsApproval() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.decision.Approvals), func(rule *policy.Rule) bool { return slices.Contains(c.Approved, c.approvalKey(rule)) })
}

// approvalKey names what a person agreed to: a rule's terms, for a call in one place.
func (c *call) approvalKey(rule *policy.Rule) string {
	return fmt.Sprintf("%s %q %q %q", rule.Key(), rule.By, c.plan.Target, c.plan.DeviceID)
}

// limitsDue returns those that have yet to count the call.
func (c *call) limitsDue() []*policy.Rule {
	if !c.Counted && c.method != mcpwire.MethodSubscribe {
		return c.decision.Limits
	}
	return slices.DeleteFunc(slices.Clone(c.decision.Limits), func(rule *policy.Rule) bool {
		return len(rule.After) == 0 || slices.Contains(c.CountedAfter, rule.Key())
	})
}

// askGate counts the call, unless it has been counted, and waits for some approvals.
func (c *call) askGate(ctx context.Context, approvals []*policy.Rule) error {
	due := c.decision
	due.Approvals, due.Limits = approvals, c.limitsDue()
	switch {
	case len(approvals) > 0:
		waiting, stop := context.WithCancel(ctx)
		defer stop()
		go c.cancelIfAbandoned(waiting)
		c.conclude(govern.Ending{Outcome: govern.AskedAgain})
	case len(due.Limits) > 0:
		due.Effect = catalog.Allow
	default:
		return nil
	}
	admission, err := c.Filter.Gate.Admit(ctx, govern.Call{
		Subject: c.query.Subject, Actor: c.Principal.Actor, Client: c.Principal.Client, MCP: c.mcp, Kind: c.kind(), Name: c.name, Args: c.arguments,
		Target: c.route.Target, Device: c.route.Device, Decision: due, Seen: c.seen, CatalogVersion: c.query.Version, Progress: c.reportWaiting,
		PrivateURI: len(approvals) > 0 && (c.uriIsPrivate() || c.uriMatches(nil)),
	})
	if c.admissions = append(c.admissions, admission); err != nil {
		return err
	}
	c.Counted = true
	for _, rule := range due.Limits {
		if len(rule.After) > 0 {
			c.CountedAfter = append(c.CountedAfter, rule.Key())
		}
	}
	for _, rule := range approvals {
		c.Approved = append(c.Approved, c.approvalKey(rule))
	}
	return nil
}

// conclude lets those who were last asked to approve the call learn what has come of that.
func (c *call) conclude(ending govern.Ending) {
	for _, admission := range slices.Backward(c.admissions) {
		if admission.Approval != "" {
			c.Filter.Gate.Conclude(admission.Approval, ending)
			return
		}
	}
}

// cancelIfAbandoned ends a wait for approval whose answer could not reach the client: the call must not run later, nor
// hold up a gateway that is stopping.
func (c *call) cancelIfAbandoned(waiting context.Context) {
	why := session.Unapproved
	select {
	case <-c.Stream.Gone():
		why = session.Cancelled
	case <-c.session.pipeline.Hub.Stopping.Done():
	case <-cluster.ForwarderDraining(waiting):
	case <-waiting.Done():
	}
	if waiting.Err() == nil {
		c.Cancel(why)
	}
}

// reportWaiting keeps a client from giving up.
func (c *call) reportWaiting(message string) {
	if c.child != nil {
		c.child.of.reportWaiting(c.route.Device + ": " + message)
	} else {
		c.report(c.nextProgress(), 0, message)
	}
}

// nextProgress rises each time and stays below 1, so that real progress still rises after it.
func (c *call) nextProgress() float64 {
	c.progress++
	return float64(c.progress) / 1e6
}

func (c *call) report(progress, total float64, message string) {
	if c.ProgressToken == nil {
		return
	}
	params, _ := json.Marshal(struct { // Every field can be encoded.
		Token    jsontext.Value `json:"progressToken"`
		Progress float64        `json:"progress"`
		Total    float64        `json:"total,omitzero"`
		Message  string         `json:"message,omitzero"`
	}{c.ProgressToken, progress, total, message}, jsontext.AllowInvalidUTF8(true))
	c.Stream.Send(mcpwire.Message{Method: mcpwire.NotifyProgress, Params: params}) // These are no server's words, so they pass no Filter.
}
