package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

var edgeTools = []string{"call", "call_many", "get", "list", "select"}

// ruleUse is what became of one rule across the MCPs that it names.
type ruleUse struct {
	applies bool
	// reason says why it does not apply to one of them.
	reason string
}

// checkRules warns about each rule that can never apply.
func (c *checker) checkRules() {
	uses := map[*catalog.Rule]*ruleUse{}
	for _, mcp := range append(slices.Sorted(maps.Keys(c.Catalog.MCPs)), catalog.Edge) {
		var index *ruleIndex
		for _, rule := range c.set.Rules(mcp) {
			use := uses[rule.Rule]
			if use == nil {
				use = new(ruleUse)
				uses[rule.Rule] = use
			}
			if use.applies {
				continue
			}
			if index == nil {
				index = indexRules(c.set.Rules(mcp))
			}
			reason := c.overruled(rule, index)
			if use.applies = reason == ""; use.reason == "" {
				use.reason = reason
			}
		}
	}
	reported := map[catalog.Pos]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Catalog.Policies)) {
		p := c.Catalog.Policies[name]
		if !p.Audience.Everyone && len(p.Audience.Groups)+len(p.Audience.Users) == 0 {
			continue // The whole policy has its own warning.
		}
		for i := range p.Rules {
			rule := &p.Rules[i]
			summary, reason := fmt.Sprintf("This %s rule can never apply", rule.Effect), c.deadAlone(rule, uses[rule])
			if tool, better := c.mistakenTool(rule); reason == "" && tool != "" {
				summary, reason = fmt.Sprintf("%q is not likely to match a tool", tool), better
			}
			if reason != "" && !reported[rule.Pos] {
				reported[rule.Pos] = true
				c.report(hcl.DiagWarning, c.head(rule.Pos), summary, "%s", reason)
			}
		}
	}
}

// deadAlone says why a rule can never apply, if it cannot.
func (c *checker) deadAlone(rule *catalog.Rule, use *ruleUse) string {
	switch {
	case len(rule.Tools)+len(rule.Resources)+len(rule.Prompts) == 0:
		return "An empty list matches nothing. Leave the lists out to match everything."
	case rule.When == policy.Never:
		return "Its condition is false whatever the call."
	case rule.MCP == catalog.Edge && !c.Catalog.EdgeControl.Enabled:
		if rule.Effect == catalog.Deny {
			return "" // It is a precaution.
		}
		return "Edge Control is off. Turn it on with edge_control { enabled = true }."
	case use == nil:
		return fmt.Sprintf("The pattern %q matches no MCP.", rule.MCP)
	case !use.applies:
		return use.reason
	}
	return ""
}

// mistakenTool finds a tool pattern that is written as a client sees it or in another syntax, or that Edge Control
// does not have. In a deny, such a pattern leaves the tool open.
func (c *checker) mistakenTool(rule *catalog.Rule) (tool, advice string) {
	for _, pattern := range rule.Tools {
		if mcp, own, ok := strings.Cut(pattern, "__"); ok && (mcp == rule.MCP || c.Catalog.MCPs[mcp] != nil && policy.Match(rule.MCP, mcp)) {
			return pattern, fmt.Sprintf("Rules name tools as their server does. Did you mean %q?", own)
		}
		if strings.ContainsAny(pattern, "?[]{}|^$,") || strings.TrimSpace(pattern) != pattern {
			return pattern, "Only * is special in a pattern: all else, spaces too, must be in the tool's name. Give each name as an item of the list."
		}
		if rule.MCP == catalog.Edge && !slices.ContainsFunc(edgeTools, func(name string) bool { return policy.Match(pattern, name) }) {
			return pattern, "Edge Control's tools are " + strings.Join(edgeTools, ", ") + "."
		}
	}
	return "", ""
}

// ruleIndex holds one MCP's rules that could overrule others.
type ruleIndex struct {
	allows []*policy.Rule
	// The denials are those without a condition, by whom they bind.
	denyAll             []*policy.Rule
	denyGroup, denyUser map[string][]*policy.Rule
}

