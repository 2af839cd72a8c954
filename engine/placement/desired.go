package placement

import (
	"slices"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Assigner says which MCPs each device should hold, for one catalog and one state of the stored claims. It shares
// work between devices, and is safe for concurrent use.
type Assigner struct {
	table     *Table
	policy    *policy.Set
	directory func() *policy.Directory
	claims    map[string][]string

	mu     sync.Mutex
	shared map[poolTarget][]string
}

type poolTarget struct{ pool, target string }

// Assigner returns the assigner for the table's catalog. Claims holds each user's stored claims, and must not change.
func (t *Table) Assigner(set *policy.Set, claims map[string][]string) *Assigner {
	return &Assigner{
		table: t, policy: set, claims: claims, shared: map[poolTarget][]string{},
		directory: sync.OnceValue(func() *policy.Directory { return set.Directory(claims) }),
	}
}

// Desired returns the MCPs that some subject who may use the device could reach on it, sorted.
func (a *Assigner) Desired(device Device) []string {
	if a.table.catalog.Users[device.Owner].Disabled {
		return nil
	}
	var mcps []string
	if device.Owner != "" {
		mcps = a.forOwner(device)
	}
	targets := slices.Clip(a.table.bySelector[catalog.Selector{Kind: catalog.SelectNamed, Name: strings.ToLower(device.Name)}])
	for _, pool := range device.Pools {
		targets = append(targets, a.table.bySelector[catalog.Selector{Kind: catalog.SelectPool, Name: pool}]...)
	}
	for _, pool := range device.Pools {
		for _, target := range targets {
			mcps = append(mcps, a.forPool(poolTarget{pool, target})...)
		}
	}
	slices.Sort(mcps)
	return slices.Compact(mcps)
}

func (a *Assigner) forOwner(device Device) []string {
	owner := a.policy.Subject(device.Owner, a.claims[device.Owner])
	view := a.policy.For(owner)
	eligible := func(target string) bool { return a.table.IsEligible(owner, target, device) }
	var mcps []string
	for _, mcp := range view.MCPs() {
		if slices.ContainsFunc(a.table.Choices(owner, mcp), eligible) {
			mcps = append(mcps, mcp)
		}
	}
	return mcps
}

// forPool returns the MCPs that some user of the pool reaches through the target.
func (a *Assigner) forPool(key poolTarget) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	mcps, known := a.shared[key]
	if !known {
		for _, placement := range a.table.byTarget[key.target] {
			if a.isUsed(placement, a.table.catalog.Pools[key.pool]) {
				mcps = append(mcps, placement.MCP)
			}
		}
		a.shared[key] = mcps
	}
	return mcps
}

// isUsed looks for a user of the pool for whom the placement wins and who reaches its MCP. Such a user is in the
// placement's audience, the pool's and an allow rule's, so it is enough to search one that is not everyone.
func (a *Assigner) isUsed(placement *catalog.Placement, pool catalog.Audience) bool {
	var audiences []catalog.Audience
	switch placement.Scope {
	case catalog.ScopeUser:
		audiences = []catalog.Audience{{Users: []string{placement.Name}}}
	case catalog.ScopeGroup:
		audiences = []catalog.Audience{{Groups: []string{placement.Name}}}
	case catalog.ScopeGlobal:
		for _, rule := range a.policy.Rules(placement.MCP) {
			if rule.Effect == catalog.Allow && rule.Audience.Everyone {
				audiences = []catalog.Audience{pool}
				break
			} else if rule.Effect == catalog.Allow {
				audiences = append(audiences, *rule.Audience)
			}
		}
	}
	for _, audience := range audiences {
		for subject := range a.directory().In(audience) {
			if policy.Includes(pool, subject) && slices.Contains(a.table.Winners(subject, placement.MCP), placement) &&
				a.policy.For(subject).Reaches(placement.MCP) {
				return true
			}
		}
	}
	return false
}
