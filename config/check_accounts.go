package config

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// checkUserID keeps user.id to the cloud, the only place that fills it.
func (c *checker) checkUserID(mcp string, placements []catalog.Placement) {
	at, used := c.Holes[mcp][catalog.Part{User: catalog.UserID}]
	if p, target, ok := c.onDevice(placements); ok && used {
		c.report(hcl.DiagError, at, "user.id has no value on a device",
			"%s can put %q on the target %q, and only the cloud fills user.id. Keep it in the cloud, or use a setup field that is named in user_values.",
			place(p.Pos), mcp, target)
	}
}

// checkAccounts warns where one person's account would meet other people's calls.
func (c *checker) checkAccounts(name string, placements []catalog.Placement) {
	mcp := c.Catalog.MCPs[name]
	if user := c.Catalog.Gateway.AnonymousUser; user != "" && mcp.NeedsAccount() && c.set.For(c.people.Subject(user)).Reaches(name) {
		c.warn(mcp.Pos, fmt.Sprintf("anonymous_user can reach MCP %q, which needs a person's account", name),
			"Everyone who reaches the gateway would share the account of %q. Deny it to that user, or take out anonymous_user and have people sign in.", user)
	}
	if !mcp.Recipe.SignsIn() {
		return
	}
	warned := map[catalog.Pos]bool{}
	for _, p := range placements {
		if target, ok := c.othersDevices(p); ok && !warned[p.Pos] {
			warned[p.Pos] = true
			c.warn(p.Pos, fmt.Sprintf("MCP %q needs a sign-in, and target %q can be someone else's device", name, target),
				"On a device its owner signs in, and other people's calls are refused. Place it in the cloud, or on a target with user_default_device().")
		}
	}
}

// othersDevices finds a target of a placement whose devices are typically not the caller's.
func (c *checker) othersDevices(p catalog.Placement) (string, bool) {
	shared := func(s catalog.Selector) bool {
		// A device that is named for one user is most likely theirs.
		return s.Kind == catalog.SelectPool || s.Kind == catalog.SelectNamed && p.Scope != catalog.ScopeUser
	}
	for _, name := range choices(p) {
		if target := c.Catalog.Targets[name]; target != nil && slices.ContainsFunc(target.Device, shared) {
			return name, true
		}
	}
	return "", false
}
