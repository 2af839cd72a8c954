package pipeline

import (
	"cmp"
	"context"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// checkDefinition holds a call against the definition of the tool, the prompt or the template that it names, which is
// nil if the server has none. Every check of the lock for a call comes here.
func (c *call) checkDefinition(found *manifest.Item) error {
	if found == nil || !c.Filter.Includes(c.list, found) {
		return c.unknown()
	}
	if c.Headers != nil && len(found.Headers) > 0 && c.wrapper == "" { // A client sends headers only for the tool that it calls itself.
		if mismatch := c.Headers.Check(found.Headers, c.arguments); mismatch != nil {
			return mismatch
		}
	}
	if err := c.Filter.Gate.CheckLock(c.query.Snapshot, c.mcp, found.Definition()); err != nil || c.wrapper == "" {
		return err
	}
	return c.checkWrapped(found)
}

// lacksHint reports whether the toolset takes the tool only if it says readOnlyHint, and it is known to say so nowhere.
// It and screenWrapped refuse early, before anything is counted or pinned. The last word is checkServer's.
func (c *call) lacksHint(ctx context.Context) (lacks bool) {
	if c.list != manifest.Tools || !c.query.Rights.OnlyIfReadOnly(c.mcp, c.name) {
		return false
	}
	for t := range c.view().LikelyTables(ctx, c.mcp, c.list) {
		if found := t.Find(c.name); t.Unread || found != nil && found.ReadOnly {
			return false
		}
		lacks = true
	}
	return lacks
}

// screenWrapped refuses a wrapped call that every place's list would. Models guess names, and a guess costs no limit.
func (c *call) screenWrapped(ctx context.Context) (problem error) {
	if c.wrapper == "" {
		return nil
	}
	for t := range c.view().LikelyTables(ctx, c.mcp, c.list) {
		found := t.Find(c.name)
		err := c.checkDefinition(found)
		if t.Unread || err == nil || fault.Is(err, fault.ToolChanged) { // The lock judges the server itself, which may be newer.
			return nil
		}
		if found != nil || problem == nil {
			problem = err
		}
	}
	return problem
}

// checkListed passes if any place has a definition that would, or if none has said what it has.
func (c *call) checkListed(ctx context.Context) (problem error) {
	if c.kind() == policy.Resource {
		return nil
	}
	for _, t := range c.view().Tables(ctx, c.mcp, c.list) {
		if t.Unread {
			return nil
		}
		found := t.Find(c.name)
		err := c.checkDefinition(found)
		if err == nil {
			return nil
		}
		if found != nil || problem == nil {
			problem = err
		}
	}
	return problem
}

// checkServer holds the call against the list of the server that would run it. A resource need not be listed, and is
// data, which no lock covers.
func (c *call) checkServer(ctx context.Context) (err error) {
	lock, locked := c.query.Catalog.Lock[c.mcp]
	var found *manifest.Item
	switch {
	case c.list == manifest.Resources:
	case locked && (c.list == manifest.Tools || lock.Complete):
		// The lock is about what this very process says, which may be newer than the manifest.
		if found, c.checked, err = c.workload.FindFresh(ctx, c.list, c.name, c.Client); err != nil {
			return err
		}
	case c.list != manifest.Templates:
		if found, err = c.workload.Find(ctx, c.list, c.name, c.index, c.Client); err != nil {
			return err
		}
	}
	if found != nil {
		c.output = found.Output
	}
	if found != nil || c.kind() != policy.Resource {
		err = c.checkDefinition(found)
	}
	return cmp.Or(err, ctx.Err())
}