func indexRules(rules []*policy.Rule) *ruleIndex {
	index := &ruleIndex{denyGroup: map[string][]*policy.Rule{}, denyUser: map[string][]*policy.Rule{}}
	for _, rule := range rules {
		switch {
		case rule.Effect == catalog.Allow:
			index.allows = append(index.allows, rule)
		case rule.Effect != catalog.Deny || rule.When != "":
		case rule.Audience.Everyone:
			index.denyAll = append(index.denyAll, rule)
		default:
			for _, group := range rule.Audience.Groups {
				index.denyGroup[group] = append(index.denyGroup[group], rule)
			}
			for _, user := range rule.Audience.Users {
				index.denyUser[user] = append(index.denyUser[user], rule)
			}
		}
	}
	return index
}

// overruled says why other rules leave a rule nothing to do on one MCP, if they do. A denial is never needless: it
// guards against what may be allowed later.
func (c *checker) overruled(rule *policy.Rule, index *ruleIndex) string {
	if rule.Effect == catalog.Deny {
		return ""
	}
	if deny := c.deniedToAll(rule, index); deny != nil {
		return fmt.Sprintf("All that it matches is denied to all whom it is for, as at %s, and any deny wins.", place(deny.Pos))
	}
	if rule.Effect != catalog.Allow && !slices.ContainsFunc(index.allows, func(allow *policy.Rule) bool { return overlap(rule, allow) }) {
		return fmt.Sprintf("No allow rule matches what it does, and %s grants nothing by itself. Add one.", rule.Effect)
	}
	return ""
}

func (c *checker) deniedToAll(rule *policy.Rule, index *ruleIndex) *policy.Rule {
	if deny := covering(rule, index.denyAll); deny != nil || rule.Audience.Everyone {
		return deny
	}
	var deny *policy.Rule
	for _, group := range rule.Audience.Groups {
		if deny = covering(rule, index.denyAll, index.denyGroup[group]); deny == nil {
			return nil
		}
	}
	for _, user := range rule.Audience.Users {
		binding := [][]*policy.Rule{index.denyAll, index.denyUser[user]}
		for _, group := range c.people.Subject(user).Groups {
			binding = append(binding, index.denyGroup[group])
		}
		if deny = covering(rule, binding...); deny == nil {
			return nil
		}
	}
	return deny
}

var kinds = []policy.Kind{policy.Tool, policy.Resource, policy.Prompt}

// covering returns one of the denials, if together they match all that the rule does. A pattern covers another when
// it matches that one's very text, stars and all.
func covering(rule *policy.Rule, denials ...[]*policy.Rule) (found *policy.Rule) {
	for _, kind := range kinds {
		for _, pattern := range rule.Patterns(kind) {
			covers := func(deny *policy.Rule) bool {
				found = deny
				return slices.ContainsFunc(deny.Patterns(kind), func(wider string) bool { return policy.Match(wider, pattern) })
			}
			if !slices.ContainsFunc(denials, func(list []*policy.Rule) bool { return slices.ContainsFunc(list, covers) }) {
				return nil
			}
		}
	}
	return found
}

// overlap reports whether some name could match both rules.
func overlap(a, b *policy.Rule) bool {
	for _, kind := range kinds {
		for _, pattern := range a.Patterns(kind) {
			if slices.ContainsFunc(b.Patterns(kind), func(other string) bool { return patternsMeet(pattern, other) }) {
				return true
			}
		}
	}
	return false
}

// patternsMeet reports whether some name matches both. When both have a star, only their two ends can disagree.
func patternsMeet(a, b string) bool {
	starA, starB := strings.IndexByte(a, '*'), strings.IndexByte(b, '*')
	if starA < 0 {
		return policy.Match(b, a)
	}
	if starB < 0 {
		return policy.Match(a, b)
	}
	head := min(starA, starB)
	tailA, tailB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return a[:head] == b[:head] && (strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}
