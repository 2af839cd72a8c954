package config

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// sound reports whether a placement was read whole and names a target that exists.
func (c *checker) sound(p catalog.Placement) bool {
	return !c.Flawed[p.Pos] && (p.Target == catalog.Cloud || c.Catalog.Targets[p.Target] != nil)
}

// checkAmbiguity finds declared members whose groups disagree about where an MCP runs.
func (c *checker) checkAmbiguity(mcp string, placements []catalog.Placement) {
	groups, sizes := []catalog.Placement{}, map[string]int{}
	largest := ""
	for _, p := range placements {
		if p.Scope == catalog.ScopeGroup && c.sound(p) {
			groups = append(groups, p)
			if sizes[p.Target] += len(c.people.Members(p.Name)); largest == "" || sizes[p.Target] > sizes[largest] {
				largest = p.Target
			}
		}
	}
	if len(sizes) < 2 {
		return
	}
	// Many MCPs are placed alike, and need one search between them.
	var shape strings.Builder
	for _, p := range placements {
		fmt.Fprintf(&shape, "%s %q %q %t\n", p.Scope, p.Name, p.Target, c.sound(p))
	}
	if c.unambiguous[shape.String()] {
		return
	}
	type clash [2]*catalog.Placement
	var clashes []clash
	users, seen := map[clash][]string{}, map[string]bool{}
	for _, group := range groups {
		if group.Target == largest || c.ctx.Err() != nil { // Whoever is torn between two targets is also under one of the others.
			continue
		}
		for _, user := range c.people.Members(group.Name) {
			subject := c.people.Subject(user)
			if len(subject.Groups) < 2 || seen[user] {
				continue
			}
			seen[user] = true
			winners := slices.DeleteFunc(slices.Clone(c.table.Winners(subject, mcp)), func(p *catalog.Placement) bool { return !c.sound(*p) })
			if other := slices.IndexFunc(winners, func(p *catalog.Placement) bool { return p.Target != winners[0].Target }); other > 0 {
				key := clash{winners[0], winners[other]}
				if users[key] = append(users[key], user); len(users[key]) == 1 {
					clashes = append(clashes, key)
				}
			}
		}
	}
	c.unambiguous[shape.String()] = len(clashes) == 0
	for _, key := range clashes {
		first, second := key[0], key[1]
		c.report(hcl.DiagError, c.head(second.Pos), fmt.Sprintf("Ambiguous placement of %q (%s)", mcp, fault.PlacementAmbiguous),
			"Group %q puts it on %q (%s) and group %q on %q, and both have %s. Give them one target, or settle it with a placement for users = [%q].",
			first.Name, first.Target, place(first.Pos), second.Name, second.Target, some(users[key]), users[key][0])
	}
}

