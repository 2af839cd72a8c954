package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// A user's refused calls have an entry each for singleBurst of them, and then for one in every singleEvery.
	singleBurst = 100
	singleEvery = 6 * time.Second
	// singleBytes of recorded arguments count as one more refusal.
	singleBytes = 8 << 10
	// mergeFor is how long the rest are gathered, into at most maxMerged entries that name what was called.
	mergeFor  = 10 * time.Second
	maxMerged = 20
)

// refusalOutcomes are those with which a call is turned away, unless it is marked indeterminate.
var refusalOutcomes = []fault.Code{
	fault.PolicyDenied, fault.RateLimited, fault.ToolChanged, "invalid", fault.PlacementAmbiguous, fault.UnauthorizedTarget,
	fault.SetupRequired, fault.Unavailable, fault.Capacity, fault.SessionPinned, fault.InputInvalid, fault.UnresolvedRuntimeInput,
	fault.UpstreamUnavailable, fault.Workload, fault.Grant,
}

// isRefusal reports whether an entry is of a call that cannot have run, and that no one was asked to approve.
func isRefusal(entry store.AuditEntry) bool {
	if entry.Action != store.ActionCall || !slices.Contains(refusalOutcomes, fault.Code(entry.Outcome)) || strings.Contains(entry.Detail, "indeterminate") {
		return false
	}
	return fault.Code(entry.Outcome) == fault.RateLimited || !AskedForApproval(&entry)
}

// AskedForApproval reports whether an entry is of a call that waited for a person.
func AskedForApproval(entry *store.AuditEntry) bool {
	return strings.Contains(entry.Detail, "approval ")
}

// refusals merges each user's flood of refused calls.
type refusals map[string]*flood

type flood struct {
	singles *rate.Limiter
	merged  map[likeness]*merged
}

// likeness is what the calls of a merged entry have in common.
type likeness struct {
	credential, client, toolset, mcp, kind, name, asked, decision, rule, target, device, outcome string
	version                                                                                      int64
	// labels and seen are joined by spaces.
	labels, seen string
}

type merged struct {
	count       int
	first, last time.Time
	// reason is that of the last, if they are all of one MCP.
	reason string
}

// merge reports whether it has taken the entry of a refused call. If not, that is to be written as it is.
func (r refusals) merge(e store.AuditEntry, now time.Time) bool {
	f := r[e.User]
	if f == nil {
		f = &flood{singles: rate.NewLimiter(rate.Every(singleEvery), singleBurst), merged: map[likeness]*merged{}}
		r[e.User] = f
	}
	if f.singles.AllowN(now, 1+len(e.Arguments)/singleBytes) {
		return false
	}
	like := likeness{
		e.Credential, e.Client, e.Toolset, e.MCP, e.Kind, e.Name, e.Asked, e.Decision, e.Rule, e.Target, e.Device, e.Outcome, e.CatalogVersion,
		strings.Join(e.Labels, " "), strings.Join(e.Seen, " "),
	}
	// With no name to tell them apart, how they fall into entries would show the caller which hidden MCPs exist.
	unnamed := catalog.Effect(e.Decision) == catalog.Deny && e.Kind == policy.Resource.String() && e.Asked == ""
	if unnamed || f.merged[like] == nil && len(f.merged) >= maxMerged {
		like = likeness{kind: e.Kind, decision: e.Decision, outcome: e.Outcome}
	}
	m := f.merged[like]
	if m == nil {
		m = &merged{first: e.Time}
		f.merged[like] = m
	}
	m.count, m.last = m.count+1, e.Time
	if like.mcp != "" {
		m.reason = e.Reason
	}
	return true
}

// take returns the merged entries, and forgets the users who have calmed down.
func (r refusals) take(now time.Time) (entries []store.AuditEntry) {
	for user, f := range r {
		for like, m := range f.merged {
			entries = append(entries, store.AuditEntry{
				Time: m.last, Action: store.ActionCall, User: user, Credential: like.credential, Client: like.client, Toolset: like.toolset,
				MCP: like.mcp, Kind: like.kind, Name: like.name, Asked: like.asked, Decision: like.decision, Rule: like.rule, CatalogVersion: like.version,
				Target: like.target, Device: like.device, Outcome: like.outcome, Count: m.count, Reason: m.reason,
				Labels: strings.Fields(like.labels), Seen: strings.Fields(like.seen),
				Detail: fmt.Sprintf("merged %d since %s", m.count, m.first.UTC().Format(time.RFC3339)),
			})
		}
		clear(f.merged)
	}
	maps.DeleteFunc(r, func(_ string, f *flood) bool { return f.singles.TokensAt(now) >= singleBurst })
	slices.SortFunc(entries, func(a, b store.AuditEntry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.User, b.User)) })
	return entries
}
