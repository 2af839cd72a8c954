package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Question is a tool call that someone might make.
type Question struct {
	Subject catalog.Subject
	// Client is the id of the client that the subject's token was issued to. It is empty for a key.
	Client string
	// Toolset names the toolset through which the call comes, if any.
	Toolset string
	// Tool is the full name, MCP__NAME.
	Tool string
	// ReadOnly is what the tool says of readOnlyHint. It is nil when that is not known.
	ReadOnly *bool
	// Args is a JSON object, or empty.
	Args []byte
	Now  time.Time
}

// Explanation says what a catalog makes of a call, and why.
type Explanation struct {
	// Decision is allow, deny or approve.
	Decision catalog.Effect `json:"decision"`
	// Target is where the call runs. It is empty when it is denied or cannot be placed.
	Target string `json:"target"`
	// Code is the error that the caller gets. It is empty when there is none.
	Code fault.Code `json:"code"`
	// Hidden marks a tool that is not listed. Calling it looks like calling one that does not exist.
	Hidden bool `json:"hidden"`
	// Reason sums up the decision, and Problem says why an allowed call would fail all the same.
	Reason  string `json:"reason"`
	Problem string `json:"problem,omitzero"`
	// Account says what account of their own the caller needs where the call runs, if they need one.
	Account string `json:"account,omitzero"`

	User   string   `json:"user"`
	Groups []string `json:"groups"`
	Client string   `json:"client,omitzero"`
	// Rules holds every rule of the subject whose patterns match the call.
	Rules []RuleOutcome `json:"rules"`
	// Placements holds those that win for the subject. With none, the MCP runs in the cloud.
	Placements []catalog.Placement `json:"placements"`
}

// RuleOutcome is what one rule made of a call.
type RuleOutcome struct {
	Policy  string         `json:"policy"`
	Effect  catalog.Effect `json:"effect"`
	MCP     string         `json:"mcp"`
	Applies bool           `json:"applies"`
	When    string         `json:"when,omitzero"`
	// Error says why the condition could not be evaluated.
	Error string `json:"error,omitzero"`
	// Terms spells out a denial's message, a limit or an approval.
	Terms string `json:"terms,omitzero"`
	catalog.Pos
}

// Explain judges and places a call with the same functions as a running gateway. The set and the table are cat's.
func Explain(cat *catalog.Catalog, set *policy.Set, table *placement.Table, q Question) Explanation {
	return explain(cat, table, q, decide(cat, set, table, q))
}

func decide(cat *catalog.Catalog, set *policy.Set, table *placement.Table, q Question) policy.Decision {
	mcp, tool, _ := strings.Cut(q.Tool, "__")
	rights := set.For(q.Subject)
	if declared := cat.MCPs[mcp]; tool == catalog.ConnectTool && declared != nil && declared.NeedsAccount() &&
		rights.ReachesTools(mcp) && slices.Contains(table.Choices(q.Subject, mcp), catalog.Cloud) {
		return policy.Decision{Effect: catalog.Allow, Message: "It is the gateway's own tool, for anyone who could be allowed a tool of " + mcp + "."}
	}
	return rights.Decide(policy.Request{MCP: mcp, Kind: policy.Tool, Name: tool, Args: q.Args, Now: q.Now, Client: q.Client})
}

func explain(cat *catalog.Catalog, table *placement.Table, q Question, decision policy.Decision) Explanation {
	mcp, _, _ := strings.Cut(q.Tool, "__")
	e := Explanation{Decision: decision.Effect, Hidden: decision.Hidden, User: q.Subject.ID, Groups: q.Subject.Groups, Client: q.Client,
		Reason: reason(cat, q.Subject, mcp, decision)}
	for _, outcome := range decision.Rules {
		rule := RuleOutcome{Policy: outcome.Policy, Effect: outcome.Effect, MCP: outcome.MCP, Applies: outcome.Applies,
			When: outcome.When, Terms: terms(outcome.Rule.Rule), Pos: outcome.Pos}
		if outcome.Err != nil {
			rule.Error = outcome.Err.Error()
		}
		e.Rules = append(e.Rules, rule)
	}
	slices.SortStableFunc(e.Rules, func(a, b RuleOutcome) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	if decision.Effect == catalog.Deny {
		e.Code = fault.PolicyDenied
		return e
	}
	for _, winner := range table.Winners(q.Subject, mcp) {
		e.Placements = append(e.Placements, *winner)
	}
	placed, err := table.Resolve(q.Subject, mcp, "")
	if err != nil {
		failure := fault.From(err, fault.PlacementAmbiguous)
		e.Code, e.Problem = failure.Code, failure.Message
		return e
	}
	if e.Target = placed.Target; mcp == catalog.Edge {
		return e
	}
	if e.Account = accountNeeded(cat.MCPs[mcp], e.Target); e.Target == catalog.Cloud {
		if fields, installs := unfilledInCloud(cat.MCPs[mcp]); len(fields) > 0 {
			e.Code, e.Problem = fault.UnresolvedRuntimeInput, fmt.Sprintf("cloud_values does not fill %s.", some(fields))
		} else if len(installs) > 0 {
			e.Code, e.Problem = fault.UnresolvedRuntimeInput, fmt.Sprintf("The installation %q is made only on devices.", installs[0])
		}
	}
	return e
}

func accountNeeded(mcp *catalog.MCP, target string) string {
	if target != catalog.Cloud && mcp.Recipe.SignsIn() {
		return "The call needs the caller's own account: the device must be theirs, and they sign in there with `fentaris edge setup`."
	}
	if target != catalog.Cloud || !mcp.NeedsAccount() {
		return ""
	}
	var parts []string
	if mcp.Recipe.SignsIn() {
		parts = append(parts, "a sign-in")
	}
	if len(mcp.UserValues) > 0 {
		parts = append(parts, "a value for "+some(mcp.UserValues))
	}
	return fmt.Sprintf("The call needs the caller's own account, with %s. Until they connect, it fails with %s.", strings.Join(parts, " and "), fault.AccountRequired)
}

func reason(cat *catalog.Catalog, subject catalog.Subject, mcp string, decision policy.Decision) string {
	switch rule := decision.Rule; {
	case cat.Users[subject.ID].Disabled:
		return fmt.Sprintf("The user %q is disabled.", subject.ID)
	case mcp == catalog.Edge && !cat.EdgeControl.Enabled:
		return "Edge Control is not enabled."
	case mcp != catalog.Edge && cat.MCPs[mcp] == nil:
		return fmt.Sprintf("No MCP is named %q.", mcp)
	case rule != nil && rule.Effect == catalog.Deny:
		return fmt.Sprintf("Policy %q denies it at %s.", rule.Policy, place(rule.Pos))
	case decision.Effect == catalog.Approve && len(decision.Approvals) > 0:
		return fmt.Sprintf("Policy %q asks for approval at %s.", decision.Approvals[0].Policy, place(decision.Approvals[0].Pos))
	case rule != nil && decision.Effect != catalog.Deny:
		return fmt.Sprintf("Policy %q allows it at %s.", rule.Policy, place(rule.Pos))
	case decision.Hidden:
		return "No rule allows it."
	}
	return decision.Message
}

func terms(rule *catalog.Rule) string {
	switch rule.Effect {
	case catalog.Limit:
		return fmt.Sprintf("%d calls per %s", rule.Calls, rule.Per)
	case catalog.Approve:
		return fmt.Sprintf("by %s, within %s", cmp.Or(strings.Join(rule.By, " or "), "the caller"), rule.Timeout)
	}
	return rule.Message
}
