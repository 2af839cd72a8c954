package pipeline

import (
	"cmp"
	"context"
	"iter"
	"slices"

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

// screen reports whether the places' lists refuse a tool: every one that has it, or, if none has, all of them. It lets a
// call be refused before anything is counted, approved or pinned. The last word is checkServer's.
func (c *call) screen(ctx context.Context, passes func(*manifest.Item) bool) bool {
	refused, listed := refuses(c.view().LikelyTables(ctx, c.mcp, c.list), c.name, passes)
	if refused && !listed {
		refused, _ = refuses(slices.Values(c.view().RecheckedTables(ctx, c.mcp, c.list)), c.name, passes)
	}
	return refused
}

func refuses(tables iter.Seq[*manifest.Table], name string, passes func(*manifest.Item) bool) (refused, listed bool) {
	some, unread := false, false
	for t := range tables {
		found := t.Find(name)
		if found != nil && passes(found) {
			return false, true
		}
		some, listed, unread = true, listed || found != nil, unread || t.Unread
	}
	return listed || some && !unread, listed
}

// lacksHint reports whether the toolset takes the tool only if it says readOnlyHint, and it is known to say so nowhere.
func (c *call) lacksHint(ctx context.Context) bool {
	return c.list == manifest.Tools && c.query.Rights.OnlyIfReadOnly(c.mcp, c.name) && c.screen(ctx, func(tool *manifest.Item) bool { return tool.ReadOnly })
}

// screenWrapped spares a model's mistake the cost of a limit, and a person its approval.
func (c *call) screenWrapped(ctx context.Context) (problem error) {
	passes := func(tool *manifest.Item) bool {
		err := c.checkDefinition(tool)
		problem = cmp.Or(problem, err)
		return err == nil || fault.Is(err, fault.ToolChanged) // The lock judges the server itself, which may be newer.
	}
	if c.wrapper == "" || !c.screen(ctx, passes) {
		return nil
	}
	return cmp.Or[error](problem, c.unknown())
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
