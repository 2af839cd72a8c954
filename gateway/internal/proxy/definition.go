package proxy

import (
	"context"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// checkDefinition holds a call against the definition of the tool, the prompt or the template that it names.
func (c *call) checkDefinition(found *item) error {
	if c.method == mcpwire.MethodCallTool && c.Mirror != nil && len(found.headers) > 0 {
		if mismatch := c.Mirror.Check(found.headers, c.arguments); mismatch != nil {
			return mismatch
		}
	}
	l := c.listOf()
	if c.kind == policy.Resource {
		l = templates
	}
	return c.proxy.Gate.CheckLock(c.Snapshot, c.mcp, found.definition(l))
}

// checkTemplate holds the completion of a resource template against the lock. Any other request about a resource names
// data, which no lock covers.
func (c *call) checkTemplate(ctx context.Context, w *workload) error {
	if c.method != mcpwire.MethodComplete || !c.Catalog.Lock[c.mcp].Complete {
		return nil
	}
	// Few servers announce changes to their templates.
	if err := w.refresh(ctx, templates, c.client, true); err != nil {
		return err
	}
	if listed := w.own[templates].Load(); listed != nil && listed.byName[c.name] != nil {
		return c.checkDefinition(listed.byName[c.name])
	}
	return nil
}
