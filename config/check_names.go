package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// A name that matches nothing is worst in a deny, which then leaves open what it was meant to close.

var edgeTools = []string{"call", "call_many", "get", "list", "select"}

// finding is a warning that has no place yet.
type finding struct{ summary, advice string }

// mistakesIn finds the parts of a rule that cannot do what they say, though the rule may apply.
func (c *checker) mistakesIn(rule *catalog.Rule, use *ruleUse) (findings []finding) {
	note := func(kind policy.Kind, name, advice string) {
		if advice != "" {
			findings = append(findings, finding{fmt.Sprintf("%q is not likely to match a %s", name, kind), advice})
		}
	}
	for _, pattern := range rule.Tools {
		note(policy.Tool, pattern, c.mistakenName(rule, use, policy.Tool, pattern))
	}
	for _, pattern := range rule.Prompts {
		note(policy.Prompt, pattern, c.mistakenName(rule, use, policy.Prompt, pattern))
	}
	for _, pattern := range rule.Resources {
		note(policy.Resource, pattern, mistakenURI(pattern))
	}
	manned := func(name string) bool {
		return len(c.Catalog.Groups[name].Members)+len(c.Catalog.Groups[name].Claims) > 0
	}
	if len(rule.By) > 0 && !slices.ContainsFunc(rule.By, manned) {
		findings = append(findings, finding{"No one can approve these calls", fmt.Sprintf("Each would wait until it times out. Give group %q members or claims.", rule.By[0])})
	}
	onlyResources := len(rule.Tools)+len(rule.Prompts) == 0
	mayName := strings.Contains(rule.When, "tool") || strings.Contains(rule.When, "mcp") || strings.Contains(rule.When, "client")
	if rule.When == "" || !mayName && !onlyResources || !c.spend(len(rule.When)) {
		return findings
	}
	mentioned := mentionsIn(rule.When)
	for _, name := range mentioned.names["mcp"] {
		if name != catalog.Edge && c.Catalog.MCPs[name] == nil && c.spend(len(c.Catalog.MCPs)) {
			findings = append(findings, finding{fmt.Sprintf("The condition names %q, which is no MCP", name),
				suggestion(c.nearest(name, slices.Collect(maps.Keys(c.Catalog.MCPs))), "Name one that is declared.")})
		}
	}
	for _, name := range mentioned.names["client"] {
		if meant := c.mistakenClient(name); meant != "" {
			findings = append(findings, finding{fmt.Sprintf("The condition names %q, which is no declared client", name), suggestion(meant, "")})
		}
	}
	for _, name := range mentioned.names["tool"] {
		if len(rule.Tools) > 0 && !strings.Contains(name, ":") && c.spend(1) && !c.isLockedPrompt(rule, use, name) {
			note(policy.Tool, name, c.mistakenName(rule, use, policy.Tool, name))
		}
	}
	if onlyResources && mentioned.arguments {
		findings = append(findings, finding{"A resource has no arguments", "This rule is only about resources, so its condition finds nothing in args. The URI is in `tool`."})
	}
	return findings
}

// mistakenClient returns the declared id that a name was most likely meant for. One that is far from all of them may
// be that of a client which needs no declaration.
func (c *checker) mistakenClient(name string) string {
	var ids []string
	for _, issuer := range c.Catalog.OIDC {
		ids = append(append(ids, issuer.ClientID, issuer.LoginClientID, issuer.MCPClientID), issuer.OperatorClients...)
	}
	var declared map[string]*catalog.OAuthClient
	if server := c.Catalog.OAuthServer; server != nil {
		ids, declared = append(ids, catalog.LoginClient), server.Clients
	}
	if ids = slices.AppendSeq(ids, maps.Keys(declared)); !c.spend(len(ids)) || slices.Contains(ids, name) {
		return ""
	}
	for _, id := range slices.Sorted(maps.Keys(declared)) {
		if declared[id].Name == name {
			return id
		}
	}
	return c.nearest(name, ids)
}

func (c *checker) isLockedPrompt(rule *catalog.Rule, use *ruleUse, name string) bool {
	names, _ := c.lockedNames(use, policy.Prompt)
	return len(rule.Prompts) > 0 && slices.Contains(names, name)
}

