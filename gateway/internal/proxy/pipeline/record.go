package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// maxRecordedArguments bounds the arguments of one audit entry. Larger ones are left out.
const maxRecordedArguments = 64 << 10

// deadlineSkew is by how much a device's timer may run ahead of the gateway's.
const deadlineSkew = 20 * time.Millisecond

// noteServer tells the Tracker what the call has shown of its server, and returns the cause if that has failed it.
func (c *call) noteServer(ctx context.Context, err error) (reason string) {
	tracker, reached := c.session.pipeline.Health, c.workload != nil || c.resumed != nil && c.planned
	var failure *health.Failure
	if err != nil {
		if failure = blame(ctx, err); failure == nil {
			return ""
		}
		reason = failure.ForOthers().Message // The server may have quoted the arguments.
	}
	switch {
	case c.mcp == catalog.Edge, c.connecting:
		return ""
	case failure == nil:
		tracker.Answered(&c.route)
	case reached: // Any other failure is that of a probe or a device, which the Tracker has from them.
		tracker.Failed(&c.route, failure)
	}
	if !c.suspended && !c.unattended {
		tracker.Count(c.mcp, c.route.Target, c.Principal.User, failure != nil)
	}
	return reason
}

// blame is nil if it was the caller, or the end of its session, that cut the call short.
func blame(ctx context.Context, err error) *health.Failure {
	if _, cut := errors.AsType[*session.CloseReason](err); cut {
		return nil
	}
	// A device keeps the caller's deadline too, and may reach it first.
	if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) < deadlineSkew {
		return nil
	}
	return health.Blame(err)
}

// record writes a call's audit entry, metrics and span, and the state of its server.
func (c *call) record(ctx context.Context, reply upstream.Reply, err error) {
	reason := c.noteServer(ctx, err)
	ended := observe.Call{
		User: c.Principal.User, Name: redact.Clip(c.name, maxQuotedName), Target: c.route.Target, Device: c.route.Device,
		Outcome: c.outcome(reply, err), Duration: time.Since(c.Started),
	}
	if c.query.Catalog.MCPs[c.mcp] != nil || c.mcp == catalog.Edge {
		ended.MCP = c.mcp
	} else {
		ended.Name = redact.Clip(c.asked, maxQuotedName)
	}
	name := ended.Name
	if c.uriMatches(err) {
		name = ""
	}
	if name == "" || c.uriIsPrivate() {
		ended.Name = ""
	}
	c.session.pipeline.Router.Observer.Call(ended)
	if c.admissions != nil {
		c.conclude(c.ending(ended.Outcome, err))
	}
	c.endSpan(ctx, ended, reply, err)
	if c.decision.Effect == "" || c.method == mcpwire.MethodComplete {
		return
	}
	entry := store.AuditEntry{
		Time: c.Started, Action: store.ActionCall, User: ended.User, Credential: c.Principal.Credential, Client: c.Principal.Client,
		Toolset: c.query.Toolset, MCP: ended.MCP, Kind: c.kind().String(), Name: ended.Name, Decision: string(c.decision.Effect), CatalogVersion: c.query.Version,
		Target: ended.Target, Device: ended.Device, Duration: ended.Duration, Outcome: ended.Outcome, Detail: c.detail(err),
		Reason: reason, TraceID: observe.TraceID(ctx), Labels: c.labels(), Seen: c.seen.Labels, Redacted: c.Filter.Flight.Redacted(),
	}
	rule := c.decision.Rule
	for _, admission := range c.admissions {
		rule = cmp.Or(admission.Spent, rule)
	}
	if rule != nil {
		entry.Rule = rule.Policy + " " + rule.Pos.File + ":" + strconv.Itoa(rule.Pos.Line)
	}
	if c.decision.Hidden && (c.kind() != policy.Resource || c.query.Catalog.Audit.RecordArguments && name != "") {
		entry.Asked = c.asked
	}
	if c.query.Catalog.Audit.RecordArguments {
		entry.Name = name
		c.recordArguments(&entry, c.sought(err))
	}
	c.session.pipeline.Audit.Record(entry)
}

