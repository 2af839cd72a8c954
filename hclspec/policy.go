package hclspec

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

const defaultApprovalTimeout = catalog.Duration(5 * time.Minute)

func decodePolicy(name string, b *block) {
	p := &catalog.Policy{Audience: b.audience()}
	if !p.Audience.Everyone && len(p.Audience.Groups)+len(p.Audience.Users) == 0 && !b.ask("groups").failed && !b.ask("users").failed {
		b.warnAt(b.place(""), fmt.Sprintf("Policy %q applies to nobody", name), "An empty list of groups or users means nobody. Leave both out for everyone.")
	}
	for _, effect := range []catalog.Effect{catalog.Allow, catalog.Deny, catalog.Limit, catalog.Approve} {
		b.children(string(effect), func(mcp string, b *block) { p.Rules = append(p.Rules, decodeRule(effect, mcp, b)) })
	}
	b.Catalog.Policies[name] = p
}

func decodeRule(effect catalog.Effect, mcp string, b *block) catalog.Rule {
	switch {
	case mcp == "":
		b.errorAt(b.labelPlace(), "Invalid name", `Name an MCP, or write a pattern such as "*".`)
	case mcp != catalog.Edge && !strings.Contains(mcp, "*"):
		if problem := nameProblem(mcp); problem != "" {
			b.errorAt(b.labelPlace(), "Invalid name", "%s", problem)
		}
		b.refer("mcp", mcp, b.labelPlace())
	}
	rule := catalog.Rule{
		Effect: effect, MCP: mcp, Pos: b.pos(),
		Tools: b.patterns("tools"), Resources: b.patterns("resources"), Prompts: b.patterns("prompts"),
		When: b.condition(),
	}
	if !b.has("tools") && !b.has("resources") && !b.has("prompts") {
		rule.Tools, rule.Resources, rule.Prompts = []string{"*"}, []string{"*"}, []string{"*"}
	}
	if effect != catalog.Allow {
		rule.Message = b.text("message")
	}
	switch effect {
	case catalog.Limit:
		b.require("calls", "per")
		rule.Calls, rule.Per = b.count("calls", 0, math.MaxInt32), b.duration("per", 0)
		if rule.Per == 0 {
			b.invalid("per", "It must be longer than zero.")
		}
	case catalog.Approve:
		rule.By, rule.Timeout = b.groups("by"), b.wait("timeout", defaultApprovalTimeout)
		if b.has("by") && len(rule.By) == 0 {
			b.invalid("by", "With no group, no one could approve. Leave it out to have the caller confirm.")
		}
	}
	return rule
}

func (b *block) patterns(attribute string) []string {
	patterns := b.texts(attribute)
	if slices.Contains(patterns, "") {
		b.invalid(attribute, `An empty pattern matches nothing. Write "*" for all.`)
	}
	return patterns
}

// condition returns the canonical form of `when`, with variables, locals and `each` folded in.
func (b *block) condition() string {
	expr := b.expression("when")
	if expr == nil {
		return ""
	}
	at := expr.Range()
	usable := b.spend(at.End.Byte-at.Start.Byte, at)
	constants := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for _, traversal := range expr.Variables() {
		root := traversal.RootName()
		if _, ours := roots[root]; !ours {
			continue
		}
		late := root == "setup" || root == "secret" || root == "install"
		if !late && b.checkTraversal(traversal, b.scope) {
			constants.Variables[root], _ = lookup(b.scope, root)
			value, problems := traversal.TraverseAbs(b.scope)
			if problems.HasErrors() { // It may stand inside try(); the whole is judged below.
				continue
			}
			w := b.weigh(value, traversal.SourceRange())
			late, usable = w.hole, usable && !w.unknown && !w.refused
		} else {
			usable = false
		}
		if late {
			b.errorAt(traversal.SourceRange(), "A value that is filled in later is used too early",
				"setup.X, secret.X and install.X.Y have no value until a server starts, so a condition cannot take one.")
			usable = false
		}
	}
	if !usable {
		b.unknowns++
		return ""
	}
	canonical, problems := policy.CheckWhen(expr, constants)
	b.add(problems...)
	return canonical
}
