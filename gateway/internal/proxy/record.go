package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// maxRecordedArguments bounds the arguments of one audit entry. Larger ones are left out.
const maxRecordedArguments = 64 << 10

// record writes a call's audit entry, metrics and span.
func (c *call) record(ctx context.Context, reply upstream.Reply, err error) {
	ended := observe.Call{
		User: c.Principal.User, Name: redact.Clip(c.name, maxLinkBytes), Target: c.place.target, Device: c.place.device,
		Outcome: c.outcome(reply, err), Duration: time.Since(c.started),
	}
	if c.Catalog.MCPs[c.mcp] != nil || c.mcp == catalog.Edge {
		ended.MCP = c.mcp
	} else {
		ended.Name = redact.Clip(c.asked, maxLinkBytes)
	}
	// A URI on a device may hold a granted path, so it is as private as arguments are.
	private := c.kind == policy.Resource && !c.runsOnlyInCloud()
	name := ended.Name
	if private {
		ended.Name = ""
	}
	c.proxy.Observer.Call(ctx, ended)
	if c.decision.Effect == "" || c.method == mcpwire.MethodComplete {
		return
	}
	entry := store.AuditEntry{
		Time: c.started, Action: store.ActionCall, User: ended.User, Credential: c.Principal.Credential,
		MCP: ended.MCP, Kind: c.kind.String(), Name: ended.Name, Decision: string(c.decision.Effect), CatalogVersion: c.Version,
		Target: ended.Target, Device: ended.Device, Duration: ended.Duration, Outcome: ended.Outcome, Detail: c.detail(err),
		TraceID: observe.TraceID(ctx),
	}
	rule := c.decision.Rule
	for _, passage := range c.passages {
		rule = cmp.Or(passage.Spent, rule)
	}
	if rule != nil {
		entry.Rule = rule.Policy + " " + rule.Pos.File + ":" + strconv.Itoa(rule.Pos.Line)
	}
	if c.decision.Hidden && (c.kind != policy.Resource || c.Catalog.Audit.RecordArguments) {
		entry.Asked = c.asked
	}
	if c.Catalog.Audit.RecordArguments {
		if entry.Name = name; c.arguments == nil {
			entry.Arguments = []byte(emptyResult)
		} else if len(c.arguments) <= maxRecordedArguments {
			entry.Arguments = bytes.Clone(c.arguments)
		}
	}
	c.proxy.Audit.Record(entry)
}

func (c *call) runsOnlyInCloud() bool {
	if c.place.target != "" {
		return c.place.target == catalog.Cloud
	}
	return c.Catalog.MCPs[c.mcp] != nil && slices.Equal(c.Placement.Choices(c.subject, c.mcp), []string{catalog.Cloud})
}

func (c *call) outcome(reply upstream.Reply, err error) string {
	if err == nil {
		switch {
		case reply.Error != nil || c.kind == policy.Tool && string(mcpwire.Get(reply.Result, "isError")) == "true":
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
		return "invalid"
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
	if c.child != nil {
		notes = append(notes, "child "+c.child.Correlation)
	}
	for _, passage := range c.passages {
		if passage.Approval != "" {
			notes = append(notes, "approval "+passage.Approval)
		}
	}
	if c.Principal.Actor != "" {
		notes = append(notes, "made by "+c.Principal.Actor)
	}
	if err != nil && fault.From(err, "").Details.Indeterminate {
		notes = append(notes, "indeterminate")
	}
	if c.unattended {
		notes = append(notes, "unattended")
	}
	return strings.Join(notes, "; ")
}