// some lists the first few names.
func some(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func choices(p catalog.Placement) []string { return append([]string{p.Target}, p.Alternatives...) }

func isGlobal(p catalog.Placement) bool { return p.Scope == catalog.ScopeGlobal }

func offersCloud(p catalog.Placement) bool { return slices.Contains(choices(p), catalog.Cloud) }

// onlyOnDevices reports whether the placements keep an MCP from the cloud, whomever a policy may allow.
func onlyOnDevices(placements []catalog.Placement) bool {
	return slices.ContainsFunc(placements, isGlobal) && !slices.ContainsFunc(placements, offersCloud)
}

// onDevice finds a placement that can put the MCP on a device, and the target by which it does.
func (c *checker) onDevice(placements []catalog.Placement) (catalog.Placement, string, bool) {
	for _, p := range placements {
		for _, target := range choices(p) {
			if target != catalog.Cloud && c.Catalog.Targets[target] != nil {
				return p, target, true
			}
		}
	}
	return catalog.Placement{}, "", false
}

// checkSecrets keeps the gateway's secrets from devices.
func (c *checker) checkSecrets(mcp string, placements []catalog.Placement) {
	p, target, ok := c.onDevice(placements)
	if !ok {
		return
	}
	for part, at := range c.Holes[mcp] {
		if part.Secret != "" {
			c.report(hcl.DiagError, at, fmt.Sprintf("Secret %q would be sent to a device", part.Secret),
				"%s can put %q on the target %q, and the gateway's secrets stay on the gateway. Declare secret %q {} in the MCP's setup block, use setup.%[4]s here, and for the cloud set cloud_values = { %[4]s = secret.%[4]s }.",
				place(p.Pos), mcp, target, part.Secret)
		}
	}
}

// checkReach warns about an MCP that no one can use, or that someone would use in the cloud to no good.
func (c *checker) checkReach(name string, placements []catalog.Placement) {
	mcp := c.Catalog.MCPs[name]
	if _, ok := c.witness(name, nil, nil); !ok {
		c.warn(mcp.Pos, fmt.Sprintf("No one can reach MCP %q", name),
			"Nothing is allowed by default. Add allow %q {} to a policy that has someone in it, and see that no deny covers it all.", name)
		return
	}
	placed := map[string]bool{}
	for _, p := range placements {
		placed[p.Name] = placed[p.Name] || p.Scope == catalog.ScopeGroup
	}
	var who string
	inCloud := false
	if !slices.ContainsFunc(placements, isGlobal) {
		who, inCloud = c.witness(name, placed, func(s catalog.Subject) bool { return len(c.table.Winners(s, name)) == 0 })
	}
	if p, _, ok := c.onDevice(placements); ok && inCloud {
		c.warn(p.Pos, fmt.Sprintf("MCP %q falls through to the cloud", name),
			"It is placed on devices, but no placement covers %s, for whom it would run on the gateway. Add a placement for them. If the cloud is meant, say so: placement %q { target = \"cloud\" }.", who, name)
	}

	unfilled := unfilledInCloud(mcp)
	install, obstacle := uninstalledInCloud(mcp)
	if !inCloud && slices.ContainsFunc(placements, offersCloud) && (len(unfilled) > 0 || install != "") {
		who, inCloud = c.cloudWitness(name)
	}
	if inCloud && len(unfilled) > 0 {
		c.warn(mcp.Pos, fmt.Sprintf("MCP %q has no cloud value for %s", name, some(unfilled)),
			"It can run in the cloud for %s, where its calls would fail with %s. Set cloud_values = { %s = … }, or place it on a device.", who, fault.UnresolvedRuntimeInput, unfilled[0])
	}
	if inCloud && install != "" {
		c.warn(mcp.Pos, fmt.Sprintf("MCP %q needs install %q, which the cloud does not have", name, install),
			"It can run in the cloud for %s, where its calls would fail with %s. %s", who, fault.UnresolvedRuntimeInput, obstacle)
	}
}

// checkSettings warns about an MCP's settings that do nothing where it runs.
func (c *checker) checkSettings(name string, placements []catalog.Placement) {
	mcp := c.Catalog.MCPs[name]
	if _, _, onDevice := c.onDevice(placements); mcp.UpgradeGrace > 0 && !onDevice {
		c.warnIdle(name, "upgrade_grace", fmt.Sprintf("It gives a device's owner time to consent, and this MCP runs in the cloud. "+
			"Place it on a device, with placement %q { target = … }, or leave the setting out.", name))
	}
	if len(mcp.UserValues) > 0 && onlyOnDevices(placements) {
		c.warnIdle(name, "user_values", "It says what each person fills in the cloud, and this MCP runs only on devices, whose owners fill every field. Leave it out.")
	}
	if mcp.Isolation != catalog.IsolateSession && onlyOnDevices(placements) {
		c.warnIdle(name, "isolation", "It says who shares a cloud process, and this MCP runs only on devices, where each session has its own. Leave it out.")
	}
}

func (c *checker) warnIdle(mcp, setting, detail string) {
	c.warn(c.Catalog.MCPs[mcp].Pos, fmt.Sprintf("%s does nothing for MCP %q", setting, mcp), "%s", detail)
}

// unfilledInCloud lists the setup fields that a recipe uses and the cloud cannot supply.
func unfilledInCloud(mcp *catalog.MCP) (fields []string) {
	for part := range mcp.Recipe.References() {
		if _, filled := mcp.CloudValues[part.Setup]; part.Setup != "" && !filled && !isUserValue(mcp, part.Setup) && mcp.Recipe.Setup[part.Setup].Default == nil {
			fields = append(fields, part.Setup)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

func isUserValue(mcp *catalog.MCP, field string) bool {
	_, found := slices.BinarySearch(mcp.UserValues, field) // Sealing has sorted them.
	return found
}

// cloudWitness describes someone for whom an MCP can run in the cloud.
func (c *checker) cloudWitness(mcp string) (string, bool) {
	return c.witness(mcp, nil, func(s catalog.Subject) bool { return slices.Contains(c.table.Choices(s, mcp), catalog.Cloud) })
}

// witness describes someone who may use an MCP and fits a condition, which may be nil. It skips the groups in skip.
func (c *checker) witness(mcp string, skip map[string]bool, fits func(catalog.Subject) bool) (string, bool) {
	if !c.spend(1) {
		return "", false
	}
	tried, rules := map[*catalog.Audience]bool{}, c.set.Rules(mcp)
	index := c.indexRules(rules)
	for _, rule := range index.allows {
		if tried[rule.Audience] || !c.spend(1) || c.deniedToAll(rule, index) != nil {
			continue
		}
		tried[rule.Audience] = true
		for subject := range c.subjects(*rule.Audience, skip) {
			if !c.spend(1 + len(subject.Groups)) {
				return "", false
			}
			if fits != nil && !fits(subject) {
				continue
			}
			view := c.set.For(subject)
			if c.spend(4*patternsIn(view.Rules(mcp))) && view.Reaches(mcp) {
				return describeSubject(subject), true
			}
		}
	}
	return "", false
}

// subjects yields an audience's known users, and a stand-in for those whom claims may yet put in each of its groups.
func (c *checker) subjects(audience catalog.Audience, skip map[string]bool) iter.Seq[catalog.Subject] {
	audience.Groups = slices.DeleteFunc(slices.Clone(audience.Groups), func(group string) bool { return skip[group] })
	return func(yield func(catalog.Subject) bool) {
		for subject := range c.people.In(audience) {
			if !yield(subject) {
				return
			}
		}
		groups := audience.Groups
		if audience.Everyone {
			groups = slices.Sorted(maps.Keys(c.Catalog.Groups))
		}
		for _, group := range groups {
			if len(c.Catalog.Groups[group].Claims) > 0 && !yield(catalog.Subject{Groups: []string{group}}) {
				return
			}
		}
	}
}

func describeSubject(subject catalog.Subject) string {
	if subject.ID == "" && len(subject.Groups) > 0 {
		return fmt.Sprintf("those whom claims put in group %q", subject.Groups[0])
	}
	return cmp.Or(subject.ID, "a user who is in no group")
}
