package config

import (
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// checkSettings warns about an MCP's settings that do nothing where it runs.
func (c *checker) checkSettings(name string, placements []catalog.Placement) {
	mcp := c.Catalog.MCPs[name]
	sandbox, isolated := mcp.Recipe.Sandbox, mcp.Isolation != catalog.IsolateSession
	idle := func(setting, format string, args ...any) {
		c.warn(mcp.Pos, fmt.Sprintf("%s does nothing for MCP %q", setting, name), format, args...)
	}
	_, _, onDevice := c.onDevice(placements)
	toDevice := fmt.Sprintf("Place it on a device, with placement %q { target = … }, or leave the setting out.", name)

	switch {
	case !sandbox.NoNetwork && len(sandbox.Read) == 0:
	case mcp.Recipe.HTTP != nil:
		idle("The sandbox block", "The sandbox confines a process, and an http server is only connected to. Leave the block out.")
	case !onDevice && sandbox.NoNetwork:
		idle("network = false", "The sandbox is on devices only, and this MCP runs in the cloud, where it keeps the network. %s", toDevice)
	case !onDevice:
		idle("The sandbox block", "The sandbox is on devices only, and this MCP runs in the cloud. %s", toDevice)
	case sandbox.NoNetwork:
		if who, ok := c.witness(name, nil, func(s catalog.Subject) bool { return slices.Contains(c.table.Choices(s, name), catalog.Cloud) }); ok {
			c.warn(mcp.Pos, fmt.Sprintf("network = false does not hold for MCP %q in the cloud", name),
				"The sandbox is on devices only, and it can run in the cloud for %s, where it keeps the network. Place it on devices for everyone.", who)
		}
	}
	if mcp.UpgradeGrace > 0 && !onDevice {
		idle("upgrade_grace", "It gives a device's owner time to consent, and this MCP runs in the cloud. %s", toDevice)
	}
	everyonePlaced := slices.ContainsFunc(placements, func(p catalog.Placement) bool { return p.Scope == catalog.ScopeGlobal })
	toCloud := slices.ContainsFunc(placements, func(p catalog.Placement) bool { return slices.Contains(choices(p), catalog.Cloud) })
	if isolated && everyonePlaced && !toCloud {
		idle("isolation", "It says who shares a cloud process, and this MCP runs only on devices, where each session has its own. Leave it out.")
	}
}
