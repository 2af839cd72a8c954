package placement

import (
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// MayRunInCloud reports whether an MCP can run in the cloud, and says why in a clause. It errs towards yes: denies and
// conditions are ignored. An MCP stays on devices if no placement offers the cloud, and either one is global or they
// cover everyone whom an allow rule names.
func (t *Table) MayRunInCloud(set *policy.Set, mcp string) (why string, may bool) {
	for _, placement := range t.byMCP[mcp] {
		if placement.Target == catalog.Cloud || slices.Contains(placement.Alternatives, catalog.Cloud) {
			return fmt.Sprintf("the placement at %s:%d offers the cloud", placement.Pos.File, placement.Pos.Line), true
		}
	}
	if len(t.byMCP[mcp]) == 0 {
		return "it has no placement", true
	}
	if t.byKey[key{mcp, holder{scope: catalog.ScopeGlobal}}] != nil {
		return "", false
	}
	allowed, seen := map[*catalog.Audience]bool{}, map[string]bool{}
	for _, rule := range set.Rules(mcp) {
		if rule.Effect != catalog.Allow || allowed[rule.Audience] {
			continue
		}
		allowed[rule.Audience] = true
		if who := t.unplaced(set, mcp, *rule.Audience, seen); who != "" {
			return "a policy allows it to " + who + " whom no placement covers", true
		}
	}
	if len(allowed) == 0 {
		return "no placement covers everyone", true
	}
	return "", false
}

// unplaced describes someone in an audience for whom an MCP has no placement. It skips the groups that it has seen.
func (t *Table) unplaced(set *policy.Set, mcp string, audience catalog.Audience, seen map[string]bool) string {
	if audience.Everyone {
		return "everyone, and so to users"
	}
	// Claims only add groups, so whoever is placed without them is placed with them.
	falls := func(user string) bool { return len(t.Winners(set.Subject(user, nil), mcp)) == 0 }
	if i := slices.IndexFunc(audience.Users, falls); i >= 0 {
		return audience.Users[i] + ","
	}
	for _, name := range audience.Groups {
		if seen[name] || t.byKey[key{mcp, holder{catalog.ScopeGroup, name}}] != nil {
			continue
		}
		seen[name] = true
		if group := t.catalog.Groups[name]; len(group.Claims) > 0 || slices.ContainsFunc(group.Members, falls) {
			return fmt.Sprintf("members of group %q", name)
		}
	}
	return ""
}

// Unconfined returns the stdio MCPs that can run in the cloud outside the sandbox, with all the gateway's rights, sorted.
func (t *Table) Unconfined(set *policy.Set) []string {
	var names []string
	for name, mcp := range t.catalog.MCPs {
		if mcp.Recipe.Stdio == nil || mcp.CloudSandbox || len(mcp.NeedsCloudSandbox()) > 0 {
			continue
		}
		if _, may := t.MayRunInCloud(set, name); may {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
