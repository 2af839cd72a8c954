package policy

import (
	"errors"
	"slices"
)

// A list is the same for all of a user's clients. What else is served with no call to judge, such as a completion,
// also heeds the conditions that read `client`.

// ReadsClient reports whether the rule's condition depends on the caller's client.
func (r *Rule) ReadsClient() bool { return r.reads("client") }

// OpenTo is Visible for the request's client: it is false if that client would be denied whatever the arguments.
func (v *View) OpenTo(request Request) bool {
	var buffer [8]*Rule
	rules, visible := v.rulesFor(buffer[:0], request.MCP, request.Kind, request.Name)
	return visible && v.includes(request.MCP, request.Kind, request.Name) && listed(v.settle(rules, request))
}

// TemplateOpenTo is VisibleTemplate for the request's client. The request's Name is the template.
func (v *View) TemplateOpenTo(request Request) bool {
	request.nameUnknown = true
	return v.visibleTemplate(request.MCP, request.Name, func(rules []*Rule) []*Rule { return v.settle(rules, request) })
}

// settle works out the conditions that read `client`, as far as they can be without arguments. It drops the rules that
// cannot apply, and takes the condition from those that must.
func (v *View) settle(rules []*Rule, request Request) []*Rule {
	var outcomes []Outcome
	for _, rule := range rules {
		if rule.ReadsClient() {
			outcomes = append(outcomes, Outcome{Rule: rule})
		}
	}
	if outcomes == nil {
		return rules
	}
	request.ArgsUnknown = true
	_, _ = evaluate(v.subject, request, outcomes) // Only arguments can be refused.
	rules = slices.DeleteFunc(rules, (*Rule).ReadsClient)
	for _, outcome := range outcomes {
		switch {
		case errors.Is(outcome.Err, errUnknown):
			rules = append(rules, outcome.Rule)
		case outcome.Applies, outcome.Err != nil && !allows(outcome.Rule):
			certain := *outcome.Rule
			certain.when = nil
			rules = append(rules, &certain)
		}
	}
	return rules
}
