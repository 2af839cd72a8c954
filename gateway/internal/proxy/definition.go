package proxy

import "github.com/fentaris/fentaris-go/engine/mcpwire"

// checkDefinition holds a call against the definition of the tool that it names.
func (c *call) checkDefinition(found *item) error {
	if c.method != mcpwire.MethodCallTool {
		return nil
	}
	if c.Mirror != nil && len(found.headers) > 0 {
		if mismatch := c.Mirror.Check(found.headers, c.arguments); mismatch != nil {
			return mismatch
		}
	}
	return c.proxy.Gate.CheckLock(c.Snapshot, c.mcp, c.name, found.own.definition)
}
