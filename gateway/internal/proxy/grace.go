package proxy

import (
	"errors"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// metaNotice is the member of a result's _meta in which the gateway says what a person should do soon.
const metaNotice = "fentaris/notice"

func (v viewer) hasGrace(mcp string) bool {
	declared := v.Catalog.MCPs[mcp]
	return declared != nil && declared.UpgradeGrace > 0
}

// upgradeDue says what is due on a device that serves an earlier recipe, or is "".
func (p *Proxy) upgradeDue(v viewer, deviceID, mcp string) string {
	if deviceID == "" || !v.hasGrace(mcp) {
		return ""
	}
	return p.Fleet.UpgradeDue(deviceID, mcp)
}

// noteGrace tells a call that an earlier recipe serves what is due: beside its result, and in the refusals that the
// upgrade may cure. A hidden name gets the same words as an unknown one.
func (c *call) noteGrace(reply upstream.Reply, err error) (upstream.Reply, error) {
	if !c.hasGrace(c.mcp) || !c.view.Reaches(c.mcp) {
		return reply, err
	}
	invalid, _ := errors.AsType[*mcpwire.Error](err)
	unknown := invalid != nil && invalid.Error() == c.unknown().Error()
	if reply.Result == nil && !unknown && !fault.Is(err, fault.ToolChanged) {
		return reply, err
	}
	device := c.place.route.DeviceID
	if c.child != nil && c.locateChild() == nil {
		device = c.child.DeviceID
	} else if c.child == nil && device == "" && err != nil {
		at, _ := c.foresee(c.viewer, c.mcp) // With no device there is nothing to add.
		device = at.route.DeviceID
	}
	switch due := c.proxy.upgradeDue(c.viewer, device, c.mcp); {
	case due == "":
	case err == nil:
		reply.Result = mcpwire.EditMeta(reply.Result, mcpwire.Member{Name: metaNotice, Value: mcpwire.Quote(due)})
	case unknown:
		err = &mcpwire.Error{Code: invalid.Code, Message: invalid.Message + ". " + due, Data: invalid.Data}
	default:
		changed := *fault.From(err, fault.ToolChanged)
		changed.Message += " " + due
		err = &changed
	}
	return reply, err
}