// mistakenName advises on a pattern that is written as a client sees it or in another syntax, or that matches nothing
// that its MCPs are known to have.
func (c *checker) mistakenName(rule *catalog.Rule, use *ruleUse, kind policy.Kind, pattern string) string {
	if pattern == "*" {
		return ""
	}
	names, complete := c.lockedNames(use, kind)
	matches := func(name string) bool { return policy.Match(pattern, name) }
	if !c.spend(1+len(names)/4) || slices.ContainsFunc(names, matches) {
		return ""
	}
	if mcp, own, ok := strings.Cut(pattern, "__"); ok && (mcp == rule.MCP || c.Catalog.MCPs[mcp] != nil && policy.Match(rule.MCP, mcp)) {
		return fmt.Sprintf("Name %ss as their server does. Did you mean %q?", kind, own)
	}
	if strings.ContainsAny(pattern, "?[]{}|^$,") || strings.TrimSpace(pattern) != pattern {
		return fmt.Sprintf("Only * is special in a pattern: all else, spaces too, must be in the %s's name. Give each name as an item of the list.", kind)
	}
	if rule.MCP == catalog.Edge {
		if kind == policy.Tool && slices.ContainsFunc(edgeTools, matches) {
			return ""
		}
		return "Edge Control's tools are " + strings.Join(edgeTools, ", ") + "."
	}
	// A wide deny may be a precaution against what is not there yet.
	precaution := rule.Effect != catalog.Allow && strings.Contains(rule.MCP+pattern, "*")
	near := c.nearest(pattern, names)
	if near == "" && (!complete || precaution) || !complete && looseName(near) != looseName(pattern) {
		return ""
	}
	return fmt.Sprintf("The lock file has no such %s for %q. %s", kind, rule.MCP, suggestion(near, "If it is new, run `fentaris lock`."))
}

// lockedNames lists the tools or prompts of a rule's MCPs, and reports whether the lock file knows them all.
func (c *checker) lockedNames(use *ruleUse, kind policy.Kind) (names []string, complete bool) {
	if use == nil {
		return nil, false
	}
	complete = !use.open
	for _, mcp := range use.locked {
		own, known := policy.LockedNames(c.Catalog, mcp, kind)
		if names, complete = append(names, own...), complete && known; !c.spend(1 + len(own)) {
			break
		}
	}
	return names, complete
}

// looseName leaves out what people most often get wrong in a name.
func looseName(name string) string { return separators.Replace(strings.ToLower(name)) }

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// nearest returns the name that a pattern was most likely meant for, if any is near.
func (c *checker) nearest(pattern string, names []string) (best string) {
	loose := looseName(pattern)
	limit := min(len(loose)/3, 2)
	for _, name := range slices.Sorted(slices.Values(names)) {
		other := looseName(name)
		if !c.spend(4) || policy.Match(loose, other) {
			return name
		}
		if gap := len(other) - len(loose); !strings.Contains(loose, "*") && max(gap, -gap) <= limit && c.spend(len(loose)*len(other)/16) {
			if distance := levenshtein.Distance(loose, other, nil); distance <= limit {
				best, limit = name, distance-1
			}
		}
	}
	return best
}

func suggestion(name, otherwise string) string {
	if name == "" {
		return otherwise
	}
	return fmt.Sprintf("Did you mean %q?", name)
}

var (
	exposedURI       = regexp.MustCompile(`^fentaris://[^/]+/(.+)$`)
	exposedPage      = regexp.MustCompile(`^ui://fentaris/[^/]+/(.+)$`)
	templateVariable = regexp.MustCompile(`\{[^{}]*\}`)
)

// mistakenURI advises on a resource pattern that is not written as a server's own URIs are.
func mistakenURI(pattern string) string {
	const own = "Name resources as their server does. Did you mean %q?"
	switch {
	case exposedURI.MatchString(pattern):
		return fmt.Sprintf(own, exposedURI.ReplaceAllString(pattern, "$1"))
	case exposedPage.MatchString(pattern):
		return fmt.Sprintf(own, exposedPage.ReplaceAllString(pattern, "ui://$1"))
	case templateVariable.MatchString(pattern) && !strings.Contains(pattern, "*"):
		return fmt.Sprintf("Only * is special in a pattern. Did you mean %q?", templateVariable.ReplaceAllString(pattern, "*"))
	case strings.TrimSpace(pattern) != pattern:
		return fmt.Sprintf("It starts or ends with a space. Did you mean %q?", strings.TrimSpace(pattern))
	case strings.HasPrefix(pattern, "/"):
		return fmt.Sprintf("A resource is named by a URI, not by a path. Did you mean %q?", "file://"+pattern)
	}
	return ""
}
