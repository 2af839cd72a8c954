package access

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// WithoutHidden takes out of one person's rules all that can never be allowed to them, of which explain tells them
// nothing either: the denies that always hold, and each pattern that those cover or that no allow meets.
func WithoutHidden(rules []*policy.Rule) (kept []*policy.Rule) {
	hides := func(rule *policy.Rule) bool {
		return rule.Effect == catalog.Deny && rule.When == "" && len(rule.After) == 0
	}
	open := func(rule *policy.Rule, kind policy.Kind) []string {
		return slices.DeleteFunc(slices.Clone(rule.Patterns(kind)), func(pattern string) bool {
			return slices.ContainsFunc(rules, func(other *policy.Rule) bool {
				return hides(other) && slices.ContainsFunc(other.Patterns(kind), func(denied string) bool { return policy.Match(denied, pattern) })
			})
		})
	}
	allowed := map[policy.Kind][]string{}
	for _, rule := range rules {
		for _, kind := range []policy.Kind{policy.Tool, policy.Resource, policy.Prompt} {
			if rule.Effect == catalog.Allow {
				allowed[kind] = append(allowed[kind], open(rule, kind)...)
			}
		}
	}
	for _, rule := range rules {
		visible := func(kind policy.Kind) []string {
			return slices.DeleteFunc(open(rule, kind), func(pattern string) bool {
				return !slices.ContainsFunc(allowed[kind], func(other string) bool { return policy.Overlap(pattern, other) })
			})
		}
		narrowed, terms := *rule, *rule.Rule
		terms.Tools, terms.Resources, terms.Prompts = visible(policy.Tool), visible(policy.Resource), visible(policy.Prompt)
		narrowed.Rule = &terms
		if len(terms.Tools)+len(terms.Resources)+len(terms.Prompts) > 0 {
			kept = append(kept, &narrowed)
		}
	}
	return kept
}
