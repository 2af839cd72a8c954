package policy

import (
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func everything(effect catalog.Effect, when string) catalog.Rule {
	return catalog.Rule{Effect: effect, MCP: "files", Tools: []string{"*"}, Resources: []string{"*"}, Prompts: []string{"*"}, When: when}
}

func TestEveryEffectSeesTheClientForEveryKind(t *testing.T) {
	view := aliceUnder(t,
		everything(catalog.Allow, `client != ""`), everything(catalog.Deny, `startswith(client, "dyn_")`),
		everything(catalog.Approve, `client == "asks"`), everything(catalog.Limit, `client == "slow"`),
	)
	for client, want := range map[string]catalog.Effect{"": catalog.Deny, "dyn_a": catalog.Deny, "asks": catalog.Approve, "slow": catalog.Allow, "portal": catalog.Allow} {
		for kind := range kinds {
			d := view.Decide(Request{MCP: "files", Kind: kind, Name: "doc://A/../b", Client: client})
			if d.Effect != want || d.Hidden || (len(d.Limits) > 0) != (client == "slow") || strings.Contains(d.Message, "arguments") {
				t.Errorf("a %s for %q: %+v", kind, client, d)
			}
		}
	}
}

func TestOnlyWhatTheClientSettlesClosesAnItemToIt(t *testing.T) {
	for _, c := range []struct {
		effect catalog.Effect
		when   string
		// These say whether a resource, and a template that yields it, are open to the client "a".
		resource, template bool
	}{
		{catalog.Allow, `client == "a"`, true, true},
		{catalog.Allow, `client == "b"`, false, false},
		{catalog.Allow, `args.x && client == "b"`, false, false},
		{catalog.Allow, `client == "b" || args.x`, true, true},
		{catalog.Allow, `client == "b" && startswith(tool, "doc://")`, false, false},
		{catalog.Allow, `client == "a" && tool == "doc://public"`, false, true},
		{catalog.Allow, `tonumber(client) > 0`, false, false},
		{catalog.Allow, `user.id == "bob"`, true, true},
		{catalog.Deny, `client == "b"`, true, true},
		{catalog.Deny, `client == "a" && user.id == "alice"`, false, false},
		{catalog.Deny, `try(args.force, false) || client == "a"`, false, false},
		{catalog.Deny, `client == "a" && try(args.force, false)`, true, true},
		{catalog.Deny, `client == "a" && tool != "doc://public"`, false, true},
		{catalog.Deny, `tonumber(client) > 0`, false, false},
		{catalog.Approve, `client == "a"`, true, true},
	} {
		rules := []catalog.Rule{everything(c.effect, c.when)}
		if c.effect != catalog.Allow {
			rules = append(rules, everything(catalog.Allow, ""))
		}
		view := aliceUnder(t, rules...)
		resource := view.OpenTo(Request{MCP: "files", Kind: Resource, Name: "doc://private", Client: "a"})
		template := view.TemplateOpenTo(Request{MCP: "files", Kind: Resource, Name: "doc://{name}", Client: "a"})
		if resource != c.resource || template != c.template || !view.Visible("files", Resource, "doc://private") || !view.VisibleTemplate("files", "doc://{name}") {
			t.Errorf("%s when %s: the resource is open: %t, and the template: %t", c.effect, c.when, resource, template)
		}
	}
}