func (c *call) ending(outcome string, err error) govern.Ending {
	ending := govern.Ending{Outcome: outcome, Unsent: !c.sent}
	if why, closed := errors.AsType[*session.CloseReason](err); closed {
		ending.ClosedBy = why.Name
	} else if fault.Is(err, fault.PolicyDenied) && fault.From(err, "").Details.Reason == session.Revoked.Name {
		ending.ClosedBy = session.Revoked.Name
	}
	return ending
}

// sought finds what no record of the call may hold. The arguments of Edge Control, and those of a name that does not
// exist, are meant for another tool than the one whose rules have judged them.
func (c *call) sought(failure error) *redact.Scanner {
	if _, invalid := errors.AsType[*mcpwire.Error](failure); invalid || c.mcp == catalog.Edge {
		return c.query.Policy.Sought(policy.Decision{})
	}
	return c.query.Policy.Sought(c.decision)
}

// uriIsPrivate reports whether the call names a resource by a URI that may hold a device's granted path, or come from a
// person's path.data. It is then as private as arguments are.
func (c *call) uriIsPrivate() bool {
	return c.kind() == policy.Resource && c.query.MayBePrivate(c.route)
}

// uriMatches reports whether the call names a resource by a URI that no record may hold.
func (c *call) uriMatches(failure error) bool {
	if c.kind() != policy.Resource {
		return false
	}
	_, counts, err := c.sought(failure).Text(c.name)
	return counts != nil || err != nil
}

func (c *call) recordArguments(entry *store.AuditEntry, scanner *redact.Scanner) {
	if c.arguments == nil {
		entry.Arguments = []byte("{}")
	}
	if c.arguments == nil || len(c.arguments) > maxRecordedArguments {
		return
	}
	arguments, counts, err := scanner.JSON(c.arguments)
	if err == nil {
		entry.Arguments = bytes.Clone(arguments)
	}
	if counts != nil {
		entry.Detail = strings.TrimPrefix(entry.Detail+"; "+audit.ArgumentsRedacted, "; ")
	}
}

func (c *call) outcome(reply upstream.Reply, err error) string {
	if err == nil {
		switch {
		case reply.Error != nil || c.kind() == policy.Tool && string(reply.Get("isError")) == "true":
			return observe.Errored
		case c.suspended:
			return mcpwire.ResultInputRequired
		}
		return observe.OK
	}
	failure, ours := errors.AsType[*fault.Error](err)
	switch {
	case c.decision.Effect == catalog.Deny:
		return string(fault.PolicyDenied)
	case !ours:
		return observe.Invalid
	case failure.Details.Reason == observe.Cancelled || failure.Details.Reason == observe.TimedOut && failure.Code != fault.ApprovalTimeout:
		return failure.Details.Reason
	}
	return string(failure.Code)
}

func (c *call) detail(err error) string {
	var notes []string
	if c.method == mcpwire.MethodSubscribe {
		notes = append(notes, "subscription")
	}
	if c.resumed != nil {
		notes = append(notes, "continuation")
	}
	if c.wrapper != "" {
		notes = append(notes, "through "+c.wrapper)
	}
	if c.child != nil {
		notes = append(notes, "child "+c.child.Correlation)
	}
	for _, admission := range c.admissions {
		if admission.Approval != "" {
			notes = append(notes, "approval "+admission.Approval)
		}
	}
	if c.Principal.Actor != "" {
		notes = append(notes, "made by "+c.Principal.Actor)
	}
	if err != nil && fault.From(err, "").Details.Indeterminate {
		notes = append(notes, "indeterminate")
	}
	if flight := c.Filter.Flight; c.withheld != nil || flight != nil && flight.Withheld.Load() != nil {
		notes = append(notes, "answer withheld")
	}
	if c.unattended {
		notes = append(notes, "unattended")
	}
	return strings.Join(notes, "; ")
}
